"""Judges the outputs of two runs that were held in step."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from rlbench.model.codes import Obstacle, Outputs, Part, Reason
from rlbench.model.cut import UPDATES
from rlbench.model.observations import Difference
from rlbench.model.timeline import ErrorCurve
from rlbench.probe.learner_notes import LIMIT, SINGLE_PRECISION, Following
from rlbench.runners.command.outputs import strays
from rlbench.runners.command.outputs.departures import Closeness, Departure
from rlbench.runners.command.outputs.differences import RunComparison
from rlbench.runners.command.outputs.weights import other_count, updates_of
from rlbench.runners.command.streams import Stored

_MOSTLY_COARSE = 0.1  # of the updates. The last few of a schedule that ends at zero always are.


def has_an_early_stop(run: Stored) -> bool:
    """Whether its rounds of updates keep changing their length, as under `target_kl`."""
    return any(np.count_nonzero(np.diff(each.rounds()[1][:-1])) > 1 for each in run.learners)


class HeldRuns:
    """It compares them as it is made."""

    def __init__(
        self, leader: Stored, follower: Stored, left_out: Collection[str], are_partial: bool
    ) -> None:
        """Partial runs were ended early, and say nothing of counts or of final weights."""
        self._leader, self._follower, self._are_partial = leader, follower, are_partial
        self._learners = [*leader.learners, *follower.learners]
        self._followings = [e.notes.following for e in follower.learners if e.notes.following]
        self._counts = {s: n for e in self._followings for s, n in e.updates_by_stream.items()}
        self._led = {s: led for each in leader.learners for s, led in each.notes.led.items()}
        are_held = self._are_held()
        closeness = Closeness(in_lockstep=True)
        for each in filter(None, (following.largest_error for following in self._followings)):
            closeness.note(each)
        self.comparison = RunComparison(
            leader, follower, closeness, left_out, are_partial, are_held
        )
        precisions = (
            max((each.notes.precision for each in run.learners), default=SINGLE_PRECISION)
            for run in (leader, follower)
        )
        self._numerics = strays.Numerics(are_held, closeness.largest_error is not None, *precisions)
        self._departures = sorted(self._all_departures(), key=lambda each: each.when)

    def _are_held(self) -> bool:
        if any(each.notes.has_unseen_updates for each in self._learners) or not self._counts:
            return False
        has_all = self._are_partial or self._led.keys() <= self._counts.keys()
        return has_all and not any(each.unmatched for each in self._followings)

    def _all_departures(self) -> Iterator[Departure]:
        comparison, numerics = self.comparison, self._numerics
        actions = comparison.stray_actions, comparison.stray_action_count
        steps = min(self._leader.index.steps, self._follower.index.steps)
        yield from filter(None, [strays.of_actions(*actions, steps, numerics)])
        for learner in self._follower.learners:
            yield from strays.of_updates(learner, numerics)
        yield from self._of_counts()
        yield from comparison.departures
        for learner in self._follower.learners:
            following = learner.notes.following or Following()
            if following.coarse_moves > _MOSTLY_COARSE * learner.notes.updates:
                yield _doubt(Obstacle.COARSE_WEIGHTS)
        # Where tensors were not held in step, only their last values can vouch for them.
        weights = comparison.weights
        if weights and weights.are_seen and not (numerics.are_held or weights.reach_the_end):
            unmatched = next(filter(None, (each.unmatched for each in self._followings)), None)
            yield _doubt(Obstacle.UNMATCHED if unmatched else Obstacle.OUT_OF_STEP, unmatched)

    def _of_counts(self) -> Iterator[Departure]:
        """A cut may fall on either side of a round of updates."""
        runs, room = (self._leader, self._follower), 0
        if self._are_partial:
            return
        is_cut_by_updates = any(e.index.is_cut and e.index.unit == UPDATES for e in runs)
        if is_cut_by_updates:  # a rank may be one update behind
            room = int(len(self._leader.learners) > 1)
        elif any(run.index.is_cut for run in runs):
            room = max(run.index.longest_round for run in runs)
            if self.comparison.has_one_sided_evaluation:  # its steps count towards the cut
                return
        if not all(each.notes.is_final for run in runs for each in run.learners):
            old, new = map(updates_of, runs)
            if abs(old - new) > room:
                yield other_count("all tensors", old, new).softened(Obstacle.OUT_OF_STEP)
            return
        for stream, (name, count) in self._led.items():
            if stream in self._counts and abs(count - self._counts[stream]) > room:
                found = other_count(name, count, self._counts[stream])
                yield found.softened(Obstacle.CUT_APART) if is_cut_by_updates else found
                return

    @property
    def may_be_a_tipped_draw(self) -> bool:
        """Whether gradients that had differed only by rounding went wrong, and nothing before."""
        first = next((each.difference for each in self._departures if not each.excused), None)
        if not first or first.outputs != Outputs.DIFFER or any(e.is_sure for e in self._departures):
            return False
        rounded = (each.first_rounded_gradient for each in self._followings)
        is_after_rounding = min(filter(None, rounded), default=math.inf) <= (first.update or 0)
        return is_after_rounding and self._reason(math.inf) is not Reason.LOWER_PRECISION

    def difference(self, can_be_in_step: bool = True, stops_early: bool = False) -> Difference:
        """Give the verdict. The two flags say what the free runs showed of the scripts."""
        deciding = self._deciding()
        if deciding is None:
            found = self._agreement()
        elif can_be_in_step and (other := self._other_round(deciding)):
            may_be_a_tip = stops_early and self._has_rounded_before(deciding.when)
            found = (other.softened(Obstacle.TIPPED_STOP) if may_be_a_tip else other).difference
        elif not (can_be_in_step or deciding.is_sure):
            found = deciding.softened(Obstacle.OUT_OF_STEP).difference
        else:
            found = deciding.difference
            if found.part in (None, Part.GRADIENT, Part.MOVE) and found.expected is not None:
                found = replace(found, reason=self._reason(deciding.when))
        return replace(found, errors=self._curve())

    def _has_rounded_before(self, when: float) -> bool:
        """Runs that have parted can show small errors too, which say nothing of the cause."""
        for learner in self._follower.learners:
            update = (learner.notes.following or Following()).first_rounded_gradient
            if update and learner.steps_before(update) < when:
                return True
        return False

    def _deciding(self) -> Departure | None:
        """The earliest decides, since all that follows may be its effect."""
        if all(each.excused for each in self._departures):
            return None
        first = self._departures[0]
        if first.difference.outputs == Outputs.DIFFER:
            return first
        if sure := next((each for each in self._departures if each.is_sure), None):
            return sure
        later = next((each for each in self._departures if not each.excused), first)
        # The follower keeps an action of its own in its buffer. Its gradients are replaced.
        is_after_an_action = any(e.excused and e.difference.step for e in self._departures)
        return (
            later.softened(Obstacle.AFTER_A_TIP) if first.excused and is_after_an_action else later
        )

    def _other_round(self, departure: Departure) -> Departure | None:
        """Find a round of updates with another length, if the runs part just there.

        With a different number of optimisers all rounds differ, so the first says nothing.
        """
        for pair in zip(self._leader.learners, self._follower.learners, strict=False):
            (_, old), (steps, new) = (each.rounds() for each in pair)
            whole = max(min(len(old), len(new)) - self._are_partial, 0)
            for at in np.flatnonzero(old[:whole] != new[:whole])[:1]:
                end = steps[at + 1] + 1 if at + 1 < len(steps) else math.inf
                if at and steps[at] <= departure.when <= end:
                    path = f"the number of updates after step {steps[at]:,.0f}"
                    counts = f"{old[at]:,}", f"{new[at]:,}"
                    found = Difference(Outputs.DIFFER, path, None, *counts, part=Part.COUNT)
                    return Departure(departure.when, found)
        return None

    def _reason(self, when: float) -> Reason | None:
        if self._numerics.followers_precision > self._numerics.leaders_precision:
            return Reason.LOWER_PRECISION
        for learner in self._follower.learners:
            update = (learner.notes.following or Following()).first_other_draws
            if update and (update == 1 or learner.steps_before(update - 1) <= when):
                return Reason.OTHER_DRAWS
        return None

    def _agreement(self) -> Difference:
        found = self.comparison.agreement()
        if not (found.compared and self._departures):
            return found
        counts = [
            sum(
                each.excused for each in self._departures if bool(each.difference.step) == is_action
            )
            for is_action in (True, False)
        ]
        first = self._departures[0].difference
        compared = replace(
            found.compared, tipped_actions=counts[0] or None, tipped_gradients=counts[1] or None
        )
        where = {"step": first.step, "env": first.env, "update": first.update, "path": first.path}
        return replace(found, outputs=Outputs.CLOSE, compared=compared, **where)  # type: ignore[arg-type]

    def _curve(self) -> ErrorCurve | None:
        longest = max(self._followings, key=lambda each: len(each.errors), default=None)
        if not (longest and longest.errors):
            return None
        rows = [
            [float(f"{min(each, strays.LARGEST_SHOWN):.2g}") for each in row]
            for row in longest.errors
        ]
        return ErrorCurve(longest.stride, [row[0] for row in rows], [row[1] for row in rows], LIMIT)

    @property
    def typical_error(self) -> float:
        """Return the median error of the gradients that were off, or 0 if few were."""
        return strays.typical_error(self._follower.learners)

    @property
    def has_our_callbacks(self) -> bool:
        """Whether they are in a program that JAX compiled, whose rounding they can change."""
        return any(each.notes.has_our_callbacks for each in self._learners)

    @property
    def may_differ_when_free(self) -> bool:
        """Whether the free runs can differ, even if nothing does in lockstep."""
        is_compiled = any(each.notes.uses_torch_compile for each in self._learners)
        has_another_layout = any(each.has_another_layout for each in self._followings)
        return is_compiled or has_another_layout or self.has_our_callbacks


def _doubt(obstacle: Obstacle, path: str | None = None) -> Departure:
    return Departure(math.inf, Difference(Outputs.UNVERIFIED, path, note=obstacle))
