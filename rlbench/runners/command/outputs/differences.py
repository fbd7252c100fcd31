"""Where the outputs of two runs of a command first part."""

from __future__ import annotations

import contextlib
import itertools
import math
import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np

from rlbench.model.codes import Obstacle, Outputs
from rlbench.model.cut import TOKENS
from rlbench.model.observations import Difference
from rlbench.model.specs import Tolerance
from rlbench.model.timeline import Compared
from rlbench.probe.log import Phase
from rlbench.probe.observations import INFO, OBSERVATION, REWARD
from rlbench.runners.command import results
from rlbench.runners.command.outputs.departures import ROUNDING, STRICT_LIMIT, Closeness, Departure
from rlbench.runners.command.outputs.observed import ObservationScan, ObservedGap
from rlbench.runners.command.outputs.pairing import EnvPair, is_one_sided_evaluation, pairs_of
from rlbench.runners.command.outputs.transitions import (
    StrayAction,
    TransitionGaps,
    compare_transitions,
)
from rlbench.runners.command.outputs.weights import WeightsComparison, updates_of
from rlbench.runners.command.results import NOTHING, ResultFile
from rlbench.runners.command.streams import NO_CHUNK, Stored, VectorEnv

_MOST_NAMED = 8  # of the parts that are left out

StrPath = str | os.PathLike[str]


@contextlib.contextmanager
def opened(*paths: StrPath) -> Iterator[list[Stored]]:
    """Open the outputs of some runs."""
    with contextlib.ExitStack() as stack:
        yield [Stored(stack.enter_context(open(each, "rb"))) for each in paths]


def compare(expected: StrPath, actual: StrPath, tolerance: Tolerance | None) -> Difference:
    """Compare two free runs."""
    with opened(expected, actual) as (old, new):
        return RunComparison(old, new, Closeness(tolerance)).difference()


def of_files(
    old: Mapping[str, ResultFile], new: Mapping[str, ResultFile], allows_rounding: bool
) -> Difference | None:
    """No tolerance can be applied to a file, so where values may round it proves nothing."""
    found = results.first_difference(old, new)
    if found and allows_rounding and NOTHING not in (found.expected, found.actual):
        return Difference(Outputs.UNVERIFIED, found.path, note=Obstacle.BYTES_ONLY)
    return found


