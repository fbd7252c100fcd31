"""Speed along the commits, with the steps and the changes of outputs marked."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from rlbench.analysis.history import Series
from rlbench.model.commits import Commit
from rlbench.report import numbers
from rlbench.report.plotting import COLOURS, Canvas, error_bars, log_ticks, short
from rlbench.report.wording import Wording

_SPEED, _STEP, _OUTPUTS, _BROKEN = COLOURS[0], COLOURS[1], COLOURS[2], COLOURS[6]
_LEAST_REACH = 1.05  # of the axis from 1, so that noise does not fill the figure


def history_figure(
    all_series: Sequence[Series], commits: Sequence[Commit], reference: Commit, wording: Wording
) -> bytes:
    """A PNG with a panel for each case."""
    labels = {
        kind: wording.phrase("commits", "mark", kind)
        for kind in ("speed", "step", "outputs", "broken")
    }
    with (canvas := Canvas()).styled():
        figure = canvas.figure(2.8 * len(all_series) + 1)
        panels = figure.subplots(len(all_series), squeeze=False, sharex=True)[:, 0]
        legend: dict[str, Any] = {}
        for axes, series in zip(panels, all_series, strict=True):
            _draw(axes, series, labels)
            axes.set_title(short(series.label, 90), loc="left")
            axes.set_ylabel(wording.phrase("commits", "speed_axis", reference))
            handles, names = axes.get_legend_handles_labels()
            legend |= dict(zip(names, handles, strict=True))
        ticks = MaxNLocator(8, integer=True).tick_values(0, len(commits) - 1)
        shown = [int(tick) for tick in ticks if 0 <= tick < len(commits)]
        panels[-1].set_xticks(shown, [commits[tick].short for tick in shown])
        figure.legend(legend.values(), legend.keys(), loc="outside lower left", ncols=4)
        return canvas.images(figure)["png"]


def _draw(axes: Axes, series: Series, labels: dict[str, str]) -> None:
    speeds = {point.position: point.speed for point in series.points if point.speed}
    values = [speed.value for speed in speeds.values()]
    bars = error_bars(list(speeds.values()))
    style: dict[str, Any] = {"marker": "o", "ms": 4, "linewidth": 1, "capsize": 2, "color": _SPEED}
    if speeds:
        axes.errorbar(list(speeds), values, bars, label=labels["speed"], **style)
    axes.axhline(1, color=_BROKEN, linewidth=0.6)
    top = axes.get_xaxis_transform()  # x is a position, and y a share of the panel's height
    for change in series.changes:
        start, end = change.before.position, change.after.position
        if change.speed:
            axes.axvspan(start, end, color=_STEP, alpha=0.25, linewidth=0, label=labels["step"])
            text = str(numbers.ratio(change.speed))
            axes.text((start + end) / 2, 0.93, text, transform=top, ha="center", color=_STEP)
        if change.outputs:
            axes.axvline(end, color=_OUTPUTS, linestyle="--", label=labels["outputs"])
    if broken := [point.position for point in series.points if not point.speed]:
        low = [0.04] * len(broken)
        axes.plot(broken, low, "x", color=_BROKEN, transform=top, label=labels["broken"])
    axes.set_yscale("log")
    lowest, highest = axes.get_ylim()
    lowest, highest = min(lowest, 1 / _LEAST_REACH), max(highest, _LEAST_REACH)
    axes.set_ylim(lowest, highest * (highest / lowest) ** 0.08)  # room for the steps' labels
    log_ticks(axes.yaxis, FuncFormatter(lambda value, _: f"{value:g}×"))
