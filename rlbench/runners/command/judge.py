"""Decides whether two commands train the same agent: by their free runs, or else in lockstep."""

from __future__ import annotations

import contextlib
import itertools
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rlbench.measure.arm_workers import RunningArm
from rlbench.measure.outputs import OutputsJudge
from rlbench.model.codes import Obstacle, OutputRule, Outputs, Part, Side
from rlbench.model.observations import Difference
from rlbench.model.timeline import Compared
from rlbench.probe.learner_notes import LIMIT
from rlbench.probe.observations import INFO
from rlbench.runners.command.departures import ROUNDING, Closeness
from rlbench.runners.command.differences import RunComparison, opened
from rlbench.runners.command.held import HeldRuns, has_an_early_stop
from rlbench.runners.command.lockstep import Ending, Lockstep, Participant
from rlbench.runners.command.pairing import keys_for_lockstep

_AGREE = Outputs.IDENTICAL, Outputs.CLOSE
# The control's error in the weights. At 30 spacings of single precision, it tips a draw that many
# times as often as rounding does, and so nearly always sooner.
_JITTER = 4e-6
_LEAST_CONTROL_UPDATES = 64
_SAME_COUNTS = 0.05  # of the updates for each step. Episodes and early stops move that a little.


@dataclass(frozen=True)
class _AgainstItself:
    """What an arm showed when it followed its own lead."""

    difference: Difference
    varying: frozenset[str]  # entries, such as a time in `info`
    has_our_callbacks: bool  # in compiled code, where they can change the rounding