class RunComparison:
    """Finds the first departure in each part of the outputs. It compares as it is made."""

    def __init__(
        self,
        old: Stored,
        new: Stored,
        closeness: Closeness,
        left_out: Collection[str] = (),
        are_partial: bool = False,
        are_held: bool = False,
    ) -> None:
        """`left_out` names entries that differ from themselves. Partial runs were ended early."""
        self._runs, self._indexes, self.closeness = (old, new), (old.index, new.index), closeness
        self._are_watched = old.index.is_compared and new.index.is_compared
        self._left_out, self._are_partial = left_out, are_partial
        self._scan = ObservationScan(closeness, left_out)
        self.departures: list[Departure] = []
        self.stray_actions: list[list[tuple[float, StrayAction]]] = []  # by env
        self.stray_action_count = 0
        self.pairs, self.unseen = self._pairs()
        self._vectors_agree = self._compare_vector_envs()
        for pair in self.pairs:
            self._compare_env(pair)
        self.weights = None
        if self._are_watched:
            self.weights = WeightsComparison(
                old, new, closeness, are_partial, are_held, not self.has_one_sided_evaluation
            )
            self.departures += self.weights.departures
            self.unseen += self.weights.unseen

    def _pairs(self) -> tuple[list[EnvPair], list[str]]:
        pairs, unseen = [], []
        is_cut = self._are_partial or any(index.is_cut for index in self._indexes)
        for pair in pairs_of(*self._indexes):
            if self._are_watched and is_one_sided_evaluation(pair, is_cut):
                unseen += [f"an evaluation on {pair.either.name}"] * (not self._are_partial)
            else:
                pairs.append(pair)
        self.has_one_sided_evaluation = bool(unseen)
        return pairs, unseen

    def _when(self, pair: EnvPair, step: int) -> float:
        """Return when a step of this env came among those of all envs, if a run recorded that."""
        for run, each in zip(self._runs[::-1], (pair.new, pair.old), strict=True):
            if each and each.order != NO_CHUNK and step <= each.steps:
                return next(itertools.islice(run.numbers(each.order), max(step - 1, 0), None))
        return min(index.steps for index in self._indexes) + 1 if self._are_watched else step

    def _located(self, pair: EnvPair, found: Difference) -> Difference:
        line = (pair.new or pair.either).line or None
        rank = int(pair.either.key.partition("-")[0] or 0) or None
        return replace(found, env=pair.number, env_name=pair.either.name, line=line, rank=rank)

    def _in_its_round(self, pair: EnvPair, found: Difference) -> Difference:
        """Add which completion of which round a token belongs to, if a run recorded its rounds."""
        for run, each in zip(self._runs, pair[1:], strict=True):
            if not (each and each.unit == TOKENS and each.order != NO_CHUNK):
                continue
            if found.step and found.step <= each.steps:
                order = np.fromiter(run.numbers(each.order), float, found.step)
                ends = np.concatenate([block.ends for block in run.transitions(each)])
                earlier = ends[order.searchsorted(order[-1]) : found.step - 1]
                completion = int(np.count_nonzero(earlier)) + 1
                return replace(found, round=len(np.unique(order)), completion=completion)
        return found

    def _compare_env(self, pair: EnvPair) -> None:
        gaps = self._transition_gaps(pair)
        has_drifted = self._compare_observations(pair, gaps)
        if gaps.first and gaps.first.step:
            found = Departure(
                self._when(pair, gaps.first.step),
                self._located(pair, self._in_its_round(pair, gaps.first)),
            )
            is_a_value = NOTHING not in (gaps.first.expected, gaps.first.actual)
            is_drift = is_a_value and (has_drifted or gaps.rounded_reward_in_episode)
            self._add(found, is_drift)
        self.stray_action_count += gaps.stray_count
        if gaps.strays:
            # Only the first needs its exact time, and finding that reads the whole stream.
            when, first = self._when(pair, gaps.strays[0].step), gaps.strays[0].step
            earliest = self._in_its_round(pair, gaps.strays[0].difference)
            gaps.strays[0] = gaps.strays[0]._replace(difference=earliest)
            located = (
                e._replace(difference=self._located(pair, e.difference)) for e in gaps.strays
            )
            self.stray_actions.append([(when + each.step - first, each) for each in located])

    def _add(self, found: Departure, is_drift: bool) -> None:
        is_drift &= self.closeness.in_lockstep
        self.departures.append(found.softened(Obstacle.DRIFT) if is_drift else found)

    def _transition_gaps(self, pair: EnvPair) -> TransitionGaps:
        old, new = self._indexes
        are_twins = pair.old and pair.new and pair.old.digest == pair.new.digest
        if are_twins or (old.digest and old.digest == new.digest):
            return TransitionGaps()
        runs = [
            run.transitions(each) if each else iter(())
            for run, each in zip(self._runs, pair[1:], strict=True)
        ]
        # A run that was cut is compared as far as it goes, if it has any env at all.
        may_stop = [self._are_partial or bool(e.is_cut and e.trajectories) for e in self._indexes]
        return compare_transitions(runs, may_stop, self.closeness)

    def _observed_gaps(self, pair: EnvPair) -> Iterator[ObservedGap]:
        if not (self._are_watched and pair.old and pair.new):
            return iter(())
        if pair.old.observations_digest == pair.new.observations_digest:
            self._scan.compared += pair.old.observed
            return iter(())
        old, new = self._runs
        return self._scan.gaps(old.tagged(pair.old.observations), new.tagged(pair.new.observations))

    def _compare_observations(self, pair: EnvPair, transitions: TransitionGaps) -> bool:
        """Return whether the episode of the transitions' departure began by rounding alone."""
        first: ObservedGap | None = None  # in the episode
        for gap in self._observed_gaps(pair):
            is_first = gap.phase == Phase.RESET
            step = gap.steps + is_first
            if transitions.first and step >= (transitions.first.step or 0) + is_first:
                break
            if self._vectors_agree and gap.name.startswith((OBSERVATION, REWARD)):
                continue  # a wrapper has moved between the envs and their vector
            first = first if first and first.episode == gap.episode else gap
            if gap.difference:
                path = f"{gap.name} before it" if is_first else gap.name
                found = self._located(pair, replace(gap.difference, path=path, step=step))
                when = self._when(pair, step) + (-0.25 if is_first else 0.25)
                self._add(Departure(when, found), _is_rounding(first, transitions))
                break
        is_in_that_episode = first and first.steps >= transitions.episode_start
        return bool(first and is_in_that_episode and _is_rounding(first, transitions))

    def _compare_vector_envs(self) -> bool:
        """Compare what the agent got above their wrappers. Return whether that agrees."""
        olds, news = (sorted(e.vectors, key=lambda each: -each.calls) for e in self._indexes)
        if self.has_one_sided_evaluation or len(olds) != len(news):
            olds, news = olds[:1], news[:1]
        elif not self._are_partial:  # then the lengths say little, and the order of first use more
            olds, news = (list(index.vectors) for index in self._indexes)
        pairs = [e for e in zip(olds, news, strict=False) if e[0].is_wrapped or e[1].is_wrapped]
        if any(each.is_wrapped for each in (*olds, *news)) and not pairs:
            self.unseen.append("what a vector env's wrappers give")
        found = [departure for pair in pairs if (departure := self._of_vector_envs(*pair))]
        self.departures += found
        return bool(pairs) and not found

    def _of_vector_envs(self, old: VectorEnv, new: VectorEnv) -> Departure | None:
        streams = (
            run.tagged(e.observations) for run, e in zip(self._runs, (old, new), strict=True)
        )
        for gap in self._scan.gaps(*streams) if old.digest != new.digest else ():
            if gap.difference:
                is_first = gap.phase == Phase.RESET
                path, step = f"{gap.name} before it" if is_first else gap.name, gap.steps + is_first
                found = replace(gap.difference, path=path, step=step, line=new.line or None)
                times = self._runs[1].tagged(new.times)
                when = next((steps for (calls, steps), _ in times if calls >= gap.steps), math.inf)
                return Departure(when + 0.3, found)  # after the envs' own observations of that step
        return None

    def entries_that_vary(self, were_free: bool) -> frozenset[str]:
        """Name the entries that differ while the transitions agree, in two runs of one script.

        An observation that began to differ by rounding is not among them, as that would hide all.
        """
        names, have_drifted = set(), set()
        for pair in self.pairs:
            gaps = self._transition_gaps(pair)
            steps = [gaps.first.step if gaps.first else None, *(each.step for each in gaps.strays)]
            steps.append(gaps.first_rounded_action if were_free else None)
            before = min(filter(None, steps), default=math.inf)
            for gap in self._observed_gaps(pair):
                if gap.steps + 1 >= before:
                    break
                if gap.name.startswith(INFO) or (gap.difference and gap.name not in have_drifted):
                    names.add(gap.name)
                have_drifted.add(gap.name)
        return frozenset(names)

    def difference(self) -> Difference:
        """Return the earliest departure, or else say how far the outputs agree."""
        first = min(self.departures, key=_earliness, default=None)
        return first.difference if first else self.agreement()

    def agreement(self) -> Difference:
        """Say what there is to say of outputs that have no departure."""
        old, new = self._indexes
        allows_rounding = bool(self.closeness.tolerance) or self.closeness.largest_error is not None
        if found := of_files(old.files, new.files, allows_rounding) or self._obstacle():
            return found
        error = self.closeness.largest_error
        return Difference(
            Outputs.IDENTICAL if error is None else Outputs.CLOSE,
            largest_error=error,
            compared=self._compared() if self._are_watched else None,
        )

    def _obstacle(self) -> Difference | None:
        """Say why outputs that show no difference prove nothing, if they do not."""
        old, new = self._indexes
        if opaque := old.opaque or new.opaque:
            return Difference(Outputs.UNVERIFIED, opaque, note=Obstacle.UNCOVERED)
        if self._are_watched and (nan := old.nan or new.nan):
            found = Difference(
                Outputs.UNVERIFIED, nan.what, note=Obstacle.NAN, env_name=nan.env_name
            )
            return (
                replace(found, step=nan.when) if nan.env_name else replace(found, update=nan.when)
            )
        troubles = (each.notes.trouble for run in self._runs for each in run.learners)
        if self._are_watched and (trouble := next(filter(None, troubles), None)):
            return Difference(Outputs.UNVERIFIED, trouble, note=Obstacle.UNREADABLE)
        if old.files or (self.weights and self.weights.are_seen):
            return None
        if not (old.digest and new.digest):
            return Difference(Outputs.UNVERIFIED, note=Obstacle.NO_OUTPUTS)
        if self._are_watched and (old.is_mostly_unseen or new.is_mostly_unseen):
            return Difference(Outputs.UNVERIFIED, note=Obstacle.MOSTLY_UNSEEN)
        return None

    def _compared(self) -> Compared:
        old, new = self._indexes
        are_seen = bool(self.weights and self.weights.are_seen)
        updates = max(map(updates_of, self._runs))
        return Compared(
            steps=min(old.steps, new.steps),
            observations=self._scan.compared,
            are_sampled=old.are_sampled or new.are_sampled,
            updates=updates,
            files=len(old.files),
            left_out=sorted(self._left_out)[:_MOST_NAMED],
            shares_a_buffer=new.shares_a_buffer and not (old.shares_a_buffer or updates),
            has_weights=are_seen,
            unit=TOKENS if old.unit == TOKENS else None,
            lacks_rewards=not (old.has_rewards and new.has_rewards) or None,
            is_cut=old.is_cut or new.is_cut or None,
            in_lockstep=self.closeness.in_lockstep or None,
            one_sided=list(dict.fromkeys(self.unseen))[:_MOST_NAMED] or None,
        )


def _is_rounding(gap: ObservedGap, transitions: TransitionGaps) -> bool:
    """An env that could not be given the leader's actions also drifts from their rounding."""
    had_rounded_actions = (transitions.first_rounded_action or math.inf) <= gap.steps
    return gap.error <= (STRICT_LIMIT if had_rounded_actions else ROUNDING)


def _earliness(departure: Departure) -> tuple[float, bool, float]:
    found = departure.difference
    return departure.when, found.outputs != Outputs.DIFFER, found.update or math.inf
