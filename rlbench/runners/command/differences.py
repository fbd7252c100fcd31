"""Where the outputs of two runs of a command first part."""

from __future__ import annotations

import contextlib
import itertools
import math
import os
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace

from rlbench.model.codes import Obstacle, Outputs, Part
from rlbench.model.observations import Difference
from rlbench.model.specs import Tolerance
from rlbench.model.timeline import Compared
from rlbench.probe.log import Phase
from rlbench.probe.observations import OBSERVATION, Entry, entries_in, kept_places
from rlbench.runners.command import results
from rlbench.runners.command.results import NOTHING, ResultFile
from rlbench.runners.command.streams import NO_CHUNK, Index, Stored, Trajectory, Transition
from rlbench.runners.command.weights import Weights

_ENDS = ("none", "terminated", "truncated")
_MOST_NAMED = 8  # of the entries that are left out

_Path = str | os.PathLike[str]
_Pair = tuple[int, Trajectory | None, Trajectory | None]  # with the env's number in its run
_Timed = tuple[float, Difference]  # after how many steps of all envs


def compare(
    expected: _Path, actual: _Path, tolerance: Tolerance | None, again: _Path | None = None
) -> Difference:
    """`again` is a second run like the expected one. What differs between those is left out."""
    with contextlib.ExitStack() as stack:
        old, new = (Stored(stack.enter_context(open(each, "rb"))) for each in (expected, actual))
        comparison = _Comparison(old, new, tolerance)
        if again:
            second = Stored(stack.enter_context(open(again, "rb")))
            comparison.left_out = _Comparison(old, second, tolerance).differing_entries()
            comparison.weights_vary = Weights(old, second, tolerance).first is not None
        return comparison.earliest()


def of_files(
    old: Mapping[str, ResultFile], new: Mapping[str, ResultFile], tolerance: Tolerance | None
) -> Difference | None:
    """No tolerance can be applied to a file, so under one a difference proves nothing."""
    found = results.first_difference(old, new)
    if found and tolerance and NOTHING not in (found.expected, found.actual):
        return Difference(Outputs.UNVERIFIED, found.path, note=Obstacle.BYTES_ONLY)
    return found


