"""Compares the weights of two runs: as they learned, as they ended, and as they were saved.

Tensors are matched by their values, so neither their order nor their optimisers matter.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from rlbench.model.codes import Obstacle, Outputs, Part
from rlbench.model.observations import Difference
from rlbench.probe.fingerprints import Fingerprint
from rlbench.probe.learner_notes import TensorHistory
from rlbench.runners.command.outputs.departures import STRICT_LIMIT, Closeness, Departure
from rlbench.runners.command.streams import Learner, Stored

T = TypeVar("T")
_AT_THE_END = math.inf


class _Snapshot(NamedTuple):
    update: int | None  # of its process. None at the end of the run.
    when: float
    values: Fingerprint
    settings: int | None


class _Tensor(NamedTuple):
    """A tensor, as far as its run goes."""

    name: str
    kind: tuple[str, int]  # its process's rank and its size, which its match must have too
    snapshots: dict[float, _Snapshot]  # by the number of its own updates
    has_learned: bool
    is_optimised: bool
    is_seen_stepping: bool  # or would have been, had it had a gradient
    updates: int | None  # if they are all known


def _tensor_of(history: TensorHistory, learner: Learner, has_an_end: bool) -> _Tensor | None:
    notes = learner.notes
    snapshots: dict[float, _Snapshot] = {
        own: _Snapshot(update, learner.steps_before(update + (not own)), values, settings)
        for own, (update, values, settings) in history.snapshots.items()
        if update + (not own) <= learner.updates
    }
    is_seen = history.is_optimised and not notes.has_unseen_updates
    if has_an_end and history.last:
        settings = history.settings if is_seen else None
        snapshots[_AT_THE_END] = _Snapshot(None, _AT_THE_END, history.last, settings)
    if not snapshots:
        return None
    has_changed = len({each.values.checksum for each in snapshots.values()}) > 1
    return _Tensor(
        history.name,
        (notes.rank, next(iter(snapshots.values())).values.size),
        snapshots,
        has_learned=has_changed or (history.is_optimised and not is_seen),
        is_optimised=history.is_optimised,
        is_seen_stepping=is_seen,
        updates=history.updates if has_an_end and is_seen else None,
    )


def _without_twins(
    olds: Sequence[T], news: Sequence[T], kind: Callable[[T], object], agree: Callable[[T, T], bool]
) -> tuple[list[T], list[T]]:
    """Return what is left of two lists once each has lost those that agree with the other's."""
    waiting, left = defaultdict(list), []
    for new in news:
        waiting[kind(new)].append(new)
    for old in olds:
        others = waiting[kind(old)]
        at = next((at for at, new in enumerate(others) if agree(old, new)), None)
        left.append(old) if at is None else others.pop(at)
    return left, [new for others in waiting.values() for new in others]


def _values_apart(old: Fingerprint, new: Fingerprint) -> tuple[str, str]:
    """Show the weight that differs most, or else the two lengths."""
    gaps = np.nan_to_num(abs(np.subtract(old.numbers, new.numbers)), nan=math.inf)
    if not gaps.any():
        return f"{old.length:.9g} long", f"{new.length:.9g} long"
    at = int(gaps.argmax())
    return f"{old.numbers[at]:.8g}", f"{new.numbers[at]:.8g}"