class CommandJudge(OutputsJudge):
    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        self._uses_lockstep = self._criteria.outputs == OutputRule.IDENTICAL
        self._own: dict[int, _AgainstItself] = {}  # by arm
        self._numbers = itertools.count()

    def _of_one_seed(
        self, pair: tuple[RunningArm, RunningArm], seeds: tuple[int, int]
    ) -> Difference:
        references = [self._reference(each, seed) for each, seed in zip(pair, seeds, strict=True)]
        varying: frozenset[str] = frozenset()
        free, found = self._of_free_runs(references, varying)
        repeats: Difference | None = None  # how a second run of the baseline differs from its first
        if self._needs_a_second_run(free, found):
            varying, repeats = self._of_second_run(
                references[0], self._watch_again(pair[0], seeds[0])
            )
            free, found = self._of_free_runs(references, varying)
        ending = None
        if self._needs_lockstep(free, found):
            ending = self._lockstep(pair, seeds, references)
            if ending.outputs:
                more, repeats = self._of_second_run(references[0], ending.outputs[0], ending)
                varying |= more
            found = self._of_held_runs(ending, references, varying, pair[0], seeds[0])
        if found.outputs in _AGREE or not repeats:
            return _no_better_than_free(found, free)
        # The baseline does not repeat itself to the bit, which may be all that was seen.
        if self._may_be_rounding(repeats, bool(free.weights and free.weights.are_seen)):
            own = self._against_itself(pair[0], seeds[0])
            repeats = None if own.difference.outputs in _AGREE else own.difference
            if ending and not repeats and not own.varying <= varying:
                found = self._of_held_runs(
                    ending, references, varying | own.varying, pair[0], seeds[0]
                )
        return (
            replace(repeats, within=Side.BASELINE) if repeats else _no_better_than_free(found, free)
        )

    def _of_free_runs(
        self, paths: list[Path], varying: frozenset[str]
    ) -> tuple[RunComparison, Difference]:
        with opened(*paths) as (old, new):
            free = RunComparison(old, new, Closeness(self._criteria.tolerance), varying)
            return free, free.difference()

    def _needs_a_second_run(self, free: RunComparison, found: Difference) -> bool:
        """Some entries differ from themselves. And with no timed run, nothing else shows that."""
        if found.outputs != Outputs.DIFFER:
            return False
        if all(str(each.difference.path).startswith(INFO) for each in free.departures):
            return bool(free.departures or self._criteria.only_checks)
        is_wanted = found.part is Part.OBSERVATION or self._criteria.only_checks
        return bool(is_wanted) and not self._needs_lockstep(free, found)

    def _needs_lockstep(self, free: RunComparison, found: Difference) -> bool:
        has_weights = bool(free.weights and free.weights.are_seen)
        if not free.departures:
            is_whole = not free.weights or free.weights.reach_the_end
            return self._uses_lockstep and found.outputs in _AGREE and not is_whole
        return self._may_be_rounding(found, has_weights) and not (
            free.weights and free.weights.other_start()
        )

    def _may_be_rounding(self, found: Difference, has_weights: bool) -> bool:
        """Nothing is excused of a learner that we cannot see, so its first difference decides."""
        if not self._uses_lockstep or found.part is Part.FIRST_WEIGHTS or has_weights:
            return self._uses_lockstep and has_weights
        with contextlib.suppress(TypeError, ValueError):
            old, new = float(found.expected), float(found.actual)  # type: ignore[arg-type]
            is_near = math.isclose(old, new, rel_tol=LIMIT, abs_tol=10 * ROUNDING)
            return is_near and not (old.is_integer() and new.is_integer())
        return str(found.expected).startswith("checksum")

    def _watch_again(self, live: RunningArm, seed: int) -> Path:
        path = self._new_folder() / "again"
        path.parent.mkdir(parents=True)
        with live.arm.start(False, self._needs_hooks) as worker:
            live.arm.set_up(worker, seed)
            live.arm.reference_run(worker, path)
        return path

    def _new_folder(self) -> Path:
        return self._attempt.checks / str(next(self._numbers))

    def _of_second_run(
        self, first: Path, second: Path, ending: Ending | None = None
    ) -> tuple[frozenset[str], Difference | None]:
        """Return the entries that differ from themselves, and the first difference besides."""
        are_partial = bool(ending and ending.are_partial)
        with opened(first, second) as (old, new):
            lenient = RunComparison(old, new, Closeness(in_lockstep=True), (), are_partial)
            varying = lenient.entries_that_vary(were_free=True)
            exact = RunComparison(
                old, new, Closeness(self._criteria.tolerance), varying, are_partial
            )
            found = exact.difference() if exact.departures or not are_partial else None
        return varying, found if found and found.outputs == Outputs.DIFFER else None

    def _lockstep(
        self,
        pair: tuple[RunningArm, RunningArm],
        seeds: tuple[int, int],
        references: list[Path],
        **role: Any,
    ) -> Ending:
        with opened(*references) as (old, new):
            keys = keys_for_lockstep(old.index, new.index)
        with contextlib.ExitStack() as stack:
            arms = [pair[0].arm, pair[1].arm]
            if pair[0] is pair[1]:
                arms[1] = stack.enter_context(arms[0].twin())
                role["follows_itself"] = True
            participants = list(map(Participant, arms, (each.warm for each in pair), seeds, keys))
            return Lockstep(participants, self._new_folder(), self._needs_hooks, **role).run()

    def _of_held_runs(
        self,
        ending: Ending,
        references: list[Path],
        varying: frozenset[str],
        baseline: RunningArm | None = None,
        seed: int = 0,
    ) -> Difference:
        if not ending.outputs:
            return ending.obstacle or Difference(Outputs.UNVERIFIED)
        with opened(*references, *ending.outputs) as (*free, leader, follower):
            held = HeldRuns(leader, follower, varying, ending.are_partial)
            can_be_in_step = not any(run.index.updates_overlap for run in (*free, leader, follower))
            found = held.difference(can_be_in_step, any(map(has_an_early_stop, free)))
            if found.outputs != Outputs.DIFFER and ending.obstacle:
                return replace(ending.obstacle, errors=found.errors)
            if found.outputs in _AGREE and ending.are_partial:
                return Difference(
                    Outputs.UNVERIFIED, note=Obstacle.OUT_OF_STEP, errors=found.errors
                )
            is_in_doubt = found.outputs == Outputs.DIFFER and held.may_be_a_tipped_draw
            if is_in_doubt and baseline and self._rounding_can_do(held, found, baseline, seed):
                return replace(
                    found, outputs=Outputs.UNVERIFIED, note=Obstacle.TIPPED_DRAW, reason=None
                )
        return found

    def _rounding_can_do(
        self, held: HeldRuns, found: Difference, live: RunningArm, seed: int
    ) -> bool:
        """Run a control: the baseline follows its own lead, with rounding errors in its weights.

        A prioritised draw that tips changes all later ones, which looks just like a late bug.
        """
        last = 2 * (found.update or 0) + _LEAST_CONTROL_UPDATES
        references = [self._reference(live, seed)] * 2
        ending = self._lockstep(
            (live, live), (seed, seed), references, jitter=_JITTER, last_update=last
        )
        if not ending.outputs:
            return False
        with opened(*ending.outputs) as (leader, follower):
            return HeldRuns(leader, follower, (), True).typical_error >= held.typical_error / 3 > 0

    def _against_itself(self, live: RunningArm, seed: int) -> _AgainstItself:
        if live.arm.index not in self._own:
            references = [self._reference(live, seed)] * 2
            ending = self._lockstep((live, live), (seed, seed), references)
            varying, has_our_callbacks, start = frozenset[str](), False, None
            if ending.outputs:
                with opened(*ending.outputs) as (leader, follower):
                    held = HeldRuns(leader, follower, (), ending.are_partial)
                    varying = held.comparison.entries_that_vary(were_free=False)
                    has_our_callbacks = any(
                        each.notes.is_in_compiled_code for each in held.learners
                    )
                    start = held.comparison.weights and held.comparison.weights.other_start()
            found = start or self._of_held_runs(ending, references, varying, live, seed)
            self._own[live.arm.index] = _AgainstItself(found, varying, has_our_callbacks)
        return self._own[live.arm.index]

    def of_timed_runs(self, live: RunningArm) -> Difference | None:
        """A script that differs from itself only by rounding has its counts checked instead."""
        found, script = live.difference, live.warm.script
        if not (found and found.outputs == Outputs.DIFFER and script and live.processes):
            return found
        if not self._may_be_rounding(found, script.has_weights) or not (found.step or found.part):
            return found
        own = self._against_itself(live, live.processes[-1].seed)
        if own.difference.outputs == Outputs.UNVERIFIED:
            return replace(own.difference, process=found.process, errors=None)
        is_explained = own.difference.outputs == Outputs.CLOSE or own.has_our_callbacks
        if own.difference.outputs == Outputs.DIFFER or not is_explained:
            return found
        agreement = Difference(
            own.difference.outputs,
            largest_error=own.difference.largest_error,
            compared=Compared(timed_by_counts=True),
        )
        return _of_counts(live) or agreement

    def compares_fresh_samples(self, candidate: int) -> bool:
        """Free runs of arms that round differently part in the end, whatever their seed."""
        return not (self._uses_lockstep and self.of_references(candidate).outputs == Outputs.CLOSE)