class _Comparison:
    def __init__(self, old: Stored, new: Stored, tolerance: Tolerance | None) -> None:
        self._runs, self._tolerance = (old, new), tolerance
        self._old, self._new = old.index, new.index
        self._are_watched = old.index.is_compared and new.index.is_compared
        self._largest_error: float | None = None
        self._observations = 0
        self.left_out: set[str] = set()
        self.weights_vary = False

    def earliest(self) -> Difference:
        weights = None
        if self._are_watched and not self.weights_vary:
            weights = Weights(*self._runs, self._tolerance)
        # An update comes after a step and its observation, and before the next action.
        first = weights and weights.first and (weights.first[0] + 0.5, weights.first[1])
        for pair in _pairs(self._old, self._new):
            for find in (self._of_transitions, self._of_observations):
                first = find(pair, first[0] if first else math.inf) or first
        found = first[1] if first else of_files(self._old.files, self._new.files, self._tolerance)
        updates = weights.updates if weights else 0
        if first and weights and (rounded := weights.rounded_before(first[0])):
            found = replace(first[1], rounded_updates=rounded)
        if found := found or self._obstacle(updates):
            return found
        is_exact = self._largest_error is None and not (weights and not weights.are_exact)
        return Difference(
            Outputs.IDENTICAL if is_exact else Outputs.CLOSE,
            largest_error=self._largest_error,
            compared=self._compared(updates) if self._are_watched else None,
        )

    def _obstacle(self, updates: int) -> Difference | None:
        """Why outputs that show no difference prove nothing, if they do not."""
        old, new = self._old, self._new
        if opaque := old.opaque or new.opaque:
            return Difference(Outputs.UNVERIFIED, opaque, note=Obstacle.UNCOVERED)
        if self._are_watched and (nan := old.nan or new.nan):
            found = Difference(
                Outputs.UNVERIFIED, nan.what, note=Obstacle.NAN, env_name=nan.env_name
            )
            return (
                replace(found, step=nan.when) if nan.env_name else replace(found, update=nan.when)
            )
        if self.weights_vary:
            return Difference(Outputs.UNVERIFIED, note=Obstacle.WEIGHTS_VARY)
        if old.files or updates:
            return None
        if not (old.digest and new.digest):
            return Difference(Outputs.UNVERIFIED, note=Obstacle.NO_OUTPUTS)
        if self._are_watched and (old.is_mostly_unseen or new.is_mostly_unseen):
            return Difference(Outputs.UNVERIFIED, note=Obstacle.MOSTLY_UNSEEN)
        return None

    def _compared(self, updates: int) -> Compared:
        old, new = self._old, self._new
        steps = min(old.steps, new.steps)
        return Compared(
            steps=steps,
            observations=self._observations,
            are_sampled=old.are_sampled or new.are_sampled,
            updates=updates,
            files=len(old.files),
            left_out=sorted(self.left_out)[:_MOST_NAMED],
            shares_a_buffer=new.shares_a_buffer and not (old.shares_a_buffer or updates),
        )

    def _order(self, pair: _Pair) -> Iterator[float]:
        """Yield when each of the env's steps came among all envs', if a run recorded that."""
        for run, each in zip(self._runs, pair[1:], strict=True):
            if isinstance(each, Trajectory) and each.order != NO_CHUNK:
                order = 0.0
                for order in run.numbers(each.order):
                    yield order
                yield from itertools.repeat(order + 1)
        yield from itertools.count(1)

    def _of_transitions(self, pair: _Pair, before: float) -> _Timed | None:
        number, *both = pair
        are_twins = both[0] and both[1] and both[0].digest == both[1].digest
        if are_twins or (self._old.digest and self._old.digest == self._new.digest):
            return None
        old, new = (
            run.transitions(each) if each else iter(())
            for run, each in zip(self._runs, both, strict=True)
        )
        # A run that was cut is compared as far as it goes, if it has any env at all.
        may_stop = [index.is_cut and bool(index.trajectories) for index in (self._old, self._new)]
        unconfirmed = None  # a cut can come before a time limit has ended the episode
        steps = zip(itertools.count(1), self._order(pair), itertools.zip_longest(old, new))
        for step, when, rows in steps:
            if any(row is None and stops for row, stops in zip(rows, may_stop, strict=True)):
                return None
            if unconfirmed or when >= before:
                return unconfirmed
            if rows[0] != rows[1] and (found := self._of_step(*rows)):
                name = next(each.name for each in both if each)
                found = replace(found, env=number, env_name=name, step=step)
                if not (found.path == "end" and any(may_stop)):
                    return when, found
                unconfirmed = when, found
        return None

    def _of_step(self, old: Transition | None, new: Transition | None) -> Difference | None:
        if old is None or new is None:
            shown = [_show(each.action) if each else NOTHING for each in (old, new)]
            return Difference(Outputs.DIFFER, "action", expected=shown[0], actual=shown[1])
        found = self._of_numbers("action", old.action, new.action)
        found = found or self._of_numbers("reward", old.reward, new.reward)
        if old.end != new.end and not found:
            return Difference(Outputs.DIFFER, "end", expected=_ENDS[old.end], actual=_ENDS[new.end])
        return found

    def _of_numbers(
        self, name: str, old: Sequence[float], new: Sequence[float]
    ) -> Difference | None:
        if len(old) != len(new):
            return Difference(Outputs.DIFFER, name, expected=_show(old), actual=_show(new))
        for at, values in enumerate(zip(old, new, strict=True)):
            if not self._agree(*values):
                expected, actual = (_show([value]) for value in values)
                index = [at] if len(old) > 1 else None
                return Difference(Outputs.DIFFER, name, index, expected, actual)
        return None

    def _agree(self, old: float, new: float) -> bool:
        if old == new or (math.isnan(old) and math.isnan(new)):
            return True
        # A tolerance is for rounding. A discrete action that is off by one is wrong.
        tolerance, error = self._tolerance, abs(old - new)
        if tolerance is None or (old.is_integer() and new.is_integer()) or math.isinf(error):
            return False
        is_close = error <= tolerance.atol + tolerance.rtol * abs(old)
        if is_close:
            self._largest_error = max(error, self._largest_error or 0.0)
        return is_close

    def differing_entries(self) -> set[str]:
        """The names of those that differ anywhere."""
        pairs = _pairs(self._old, self._new)
        return {name for pair in pairs for _, _, name, _ in self._observed_differences(pair)}

    def _of_observations(self, pair: _Pair, before: float) -> _Timed | None:
        for steps, phase, name, found in self._observed_differences(pair):
            is_first = phase == Phase.RESET
            when = next(itertools.islice(self._order(pair), steps + is_first - 1, None))
            when += -0.25 if is_first else 0.25
            if when >= before:
                break
            path = f"{name} before it" if is_first else name
            found = replace(found, path=path, part=Part.OBSERVATION, step=steps + is_first)
            return when, replace(found, env=pair[0], env_name=pair[1] and pair[1].name)
        return None

    def _observed_differences(self, pair: _Pair) -> Iterator[tuple[int, int, str, Difference]]:
        """Compare the observations at the moments that both runs have recorded."""
        _, old, new = pair
        if not (self._are_watched and old and new):
            return
        if old.observations_digest == new.observations_digest:
            self._observations += old.observed
            return
        ours = self._runs[1].tagged(new.observations)
        other = next(ours, None)
        for when, payload in self._runs[0].tagged(old.observations):
            while other and other[0] < when:
                other = next(ours, None)
            if other and other[0] == when:
                self._observations += 1
                if payload != other[1]:
                    for name, found in self._of_entries(entries_in(payload), entries_in(other[1])):
                        yield *when, name, found
                other = next(ours, None)

    def _of_entries(
        self, old: dict[str, Entry], new: dict[str, Entry]
    ) -> Iterator[tuple[str, Difference]]:
        """An entry of `info` that one lacks is no difference."""
        for name in {**old, **new}:
            theirs, ours = old.get(name), new.get(name)
            if name in self.left_out or not ((theirs and ours) or name.startswith(OBSERVATION)):
                continue
            if not (theirs and ours and theirs.size == ours.size):
                shown = [f"{each.size:,} numbers" if each else NOTHING for each in (theirs, ours)]
                yield name, Difference(Outputs.DIFFER, name, None, shown[0], shown[1])
            elif theirs.checksum != ours.checksum and (found := self._of_entry(name, theirs, ours)):
                yield name, found

    def _of_entry(self, name: str, old: Entry, new: Entry) -> Difference | None:
        if found := self._of_numbers(name, old.numbers, new.numbers):
            return replace(
                found, index=found.index and [int(kept_places(old.size)[found.index[0]])]
            )
        if old.size == len(old.numbers):
            return None
        if self._tolerance and (old.is_rounded or new.is_rounded):
            self._largest_error = self._largest_error or 0.0
            return None
        shown = [f"checksum {each.checksum:08x}" for each in (old, new)]
        return Difference(Outputs.DIFFER, name, None, shown[0], shown[1])


