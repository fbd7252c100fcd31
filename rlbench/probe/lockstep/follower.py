"""The follower's side of an update: it measures how far each tensor is from the leader's."""

from __future__ import annotations

import json
import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from rlbench.probe import fingerprints, state, weights
from rlbench.probe.learner_notes import LIMIT, Following, Point, Stray
from rlbench.probe.lockstep import matching, role
from rlbench.probe.lockstep.channel import Signal
from rlbench.probe.lockstep.leader import ANNOUNCEMENT, HEAD, Announcement, Description
from rlbench.probe.lockstep.matching import Piece, distance, length

_SETTING_LIMIT = 1e-6  # of the largest value that it has had
# One batch's gradient can be near zero by chance, so an error is a share of the usual length:
# the largest of late, which halves in about 14 updates.
_MEMORY = 0.95
# A gradient can be all rounding, as that of a bias before a normalisation is. So no tensor counts
# as shorter than this share of its layer at its longest, or else of the optimiser's longest now.
_FLOOR = 1e-3
_FOR_A_MEDIAN = 2**12  # elements of a tensor
_CLEAR_STRAYS = 32  # more than this many, and one in a hundred updates, leave no doubt
_MOST_ERRORS = 128  # points of the report's figure


def _for_a_median(values: Any) -> Any:
    return weights.sample_of(values.reshape(-1), _FOR_A_MEDIAN)


class FollowingTensor:
    def __init__(self, tensor: Description, layer: defaultdict[Point, float]) -> None:
        self.description = tensor
        self.layer = layer  # the greatest length so far of the tensors of its layer, which share it
        self.pieces: list[Piece] | None = None  # empty if the leader has no such tensor
        self.counts: Counter[Point] = Counter()
        self.usual = dict.fromkeys(Point, 0.0)
        self.usual_elements: Any = 0.0  # the same for a sample of its gradient's elements
        self.largest_settings: dict[str, float] = {}


