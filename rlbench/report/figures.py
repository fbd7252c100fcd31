"""A benchmark's figures. Their words are in figures.txt.j2."""

import textwrap
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FuncFormatter

from rlbench.analysis.benchmarks import Benchmark
from rlbench.analysis.curves import curve, runs_of
from rlbench.model.cut import STEPS
from rlbench.model.labels import grouped, show
from rlbench.model.results import MeasuredCase
from rlbench.report.plotting import (
    COLOURS,
    LINES,
    MARKERS,
    Canvas,
    error_bars,
    log_ticks,
    short,
    spaced,
)
from rlbench.report.speedup_figure import speedup_figure
from rlbench.report.training_figures import (
    draw_course,
    draw_errors,
    draw_health,
    finish_health,
    leave_room_for_ticks,
)
from rlbench.report.wording import Wording

_MOST_SERIES, _MOST_PANELS, _MOST_ROWS, _MOST_TIMELINES = 16, 12, 40, 8
_HATCHES = ("", "////", "....", "\\\\\\\\", "xxxx")
_MOST_CURVE_ROWS = _MOST_COURSES = 4


def _fastest_first(cases: list[MeasuredCase]) -> list[MeasuredCase]:
    return sorted(cases, key=lambda case: -case.rate.value)


class Figures:
    """Draws one benchmark's figures. Each method gives one kind."""

    def __init__(self, benchmark: Benchmark, wording: Wording, canvas: Canvas) -> None:
        self.benchmark, self._wording, self.canvas = benchmark, wording, canvas
        self._most_ticks = 3 if canvas.is_narrow else 6  # beside a column of labels

    def _say(self, macro: str, *arguments: Any) -> str:
        return self._wording.phrase("figures", macro, *arguments)

    def _note_omitted(self, figure: Figure, shown: int, total: int, what: str) -> None:
        if total > shown:
            figure.suptitle(self._say("omitted", shown, total, what), fontsize="medium")

    def _name(self, case: MeasuredCase) -> str:
        return short(self.benchmark.label(case) or self.benchmark.name)

    def _title(self, text: str) -> str:
        return self.canvas.label(text, 0.65 if self.canvas.is_narrow else 0.4)

    def _axis(self, text: str) -> str:
        return textwrap.fill(text, self.canvas.letters(0.8))

    def throughput(self) -> Figure:
        """Rates: lines where a number is swept, and dots otherwise."""
        return self._lines(self.benchmark.axis) if self.benchmark.axis else self._dots()

    def _lines(self, axis: str) -> Figure:
        benchmark = self.benchmark

        def series_of(case: MeasuredCase) -> str:
            return benchmark.describe(case, benchmark.series_keys)

        def size_of(case: MeasuredCase) -> float:
            return benchmark.params(case)[axis]

        all_panels = benchmark.panels()
        shown = list(all_panels.items())[:_MOST_PANELS]
        all_series = list(grouped(_fastest_first(benchmark.measured), series_of))
        series = all_series[:_MOST_SERIES]
        # Colours follow the config's order, so that they stay put when the ranking changes.
        in_order = (name for name in grouped(benchmark.measured, series_of) if name in series)
        styles = {name: index for index, name in enumerate(in_order)}
        one_unit = len({unit for _, unit in all_panels}) == 1
        figure, all_axes = self.canvas.panels(
            len(shown), 3.9 if len(shown) < 3 else 2.9, sharey=one_unit
        )
        handles: dict[str, Any] = {}
        for axes, ((title, unit), cases) in zip(all_axes, shown, strict=True):
            points = sorted(set(map(size_of, cases)))
            for name, line in grouped(cases, series_of).items():
                if name not in styles:
                    continue
                # At a single size, side by side: they would hide each other.
                shift = 1.02 ** (styles[name] - len(styles) / 2 + 0.5) if len(points) == 1 else 1
                line.sort(key=size_of)
                handles[name] = axes.errorbar(
                    [size_of(case) * shift for case in line],
                    [case.rate.value for case in line],
                    error_bars([case.rate for case in line]),
                    color=COLOURS[styles[name] % len(COLOURS)],
                    marker=MARKERS[styles[name] % len(MARKERS)],
                    linestyle=LINES[styles[name] % len(LINES)],
                    markersize=4.5,
                    linewidth=1.3,
                    capsize=2.5,
                )
            axes.set(xscale="log", yscale="log", xlabel=short(axis), title=self._title(title))
            axes.set_ylabel(short(self._say("rate", unit)))
            points = spaced(points, 4 if self.canvas.is_narrow else 7)
            axes.set_xticks(points, [show(point) for point in points])
            axes.set_xticks([], minor=True)
        for axes in all_axes:
            log_ticks(axes.yaxis, EngFormatter())
        if benchmark.series_keys:
            drawn = [name for name in series if name in handles]
            labels = [name or self._say("unnamed") for name in drawn]
            self.canvas.legend(figure, map(handles.get, drawn), labels, handlelength=3)
        self._note_omitted(figure, len(shown), len(all_panels), "panels")
        self._note_omitted(figure, len(series), len(all_series), "series")
        return figure

    def _dots(self) -> Figure:
        by_panel = self.benchmark.panels().values()
        cases = [case for panel in by_panel for case in _fastest_first(panel)][:_MOST_ROWS]
        units = grouped(cases, lambda case: case.unit)
        figure = self.canvas.figure(0.36 * len(cases) + 0.9 * len(units))
        heights = [len(group) + 1 for group in units.values()]
        all_axes = figure.subplots(len(units), squeeze=False, height_ratios=heights).flat
        for axes, (unit, group) in zip(all_axes, units.items(), strict=True):
            places, rates = range(len(group)), [case.rate for case in group]
            values, errors = [rate.value for rate in rates], error_bars(rates)
            axes.errorbar(values, places, xerr=errors, fmt="o", color=COLOURS[0], capsize=3)
            axes.set_yticks(places, [self.canvas.label(self._name(case)) for case in group])
            axes.set(xscale="log", ylim=(len(group) - 0.4, -0.6))
            axes.set_xlabel(short(self._say("rate", unit)))
            log_ticks(axes.xaxis, EngFormatter(), self._most_ticks)
        self._note_omitted(figure, len(cases), len(self.benchmark.measured), "cases")
        return figure

    def speedups(self) -> Figure:
        """Each comparison's speed-up with its interval, against the threshold."""
        rows = [(self.benchmark.label(c.candidate), c) for c in self.benchmark.comparisons]
        baseline = short(self.benchmark.comparisons[0].baseline.notes.arm or "")
        return speedup_figure(rows, self._say("speedup", baseline), self._wording, self.canvas)

    def timelines(self) -> Figure:
        """The samples of each comparison in the order in which they were taken."""
        benchmark = self.benchmark
        comparisons = list(grouped(benchmark.measured, lambda arm: arm.notes.comparison).values())
        shown = comparisons[:_MOST_TIMELINES]
        figure, all_axes = self.canvas.panels(len(shown), 2.7)
        names = list(grouped(benchmark.cases, lambda arm: arm.notes.arm))
        handles = {}
        for axes, arms in zip(all_axes, shown, strict=True):
            start = min(arm.processes[0].samples[0].started for arm in arms)
            for arm in arms:
                taken = [sample for process in arm.processes for sample in process.samples]
                style = names.index(arm.notes.arm)
                colour = COLOURS[style % len(COLOURS)]
                (handles[arm.notes.arm or ""],) = axes.plot(
                    [sample.started - start for sample in taken],
                    [sample.seconds_per_run for sample in taken],
                    ".x+1"[style % 4],
                    markersize=3.5,
                    alpha=0.65,
                    color=colour,
                )
                axes.axhline(arm.seconds.median, color=colour, lw=1, ls=LINES[style % len(LINES)])
            axes.set(yscale="log", xlabel=self._say("elapsed"), ylabel=self._say("run_time"))
            axes.set_title(self._title(benchmark.setting(arms[0])))
            log_ticks(axes.yaxis, EngFormatter("s"))
        self.canvas.legend(figure, handles.values(), handles, markerscale=2)
        self._note_omitted(figure, len(shown), len(comparisons), "comparisons")
        return figure

    def errors(self) -> Figure:
        """How far each candidate's gradients and moves were from the baseline's in lockstep."""
        held = [e for e in self.benchmark.comparisons if e.difference and e.difference.errors]
        shown = held[:_MOST_TIMELINES]
        figure, all_axes = self.canvas.panels(len(shown), 2.7, sharey=True)
        for axes, comparison in zip(all_axes, shown, strict=True):
            assert comparison.difference
            assert comparison.difference.errors
            handles = draw_errors(axes, comparison.difference.errors, self._say)
            axes.set(xlabel=self._say("update"), ylabel=self._say("error"))
            name = short(self.benchmark.label(comparison.candidate))
            axes.set_title(self._title(self._say("held", name, comparison.outputs)))
        self.canvas.legend(figure, handles.values(), handles)
        self._note_omitted(figure, len(shown), len(held), "candidates")
        return figure

    def courses(self) -> Figure:
        """The rate along each command's training, with its updates, evaluation and one-off cost."""
        benchmark = self.benchmark
        groups = list(grouped(benchmark.trainers, lambda case: case.notes.comparison).values())
        shown = [cases[:_MOST_COURSES] for cases in groups[:_MOST_CURVE_ROWS]]
        figure, all_axes = self.canvas.panels(len(shown), 3.1)
        handles: dict[str, Any] = {}
        for axes, cases in zip(all_axes, shown, strict=True):
            for row, case in enumerate(cases):
                assert case.notes.course
                name = short(case.notes.arm or "") or self._name(case)
                handles = {**handles, **draw_course(axes, case.notes.course, row, name, self._say)}
            leave_room_for_ticks(axes, len(cases))
            axes.set(xlabel=self._say("training_steps"), ylabel=self._say("training_rate"))
            if unit := _unit_other_than_steps(cases[0]):
                axes.set(xlabel=self._say("work", unit), ylabel=self._say("rate", unit))
            axes.set_title(
                self._title(benchmark.setting(cases[0])) if benchmark.comparisons else ""
            )
        self.canvas.legend(figure, handles.values(), handles)
        self._note_omitted(figure, sum(map(len, shown)), len(benchmark.trainers), "cases")
        return figure

    def health(self) -> Figure:
        """Memory along each run, and the distribution of its steps' times."""
        benchmark = self.benchmark
        groups = list(grouped(benchmark.watched, lambda case: case.notes.comparison).values())
        shown = [cases[:_MOST_COURSES] for cases in groups[:_MOST_CURVE_ROWS]]
        with_steps = [any(c.notes.health and c.notes.health.step_times for c in g) for g in shown]
        figure, all_axes = self.canvas.panels(len(shown) + sum(with_steps), 2.7)
        handles = {}
        for cases, has_steps in zip(shown, with_steps, strict=True):
            panels, all_axes = all_axes[: 1 + has_steps], all_axes[1 + has_steps :]
            for row, case in enumerate(cases):
                assert case.notes.health
                name = short(case.notes.arm or "") or self._name(case)
                handles[name] = draw_health(panels, case.notes.health, row)
            finish_health(panels)
            panels[0].set(
                xlabel=short(self._say("work", cases[0].unit)), ylabel=self._say("memory")
            )
            for axes in panels[1:]:
                axes.set(xlabel=self._say("step_time"), ylabel=self._say("slower_steps"))
            if benchmark.comparisons:
                panels[0].set_title(self._title(benchmark.setting(cases[0])))
        self.canvas.legend(figure, handles.values(), handles)
        self._note_omitted(figure, sum(map(len, shown)), len(benchmark.watched), "cases")
        return figure

    def learning(self) -> Figure:
        """The learning curves of the cases that have episodes."""
        benchmark = self.benchmark
        groups = list(grouped(benchmark.learners, lambda case: case.notes.comparison).values())
        shown = [cases[: len(COLOURS)] for cases in groups[:_MOST_CURVE_ROWS]]
        figure, all_axes = self.canvas.panels(2 * len(shown), 2.9, sharey="row")
        targets = {
            each.notes.comparison: each.notes.target_return for each in benchmark.comparisons
        }
        handles = {}
        for number, axes in enumerate(all_axes):
            cases, over_time = shown[number // 2], bool(number % 2)
            for case, colour, style in zip(cases, COLOURS, LINES * 2, strict=False):
                found = curve(runs_of(case), over_time)
                (line,) = axes.plot(found.places, found.returns, color=colour, lw=1.4, ls=style)
                axes.fill_between(
                    found.places, found.low, found.high, color=colour, alpha=0.2, lw=0
                )
                handles[short(case.notes.arm or "") or self._name(case)] = line
            if (target := targets.get(cases[0].notes.comparison or "")) is not None:
                axes.axhline(target, color="#555555", linewidth=0.8, linestyle="--")
            axes.set(xlabel=self._say("progress", over_time), ylabel=self._say("episode_return"))
            if not over_time and (unit := _unit_other_than_steps(cases[0])):
                axes.set(xlabel=self._say("work", unit))
            axes.set_title(
                self._title(benchmark.setting(cases[0])) if benchmark.comparisons else ""
            )
            axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
            axes.locator_params("x", nbins=5)
        self.canvas.legend(figure, handles.values(), handles)
        self._note_omitted(figure, sum(map(len, shown)), len(benchmark.learners), "cases")
        return figure

    def phases(self) -> Figure:
        """How each case's time divides into its phases."""
        cases, outside = self.benchmark.profiled[:_MOST_ROWS], self._say("outside_phases")
        profiles = [
            {**(case.notes.phases or {}), outside: case.notes.outside_phases or 0.0}
            for case in cases
        ]
        names = dict.fromkeys(name for profile in profiles for name in profile)
        figure = self.canvas.figure(0.38 * len(cases) + 1.0)
        axes, places, starts = figure.subplots(), range(len(cases)), [0.0] * len(cases)
        bars: list[Any] = []
        for index, name in enumerate(names):
            widths = [profile.get(name, 0.0) for profile in profiles]
            hatch, colour = _HATCHES[index % len(_HATCHES)], COLOURS[index % len(COLOURS)]
            bars.append(
                axes.barh(places, widths, 0.7, starts, color=colour, hatch=hatch, ec="w", lw=0)
            )
            starts = [start + width for start, width in zip(starts, widths, strict=True)]
        axes.set_yticks(places, [self.canvas.label(self._name(case)) for case in cases])
        axes.set(xlim=(0, 1.02 * max(starts)), ylim=(len(cases) - 0.4, -0.6))
        axes.set_xlabel(self._say("run_time"))
        axes.xaxis.set_major_formatter(EngFormatter("s"))
        axes.locator_params("x", nbins=self._most_ticks)
        self.canvas.legend(figure, bars, [short(name, 28) for name in names])
        self._note_omitted(figure, len(cases), len(self.benchmark.profiled), "cases")
        return figure


def _unit_other_than_steps(case: MeasuredCase) -> str | None:
    training = case.processes[0].samples[0].training
    return training.unit if training and training.unit != STEPS else None