class WeightsComparison:
    """It compares them as it is made."""

    def __init__(
        self,
        old: Stored,
        new: Stored,
        closeness: Closeness,
        are_partial: bool,
        are_held: bool,
        evaluate_alike: bool,
    ) -> None:
        """`are_held` says that lockstep has matched all tensors, and compared all their updates."""
        self._runs, self._closeness, self._are_held = (old, new), closeness, are_held
        indexes, learners = (old.index, new.index), [*old.learners, *new.learners]
        self._are_cut = are_partial or old.index.is_cut or new.index.is_cut
        # The steps of an evaluation count towards the cut too.
        is_one_cut = evaluate_alike and old.index.steps == new.index.steps
        end_alike = not are_partial and (
            not self._are_cut or (is_one_cut and not any(e.updates_overlap for e in indexes))
        )
        self.unseen: list[str] = []  # files that only one run saved
        self._tensors = [
            [
                tensor
                for learner in run.learners
                for history in learner.notes.tensors
                if (tensor := _tensor_of(history, learner, end_alike and learner.is_at_the_end))
            ]
            for run in self._runs
        ]
        self.are_seen = any(each.has_learned for side in self._tensors for each in side)
        self.departures = [*self._of_tensors(), *self._of_modules(), *self._of_files()]
        has_an_end = end_alike and all(each.is_at_the_end for each in learners)
        # Whether the weights are known to agree after the last update too.
        self.reach_the_end = has_an_end or not learners or self._agree_at_the_cut()

    def _agree_at_the_cut(self) -> bool:
        """A run whose cut was chosen afterwards has only a checksum of its weights at that time."""
        learners = [each for run in self._runs for each in run.learners]
        if any(each.notes.has_unseen_updates or not each.updates for each in learners):
            return False
        old, new = ([each.checksum for each in run.learners] for run in self._runs)
        return self._are_cut and old == new and None not in old

    def _first_gap(self, old: _Tensor, new: _Tensor) -> Departure | None:
        closeness = self._closeness
        common = sorted(old.snapshots.keys() & new.snapshots.keys())
        common = [own for own in common if own == _AT_THE_END or not closeness.in_lockstep]
        is_exact = not (closeness.in_lockstep or closeness.tolerance)
        for own in common:
            theirs, ours = old.snapshots[own], new.snapshots[own]
            part, values = Part.WEIGHTS if own else Part.FIRST_WEIGHTS, None
            if not closeness.agrees_in_all(theirs.values, ours.values):
                values = _values_apart(theirs.values, ours.values)
            elif is_exact and len({theirs.settings, ours.settings} - {None}) > 1:
                part, values = Part.SETTING, ("one value", "another")
            if values:
                name = "a setting" if part is Part.SETTING else new.name
                update = (own and ours.update) or None
                found = Difference(Outputs.DIFFER, name, None, *values, part=part, update=update)
                found = replace(found, rank=int(new.kind[0] or 0) or None)
                return Departure(min(theirs.when, ours.when) + 0.5, found)
        if not closeness.in_lockstep and len({old.updates, new.updates} - {None}) > 1:
            return other_count(new.name, old.updates or 0, new.updates or 0)
        for own in common:
            closeness.note_agreement(old.snapshots[own].values, new.snapshots[own].values)
        return None

    def _agree(self, old: _Tensor, new: _Tensor) -> bool:
        return bool(old.snapshots.keys() & new.snapshots.keys()) and not self._first_gap(old, new)

    def _of_tensors(self) -> Iterator[Departure]:
        """Each tensor that has learned in one run needs its match among all of the other's."""
        in_lockstep = self._closeness.in_lockstep
        olds, news = (
            sorted(
                (each for each in side if _AT_THE_END in each.snapshots or not in_lockstep),
                key=lambda each: not each.has_learned,
            )
            for side in self._tensors
        )
        olds, news = _without_twins(olds, news, lambda each: each.kind, self._agree)
        for is_old, tensor in [*((True, e) for e in olds), *((False, e) for e in news)]:
            if not tensor.has_learned:
                continue
            others = [each for each in (news if is_old else olds) if each.kind == tensor.kind]
            named = [each for each in others if each.name == tensor.name]
            if self._are_held and not named:  # it is laid out in another way
                continue
            pairs = [(tensor, e) if is_old else (e, tensor) for e in named or others]
            gaps = [(gap, pair) for pair in pairs if (gap := self._first_gap(*pair))]
            if not gaps:
                found = Difference(Outputs.UNVERIFIED, tensor.name, note=Obstacle.UNMATCHED)
                yield Departure(_AT_THE_END, found)
                continue
            # The one that it follows longest is the same tensor.
            gap, pair = max(gaps, key=lambda each: (each[0].when, each[0].difference.update or 0))
            is_held = all(each.is_seen_stepping for each in pair)
            yield gap if is_held or not in_lockstep else gap.softened(Obstacle.STEPS_UNSEEN)

    def _of_modules(self) -> Iterator[Departure]:
        """Weights that no optimiser has are compared in order, if both runs have the same ones."""
        olds, news = ([e for e in side if not e.is_optimised] for side in self._tensors)
        if [each.kind for each in olds] != [each.kind for each in news]:
            return
        self.are_seen |= bool(olds)
        for gap in filter(None, map(self._first_gap, olds, news)):
            yield gap.softened(Obstacle.STEPS_UNSEEN) if self._closeness.in_lockstep else gap

    def _of_files(self) -> Iterator[Departure]:
        old, new = (
            {
                (e.notes.rank, name): file
                for e in run.learners
                for name, file in e.notes.saved.items()
            }
            for run in self._runs
        )
        for key in sorted(old.keys() | new.keys()):
            if key not in old or key not in new:
                self.unseen += [key[1]] * (not self._are_cut)
            elif old[key][0] == new[key][0] or not self._are_cut:
                yield from self._of_file(key[1], old[key][1], new[key][1])

    def _of_file(
        self, file: str, old: dict[str, Fingerprint], new: dict[str, Fingerprint]
    ) -> Iterator[Departure]:
        closeness = self._closeness

        def agree(theirs: tuple[str, Fingerprint], ours: tuple[str, Fingerprint]) -> bool:
            if found := closeness.agrees_in_all(theirs[1], ours[1]):
                closeness.note_agreement(theirs[1], ours[1])
            return found

        # An entry that both files have is held against that one alone, unless they were reordered.
        left = _without_twins([*old.items()], [*new.items()], lambda each: each[1].size, agree)
        olds, news = map(dict, left)
        if not (olds and news):
            self.unseen += [f"{name} in {file}" for name in [*olds, *news][:1]]
            return
        common = [name for name in olds if name in news and olds[name].size == news[name].size]
        lengths = [math.hypot(*(e.length for e in each.values())) for each in (olds, news)]
        if common:
            values = _values_apart(olds[common[0]], news[common[0]])
            path = f"{common[0]} in {file}"
            found = Departure(
                _AT_THE_END, Difference(Outputs.DIFFER, path, None, *values, part=Part.SAVED)
            )
            is_held = self._are_held or not closeness.in_lockstep
            yield found if is_held else found.softened(Obstacle.STEPS_UNSEEN)
        elif not (closeness.in_lockstep and math.isclose(*lengths, rel_tol=STRICT_LIMIT / 10)):
            path = f"{next(iter(news))} in {file}"  # it is not just laid out in another way
            yield Departure(
                _AT_THE_END, Difference(Outputs.UNVERIFIED, path, note=Obstacle.UNMATCHED)
            )

    def other_start(self) -> Difference | None:
        """Find weights that began from other values, which no lockstep could hold together."""
        olds, news = (
            [e for e in side if e.has_learned and 0 in e.snapshots] for side in self._tensors
        )
        if sorted(each.kind for each in olds) != sorted(each.kind for each in news):
            return None

        def is_as_long(old: _Tensor, new: _Tensor) -> bool:
            lengths = (each.snapshots[0].values.length for each in (old, new))
            return math.isclose(*lengths, rel_tol=STRICT_LIMIT)

        olds, news = _without_twins(olds, news, lambda each: each.kind, is_as_long)
        for old in olds:
            new = max((e for e in news if e.kind == old.kind), key=lambda e: e.name == old.name)
            values = _values_apart(old.snapshots[0].values, new.snapshots[0].values)
            return Difference(Outputs.DIFFER, new.name, None, *values, part=Part.FIRST_WEIGHTS)
        return None


