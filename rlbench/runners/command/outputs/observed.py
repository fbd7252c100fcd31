"""Compares what the agent was given in two runs: observations, rewards and `info`."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from rlbench.model.codes import Outputs, Part
from rlbench.model.observations import Difference
from rlbench.probe.fingerprints import FLOATS, TEXT, Fingerprint, kept_places, unpacked
from rlbench.probe.log import Phase
from rlbench.probe.observations import OBSERVATION, REWARD
from rlbench.runners.command.outputs.departures import Closeness, gap_between, shown
from rlbench.runners.command.results import NOTHING

_RECORDS_FOR_THE_USUAL_SIZE = 64

Record = tuple[tuple[int, int], bytes]  # the env's steps and a Phase, and the fingerprints


class ObservedGap(NamedTuple):
    """An entry that is not equal in the two runs."""

    steps: int  # of its env
    phase: int
    episode: int  # counts those that have records
    name: str
    error: float
    difference: Difference | None  # None if it is close enough


class ObservationScan:
    """Goes through the moments that both runs have recorded."""

    def __init__(self, closeness: Closeness, left_out: Collection[str]) -> None:
        self._closeness, self._left_out = closeness, left_out
        self._usual: dict[str, float] = {}  # by entry, its largest number
        self.compared = 0

    def gaps(self, old: Iterator[Record], new: Iterator[Record]) -> Iterator[ObservedGap]:
        """Yield the entries that are not equal, in order."""
        firsts = list(itertools.islice(old, _RECORDS_FOR_THE_USUAL_SIZE))
        self._usual = {}
        for _, payload in firsts:
            for name, entry in unpacked(payload).items():
                self._usual_size(name, entry)
        other, episode = next(new, None), 0
        for when, payload in itertools.chain(firsts, old):
            episode += when[1] != Phase.STEP
            while other and other[0] < when:
                other = next(new, None)
            if other and other[0] == when:
                self.compared += 1
                if payload != other[1]:
                    for name, error, found in self._of_entries(
                        unpacked(payload), unpacked(other[1])
                    ):
                        yield ObservedGap(when[0], when[1], episode, name, error, found)
                other = next(new, None)

    def _usual_size(self, name: str, entry: Fingerprint) -> float:
        sizes = (abs(each) for each in entry.numbers if abs(each) < np.inf)
        self._usual[name] = max(self._usual.get(name, 0.0), *sizes, 0.0)
        return self._usual[name]

    def _of_entries(
        self, old: dict[str, Fingerprint], new: dict[str, Fingerprint]
    ) -> Iterator[tuple[str, float, Difference | None]]:
        """An entry of `info` that one run lacks is no difference, and neither is a plain reward."""
        have_keyed_rewards = all(any(e.startswith(f"{REWARD}[") for e in run) for run in (old, new))
        needed = (OBSERVATION, REWARD) if have_keyed_rewards else (OBSERVATION,)
        for name in {**old, **new}:
            theirs, ours = old.get(name), new.get(name)
            if name in self._left_out or not ((theirs and ours) or name.startswith(needed)):
                continue
            if not (theirs and ours and theirs.size == ours.size):
                yield name, np.inf, _difference(name, _described(theirs), _described(ours))
            elif theirs.checksum != ours.checksum:
                yield name, *self._of_entry(name, theirs, ours)

    def _of_entry(
        self, name: str, old: Fingerprint, new: Fingerprint
    ) -> tuple[float, Difference | None]:
        closeness, usual = self._closeness, self._usual_size(name, old)
        if TEXT in (old.kind, new.kind):
            return np.inf, _difference(name, _described(old), _described(new))
        errors, are_off = closeness.errors(np.array(old.numbers), np.array(new.numbers), usual)
        if are_off.any():
            at = int(are_off.argmax())
            index = [int(kept_places(old.size)[at])] if old.size > 1 else None
            values = shown([old.numbers[at]]), shown([new.numbers[at]])
            return float(errors[at]), _difference(name, *values, index)
        if old.size == len(old.numbers):
            return float(errors.max()), None
        if old.kind == new.kind == FLOATS and closeness.agrees_in_all(old, new):
            closeness.note_agreement(old, new)
            return gap_between(old, new) / (old.length or 1), None
        return np.inf, _difference(
            name, f"checksum {old.checksum:08x}", f"checksum {new.checksum:08x}"
        )


def _described(entry: Fingerprint | None) -> str:
    if entry is None:
        return NOTHING
    if entry.kind != TEXT:
        return f"{entry.size:,} number{'s' * (entry.size != 1)}"
    if entry.size > len(entry.numbers):
        return f"a text with the checksum {entry.checksum:08x}"
    return repr(bytes(map(int, entry.numbers)).decode(errors="replace"))


def _difference(name: str, old: str, new: str, index: list[int] | None = None) -> Difference:
    return Difference(Outputs.DIFFER, name, index, old, new, part=Part.OBSERVATION)
