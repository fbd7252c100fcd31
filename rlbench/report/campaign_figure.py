"""A campaign's speed by attempt, with the confirmation at its right."""

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from rlbench.model.campaign import Ledger
from rlbench.model.estimates import Estimate
from rlbench.model.results import Comparison
from rlbench.report import numbers
from rlbench.report.plotting import COLOURS, Canvas, error_bars, log_ticks, short
from rlbench.report.wording import Wording

_KEPT, _CONFIRMED, _NOT_KEPT = COLOURS[0], COLOURS[1], "#777777"
_LEAST_REACH = 1.1  # of the axis from 1, so that noise does not fill the figure
_MOST_DESCRIBED = 8  # attempts whose descriptions have room along the axis


def campaign_figure(
    ledger: Ledger, confirmation: Comparison, wording: Wording, canvas: Canvas
) -> dict[str, bytes]:
    """Draw each try at its own ratio times those of the kept tries before it."""

    def label(kind: str) -> str:
        return wording.phrase("campaign", "mark", kind)

    best, end = [1.0], len(ledger.entries) + 1
    kept: dict[int, Estimate] = {}
    others: dict[int, Estimate] = {}
    for entry in ledger.entries:
        if entry.speedup:
            (kept if entry.kept else others)[entry.attempt] = entry.speedup.times(best[-1])
        best.append(kept[entry.attempt].value if entry.kept else best[-1])
    with canvas.styled():
        figure = canvas.figure(3.8)
        axes = figure.subplots()
        axes.step(range(end), best, where="post", color=_KEPT, linewidth=1, label=label("best"))
        _points(axes, kept, _KEPT, "o", label("kept"))
        _points(axes, others, _NOT_KEPT, "v", label("not kept"))
        if untimed := [entry.attempt for entry in ledger.entries if not entry.speedup]:
            low, along = [0.04] * len(untimed), axes.get_xaxis_transform()
            axes.plot(untimed, low, "x", color=_NOT_KEPT, transform=along, label=label("untimed"))
        if confirmation.accepted and (speed := confirmation.speedup):
            _points(axes, {end: speed}, _CONFIRMED, "D", label("confirmed"))
            text, at = str(numbers.ratio(speed)), (end, speed.value)
            axes.annotate(text, at, (8, -3), textcoords="offset points", color=_CONFIRMED)
        ticks = {0: label("start")}
        if len(ledger.entries) <= _MOST_DESCRIBED:
            share = 0.85 / (end + 1)
            for entry in ledger.entries:
                words = canvas.label(short(entry.description, 200), share)
                ticks[entry.attempt] = f"{entry.attempt}\n{words}"
        else:
            numbered = MaxNLocator(10, integer=True).tick_values(0, end)
            ticks |= {int(tick): f"{tick:.0f}" for tick in numbered if 0 < tick < 0.93 * end}
        ticks[end] = label("report")
        axes.set_xticks(list(ticks), list(ticks.values()))
        axes.set_yscale("log")
        lowest, highest = axes.get_ylim()
        lowest, highest = min(lowest, 1 / _LEAST_REACH), max(highest, _LEAST_REACH)
        axes.set_ylim(lowest * (lowest / highest) ** 0.06, highest)  # room for the untimed marks
        axes.set(xlim=(-0.05 * end, 1.1 * end), xlabel=label("attempt"), ylabel=label("speed"))
        log_ticks(axes.yaxis, FuncFormatter(lambda value, _: f"{value:g}×"))
        canvas.legend(figure, *axes.get_legend_handles_labels())
        return canvas.images(figure)


def _points(axes: Axes, speeds: dict[int, Estimate], colour: str, marker: str, label: str) -> None:
    if speeds:
        values, bars = [each.value for each in speeds.values()], error_bars(list(speeds.values()))
        axes.errorbar(list(speeds), values, bars, fmt=marker, color=colour, capsize=2, label=label)
