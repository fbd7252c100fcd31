"""How two result sets differ: for `diff` and `reproduce`, and since a suite's last run."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

from rlbench.analysis.benchmarks import benchmarks_of
from rlbench.analysis.metrics import is_large
from rlbench.analysis.rankings import Ranking, is_ahead, is_faster, rankings
from rlbench.model.codes import Code, Status, Verdict
from rlbench.model.estimates import Estimate
from rlbench.model.keys import canonical
from rlbench.model.manifest import Manifest, Moved, SinceLastRun
from rlbench.model.metrics import metric_named
from rlbench.model.observations import Load
from rlbench.model.results import CaseResult, Comparison, MeasuredCase, Results

# Two runs are not timed in turns, and a shared machine's speed drifts by tens of percents.
_CLEARLY = 1.3  # from one interval to the other
_SHARED_CACHES = 1.5  # what a busy neighbour costs, besides the time that it takes


class Change(Code):
    """How a case differs between two result sets. Regressions are listed first."""

    NOW_FAILS = "now fails"
    SLOWER = "slower"
    NOW_SKIPPED = "now skipped"
    FASTER = "faster"
    TIE = "tie"
    OTHER_MACHINE = "other machine"
    OTHER_DEFINITION = "other definition"  # of a command's rate
    OTHER_UNIT = "other unit"
    NOW_MEASURED = "now measured"
    NOT_MEASURED = "not measured"
    REMOVED = "removed"
    ADDED = "added"


class Digests(Code):
    """Whether a case computed the same in both result sets."""

    SAME = "same"
    DIFFER = "differ"
    NOT_REPEATABLE = "not repeatable"
    NOT_COMPARABLE = "not comparable"  # of another version, or of a run that was cut elsewhere


class ClaimOutcome(Code):
    """What became of a verdict or a ranking, worst first."""

    CONTRADICTED = "contradicted"
    NOT_MEASURED = "not measured"
    NOT_CONFIRMED = "not confirmed"
    NOW_DECIDED = "now decided"
    HOLDS = "holds"

    @property
    def rank(self) -> int:
        """Its place among the outcomes, with the worst first."""
        return list(ClaimOutcome).index(self)


@dataclass(frozen=True)
class CasePair:
    """One case in the old results and in the new."""

    label: str
    old: CaseResult | None
    new: CaseResult | None

    @property
    def _measured(self) -> tuple[MeasuredCase, MeasuredCase] | None:
        if isinstance(self.old, MeasuredCase) and isinstance(self.new, MeasuredCase):
            return self.old, self.new
        return None

    @property
    def change(self) -> Change:
        """How the rate or the status moved, or why the two cannot be compared."""
        if self._measured is None:
            return self._change_of_status()
        old, new = self._measured
        if old.notes.rate_version != new.notes.rate_version:
            return Change.OTHER_DEFINITION
        if old.unit != new.unit:
            return Change.OTHER_UNIT
        if old.notes.machine != new.notes.machine:
            return Change.OTHER_MACHINE
        if is_ahead(new.rate, old.rate):
            return Change.FASTER
        return Change.SLOWER if is_ahead(old.rate, new.rate) else Change.TIE

    def _change_of_status(self) -> Change:
        if self.old is None:
            return Change.ADDED
        if self.new is None:
            return Change.REMOVED
        if self.old.status != Status.OK:
            return Change.NOW_MEASURED if self.new.status == Status.OK else Change.NOT_MEASURED
        return Change.NOW_FAILS if self.new.status.is_broken else Change.NOW_SKIPPED

    @property
    def speed(self) -> Estimate | None:
        """The new rate over the old, where one machine timed both."""
        if self._measured and self.change in (Change.SLOWER, Change.FASTER, Change.TIE):
            old, new = self._measured
            return new.rate.over(old.rate)
        return None

    @property
    def metrics(self) -> dict[str, Estimate]:
        """Return new over old for each metric that has clearly moved on one machine."""
        if self.speed is None or self._measured is None:
            return {}
        old, new = self._measured
        both = ((n, old.metrics[n], e) for n, e in new.metrics.items() if n in old.metrics)
        found = (
            (n, a, b, b.over(a)) for n, a, b in both if min(a.low or a.value, b.low or b.value) > 0
        )
        return {n: ratio for n, a, b, ratio in found if is_large(metric_named(n), ratio, a, b)}

    @property
    def promises_outputs(self) -> bool:
        """Whether the old case has outputs that a new run should repeat."""
        old = self.old
        return isinstance(old, MeasuredCase) and bool(old.integrity.deterministic)

    @property
    def digests(self) -> Digests | None:
        """Whether the outputs are the same. None if either has no digest."""
        both = self._measured
        if both is None or not all(case.integrity.digest for case in both):
            return None
        if len({case.integrity.digest for case in both}) == 1:
            return Digests.SAME
        notes = (case.notes for case in both)
        if (
            len({(n.digest_version, n.workload_version, n.rate_version, n.cut_at) for n in notes})
            > 1
        ):
            return Digests.NOT_COMPARABLE
        repeatable = all(case.integrity.deterministic for case in both)
        return Digests.DIFFER if repeatable else Digests.NOT_REPEATABLE


@dataclass(frozen=True)
class VerdictClaim:
    """One comparison in the old results and in the new."""

    label: str
    old: Comparison
    new: Comparison | None

    @property
    def outcome(self) -> ClaimOutcome:
        """Whether the new results bear the old verdict out."""
        old, new = self.old.verdict, self.new.verdict if self.new else Verdict.UNMEASURED
        if Verdict.UNMEASURED in (old, new):
            return ClaimOutcome.NOT_MEASURED
        if old == new:
            return ClaimOutcome.HOLDS
        if new == Verdict.INCONCLUSIVE:
            return ClaimOutcome.NOT_CONFIRMED
        if old == Verdict.INCONCLUSIVE and new != Verdict.MISMATCH:
            return ClaimOutcome.NOW_DECIDED
        return ClaimOutcome.CONTRADICTED


@dataclass(frozen=True)
class OrderedPair:
    """Two cases that the old results put in this order."""

    faster: MeasuredCase
    slower: MeasuredCase
    outcome: ClaimOutcome


@dataclass(frozen=True)
class RankingClaim:
    """A ranking claims only the order of the pairs that were no tie."""

    label: str
    old: Ranking
    pairs: list[OrderedPair]

    @property
    def outcome(self) -> ClaimOutcome:
        """Return the outcome of the pair that fared worst."""
        return min((pair.outcome for pair in self.pairs), key=lambda outcome: outcome.rank)


def _key(case: CaseResult) -> str:
    """The part of its id that redaction leaves alone."""
    return case.id.rpartition("-")[2]


def _identity(case: CaseResult) -> str:
    return canonical([case.notes.benchmark, case.notes.arm, case.notes.params])


class Differences:
    """All that `rlbench diff` says about two result sets."""

    def __init__(self, old: Results, new: Results, same_config: bool = False) -> None:
        """Under `same_config` the cases are in one order, even where publishing changed names."""
        self.old, self.new = old, new
        self._benchmarks = benchmarks_of(old)
        known = {key: case for case in new.cases for key in (_key(case), _identity(case))}
        twins = [known.get(_key(case)) or known.get(_identity(case)) for case in old.cases]
        if same_config:
            twins = list(new.cases)
        self._twins = {case.id: twin for case, twin in zip(old.cases, twins, strict=True)}

    @cached_property
    def cases(self) -> list[CasePair]:
        """Every case of either side, beside its twin if it has one."""
        matched = set(self._twins.values())
        pairs = [
            CasePair(benchmark.full_label(case), case, self._twins[case.id])
            for benchmark in self._benchmarks
            for case in benchmark.cases
        ]
        pairs += [
            CasePair(benchmark.full_label(case), None, case)
            for benchmark in benchmarks_of(self.new)
            for case in benchmark.cases
            if case not in matched
        ]

        def order(pair: CasePair) -> tuple[int, bool, float]:
            rank, differs = list(Change).index(pair.change), pair.digests == Digests.DIFFER
            if differs:
                rank = min(rank, list(Change).index(Change.NOW_SKIPPED))
            return rank, not differs, pair.speed.value if pair.speed else 1

        return sorted(pairs, key=order)

    @property
    def has_the_same_outputs(self) -> bool:
        """A case that is gone, or cannot be checked, does not have them."""
        return {pair.digests for pair in self.cases if pair.promises_outputs} == {Digests.SAME}

    @cached_property
    def verdicts(self) -> list[VerdictClaim]:
        """Each old verdict, held against the new results."""
        now: dict[tuple[CaseResult | None, CaseResult | None], Comparison] = {
            (each.baseline, each.candidate): each for each in self.new.comparisons
        }
        claims = [
            VerdictClaim(
                benchmark.full_label(old.candidate),
                old,
                now.get((self._twins[old.baseline.id], self._twins[old.candidate.id])),
            )
            for benchmark in self._benchmarks
            for old in benchmark.comparisons
        ]
        return sorted(claims, key=lambda claim: claim.outcome.rank)

    @cached_property
    def rankings(self) -> list[RankingClaim]:
        """Each old ranking, held against the new results."""
        claims = [
            RankingClaim(benchmark.qualified(ranking.where), ranking, pairs)
            for benchmark in self._benchmarks
            for ranking in rankings(benchmark)
            if (pairs := list(self._ordered_pairs(ranking)))
        ]
        return sorted(claims, key=lambda claim: claim.outcome.rank)

    def _ordered_pairs(self, ranking: Ranking) -> Iterator[OrderedPair]:
        for faster, slower in combinations(ranking.cases, 2):
            if is_faster(faster, slower, ranking.rivals):
                outcome = self._outcome_of_order(faster, slower, ranking.rivals)
                yield OrderedPair(faster, slower, outcome)

    def _outcome_of_order(
        self, faster: CaseResult, slower: CaseResult, rivals: int
    ) -> ClaimOutcome:
        first, second = self._twins[faster.id], self._twins[slower.id]
        if not (isinstance(first, MeasuredCase) and isinstance(second, MeasuredCase)):
            return ClaimOutcome.NOT_MEASURED
        if first.notes.machine != second.notes.machine:
            return ClaimOutcome.NOT_MEASURED
        if is_faster(first, second, rivals):
            return ClaimOutcome.HOLDS
        if is_faster(second, first, rivals):
            return ClaimOutcome.CONTRADICTED
        return ClaimOutcome.NOT_CONFIRMED

    @property
    def setups(self) -> tuple[dict[str, str], dict[str, str]]:
        """The machine and the versions of each side, by name."""
        return _setup(self.old.manifest), _setup(self.new.manifest)

    def is_like_setup(self, pair: CasePair) -> bool:
        """Tell whether both ran in like setups. Only then must floats be equal."""
        old, new = (
            case and (side.manifest.machines[case.notes.machine].kind, *_versions(case))
            for side, case in ((self.old, pair.old), (self.new, pair.new))
        )
        return old == new


def _versions(case: CaseResult) -> tuple[object, ...]:
    return case.notes.python, case.notes.libraries


def _setup(manifest: Manifest) -> dict[str, str]:
    def joined(values: Iterable[object]) -> str:
        return "; ".join(sorted({str(value) for value in values if value})) or "none"

    machines, git = manifest.machines.values(), manifest.git
    commit = git.commit[:12] if git and git.commit else "none"
    return {
        "machine": joined(machine.id for machine in machines),
        "CPU": joined(machine.cpu for machine in machines),
        "CPUs": joined(machine.cpus for machine in machines),
        "memory, GiB": joined(machine.memory_gib for machine in machines),
        "OS": joined(machine.os for machine in machines),
        "GPUs": joined(gpu for machine in machines for gpu in machine.gpus),
        "commit": f"{commit}, dirty" if git and git.dirty else commit,
        "Python": joined(notes.python for notes in manifest.cases),
        "rlbench": manifest.pipeline["rlbench"],
        "variables": joined(each for notes in manifest.cases for each in notes.exported_settings),
        **manifest.libraries,
    }


def has_the_same_samples(old: Manifest, new: Manifest) -> bool:
    """Whether the new report is only the old one, rendered again."""
    spans = ({tuple(notes.measure_span) for notes in each.cases} for each in (old, new))
    return next(spans) == next(spans)


def since_last_run(old: Results, new: Results) -> SinceLastRun | None:
    """Return what has changed, or None if no outputs have and no rate has clearly moved."""
    before = {case.id: case for case in old.cases if isinstance(case, MeasuredCase)}
    is_same_harness = old.manifest.pipeline["rlbench"] == new.manifest.pipeline["rlbench"]
    moved = []
    for now in new.cases:
        then = before.get(now.id)
        if then and isinstance(now, MeasuredCase) and _task(then) == _task(now):
            has_other_outputs = CasePair("", then, now).digests == Digests.DIFFER
            speed = _clear_move(then, now) if is_same_harness else None
            if has_other_outputs or speed:
                moved.append(Moved(now.id, has_other_outputs, speed))
    moved.sort(key=lambda each: not each.has_other_outputs)
    measured = max(notes.measure_span[1] for notes in old.manifest.cases)
    return SinceLastRun(measured, old.manifest.git, moved) if moved else None


def _task(case: MeasuredCase) -> tuple[object, ...]:
    notes = case.notes
    seeds = case.processes[0].seed, notes.timing.seeds
    return notes.workload, notes.params, notes.device, notes.machine, seeds


def _clear_move(then: MeasuredCase, now: MeasuredCase) -> Estimate | None:
    """The same work at another rate is the machine's doing, however large the gap."""
    old, new = then.notes, now.notes
    is_other_work = (old.depended_on, old.settings) != (new.depended_on, new.settings)
    is_timed_alike = then.unit == now.unit and old.timing.fresh_inputs == new.timing.fresh_inputs
    is_timed_alike &= (old.cut_at, old.rate_version) == (new.cut_at, new.rate_version)
    if not (is_other_work and is_timed_alike and old.depended_on):
        return None
    slow, fast = sorted((then, now), key=lambda case: case.rate.value)
    at_best = (slow.rate.high or math.inf) * _most_slowed(slow.notes.load)
    return now.rate.over(then.rate) if (fast.rate.low or 0) >= _CLEARLY * at_best else None


def _most_slowed(load: Load | None) -> float:
    """The factor by which other programs may have lowered a rate."""
    if not (load and load.was_disturbed):
        return 1.0
    return _SHARED_CACHES / max(1 - load.on_its_cpus / load.seconds, 0.01)
