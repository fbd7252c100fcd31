"""Whether two runs' first updates moved the weights alike.

Tensors are matched by their moves, so neither their order nor their optimisers matter.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np

from rlbench.model.codes import Outputs, Part
from rlbench.model.observations import Difference
from rlbench.model.specs import Tolerance
from rlbench.probe.updates import MOVE_HEAD
from rlbench.runners.command.results import NOTHING
from rlbench.runners.command.streams import Stored, Tensor

ROUNDING = 0.002  # of a move's length; benchmarks/optimiser_rounding.py shows what is needed
SPACINGS = 2  # a move is the difference of two weights, each of which was rounded
_NOISE = 1e-5  # of the largest gradient. Adam makes a whole move of a smaller one's rounding.


@dataclass(frozen=True)
class _Move:
    steps: int  # of all envs, before it
    update: int
    spacing: float
    is_noise: bool
    moves: Any


@dataclass(frozen=True)
class _Moved:
    tensor: Tensor
    moves: list[_Move]


def _moved(run: Stored) -> list[_Moved]:
    def move(when: tuple[int, int], payload: bytes) -> _Move:
        _, spacing, gradient = MOVE_HEAD.unpack_from(payload)
        return _Move(*when, spacing, gradient < _NOISE, np.frombuffer(payload[MOVE_HEAD.size :]))

    tensors = run.index.tensors or []
    return [_Moved(each, [move(*row) for row in run.tagged(each.moves)]) for each in tensors]


class Weights:
    """Compares them as it is made."""

    def __init__(self, old: Stored, new: Stored, tolerance: Tolerance | None) -> None:
        self._indexes, self._tolerance = (old.index, new.index), tolerance or Tolerance()
        self.updates = 0  # how many were compared
        self.are_exact = True
        self._rounded: list[_Move] = []  # that agree, but not exactly
        self.first: tuple[float, Difference] | None = None  # with the steps before it
        if old.index.tensors is None or new.index.tensors is None:
            return
        theirs, ours = _moved(old), _moved(new)
        unmatched = []
        for each in theirs:
            alike = [other for other in ours if other.tensor.size == each.tensor.size]
            match = next((other for other in alike if not self._between(each, other)), None)
            if match:
                ours = [other for other in ours if other is not match]
                self._note_agreement(each, match)
            else:
                unmatched.append(each)
        found = []
        for each in unmatched:
            alike = [other for other in ours if other.tensor.size == each.tensor.size]
            # The one that it follows longest is the same tensor.
            differences = [self._between(each, other) for other in alike]
            found.append(max(differences or [self._between(each, None)], key=_lateness))
        if not any(found):
            found += [self._between(None, other) for other in ours]
        self.first = min(filter(None, found), key=_lateness, default=None)

    def rounded_before(self, steps: float) -> int:
        """The updates before so many steps, if all agree and some only but for rounding."""
        if self.first and self.first[0] + 0.5 <= steps:
            return 0
        return max((move.update for move in self._rounded if move.steps < steps), default=0)

    def _note_agreement(self, old: _Moved, new: _Moved) -> None:
        pairs = list(zip(old.moves, new.moves, strict=False))
        self.updates = max(len(pairs), self.updates)
        self.are_exact &= all(np.array_equal(a.moves, b.moves, equal_nan=True) for a, b in pairs)

    def _between(self, old: _Moved | None, new: _Moved | None) -> tuple[float, Difference] | None:
        for pair in zip_longest(old.moves if old else [], new.moves if new else []):
            made = next(filter(None, pair))
            if None in pair:
                other = self._indexes[pair.index(None)]
                is_yet_to_come = other.steps <= made.steps or other.updates_overlap
                if other.is_cut and is_yet_to_come and (other.tensors or other.steps <= made.steps):
                    return None
                if made.is_noise:
                    continue
                shown = [f"{_length(e):.3g} long" if e else NOTHING for e in pair]
            elif self._agree(*pair):
                continue
            elif pair[0].moves.shape != pair[1].moves.shape:
                shown = [f"{len(each.moves):,} numbers" for each in pair]
            else:
                at = int(np.argmax(np.nan_to_num(abs(pair[0].moves - pair[1].moves), nan=math.inf)))
                shown = [f"{each.moves[at]:.4g}" for each in pair]
            found = Difference(
                Outputs.DIFFER,
                "weights",
                None,
                shown[0],
                shown[1],
                part=Part.WEIGHTS,
                update=made.update,
            )
            return min(each.steps for each in pair if each), found
        return self._of_counts(old.tensor.updates, new.tensor.updates) if old and new else None

    def _agree(self, old: _Move, new: _Move) -> bool:
        if old.moves.shape != new.moves.shape:  # another number of trainings side by side
            return False
        if np.array_equal(old.moves, new.moves, equal_nan=True) or (old.is_noise and new.is_noise):
            return True
        room = max(ROUNDING, self._tolerance.rtol) * _length(old) + SPACINGS * old.spacing
        room += self._tolerance.atol * math.sqrt(len(old.moves))
        if agree := bool(np.linalg.norm(old.moves - new.moves) <= room):
            self._rounded.append(old)
        return agree

    def _of_counts(self, old: int, new: int) -> tuple[float, Difference] | None:
        """Later updates are only counted. A cut may fall on either side of a round of them."""
        theirs, ours = self._indexes
        room = 0
        if theirs.is_cut or ours.is_cut:
            if theirs.steps != ours.steps or theirs.updates_overlap or ours.updates_overlap:
                return None
            room = max(theirs.longest_round, ours.longest_round)
        if abs(old - new) <= room:
            return None
        shown = f"{old:,}", f"{new:,}"
        found = Difference(
            Outputs.DIFFER, "the number of updates", None, shown[0], shown[1], part=Part.WEIGHTS
        )
        return math.inf, found


def _length(move: _Move) -> float:
    return float(np.linalg.norm(move.moves))


def _lateness(found: tuple[float, Difference] | None) -> tuple[float, float]:
    return (found[0], found[1].update or math.inf) if found else (math.inf, math.inf)