class _Gap(NamedTuple):
    """How far one tensor is from the leader's."""

    tensor: FollowingTensor
    size: float
    spacing: float = 0.0  # how much of that the floats' spacing can explain
    values: tuple[float, float] = 0.0, 0.0  # of the element that differs most
    elements: Any = None  # of a gradient: a sample of the leader's and of ours, as two rows

    def error(self, point: Point, scale: float) -> float:
        """Return it as a share of the tensor's usual length, or of the floor under `scale`.

        One layer may give both a value and a policy, whose short rows would vanish in the length
        of the whole. So the error is at least that of the median element.
        """
        usual, floor = self.tensor.usual[point], max(_FLOOR * scale, 1e-300)
        error = max(self.size - self.spacing, 0) / max(usual, floor)
        if self.elements is None:
            return error
        theirs, ours = self.elements
        least = floor / math.sqrt(math.prod(self.tensor.description.shape))
        shares = np.sort(abs(ours - theirs) / np.maximum(self.tensor.usual_elements, least))
        return max(error, float(shares[len(shares) // 2]))


class Follower:
    """It has the calls of `Leader`."""

    needs_the_values_before = False

    def __init__(self) -> None:
        self._notes = weights.notes.following = Following()
        self._receiver = role.receiver()
        self._announced: dict[str, Announcement] = {}  # by file
        self._taken: dict[str, list[Piece]] = {}  # by stream
        self._tensors: list[FollowingTensor] = []
        self._names: Counter[str] = Counter()
        self._layers: dict[tuple[str, int], defaultdict[Point, float]] = {}
        self._has_their_gradients = False
        weights.before_saving.append(self._note)

    def meet(self, tensor: Description) -> FollowingTensor:
        """Take note of a tensor that is about to be updated for the first time."""
        self._names[tensor.name] += 1  # layers that no variable names are named by their class
        key = re.sub(r"[.\[][^.\[]*$", "", tensor.name), self._names[tensor.name]
        layer = self._layers.setdefault(key, defaultdict(float))
        self._tensors.append(FollowingTensor(tensor, layer))
        return self._tensors[-1]

    def begin(self, point: Point, update: int, line: str, draws: int = 0) -> None:
        """The tensors of one optimiser are about to be exchanged."""
        self._point, self._update, self._line, self._draws = point, update, line, draws
        self._gaps: list[_Gap] = []
        self._has_a_wrong_setting = False

    def exchange(
        self,
        tensor: FollowingTensor,
        values: Any,
        settings: Mapping[str, float],
        before: Any = None,
    ) -> Any:
        """Return the leader's values in place of these, or None if these are to stay."""
        point, index = self._point, tensor.counts[self._point]
        tensor.counts[point] += 1
        if self._receiver.signals[Signal.STOP]:
            return None
        if tensor.pieces is None:
            self._match(tensor, index, values)
        found = tensor.pieces and self._receive(tensor, index, values, settings)
        if not found:
            return None
        theirs, size = found
        tensor.usual[point] = max(size, _MEMORY * tensor.usual[point])
        tensor.layer[point] = max(size, tensor.layer[point])
        if point is Point.GRADIENT:
            sizes = abs(_for_a_median(theirs))
            tensor.usual_elements = np.fmax(sizes, _MEMORY * tensor.usual_elements)
        self._gaps.append(gap := self._gap(tensor, values, theirs))
        if point is Point.MOVE and (jitter := role.own().jitter):
            signs = np.roll(fingerprints.pattern(theirs.size), index).reshape(theirs.shape)
            return theirs + theirs * signs * jitter
        return theirs if gap.size else None

    def _receive(
        self, tensor: FollowingTensor, index: int, values: Any, settings: Mapping[str, float]
    ) -> tuple[Any, float] | None:
        """Put the leader's values together, with the length of its gradient or move."""
        pieces, squares = tensor.pieces or [], 0.0
        theirs = np.empty_like(values) if pieces[1:] else None
        for piece in pieces:
            leader: Announcement = piece.leader
            if self._point not in leader.tensor.points:
                return None
            message = self._receiver.take(leader.topic(self._point), index, piece.theirs is None)
            if message is None:
                return None
            size, draws, *numbers = HEAD.unpack_from(message)
            part = piece.laid_out(leader.values(message), piece.own_part(values).shape)
            squares += size * size * part.size / math.prod(leader.tensor.shape)
            if theirs is None:
                theirs = part
            else:
                piece.own_part(theirs)[...] = part
            if draws and self._draws and draws != self._draws:
                self._notes.first_other_draws = self._notes.first_other_draws or self._update
            self._compare_settings(tensor, dict(zip(leader.tensor.settings, numbers)), settings)
        return theirs, math.sqrt(squares)

    def _compare_settings(
        self, tensor: FollowingTensor, theirs: Mapping[str, float], ours: Mapping[str, float]
    ) -> None:
        for name, actual in ours.items():
            expected = theirs.get(name, actual)
            largest = max(abs(expected), tensor.largest_settings.get(name, 0.0))
            tensor.largest_settings[name] = largest
            if abs(actual - expected) > _SETTING_LIMIT * largest and not self._has_a_wrong_setting:
                self._has_a_wrong_setting = True
                error = abs(actual - expected) / (largest or abs(actual))
                self._add_stray(Point.SETTING, name, error, (expected, actual))

    def _gap(self, tensor: FollowingTensor, ours: Any, theirs: Any) -> _Gap:
        size = distance(ours, theirs)
        if not math.isfinite(size):
            size = 0.0 if np.array_equal(ours, theirs, equal_nan=True) else math.inf
        is_a_gradient = self._point is Point.GRADIENT
        if not size > LIMIT * tensor.usual[self._point] * (_FLOOR if is_a_gradient else 1):
            return _Gap(tensor, size)
        spacing, elements = 0.0, None
        if not is_a_gradient and size < math.inf:
            others = (piece.leader.tensor for piece in tensor.pieces or [])
            spacing = max(each.spacing for each in (tensor.description, *others)) * length(theirs)
        if is_a_gradient and size < math.inf:
            elements = np.array([_for_a_median(each) for each in (theirs, ours)], float)
        theirs, ours = (weights.sample_of(each.reshape(-1)) for each in (theirs, ours))
        at = int(np.argmax(np.nan_to_num(abs(ours - theirs), nan=math.inf)))
        return _Gap(tensor, size, spacing, (float(theirs[at]), float(ours[at])), elements)

    def end(self) -> None:
        """All tensors of the optimiser have been exchanged."""
        point, gaps = self._point, self._gaps
        if point is Point.GRADIENT:
            self._has_their_gradients = bool(gaps)
        if gaps and (point is Point.GRADIENT or (point is Point.MOVE and not role.own().jitter)):
            self._judge(point, gaps)
        if point is Point.MOVE:
            self._has_their_gradients = False
            self._receiver.signals[Signal.UPDATES] = self._update
            if self._update == role.own().last_update:
                weights.save()
                self._receiver.stop_both()

    def _judge(self, point: Point, gaps: list[_Gap]) -> None:
        """A critic's gradient can be a million times an actor's, so each layer has its floor."""
        notes, usual = self._notes, [gap.tensor.usual[point] for gap in gaps]
        longest = max(usual)
        errors = [e.error(point, min(e.tensor.layer[point] or longest, longest)) for e in gaps]
        error = max(errors)
        self._draw(error)
        if error > LIMIT:
            worst = gaps[errors.index(error)]
            self._add_stray(point, worst.tensor.description.name, error, worst.values)
        elif any(gap.size for gap in gaps):
            whole = math.hypot(*(gap.size for gap in gaps)) / max(math.hypot(*usual), 1e-300)
            notes.coarse_moves += point is Point.MOVE and whole > LIMIT
            notes.largest_error = max(notes.largest_error, error, min(whole, LIMIT))
        # A whole layer may be all rounding too. A control run tells that from a change.
        if point is Point.GRADIENT and 0 < max(e.error(point, longest) for e in gaps) <= LIMIT:
            notes.first_rounded_gradient = notes.first_rounded_gradient or self._update

    def _add_stray(
        self, point: Point, name: str, error: float, values: tuple[float, float]
    ) -> None:
        is_sure = point is Point.SETTING or (point is Point.MOVE and self._has_their_gradients)
        strays = self._notes.strays
        strays.append(Stray(self._update, point, name, error, *values, self._line, not is_sure))
        weights.save()  # it may be ended at any time now
        if len(strays) > _CLEAR_STRAYS + (self._update - strays[0].update) / 100:
            self._receiver.stop_both()

    def _draw(self, error: float) -> None:
        notes = self._notes
        while (row := (self._update - 1) // notes.stride) >= _MOST_ERRORS:
            rows = [*notes.errors, [0.0, 0.0]]
            notes.errors = [list(map(max, *pair)) for pair in zip(rows[::2], rows[1::2])]
            notes.stride *= 2
        notes.errors += [[0.0, 0.0] for _ in range(row + 1 - len(notes.errors))]
        notes.errors[row][self._point] = max(notes.errors[row][self._point], error)

    def _match(self, tensor: FollowingTensor, index: int, values: Any) -> None:
        """Find the leader's tensors, unless this one has yet to show anything to break a tie."""
        own = tensor.description
        if own.first is None:
            tensor.pieces = self._receiver.wait_for(lambda: self._by_name(own)) or []
        elif not (values.any() if self._point is Point.GRADIENT else distance(values, own.first)):
            tensor.description = own._replace(first=own.first.copy())  # it may be a live view
            return
        else:
            found = self._receiver.wait_for(lambda: self._surely(own, index, values))
            tensor.pieces = found or self._by_values(own, index, values, False) or []
            tensor.description = own._replace(first=0.0)  # it is needed no more
            if not tensor.pieces:
                self._notes.unmatched = self._notes.unmatched or own.name
                weights.save()
                if role.own().follows_itself:
                    self._receiver.stop_both()
        for piece in tensor.pieces:
            self._notes.has_another_layout |= any(piece[1:])
            self._taken.setdefault(piece.leader.stream, []).append(piece)
            if own.first is not None and piece.theirs is None:
                self._receiver.take(piece.leader.topic(None), 0)

    def _announcements(self) -> list[Announcement]:
        """List the tensors of the leader's process of the same rank, in the order it met them."""
        folder = self._receiver.folder
        for name in set(os.listdir(folder)) - self._announced.keys():
            if name.endswith(ANNOUNCEMENT) and name.startswith(f"{state.rank()}-"):
                with open(os.path.join(folder, name)) as file:
                    stream, fields = json.load(file)
                tensor = Description(*fields)
                self._announced[name] = Announcement(
                    stream, tensor._replace(shape=(*tensor.shape,))
                )
        return sorted(self._announced.values(), key=lambda each: (len(each.stream), each.stream))

    def _is_free(self, piece: Piece) -> bool:
        taken = self._taken.get(piece.leader.stream, [])
        return not any(piece.theirs is None or piece.theirs.overlaps(e.theirs) for e in taken)

    def _by_name(self, own: Description) -> list[Piece] | None:
        def identity(tensor: Description) -> Any:
            return tensor.name, tensor.label, tensor.points, tensor.shape

        same = (each for each in self._announcements() if identity(each.tensor) == identity(own))
        pieces = (Piece(each, None, None, False) for each in same)
        return next(([each] for each in pieces if self._is_free(each)), None)

    def _surely(self, own: Description, index: int, values: Any) -> list[Piece] | None:
        """Return no pieces at once for a script that begins from other weights in each run."""
        namesake = role.own().follows_itself and self._by_name(own)
        if namesake and self._receiver.peek(namesake[0].leader.topic(self._point), index):
            return self._by_values(own, index, values, True) or []
        return self._by_values(own, index, values, True)

    def _by_values(
        self, own: Description, index: int, values: Any, must_be_sure: bool
    ) -> list[Piece] | None:
        """While the leader may announce more, only a piece that agrees or has the name will do."""
        for are_parts in (False, True):
            pieces = list(self._pieces(own, are_parts))
            ranks = [self._rank(each, own, index, values) for each in pieces]
            ranked = sorted(zip(ranks, range(len(pieces))))
            usable = [pieces[at] for rank, at in ranked if not (must_be_sure and all(rank[:2]))]
            if found := matching.covering(own.first, usable, self._is_free):
                return found
        return None

    def _pieces(self, own: Description, are_parts: bool) -> Iterator[Piece]:
        for leader in self._announcements():
            is_a_part = math.prod(leader.tensor.shape) != own.first.size
            is_taken = any(each.theirs is None for each in self._taken.get(leader.stream, []))
            if leader.tensor.first is None or is_taken or is_a_part != are_parts:
                continue
            is_likely = are_parts or matching.may_be_equal(leader.tensor.first, own.first.flat[0])
            if is_likely and (first := self._receiver.peek(leader.topic(None), 0)):
                yield from matching.pieces_between(own.first, leader, leader.values(first))

    def _rank(
        self, piece: Piece, own: Description, index: int, values: Any
    ) -> tuple[bool, bool, float]:
        """Rank first the pieces whose present values agree, then those with the same name."""
        message = self._receiver.peek(piece.leader.topic(self._point), index)
        if message is None:  # it may yet come, or the leader has no such point
            return True, self._point in piece.leader.tensor.points, math.inf
        ours, start = piece.own_part(values), piece.own_part(own.first)
        size = length(ours) if self._point is Point.GRADIENT else distance(ours, start)
        gap = distance(ours, piece.laid_out(piece.leader.values(message), ours.shape))
        return not gap <= LIMIT * size, piece.leader.tensor.name != own.name, gap

    def _note(self) -> None:
        self._notes.updates_by_stream = {
            piece.leader.stream: each.counts[Point.MOVE]
            for each in self._tensors
            for piece in each.pieces or []
        }
