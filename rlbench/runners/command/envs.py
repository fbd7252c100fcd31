"""Turns one env's records into its stream of transitions, and its episodes."""

from __future__ import annotations

import math
import struct
from array import array
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from rlbench.probe.log import Record, RecordKind
from rlbench.probe.values import unpacked
from rlbench.runners.command.streams import Stream, Writer

_NARROW, _DOUBLE = struct.Struct("<dddd"), struct.Struct("<d")
_ENDS = [_DOUBLE.pack(end) for end in range(3)]
_MOST_HELD_NUMBERS = 2**20


class Tally:
    """What all envs of a run have done so far."""

    def __init__(self, writer: Writer) -> None:
        self.writer, self.steps = writer, 0
        self.opaque: str | None = None
        self.lanes: list[EnvStream] = []
        # Five numbers for each: its lane's serial number, its step, its time, return and length.
        self.episodes = array("d")


class EnvStream(Stream):
    """One env, alone or in a batch."""

    def __init__(self, tally: Tally, env: Env, place: int) -> None:
        super().__init__()
        self.env, self.place, self.serial = env, place, len(tally.lanes)
        tally.lanes.append(self)


class Env:
    """One object of the script's, which may be a batch."""

    def __init__(self, tally: Tally, name: str) -> None:
        self._tally, self.name = tally, name
        self.seed: int | None = None
        self.steps = 0
        self._single: _Single | None = None
        self._batch: _Batch | None = None

    def read(self, record: Record) -> None:
        """Take in the next record that the probe logged for this env."""
        kind, tally, before = record.kind, self._tally, self._tally.steps
        if kind == RecordKind.STEP or kind == RecordKind.WIDE_STEP:
            self._single = self._single or _Single(tally, EnvStream(tally, self, 0))
            self._single.step(record)
        elif kind == RecordKind.BATCH_STEP:
            self._batch = self._batch or _Batch(tally, self)
            self._batch.step(record)
        elif kind == RecordKind.OPAQUE_STEP:
            tally.steps, tally.opaque = tally.steps + int(record.action), self.name
        elif kind == RecordKind.ENDED and self._single:
            self._single.ended_outside = record.end
        elif kind == RecordKind.RESET:
            if self.seed is None and not (self.steps or math.isnan(record.action)):
                self.seed = int(record.action)
            if self._single:
                self._single.reset()
            if self._batch:
                self._batch.reset(record.payload)
        self.steps += tally.steps - before

    def finish(self) -> None:
        """Hand on what is still held when the log ends."""
        if self._single:
            self._single.reset()
        if self._batch:
            self._batch.flush()


class _Single:
    def __init__(self, tally: Tally, lane: EnvStream) -> None:
        self._tally, self._lane = tally, lane
        self._return, self._length = 0.0, 0
        # The last transition waits: a wrapper's word ends the episode only if no step follows.
        self._row = b""
        self._step, self._moment = 0, 0.0
        self.ended_outside = 0

    def step(self, record: Record) -> None:
        self._settle(0)
        if record.kind == RecordKind.STEP:
            self._row = _NARROW.pack(1, 1, record.action, record.reward)
            self._return += record.reward
        else:
            numbers = array("d", record.payload)
            rewards = numbers[1 + int(numbers[0]) :]
            self._row = record.payload[:8] + _DOUBLE.pack(len(rewards)) + record.payload[8:]
            self._return += sum(rewards)
        self._tally.steps += 1
        self._length += 1
        self._step, self._moment = self._tally.steps, record.start + record.seconds
        if record.end:
            self._settle(record.end)

    def _settle(self, end: int) -> None:
        if self._row:
            self._tally.writer.add(self._lane, self._row + _ENDS[end])
            if end:
                episode = self._lane.serial, self._step, self._moment, self._return, self._length
                self._tally.episodes.extend(episode)
                self._return, self._length = 0.0, 0
        self._row, self.ended_outside = b"", 0

    def reset(self) -> None:
        self._settle(self.ended_outside)
        self._return, self._length = 0.0, 0


class _Batch:
    def __init__(self, tally: Tally, env: Env) -> None:
        self._tally, self._env = tally, env
        self._lanes: list[EnvStream] = []
        self._totals = np.zeros((0, 2))  # by lane, the return and length of its episode so far
        self._held: list[NDArray[np.float64]] = []  # rows, each after its lane
        self._held_numbers = 0

    def step(self, record: Record) -> None:
        ends, actions, rewards, *ids = unpacked(record.payload)
        is_step = ends[:, 0] >= 0
        lanes = ids[0][is_step, 0] if ids else np.flatnonzero(is_step)
        ends, actions, rewards = ends[is_step], actions[is_step], rewards[is_step]
        self._grow(int(lanes.max(initial=-1)) + 1)
        sizes = np.broadcast_to([actions.shape[1], rewards.shape[1]], (len(lanes), 2))
        rows = np.hstack([lanes[:, None], sizes, actions, rewards, ends], dtype=np.float64)
        if self._held and self._held[0].shape[1] != rows.shape[1]:
            self.flush()
        self._held.append(rows)
        self._held_numbers += rows.size + 20  # an array's own weight
        if self._held_numbers > _MOST_HELD_NUMBERS:
            self.flush()
        self._tally.steps += len(lanes)
        self._totals[lanes, 0] += rewards.sum(axis=1)
        self._totals[lanes, 1] += 1
        ended, moment = lanes[ends[:, 0] > 0], record.start + record.seconds
        for lane in ended:
            episode = self._lanes[lane].serial, self._tally.steps, moment, *self._totals[lane]
            self._tally.episodes.extend(episode)
        self._totals[ended] = 0

    def _grow(self, size: int) -> None:
        if places := range(len(self._lanes), size):
            self._lanes += [EnvStream(self._tally, self._env, place) for place in places]
            self._totals = np.vstack([self._totals, np.zeros((len(places), 2))])

    def reset(self, payload: bytes) -> None:
        for lanes in unpacked(payload):
            self._totals[lanes[lanes < len(self._lanes)]] = 0

    def flush(self) -> None:
        for lane, rows in self._by_lane() if self._held else ():
            self._tally.writer.add(self._lanes[lane], rows.tobytes())
        self._held, self._held_numbers = [], 0

    def _by_lane(self) -> Iterator[tuple[int, NDArray[np.float64]]]:
        rows = np.concatenate(self._held)
        rows = rows[np.argsort(rows[:, 0], kind="stable")]
        lanes, starts = np.unique(rows[:, 0], return_index=True)
        return zip(map(int, lanes), np.split(rows[:, 1:], starts[1:]), strict=False)