def updates_of(run: Stored) -> int:
    """Count the updates of all of a run's learners. Those that all ranks make count once."""
    by_rank: Counter[str] = Counter()
    for each in run.learners:
        by_rank[each.notes.rank] += each.updates
    return max(by_rank.values(), default=0)


def other_count(name: str, old: int, new: int) -> Departure:
    """Say that a tensor was updated more or less often."""
    path = f"the number of updates of {name}"
    return Departure(
        _AT_THE_END, Difference(Outputs.DIFFER, path, None, f"{old:,}", f"{new:,}", part=Part.COUNT)
    )


def against_its_warm_up(watched: Stored, timed: Stored, closeness: Closeness) -> Difference | None:
    """Check a timed run's last weights, so that it can skip no work when the clock is on."""
    if watched.index.is_cut and (
        watched.index.updates_overlap or watched.index.steps != timed.index.steps
    ):
        return None
    if not all(each.is_at_the_end for each in (*watched.learners, *timed.learners)):
        return None
    old, new = (
        [
            (learner.notes.rank, each.name, each.last)
            for learner in run.learners
            for each in learner.notes.tensors
            if each.last
        ]
        for run in (watched, timed)
    )
    old, new = _without_twins(
        old, new, lambda e: (e[0], e[2].size), lambda a, b: closeness.agrees_in_all(a[2], b[2])
    )
    for rank, _, ours in new:
        for _, name, theirs in (e for e in old if e[0] == rank and e[2].size == ours.size):
            return Difference(
                Outputs.DIFFER, name, None, *_values_apart(theirs, ours), part=Part.WEIGHTS
            )
    return None