def _no_better_than_free(found: Difference, free: RunComparison) -> Difference:
    """Runs can part when free and agree to the bit in lockstep, as under Inductor's own draws."""
    if found.outputs == Outputs.DIFFER and free.weights and not found.errors:
        return free.weights.other_start() or found
    has_parted = any(each.difference.outputs == Outputs.DIFFER for each in free.departures)
    is_of_info = all(str(each.difference.path).startswith(INFO) for each in free.departures)
    if found.outputs == Outputs.IDENTICAL and has_parted and not is_of_info:
        return replace(found, outputs=Outputs.CLOSE, largest_error=0.0)
    return found


def _of_counts(live: RunningArm) -> Difference | None:
    """Find a timed run that made other updates for its steps than the warm-up."""
    for number, process in enumerate(live.processes):
        reference = live.warm.references.get(process.seed)
        for sample in (process.first_run, *process.samples) if reference else ():
            counts = reference.counts if reference else {}, sample.counts
            old, new = (each.get("updates", 0) for each in counts)
            rates = (each.get("updates", 0) / each.get("training_steps", 1) for each in counts)
            if old != new and not math.isclose(*rates, rel_tol=_SAME_COUNTS):
                values = f"{old:,.0f}", f"{new:,.0f}"
                path = "the number of updates"
                return Difference(
                    Outputs.DIFFER, path, None, *values, part=Part.COUNT, process=number
                )
    return None
