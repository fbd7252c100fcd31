"""The report's figures. Each function returns a PNG."""

import io
import math
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from rlbench.report.layout import Benchmark, describe, grouped, show
from rlbench.tables.results import Row
from rlbench.tables.summarise import Processes

STYLE: dict[Any, Any] = {
    "font.size": 9,
    "text.parse_math": False,  # labels are the user's text
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e4e4e4",
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    # A margin, since on a dark page the figure's edge shows.
    "figure.constrained_layout.h_pad": 0.1,
    "figure.constrained_layout.w_pad": 0.1,
}
# Okabe and Ito's colours, which colour-blind readers can tell apart, and one more.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333", "#7a4fa3")
_DPI = 110
_MARKERS = "osD^vPX"
_VERDICT_COLOURS = {"faster": "#009e73", "slower": "#d55e00", "mismatch": "#b0004f"}
_MOST_SERIES, _MOST_PANELS, _MOST_ROWS, _MOST_TIMELINES = 16, 12, 40, 8


def _png(figure: Figure) -> bytes:
    # savefig would lay it out by drawing it one more time.
    figure.set_dpi(_DPI)
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    with matplotlib.rc_context({"figure.constrained_layout.use": False}):
        figure.set_layout_engine(None)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=_DPI, facecolor="white", metadata={"Software": None})
    return buffer.getvalue()


def _short(text: str, width: int = 48) -> str:
    text = " ".join(text.split())
    return text if len(text) <= width else f"{text[: width - 1]}…"


def _panels(count: int, height: float, **options: Any) -> tuple[Figure, list[Axes]]:
    columns = 1 if count == 1 else 2
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(8.6, height * rows + 0.5))
    axes = list(figure.subplots(rows, columns, squeeze=False, **options).flat)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def _log_ticks(axis: Axis, formatter: Any) -> None:
    """Labels that read as plain numbers, however few decades the axis spans."""
    low, high = axis.get_view_interval()
    span = high / low
    steps = (1.0,) if span > 300 else (1.0, 2.0, 5.0)
    axis.set_major_locator(
        LogLocator(subs=steps) if span > 6 else MaxNLocator(6, steps=[1, 2, 5, 10])
    )
    axis.set_major_formatter(formatter)
    axis.set_minor_formatter(NullFormatter())


def _errors(rows: Sequence[Row], value: str, low: str, high: str) -> list[list[float]]:
    return [
        [row[value] - (row[low] or row[value]) for row in rows],
        [(row[high] or row[value]) - row[value] for row in rows],
    ]


def _rate_errors(rows: Sequence[Row]) -> list[list[float]]:
    return _errors(rows, "per_second", "per_second_low", "per_second_high")


def _note_omitted(figure: Figure, shown: int, total: int, what: str) -> None:
    if total > shown:
        figure.suptitle(f"{shown} of {total} {what}; the table has all", fontsize=9)


def throughput(benchmark: Benchmark) -> bytes:
    return _lines(benchmark, benchmark.axis) if benchmark.axis else _dots(benchmark)


def _spaced(points: Sequence[float]) -> list[float]:
    """Those whose labels have room on a log axis."""
    kept, room = [points[-1]], (points[-1] / points[0]) ** (1 / 7)
    for point in reversed(points[:-1]):
        kept += [point] if kept[-1] / point >= room else []
    return kept


