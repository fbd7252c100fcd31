"""What the samples say: rates, findings and verdicts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from rlbench.model.codes import (
    AfterTheCut,
    Code,
    Doubt,
    Obstacle,
    Outputs,
    ParityStatus,
    Status,
    StopReason,
    Verdict,
    WarningCode,
)
from rlbench.model.estimates import Arrival, Estimate, Learning, OneOff, Speedup
from rlbench.model.health import Leak
from rlbench.model.manifest import CaseNotes, ComparisonNotes, Manifest
from rlbench.model.metrics import Metric
from rlbench.model.observations import Difference, Process, Repeatability

Samples = dict[str, list[Process]]  # by case


class Severity(Code):
    """What a finding does to the answer."""

    WARNING = "warning"  # The answer stands. The config's `allow` lowers a doubt to this.
    DOUBT = "doubt"  # The speed-up may be an artefact, so it is not accepted and its gate fails.
    OBSTACLE = "obstacle"  # The outputs are unverified, so the candidate is not accepted.


@dataclass(frozen=True)
class Finding:
    """One finding about a case or a comparison. The templates have a sentence for each code."""

    code: WarningCode | Doubt | Obstacle
    seen: float | None = None  # the figure that raised it
    limit: float | None = None
    about: str | None = None  # the thing that it concerns
    leak: Leak | None = None
    severity: Severity = Severity.WARNING


@dataclass(frozen=True)
class MetricRatio:
    """A candidate's metric over its baseline's."""

    metric: Metric
    ratio: Estimate | None  # None: an arm lacks it
    limit: float | None = None  # by `at_most`
    passed: bool | None = None  # None without a limit
    is_undecided: bool = False  # its interval includes the limit
    is_large: bool = False  # enough to name without being asked
    after_the_cut: AfterTheCut | None = None  # why its gate is undecided


@dataclass(frozen=True, eq=False)
class CaseResult:
    """One case, whether or not it could be measured."""

    notes: CaseNotes
    processes: list[Process]
    findings: list[Finding] = field(default_factory=list)

    @property
    def id(self) -> str:
        """The case's key in every table."""
        return self.notes.case

    @property
    def status(self) -> Status:
        """Whether it was measured, skipped or went wrong."""
        return self.notes.status

    @property
    def sample_count(self) -> int:
        """The samples of all its processes."""
        return sum(len(process.samples) for process in self.processes)

    @property
    def parity(self) -> ParityStatus:
        """Whether its env was found to step like the reference."""
        return ParityStatus((self.notes.parity or {}).get("status", ParityStatus.UNCHECKED))


@dataclass(frozen=True)
class RunTimes:
    """Statistics of the samples' seconds per run."""

    median: float
    mean: float
    std: float | None
    p95: float
    max: float


@dataclass(frozen=True, eq=False, kw_only=True)
class MeasuredCase(CaseResult):
    """A case whose status is ok."""

    unit: str
    rate: Estimate
    counts: dict[str, float]  # per run
    count: float  # the work of a run that makes the rate
    seconds: RunTimes
    cpu_per_wall: float
    integrity: Repeatability
    metrics: dict[str, Estimate] = field(default_factory=dict)  # by name

    @property
    def joules_per_unit(self) -> float | None:
        """Return the whole GPU's energy for each unit of the rate."""
        watts = self.notes.card_use.watts if self.notes.card_use else None
        return None if watts is None else watts / self.rate.value

    def rate_in(self, unit: str) -> Estimate | None:
        """The rate of another of its counts; None if it counts none of that."""
        count = self.counts.get(unit)
        steady = self.processes[0].samples[0].steady
        if unit == "updates" and steady and steady.updates:  # they may have begun late
            return self.rate.times(steady.updates / steady.steps)
        return self.rate.times(count / self.count) if count else None


@dataclass(frozen=True, eq=False)
class Comparison:
    """One candidate against its baseline."""

    notes: ComparisonNotes
    baseline: CaseResult
    candidate: CaseResult
    outputs: Outputs
    verdict: Verdict
    passed: bool | None  # None without a gate
    speedup: Speedup | None = None
    difference: Difference | None = None
    same_work: bool | None = None
    processes_to_decide: int | None = None
    findings: Sequence[Finding] = ()
    metrics: dict[str, MetricRatio] = field(default_factory=dict)  # by name
    speed_passed: bool | None = None  # the gate of `require` by itself
    is_undecided: bool = False  # its gate on speed, for lack of time
    learning: Learning | None = None
    arrivals: tuple[Arrival, Arrival] | None = None  # of the baseline and the candidate
    is_of_steady_rates: bool = False  # as between runs that `max_steps` has cut
    one_off: OneOff | None = None  # if it is large enough to name
    compiling: OneOff | None = None  # likewise, with an empty cache
    is_slowing: bool = False  # the candidate is, by the cut, and the baseline is not

    @property
    def is_unchanged(self) -> bool:
        """Whether nothing was timed, since the arms use no file in which they differ."""
        return bool(self.notes.stopping and self.notes.stopping.reason == StopReason.UNCHANGED)

    @property
    def is_only_checked(self) -> bool:
        """Whether its outputs were compared, and nothing was to be timed."""
        return bool(self.notes.rules.only_checks and self.difference)

    @property
    def doubts(self) -> list[str]:
        """The codes of the doubts that stand."""
        return [each.code for each in self.findings if each.severity is Severity.DOUBT]

    @property
    def waived(self) -> list[str]:
        """The codes of the doubts that the config's `allow` has lowered to warnings."""
        warnings = (each for each in self.findings if each.severity is Severity.WARNING)
        return [each.code for each in warnings if isinstance(each.code, Doubt)]

    @property
    def accepted(self) -> bool:
        """Whether the candidate is faster, computes the same, and is in no doubt."""
        agree = self.outputs in (Outputs.IDENTICAL, Outputs.CLOSE, Outputs.LEARNS_ALIKE)
        stands = all(each.severity is Severity.WARNING for each in self.findings)
        return self.verdict == Verdict.FASTER and agree and stands

    @property
    def is_refused(self) -> bool:
        """Whether it fails the run: outputs differ, or a requirement is not met."""
        if self.notes.rules.only_checks:
            return self.outputs not in (Outputs.IDENTICAL, Outputs.CLOSE)
        return self.verdict == Verdict.MISMATCH or self.passed is False


@dataclass(frozen=True)
class Results:
    """A suite's results: what every table and page is made from."""

    manifest: Manifest
    cases: list[CaseResult]
    comparisons: list[Comparison]

    @property
    def samples(self) -> Samples:
        """Each case's processes with their samples, by the case's id."""
        return {case.id: case.processes for case in self.cases}

    @property
    def exit_status(self) -> int:
        """1 if a case went wrong or a comparison is refused, or else 0."""
        broken = any(case.status.is_broken for case in self.cases)
        return int(broken or any(comparison.is_refused for comparison in self.comparisons))


def flattened(params: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return the parameters, with nested ones under dotted names."""
    flat: dict[str, Any] = {}
    for key, value in params.items():
        if isinstance(value, dict) and value:
            flat |= flattened(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat
