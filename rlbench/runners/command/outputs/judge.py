"""Decides whether two commands train the same agent: by their free runs, or else in lockstep."""

from __future__ import annotations

import contextlib
import itertools
import math
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from rlbench.measure.arm_workers import RunningArm
from rlbench.measure.outputs import OutputsJudge
from rlbench.model.codes import Obstacle, OutputRule, Outputs, Part, Side
from rlbench.model.observations import Difference
from rlbench.model.timeline import Compared
from rlbench.probe.learner_notes import LIMIT
from rlbench.probe.observations import INFO
from rlbench.runners.command.outputs.departures import ROUNDING, Closeness
from rlbench.runners.command.outputs.differences import RunComparison, opened
from rlbench.runners.command.outputs.in_lockstep import HeldRuns, has_an_early_stop
from rlbench.runners.command.outputs.lockstep_runs import Ending, Lockstep, Participant
from rlbench.runners.command.outputs.pairing import keys_for_lockstep
from rlbench.runners.command.outputs.strays import typical_error

_AGREE = Outputs.IDENTICAL, Outputs.CLOSE
# The control's error in the weights. At 30 spacings of single precision, it tips a draw that many
# times as often as rounding does, and so nearly always sooner.
_JITTER = 4e-6
_LEAST_CONTROL_UPDATES = (
    64  # beyond twice the first stray's, so that its errors can reach their size
)
_AS_LARGE = 1 / 3  # of the candidate's typical error, which varies about that much between draws
_SAME_COUNTS = 0.05  # of the updates for each step. Episodes and early stops move that a little.


class _Entrant(NamedTuple):
    """An arm with one of its seeds."""

    live: RunningArm
    seed: int
    reference: Path  # the outputs of its free run


class _FreeRuns(NamedTuple):
    """How two runs compare that were not in lockstep."""

    comparison: RunComparison
    difference: Difference

    @property
    def has_weights(self) -> bool:
        return bool(self.comparison.weights and self.comparison.weights.are_seen)

    @property
    def other_start(self) -> Difference | None:
        weights, differ = self.comparison.weights, self.difference.outputs == Outputs.DIFFER
        return weights.other_start() if weights and differ else None

    @property
    def parts_that_differ(self) -> list[Difference]:
        """List all but entries of `info`, which often hold a time."""
        found = (each.difference for each in self.comparison.departures)
        return [each for each in found if not str(each.path).startswith(INFO)]


class _SecondRun(NamedTuple):
    """How a second run of an arm compares with its first."""

    varying: frozenset[str] = frozenset()  # the entries that differ from themselves
    difference: Difference | None = None  # in all else
    has_our_callbacks: bool = False


class CommandJudge(OutputsJudge):
    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        self._uses_lockstep = self._criteria.outputs == OutputRule.IDENTICAL
        self._following_itself: dict[int, _SecondRun] = {}  # by arm
        self._numbers = itertools.count()

    def _entrant(self, live: RunningArm, seed: int) -> _Entrant:
        return _Entrant(live, seed, self._reference(live, seed))

    def _of_one_seed(
        self, pair: tuple[RunningArm, RunningArm], seeds: tuple[int, int]
    ) -> Difference:
        old, new = map(self._entrant, pair, seeds)
        free, again, ending = self._compare_free(old.reference, new.reference), _SecondRun(), None
        if self._needs_a_second_run(free):
            again = self._of_second_run(old, self._watch_again(old))
            free = self._compare_free(old.reference, new.reference, again.varying)
        found = free.other_start or free.difference
        if self._needs_lockstep(free):
            ending = self._run_in_lockstep(old, new)
            if ending.outputs:  # the leader's run is a second free one
                again = self._of_second_run(old, ending.outputs[0], ending.are_partial)
            found = self._of_held_runs(ending, old, new, again.varying, free)
        has_values = found.expected is not None and found.part is not Part.SETTING
        if not (has_values and again.difference):
            return found
        # The baseline does not repeat itself to the bit, and that may be all that was seen.
        if not self._may_be_rounding(again.difference, free.has_weights):
            return replace(again.difference, within=Side.BASELINE)
        own = self._follow_itself(old)
        if own.difference and own.difference.outputs not in _AGREE:
            return replace(own.difference, within=Side.BASELINE)
        if ending and not own.varying <= again.varying:
            return self._of_held_runs(ending, old, new, again.varying | own.varying, free)
        return found

    def _compare_free(
        self, old: Path, new: Path, varying: frozenset[str] = frozenset(), are_partial: bool = False
    ) -> _FreeRuns:
        with opened(old, new) as (theirs, ours):
            closeness = Closeness(self._criteria.tolerance)
            comparison = RunComparison(theirs, ours, closeness, varying, are_partial)
            return _FreeRuns(comparison, comparison.difference())

    def _needs_a_second_run(self, free: _FreeRuns) -> bool:
        """Some entries differ from themselves. And with no timed run, nothing else shows that."""
        found = free.difference
        is_wanted = found.part is Part.OBSERVATION or bool(self._criteria.only_checks)
        comes_anyway = bool(free.parts_that_differ) and self._needs_lockstep(free)
        return found.outputs == Outputs.DIFFER and is_wanted and not comes_anyway

    def _needs_lockstep(self, free: _FreeRuns) -> bool:
        weights = free.comparison.weights
        if free.comparison.departures:
            return self._may_be_rounding(free.difference, free.has_weights) and not free.other_start
        has_an_open_end = bool(weights and not weights.reach_the_end)
        return self._uses_lockstep and free.difference.outputs in _AGREE and has_an_open_end

    def _may_be_rounding(self, found: Difference, has_weights: bool) -> bool:
        """Nothing is excused of a learner that we cannot see, so its first difference decides."""
        if has_weights or not self._uses_lockstep:
            return self._uses_lockstep
        with contextlib.suppress(ValueError):
            old, new = float(str(found.expected)), float(str(found.actual))
            is_near = math.isclose(old, new, rel_tol=LIMIT, abs_tol=10 * ROUNDING)
            return is_near and not (old.is_integer() and new.is_integer())
        return str(found.expected).startswith("checksum")

    def _new_folder(self) -> Path:
        folder = self._attempt.checks / str(next(self._numbers))
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def _watch_again(self, entrant: _Entrant) -> Path:
        arm, path = entrant.live.arm, self._new_folder() / "again"
        with arm.start(False, self._needs_hooks) as worker:
            arm.set_up(worker, entrant.seed)
            arm.reference_run(worker, path)
        return path

    def _of_second_run(self, entrant: _Entrant, path: Path, is_partial: bool = False) -> _SecondRun:
        with opened(entrant.reference, path) as (first, second):
            lenient = RunComparison(first, second, Closeness(in_lockstep=True), (), is_partial)
            varying = lenient.entries_that_vary(were_free=True)
        free = self._compare_free(entrant.reference, path, varying, is_partial)
        has_parted = bool(free.comparison.departures) or not is_partial  # and so has its files
        differs = has_parted and free.difference.outputs == Outputs.DIFFER
        return _SecondRun(varying, free.difference if differs else None)

    def _run_in_lockstep(self, old: _Entrant, new: _Entrant, **role: Any) -> Ending:
        with opened(old.reference, new.reference) as (theirs, ours):
            keys = keys_for_lockstep(theirs.index, ours.index)
        with contextlib.ExitStack() as stack:
            follower = stack.enter_context(old.live.arm.twin()) if new is old else new.live.arm
            pair = (
                Participant(old.live.arm, old.live.warm, old.seed, keys[0]),
                Participant(follower, new.live.warm, new.seed, keys[1]),
            )
            role["follows_itself"] = new is old
            return Lockstep(pair, self._new_folder(), self._needs_hooks, **role).run()

    def _of_held_runs(
        self,
        ending: Ending,
        old: _Entrant,
        new: _Entrant,
        varying: frozenset[str],
        free: _FreeRuns | None = None,
    ) -> Difference:
        if not ending.outputs:
            return ending.obstacle or Difference(Outputs.UNVERIFIED)
        with opened(old.reference, new.reference, *ending.outputs) as runs:
            held = HeldRuns(runs[2], runs[3], varying, ending.are_partial)
            can_be_in_step = not any(run.index.updates_overlap for run in runs)
            found = held.difference(can_be_in_step, any(map(has_an_early_stop, runs[:2])))
        if found.outputs == Outputs.DIFFER:
            if held.may_be_a_tipped_draw and self._can_rounding_do_that(old, held, found):
                return replace(found, outputs=Outputs.UNVERIFIED, note=Obstacle.TIPPED_DRAW)
            return found
        if ending.obstacle or (ending.are_partial and found.outputs in _AGREE):
            unfinished = Difference(Outputs.UNVERIFIED, note=Obstacle.OUT_OF_STEP)
            return replace(ending.obstacle or unfinished, errors=found.errors)
        return _beside_the_free_runs(found, held, free) if free else found

    def _can_rounding_do_that(self, baseline: _Entrant, held: HeldRuns, found: Difference) -> bool:
        """Run a control: the baseline follows its own lead, with rounding errors in its weights.

        A prioritised draw that tips changes all later ones, which looks just like a late bug.
        """
        last = 2 * (found.update or 0) + _LEAST_CONTROL_UPDATES
        ending = self._run_in_lockstep(baseline, baseline, jitter=_JITTER, last_update=last)
        if not ending.outputs:
            return False
        with opened(*ending.outputs) as (_, follower):
            return typical_error(follower.learners) >= _AS_LARGE * held.typical_error > 0

    def _follow_itself(self, entrant: _Entrant) -> _SecondRun:
        """Have an arm follow its own lead, once."""
        index = entrant.live.arm.index
        if index not in self._following_itself:
            ending = self._run_in_lockstep(entrant, entrant)
            own = _SecondRun()
            if ending.outputs:
                with opened(*ending.outputs) as (leader, follower):
                    held = HeldRuns(leader, follower, (), ending.are_partial)
                    weights = held.comparison.weights
                    own = _SecondRun(
                        held.comparison.entries_that_vary(were_free=False),
                        weights.other_start() if weights else None,
                        held.has_our_callbacks,
                    )
            found = own.difference or self._of_held_runs(ending, entrant, entrant, own.varying)
            if found.outputs == Outputs.UNVERIFIED:  # both may have ended before a first update
                again = self._compare_free(entrant.reference, self._watch_again(entrant))
                found = again.other_start or found
            self._following_itself[index] = own._replace(difference=found)
        return self._following_itself[index]

    def of_timed_runs(self, live: RunningArm) -> Difference | None:
        """A script that differs from itself only by rounding has its counts checked instead."""
        found, script = live.difference, live.warm.script
        if not (found and found.outputs == Outputs.DIFFER and script and live.processes):
            return found
        if not ((found.step or found.part) and self._may_be_rounding(found, script.has_weights)):
            return found
        _, own, has_our_callbacks = self._follow_itself(
            self._entrant(live, live.processes[-1].seed)
        )
        if own and own.outputs == Outputs.UNVERIFIED:
            return replace(own, process=found.process, errors=None)
        if not (
            own and own.outputs in _AGREE and (own.outputs == Outputs.CLOSE or has_our_callbacks)
        ):
            return found
        by_counts = Compared(timed_by_counts=True)
        return _of_counts(live) or Difference(
            own.outputs, largest_error=own.largest_error, compared=by_counts
        )

    def compares_fresh_samples(self, candidate: int) -> bool:
        """Free runs of arms that round differently part in the end, whatever their seed."""
        return not (self._uses_lockstep and self.of_references(candidate).outputs == Outputs.CLOSE)


def _beside_the_free_runs(found: Difference, held: HeldRuns, free: _FreeRuns) -> Difference:
    """Arms that agree to the bit in lockstep are not identical if their free runs differ."""
    parts = (each for each in free.parts_that_differ if each.part is not Part.SETTING)
    parted = next((each for each in parts if each.outputs == Outputs.DIFFER), None)
    if found.outputs != Outputs.IDENTICAL or not parted:
        return found
    if held.may_differ_when_free:
        return replace(found, outputs=Outputs.CLOSE, largest_error=0.0)
    return replace(parted, outputs=Outputs.UNVERIFIED, note=Obstacle.ONLY_WHEN_FREE)


def _of_counts(live: RunningArm) -> Difference | None:
    """Find a timed run that made other updates for its steps than the warm-up."""
    for number, process in enumerate(live.processes):
        reference = live.warm.references.get(process.seed)
        for sample in (process.first_run, *process.samples) if reference else ():
            counts = reference.counts if reference else {}, sample.counts
            old, new = (each.get("updates", 0) for each in counts)
            rates = (
                each.get("updates", 0)
                / (each.get("training_steps") or each.get("training_tokens") or 1)
                for each in counts
            )
            if old != new and not math.isclose(*rates, rel_tol=_SAME_COUNTS):
                values = f"{old:,.0f}", f"{new:,.0f}"
                path = "the number of updates"
                return Difference(
                    Outputs.DIFFER, path, None, *values, part=Part.COUNT, process=number
                )
    return None