def _pairs(old: Index, new: Index) -> Iterator[_Pair]:
    """Twins first, then those with one seed, and then the rest in order."""
    left = [dict(enumerate(index.trajectories)) for index in (old, new)]
    yield from _taken_from(left, lambda each: (each.digest, each.observations_digest))
    yield from _taken_from(left, lambda each: (each.digest, each.seed, each.lane))
    yield from _taken_from(left, lambda each: each.digest)
    yield from _taken_from(left, lambda each: (each.seed, each.lane))
    yield from _taken_from(left, lambda each: None)
    yield from ((number, each, None) for number, each in left[0].items())
    yield from ((number, None, each) for number, each in left[1].items())


def _taken_from(
    left: list[dict[int, Trajectory]], key: Callable[[Trajectory], Hashable]
) -> Iterator[_Pair]:
    waiting: dict[Hashable, list[int]] = {}
    for number, each in reversed(left[1].items()):
        waiting.setdefault(key(each), []).append(number)
    for number, each in list(left[0].items()):
        if others := waiting.get(key(each)):
            yield number, left[0].pop(number), left[1].pop(others.pop())


def _show(values: Sequence[float]) -> str:
    texts = [f"{value:.0f}" if value.is_integer() else repr(value) for value in values[:8]]
    return texts[0] if len(values) == 1 else f"[{', '.join(texts + ['…'] * (len(values) > 8))}]"
