"""Speed-ups with their intervals, of one benchmark or of a whole suite."""

import textwrap
from collections.abc import Sequence
from functools import partial

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from rlbench.model.codes import Verdict
from rlbench.model.results import Comparison
from rlbench.report.plotting import Canvas, error_bars, log_ticks
from rlbench.report.wording import Wording

_COLOURS = {Verdict.FASTER: "#009e73", Verdict.SLOWER: "#d55e00", Verdict.MISMATCH: "#b0004f"}
_MOST_ROWS = 40


def speedup_figure(
    rows: Sequence[tuple[str, Comparison]], axis: str, wording: Wording, canvas: Canvas
) -> Figure:
    """Draw a row for each named comparison that was timed."""
    say = partial(wording.phrase, "figures")
    measured = [(name, each, each.speedup) for name, each in rows if each.speedup]
    shown = measured[:_MOST_ROWS]
    threshold = min(each.notes.rules.threshold for _, each, _ in shown)
    figure, places = canvas.figure(0.38 * len(shown) + 1.1), range(len(shown))
    axes = figure.subplots()
    axes.axvspan(1 / threshold, threshold, color="#dddddd", label=say("band", threshold))
    axes.axvline(1, color="#555555", linewidth=0.8)
    for place, (_, comparison, speedup) in enumerate(shown):
        colour = _COLOURS.get(comparison.verdict, "#555555")
        errors, beside = error_bars([speedup]), axes.get_yaxis_transform()
        axes.errorbar(speedup.value, place, xerr=errors, fmt="o", color=colour, capsize=3)
        verdict = say("verdict", comparison)
        axes.text(1.01, place, verdict, transform=beside, va="center", color=colour)
    medians = [speedup.median for _, _, speedup in shown]
    axes.plot(medians, places, "|", color="black", markersize=13, label=say("median"))
    axes.set_yticks(places, [canvas.label(name, 0.3) for name, _, _ in shown])
    axes.set(xscale="log", ylim=(len(shown) - 0.4, -0.6))
    axes.set_xlabel(textwrap.fill(axis, canvas.letters(0.8)))
    most_ticks = 3 if canvas.is_narrow else 6
    log_ticks(axes.xaxis, FuncFormatter(lambda value, _: f"{value:.4g}×"), most_ticks)
    canvas.legend(figure, *axes.get_legend_handles_labels())
    if len(measured) > len(shown):
        figure.suptitle(say("omitted", len(shown), len(measured), "candidates"), fontsize="medium")
    return figure
