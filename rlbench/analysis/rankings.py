"""What can be said of cases that have no baseline."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from rlbench.analysis.benchmarks import Benchmark
from rlbench.analysis.sweeps import env_metric
from rlbench.model.codes import ParityStatus, Verdict
from rlbench.model.estimates import Estimate, Speedup
from rlbench.model.keys import canonical
from rlbench.model.labels import grouped
from rlbench.model.results import MeasuredCase
from rlbench.model.specs import Criteria
from rlbench.stats.intervals import ALPHA
from rlbench.stats.paired import speed_verdict, speedup

TIE_GAP = 1.10
# These say how a job is done, not which. Any other key has to show that by its outputs.
_KEYS_OF_WAYS = (
    *("backend", "vectorization", "compile", "engine"),
    *("device", "threads", "cpus", "environ", "revision", "build", "python"),
)
_FREE_POLICIES = ("random", "zero", "constant")
_POLICY_KEYS = ("policy", "hidden", "depth", "action")


def is_ahead(first: Estimate, second: Estimate) -> bool:
    """Whether one unpaired rate is clearly above another."""
    if first.low is None or second.high is None:
        return False
    return first.low > second.high and first.value >= TIE_GAP * second.value


def is_tie(first: Estimate, second: Estimate) -> bool:
    """Whether neither case is clearly ahead of the other."""
    return not (is_ahead(first, second) or is_ahead(second, first))


def are_paired(*cases: MeasuredCase) -> bool:
    """Whether all of these cases were timed in turns with each other."""
    return all(case.notes.peers and case.notes.peers == cases[0].notes.peers for case in cases)


def _paired_lead(first: MeasuredCase, second: MeasuredCase, rivals: int) -> Speedup:
    work = ([process.work for process in case.processes] for case in (second, first))
    return speedup(next(work), next(work), ALPHA / rivals)


def is_faster(first: MeasuredCase, second: MeasuredCase, rivals: int = 1) -> bool:
    """Whether `first` is clearly faster. All its `rivals` share the 5% of false alarms."""
    if not are_paired(first, second):
        return is_ahead(first.rate, second.rate)
    return speed_verdict(_paired_lead(first, second, rivals), Criteria.threshold) == Verdict.FASTER


@dataclass(frozen=True)
class Ranking:
    """Two or more ways to do one job."""

    benchmark: Benchmark
    cases: list[MeasuredCase]  # the fastest first
    way_keys: Sequence[str]

    @property
    def where(self) -> str:
        """The settings at which these cases are ranked, as text."""
        keys = [key for key in self.benchmark.varying if key not in self.way_keys]
        return self.benchmark.describe(self.best, keys)

    def name(self, case: MeasuredCase) -> str:
        """What tells a case from the others in this ranking."""
        return self.benchmark.describe(case, self.way_keys)

    @property
    def best(self) -> MeasuredCase:
        """The case with the highest rate."""
        return self.cases[0]

    @property
    def is_paired(self) -> bool:
        """Whether all the cases were timed in turns."""
        return are_paired(*self.cases)

    @property
    def rivals(self) -> int:
        """How many cases the best is held against."""
        return len(self.cases) - 1

    @cached_property
    def _behind(self) -> list[MeasuredCase]:
        return [case for case in self.cases[1:] if is_faster(self.best, case, self.rivals)]

    @property
    def leaders(self) -> list[MeasuredCase]:
        """The fastest, and those that tie with it."""
        return [case for case in self.cases if case not in self._behind]

    @property
    def runner_up(self) -> MeasuredCase | None:
        """The best case that is clearly behind."""
        return next(iter(self._behind), None)

    def lead_over(self, case: MeasuredCase) -> Estimate:
        """The best case's rate over this one's, paired where they took turns."""
        if are_paired(self.best, case):
            return _paired_lead(self.best, case, self.rivals)
        return self.best.rate.over(case.rate)


def _by_job(benchmark: Benchmark, way_keys: Collection[str]) -> list[list[MeasuredCase]]:
    def job(case: MeasuredCase) -> str:
        params = benchmark.params(case)
        rest = {key: value for key, value in params.items() if key not in way_keys}
        return canonical([case.unit, env_metric(case, "observation_size"), rest])

    like = [case for case in benchmark.measured if case.parity != ParityStatus.DIFFERS]
    return [cases for cases in grouped(like, job).values() if len(cases) > 1]


def _keep_the_outputs(benchmark: Benchmark, keys: Collection[str]) -> bool:
    """Whether the cases that differ in these keys alone all count and compute the same."""
    groups = _by_job(benchmark, keys)
    return bool(groups) and all(
        case.integrity.digest
        and (case.integrity.digest, case.counts) == (cases[0].integrity.digest, cases[0].counts)
        for cases in groups
        for case in cases
    )


def _way_keys(benchmark: Benchmark) -> list[str]:
    free = [key for key in benchmark.varying if key not in ("seed", *benchmark.panel_keys)]
    unknown = [key for key in free if key.partition(".")[0] not in _KEYS_OF_WAYS]
    if not _keep_the_outputs(benchmark, unknown):  # together, for values that `cases` links
        free = [key for key in free if key not in unknown or _keep_the_outputs(benchmark, [key])]
    return free


def rankings(benchmark: Benchmark) -> list[Ranking]:
    """Parts of one call, other tasks and other amounts of work are not ranked."""
    if benchmark.comparisons:
        return []
    keys = _way_keys(benchmark)
    return [
        Ranking(benchmark, sorted(cases, key=lambda case: -case.rate.value), keys)
        for cases in _by_job(benchmark, keys)
    ]


@dataclass(frozen=True)
class Plateau:
    """Where a line of three points or more stops growing."""

    line: str
    start: MeasuredCase  # the smallest that comes within TIE_GAP of the best
    best: MeasuredCase
    starts_at_the_end: bool


def plateaus(benchmark: Benchmark) -> Iterator[Plateau]:
    """Where each line of a sweep stops gaining along its axis."""
    axis, keys = benchmark.axis, [*benchmark.panel_keys, *benchmark.series_keys]
    lines = grouped(benchmark.measured, lambda case: benchmark.describe(case, keys))
    for name, line in lines.items():
        if axis and len(line) >= 3:
            line.sort(key=lambda case: benchmark.params(case)[axis])
            best = max(line, key=lambda case: case.rate.value)
            # By the rates alone: a wide interval would make any size look like the plateau.
            start = next(case for case in line if case.rate.value * TIE_GAP >= best.rate.value)
            yield Plateau(name, start, best, start is line[-1])


def policy_shares(benchmark: Benchmark) -> dict[str, float | None]:
    """Return each case's share of time in its policy, judged from a twin with free actions.

    None where the two tie.
    """

    def twin_key(case: MeasuredCase) -> str:
        params = benchmark.params(case)
        return canonical({k: v for k, v in params.items() if not k.startswith(_POLICY_KEYS)})

    cases = [case for case in benchmark.measured if "policy" in benchmark.params(case)]
    by_cost = grouped(cases, lambda case: benchmark.params(case)["policy"] in _FREE_POLICIES)
    free = {twin_key(case): case for case in by_cost.get(True, [])}
    return {
        case.id: 1 - case.rate.value / twin.rate.value if is_ahead(twin.rate, case.rate) else None
        for case in by_cost.get(False, [])
        if (twin := free.get(twin_key(case)))
    }
