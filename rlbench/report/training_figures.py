"""Draws the panels that follow one run: its rate, its memory and steps, its lockstep errors."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, FuncFormatter, MaxNLocator, NullLocator

from rlbench.model.health import Health
from rlbench.model.timeline import Course, ErrorCurve
from rlbench.report.plotting import COLOURS, LINES, log_ticks

_ROW = 0.05  # of the height, for one run's ticks
_LEAST_ONE_OFF_SHARE = 0.05  # of the run
_NO_ERROR = 1e-9  # where equal bits are drawn, as a logarithmic axis has no zero


def draw_course(
    axes: Axes, course: Course, row: int, name: str, say: Callable[..., str]
) -> dict[str, Any]:
    """Draw one run's rate along its training. Return the legend's entries, by label."""
    edges, colour = np.array([0, *course.steps]), COLOURS[row]
    rates = np.diff(edges) / np.maximum(np.diff([0, *course.seconds]), 1e-9)
    line = axes.stairs(rates, edges, baseline=None, color=colour, lw=1.4, ls=LINES[row])
    handles: dict[str, Any] = {name: line}
    middles = (edges[1:] + edges[:-1]) / 2
    for label, totals, places, marker in (
        ("updates", course.updates, edges[1:], "|"),
        ("evaluation", course.other_seconds, middles, "d"),
    ):
        if len(places := places[np.diff([0, *totals]) > 0]):
            style: dict[str, Any] = {"marker": marker, "markersize": 5, "linestyle": ""}
            heights = [_ROW * (row + 0.7)] * len(places)
            axes.plot(places, heights, transform=axes.get_xaxis_transform(), color=colour, **style)
            handles[say(label)] = Line2D([], [], color="#555555", **style)
    steady = course.steady
    if steady and steady.one_off_seconds > _LEAST_ONE_OFF_SHARE * course.seconds[-1]:
        slowest = int(np.argmin(rates[: max(np.searchsorted(edges, steady.first_step), 1)]))
        text, place = say("one_off", steady.one_off_seconds), (edges[slowest + 1], rates[slowest])
        axes.annotate(text, place, (6, 3 + 10 * row), textcoords="offset points", color=colour)
    return handles


def leave_room_for_ticks(axes: Axes, rows: int) -> None:
    """Extend the rate axis below zero, where the marks of updates and evaluation are drawn."""
    top, share = axes.get_ylim()[1] * 1.05, _ROW * (rows + 0.4)
    axes.set_ylim(0, top)
    axes.set_yticks([tick for tick in axes.get_yticks() if tick <= top])
    axes.set_ylim(-top * share / (1 - share), top)
    axes.yaxis.set_major_formatter(EngFormatter())
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    axes.locator_params("x", nbins=5)


def draw_health(panels: list[Axes], health: Health, row: int) -> Any:
    """Draw memory in the first panel and step times in the second. Return the legend's line."""
    style: dict[str, Any] = {"color": COLOURS[row], "lw": 1.4, "ls": LINES[row]}
    work, resident = ([point[at] for point in health.memory] for at in (0, 1))
    (line,) = panels[0].plot(work, [each / 2**20 for each in resident], **style)
    if times := health.step_times:
        panels[1].plot(times.seconds, [1 - share for share in times.shares], **style)
    return line


def finish_health(panels: list[Axes]) -> None:
    """Label the panels, once all cases are drawn."""
    panels[0].set_ylim(0, 1.08 * panels[0].get_ylim()[1])
    panels[0].xaxis.set_major_formatter(EngFormatter())
    panels[0].locator_params("x", nbins=5)
    for axes in panels[1:]:
        axes.set(xscale="log", yscale="log")
        log_ticks(axes.xaxis, EngFormatter("s"), 4)
        axes.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:g}%"))


def draw_errors(axes: Axes, errors: ErrorCurve, say: Callable[[str], str]) -> dict[str, Any]:
    """Draw a follower's distance from its leader at each update. Return the legend's entries."""
    handles = {}
    for row, (name, shares) in enumerate(
        {"gradient": errors.gradients, "move": errors.moves}.items()
    ):
        if shares:
            updates = errors.stride * np.arange(len(shares)) + 1
            style: dict[str, Any] = {"color": COLOURS[row], "ls": LINES[row], "lw": 1.2}
            (handles[say(name)],) = axes.plot(updates, np.maximum(shares, _NO_ERROR), **style)
    handles[say("limit")] = axes.axhline(errors.limit, color="#555555", linewidth=0.8, ls=":")
    axes.set_yscale("log")
    axes.set_yticks([_NO_ERROR, 1e-6, 1e-4, errors.limit, 1])
    axes.yaxis.set_minor_locator(NullLocator())
    labels = FuncFormatter(lambda share, _: f"{100 * share:g}%" if share > _NO_ERROR else "0")
    axes.yaxis.set_major_formatter(labels)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    return handles