def _lines(benchmark: Benchmark, axis: str) -> bytes:
    keys, all_panels = benchmark.series_keys, benchmark.panels()
    panels = list(all_panels.items())[:_MOST_PANELS]
    best_first = sorted(benchmark.measured, key=lambda row: -row["per_second"])
    all_series = list(dict.fromkeys(describe(row["flat"], keys) for row in best_first))
    series = all_series[:_MOST_SERIES]
    # Colours follow the config's order, so that they stay put when the ranking changes.
    in_order = dict.fromkeys(describe(row["flat"], keys) for row in benchmark.measured)
    styles = {name: index for index, name in enumerate(n for n in in_order if n in series)}
    one_unit = len({unit for _, unit in all_panels}) == 1
    figure, all_axes = _panels(len(panels), 3.9 if len(panels) < 3 else 2.9, sharey=one_unit)
    handles: dict[str, Any] = {}
    for axes, ((title, unit), rows) in zip(all_axes, panels, strict=True):
        points = sorted({row["flat"][axis] for row in rows})
        for name, line in grouped(rows, lambda row: describe(row["flat"], keys)).items():
            if name in styles:
                # At a single size, side by side: they would hide each other.
                shift = 1.02 ** (styles[name] - len(styles) / 2 + 0.5) if len(points) == 1 else 1
                line.sort(key=lambda row: row["flat"][axis])
                handles[name] = axes.errorbar(
                    [row["flat"][axis] * shift for row in line],
                    [row["per_second"] for row in line],
                    _rate_errors(line),
                    color=_COLOURS[styles[name] % len(_COLOURS)],
                    marker=_MARKERS[styles[name] % len(_MARKERS)],
                    markersize=4.5,
                    linewidth=1.3,
                    capsize=2.5,
                )
        axes.set(xscale="log", yscale="log", xlabel=_short(axis), title=_short(title))
        axes.set_ylabel(_short(f"{unit} per second"))
        points = _spaced(points)
        axes.set_xticks(points, [show(point) for point in points])
        axes.set_xticks([], minor=True)
    for axes in all_axes:
        _log_ticks(axes.yaxis, EngFormatter())
    if keys:
        shown = [name for name in series if name in handles]
        figure.legend(
            [handles[name] for name in shown],
            [_short(name) or "default" for name in shown],
            loc="outside right upper" if len(panels) == 1 else "outside lower center",
            ncols=1 if len(panels) == 1 else 3,
        )
    _note_omitted(figure, len(panels), len(all_panels), "panels")
    _note_omitted(figure, len(series), len(all_series), "series")
    return _png(figure)


def _dots(benchmark: Benchmark) -> bytes:
    panels = benchmark.panels().values()  # only cases of one panel are ranked against each other
    rows = [row for panel in panels for row in sorted(panel, key=lambda row: -row["per_second"])]
    rows = rows[:_MOST_ROWS]
    units = grouped(rows, lambda row: row["unit"])
    figure = Figure(figsize=(8.6, 0.3 * len(rows) + 0.9 * len(units)))
    heights = [len(group) + 1 for group in units.values()]
    all_axes = figure.subplots(len(units), squeeze=False, height_ratios=heights).flat
    for axes, (unit, group) in zip(all_axes, units.items(), strict=True):
        places, rates = range(len(group)), [row["per_second"] for row in group]
        axes.errorbar(
            rates, places, xerr=_rate_errors(group), fmt="o", color=_COLOURS[0], capsize=3
        )
        axes.set_yticks(places, [_short(benchmark.label(row) or benchmark.name) for row in group])
        axes.set(xscale="log", xlabel=_short(f"{unit} per second"), ylim=(len(group) - 0.4, -0.6))
        _log_ticks(axes.xaxis, EngFormatter())
    _note_omitted(figure, len(rows), len(benchmark.measured), "cases")
    return _png(figure)


def forest(benchmark: Benchmark) -> bytes:
    measured = [row for row in benchmark.comparisons if row["speedup"] is not None]
    rows, threshold = measured[:_MOST_ROWS], measured[0]["threshold"]
    figure = Figure(figsize=(8.6, 0.38 * len(rows) + 1.3))
    axes = figure.subplots()
    axes.axvspan(1 / threshold, threshold, color="#dddddd", label=f"within {threshold:g}×")
    axes.axvline(1, color="#555555", linewidth=0.8)
    for place, row in enumerate(rows):
        colour = _VERDICT_COLOURS.get(row["verdict"], "#555555")
        errors = _errors([row], "speedup", "low", "high")
        axes.errorbar(row["speedup"], place, xerr=errors, fmt="o", color=colour, capsize=3)
        axes.text(
            1.01,
            place,
            row["verdict"],
            transform=axes.get_yaxis_transform(),
            va="center",
            color=colour,
        )
    medians = [row["median_speedup"] for row in rows]
    axes.plot(medians, range(len(rows)), "|", color="black", markersize=13, label="median speed-up")
    names = [", ".join(filter(None, [benchmark.setting(row), row["candidate"]])) for row in rows]
    axes.set_yticks(range(len(rows)), [_short(name) for name in names])
    axes.set(xscale="log", ylim=(len(rows) - 0.4, -0.6))
    axes.set_xlabel(f"speed-up over {_short(rows[0]['baseline'])}, with 95% interval")
    _log_ticks(axes.xaxis, FuncFormatter(lambda value, _: f"{value:.4g}×"))
    figure.legend(loc="outside lower center", ncols=2)
    _note_omitted(figure, len(rows), len(measured), "candidates")
    return _png(figure)


