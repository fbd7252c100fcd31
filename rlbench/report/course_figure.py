"""Draws one run's rate along its training."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, FuncFormatter

from rlbench.model.timeline import Course
from rlbench.report.plotting import COLOURS, LINES

_ROW = 0.05  # of the height, for one run's ticks
_LEAST_ONE_OFF_SHARE = 0.05  # of the run


def draw_course(
    axes: Axes, course: Course, row: int, name: str, say: Callable[..., str]
) -> dict[str, Any]:
    """Returns what the legend needs, by label."""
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
    """They lie below the rate of zero."""
    top, share = axes.get_ylim()[1] * 1.05, _ROW * (rows + 0.4)
    axes.set_ylim(0, top)
    axes.set_yticks([tick for tick in axes.get_yticks() if tick <= top])
    axes.set_ylim(-top * share / (1 - share), top)
    axes.yaxis.set_major_formatter(EngFormatter())
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    axes.locator_params("x", nbins=5)
