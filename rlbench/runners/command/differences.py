"""Where the outputs of two runs of a command part."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, zip_longest
from typing import BinaryIO

from rlbench.model.codes import Obstacle, Outputs
from rlbench.model.observations import Difference
from rlbench.model.specs import Tolerance
from rlbench.runners.command.streams import (
    Index,
    ResultFile,
    Trajectory,
    Transition,
    read_index,
    transitions,
)

_ENDS = ("none", "terminated", "truncated")
_NOTHING = "nothing"

_Pair = tuple[int, Trajectory | None, Trajectory | None]  # with the env's number in its run


def compare(
    expected: str | os.PathLike[str], actual: str | os.PathLike[str], tolerance: Tolerance | None
) -> Difference:
    """The worst difference between two runs' stored outputs."""
    with open(expected, "rb") as old, open(actual, "rb") as new:
        return _Comparison(old, new, tolerance).worst()


class _Comparison:
    def __init__(self, old: BinaryIO, new: BinaryIO, tolerance: Tolerance | None) -> None:
        self._files, self._tolerance = (old, new), tolerance
        self._old, self._new = read_index(old), read_index(new)
        self._largest_error: float | None = None

    def worst(self) -> Difference:
        first: Difference | None = None
        for pair in _pairs(self._old, self._new):
            first = self._between(pair, first.step - 1 if first and first.step else None) or first
        found = first or self._of_files()
        if found and found.outputs == Outputs.DIFFER:
            return found
        if opaque := self._old.opaque or self._new.opaque:
            return Difference(Outputs.UNVERIFIED, opaque, note=Obstacle.UNCOVERED)
        outputs = Outputs.IDENTICAL if self._largest_error is None else Outputs.CLOSE
        return found or Difference(outputs, largest_error=self._largest_error)

    def _between(self, pair: _Pair, most_steps: int | None) -> Difference | None:
        number, *both = pair
        old, new = (
            transitions(file, each) if each else iter(())
            for file, each in zip(self._files, both, strict=True)
        )
        # A run that was cut is compared as far as it goes, if it has any env at all.
        may_stop = [index.is_cut and bool(index.trajectories) for index in (self._old, self._new)]
        unconfirmed = None  # a cut can come before a time limit has ended the episode
        for step, rows in enumerate(islice(zip_longest(old, new), most_steps), 1):
            if any(row is None and stops for row, stops in zip(rows, may_stop, strict=True)):
                return None
            if unconfirmed:
                return unconfirmed
            if rows[0] != rows[1] and (found := self._of_step(*rows)):
                name = next(each.name for each in both if each)
                found = replace(found, env=number, env_name=name, step=step)
                if not (found.path == "end" and any(may_stop)):
                    return found
                unconfirmed = found
        return None

    def _of_step(self, old: Transition | None, new: Transition | None) -> Difference | None:
        if old is None or new is None:
            shown = [_show(each.action) if each else _NOTHING for each in (old, new)]
            return Difference(Outputs.DIFFER, "action", expected=shown[0], actual=shown[1])
        for name, these, those in (
            ("action", old.action, new.action),
            ("reward", old.reward, new.reward),
        ):
            if len(these) != len(those):
                return Difference(Outputs.DIFFER, name, expected=_show(these), actual=_show(those))
            for at, values in enumerate(zip(these, those, strict=True)):
                if not self._agree(*values):
                    expected, actual = (_show([value]) for value in values)
                    index = [at] if len(these) > 1 else None
                    return Difference(Outputs.DIFFER, name, index, expected, actual)
        if old.end != new.end:
            return Difference(Outputs.DIFFER, "end", expected=_ENDS[old.end], actual=_ENDS[new.end])
        return None

    def _agree(self, old: float, new: float) -> bool:
        if old == new or (math.isnan(old) and math.isnan(new)):
            return True
        # A tolerance is for rounding. A discrete action that is off by one is wrong.
        tolerance, error = self._tolerance, abs(old - new)
        if tolerance is None or (old.is_integer() and new.is_integer()) or math.isinf(error):
            return False
        self._largest_error = max(error, self._largest_error or 0.0)
        return error <= tolerance.atol + tolerance.rtol * abs(old)

    def _of_files(self) -> Difference | None:
        for name in sorted({*self._old.files, *self._new.files}):
            old, new = self._old.files.get(name), self._new.files.get(name)
            if old != new and old and new and self._tolerance:
                return Difference(Outputs.UNVERIFIED, name, note=Obstacle.BYTES_ONLY)
            if old != new:
                return _between_files(name, old, new)
        return None


def _between_files(name: str, old: ResultFile | None, new: ResultFile | None) -> Difference:
    if old and new and old.text is not None and new.text is not None:
        lines = enumerate(zip_longest(old.text.split("\n"), new.text.split("\n")), 1)
        number, pair = next((number, pair) for number, pair in lines if pair[0] != pair[1])
        letters = enumerate(zip(*(line or "" for line in pair), strict=False))
        skipped = max(next((at for at, (a, b) in letters if a != b), 0) - 40, 0)
        shown = [_NOTHING if line is None else repr(line[skipped:][:80]) for line in pair]
        return Difference(Outputs.DIFFER, f"{name}:{number}", expected=shown[0], actual=shown[1])
    shown = [f"sha256:{each.sha256[:12]}" if each else _NOTHING for each in (old, new)]
    return Difference(Outputs.DIFFER, name, expected=shown[0], actual=shown[1])


def _pairs(old: Index, new: Index) -> Iterator[_Pair]:
    """Of the envs that have no exact twin: those with one seed, and then the rest in order."""
    left = [dict(enumerate(index.trajectories)) for index in (old, new)]
    list(_taken_from(left, lambda each: each.digest))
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
