"""A suite's results, in the order that a reader needs them."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timezone
from functools import cached_property
from typing import Generic, TypeVar

from rlbench.analysis.benchmarks import Benchmark, benchmarks_of
from rlbench.analysis.parity import ParitySummary, parity_summaries
from rlbench.analysis.rankings import Ranking, rankings
from rlbench.analysis.ratios import Ratio, ratios_of
from rlbench.model.codes import Code, OutputRule, Outputs, Status, Verdict
from rlbench.model.labels import grouped
from rlbench.model.manifest import Moved
from rlbench.model.observations import Difference, Machine
from rlbench.model.results import CaseResult, Comparison, Finding, MeasuredCase, Results

T = TypeVar("T")

_FRAME = re.compile(r'^ *File ".*", line \d+', re.MULTILINE)


@dataclass(frozen=True)
class RemarkOnCases(Generic[T]):
    """One thing to say, and the labels of the cases that it is about."""

    subject: T
    cases: list[str]


def _day(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment, timezone.utc):%Y-%m-%d}"


def _shared(found: Iterable[tuple[T, str]]) -> list[RemarkOnCases[T]]:
    groups = grouped(found, lambda pair: pair[0])
    return [
        RemarkOnCases(subject, [label for _, label in pairs]) for subject, pairs in groups.items()
    ]


class HeadlineKind(Code):
    FAILURE = "failure"
    COMPARISON = "comparison"
    RANKING = "ranking"
    RATES = "rates"  # of cases that have no alternative to be ranked against
    RATIO = "ratio"


@dataclass(frozen=True)
class Headline:
    """One thing that the report leads with."""

    kind: HeadlineKind
    title: str
    subject: RemarkOnCases[CaseResult] | Comparison | Ranking | list[MeasuredCase] | Ratio
    benchmark: Benchmark | None = None


def _urgency(headline: Headline) -> int:
    """Mismatches, gates that failed, gates that passed, other verdicts, and then the rest."""
    if not isinstance(headline.subject, Comparison):
        return 4
    if headline.subject.verdict == Verdict.MISMATCH:
        return 0
    return {False: 1, True: 2, None: 3}[headline.subject.passed]


def _headlines_of(benchmark: Benchmark) -> list[Headline]:
    if benchmark.comparisons:
        return [
            Headline(
                HeadlineKind.COMPARISON,
                benchmark.qualified(benchmark.setting(comparison.candidate)),
                comparison,
                benchmark,
            )
            for comparison in benchmark.comparisons
        ]
    ranked = rankings(benchmark)
    found = [
        Headline(HeadlineKind.RANKING, benchmark.qualified(r.where), r, benchmark) for r in ranked
    ]
    in_a_ranking = {case for ranking in ranked for case in ranking.cases}
    if others := [case for case in benchmark.measured if case not in in_a_ranking]:
        title = benchmark.full_label(others[0]) if len(others) == 1 else benchmark.name
        found.append(Headline(HeadlineKind.RATES, title, others, benchmark))
    return found


class Overview:
    """A suite's results, arranged for the templates."""

    def __init__(self, results: Results) -> None:
        self.manifest, self.cases = results.manifest, results.cases
        self.benchmarks = benchmarks_of(results)
        self.measured = [case for benchmark in self.benchmarks for case in benchmark.measured]
        self.ratios = ratios_of(results.manifest.ratios, self.benchmarks)
        self.statuses = Counter(case.status for case in results.cases)
        self._labels = {case: b.full_label(case) for b in self.benchmarks for case in b.cases}

    def label(self, case: CaseResult) -> str:
        """What names a case among all benchmarks."""
        return self._labels[case]

    @cached_property
    def headlines_by_benchmark(self) -> dict[str, list[Headline]]:
        """What the report says first of each benchmark."""
        return {benchmark.name: _headlines_of(benchmark) for benchmark in self.benchmarks}

    @cached_property
    def headlines(self) -> list[Headline]:
        """What needs a decision comes first."""
        measured = (
            headline for found in self.headlines_by_benchmark.values() for headline in found
        )
        return [
            *(Headline(HeadlineKind.FAILURE, shared.cases[0], shared) for shared in self.failures),
            *sorted(measured, key=_urgency),
            *(Headline(HeadlineKind.RATIO, r.name, r) for r in self.ratios if r.costs and r.over),
        ]

    @cached_property
    def failures(self) -> list[RemarkOnCases[CaseResult]]:
        """One case stands for all that failed for its reason, at the same lines."""

        def cause(case: CaseResult) -> tuple[object, ...]:
            return case.status, case.notes.reason, *_FRAME.findall(case.notes.log_tail or "")

        groups = grouped((case for case in self.cases if case.status.is_broken), cause)
        return [RemarkOnCases(cases[0], list(map(self.label, cases))) for cases in groups.values()]

    @property
    def warnings(self) -> list[RemarkOnCases[Finding]]:
        """Each warning once, with the cases that have it."""
        return _shared((w, self.label(case)) for case in self.measured for w in case.findings)

    @property
    def skipped(self) -> list[RemarkOnCases[str | None]]:
        """Each reason for skipping once, with its cases."""
        cases = (case for case in self.cases if case.status == Status.SKIPPED)
        return _shared((case.notes.reason, self.label(case)) for case in cases)

    @property
    def without_profile(self) -> list[RemarkOnCases[str]]:
        """Why cases that asked for a profile have none."""
        profiles = ((case.notes.profile, self.label(case)) for case in self.measured)
        return _shared((each.reason, label) for each, label in profiles if each and each.reason)

    @property
    def unrepeatable(self) -> list[tuple[str, Difference]]:
        """The lone cases that differ from themselves. For an arm, its comparison says so."""
        return [
            (self.label(case), found)
            for case in self.measured
            if (found := case.integrity.difference) and found.outputs == Outputs.DIFFER
            if not case.notes.comparison and case.notes.outputs != OutputRule.LEARNING
        ]

    @cached_property
    def parity(self) -> list[ParitySummary]:
        """What the parity checks found, summed up."""
        return parity_summaries(self.benchmarks)

    @property
    def parity_notes(self) -> list[RemarkOnCases[str]]:
        """Each note on parity once, with its cases."""
        notes = (((case.notes.parity or {}).get("note"), case) for case in self.measured)
        return _shared((str(note), self.label(case)) for note, case in notes if note)

    @cached_property
    def machines(self) -> list[tuple[Machine, int]]:
        """List the machines that timed something, or else all, with their numbers of nodes."""
        cases = grouped(self.measured or self.cases, lambda case: case.notes.machine)
        return [
            (self.manifest.machines[name], len({case.notes.node for case in found}))
            for name, found in cases.items()
        ]

    @property
    def days(self) -> list[str]:
        """List the days on which the suite was measured, in UTC."""
        moments = {moment for case in self.cases for moment in case.notes.measure_span}
        return sorted(set(map(_day, moments)))

    @cached_property
    def moved(self) -> list[tuple[str, Moved]]:
        """The cases that differ from the suite's last run, with their labels."""
        last, labels = self.manifest.since_last_run, {c.id: self.label(c) for c in self.cases}
        return [(labels[each.case], each) for each in last.moved] if last else []

    @property
    def day_of_the_last_run(self) -> str | None:
        """Return the day of the last run, if something has changed since."""
        return _day(last.measured) if (last := self.manifest.since_last_run) else None

    @property
    def exported_settings(self) -> list[str]:
        """The shell's variables that could affect some case's speed."""
        return sorted({each for case in self.cases for each in case.notes.exported_settings})

    @property
    def backend_wins(self) -> list[tuple[str | None, int]]:
        """How many rankings of backends each leads alone, the most first. None is a tie."""
        wins: Counter[str | None] = Counter()
        for ranking in (headline.subject for headline in self.headlines):
            if isinstance(ranking, Ranking) and "backend" in ranking.way_keys:
                names = {ranking.benchmark.describe(case, ["backend"]) for case in ranking.leaders}
                wins[names.pop() if len(names) == 1 else None] += 1
        return sorted(wins.most_common(), key=lambda win: win[0] is None)