def timelines(benchmark: Benchmark, samples: Mapping[str, Processes]) -> bytes:
    comparisons = grouped(benchmark.measured, lambda row: row["comparison"])
    settings = {row["comparison"]: benchmark.setting(row) for row in benchmark.comparisons}
    shown = list(comparisons.items())[:_MOST_TIMELINES]
    figure, all_axes = _panels(len(shown), 2.7)
    colours = {arm: index for index, arm in enumerate(grouped(benchmark.rows, lambda r: r["arm"]))}
    handles = {}
    for axes, (comparison, arms) in zip(all_axes, shown, strict=True):
        start = min(samples[arm["case"]][0][0]["started"] for arm in arms)
        for arm in arms:
            taken = [sample for process in samples[arm["case"]] for sample in process]
            colour = _COLOURS[colours[arm["arm"]] % len(_COLOURS)]
            (handles[arm["arm"]],) = axes.plot(
                [sample["started"] - start for sample in taken],
                [sample["seconds"] / sample["runs"] for sample in taken],
                ".",
                markersize=3.5,
                alpha=0.65,
                color=colour,
            )
            axes.axhline(arm["seconds_median"], color=colour, linewidth=1)
        axes.set(yscale="log", xlabel="seconds since the first sample", ylabel="time per run")
        axes.set_title(_short(settings[comparison]))
        _log_ticks(axes.yaxis, EngFormatter("s"))
    labels = [_short(arm) for arm in handles]
    figure.legend(handles.values(), labels, loc="outside lower center", ncols=4, markerscale=3)
    _note_omitted(figure, len(shown), len(comparisons), "comparisons")
    return _png(figure)


def phases(benchmark: Benchmark, profiles: Mapping[str, Mapping[str, float]]) -> bytes:
    rows = [row for row in benchmark.measured if row["case"] in profiles][:_MOST_ROWS]
    names = dict.fromkeys(name for row in rows for name in profiles[row["case"]])
    figure = Figure(figsize=(8.6, 0.38 * len(rows) + 1.3))
    axes, places, starts = figure.subplots(), range(len(rows)), [0.0] * len(rows)
    bars: list[Any] = []
    for index, name in enumerate(names):
        widths = [profiles[row["case"]].get(name, 0.0) for row in rows]
        hatch = "/" * 3 * (index // len(_COLOURS))
        colour = _COLOURS[index % len(_COLOURS)]
        bars.append(axes.barh(places, widths, 0.7, starts, color=colour, hatch=hatch))
        starts = [start + width for start, width in zip(starts, widths, strict=True)]
    axes.set_yticks(places, [_short(benchmark.label(row) or benchmark.name) for row in rows])
    axes.set(xlabel="time per run", xlim=(0, 1.02 * max(starts)), ylim=(len(rows) - 0.4, -0.6))
    axes.xaxis.set_major_formatter(EngFormatter("s"))
    figure.legend(bars, [_short(name, 28) for name in names], loc="outside lower center", ncols=3)
    _note_omitted(figure, len(rows), len(profiles), "cases")
    return _png(figure)


def styled() -> Any:
    """The same figures whatever the user's matplotlibrc says."""
    return matplotlib.style.context(["default", STYLE])
