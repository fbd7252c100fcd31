"""Turns one env's records into its streams of transitions and observations, and its episodes."""

from __future__ import annotations

import hashlib
import math
import struct
from array import array
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlbench.probe.log import EventKind, Phase
from rlbench.probe.values import unpacked
from rlbench.runners.command.events import Event
from rlbench.runners.command.streams import NO_CHUNK, Stream, Trajectory, Turned
from rlbench.runners.command.tally import Group, Tally

_NARROW, _DOUBLE = struct.Struct("<dddd"), struct.Struct("<d")
_ENDS = [_DOUBLE.pack(end) for end in range(3)]
_MOST_HELD_NUMBERS = 2**20
_MOST_COPIES = 1000  # with a lane each. A planner makes them by the hundred thousand.


class Lane:
    """The streams of one env, alone or in a batch."""

    __slots__ = ("name", "observations", "observed", "order", "place", "rows", "seed", "serial")

    def __init__(self, tally: Tally, env: Env, place: int) -> None:
        self.name, self.seed, self.place = env.name, env.seed, place
        self.serial, self.observed = len(tally.lanes), 0
        self.rows = Stream()
        self.order = Stream() if tally.is_compared else None
        self.observations = Stream() if tally.is_compared else None
        tally.lanes.append(self)

    def observe(self, tally: Tally, when: tuple[int, int], payload: bytes) -> None:
        """Add what the agent saw after so many of this env's steps."""
        if self.observations:
            tally.writer.add_tagged(self.observations, when, payload)
            self.observed += 1

    def trajectory(self) -> Trajectory:
        """The writer must have been flushed."""
        order, seen = self.order, self.observations
        return Trajectory(
            self.name,
            self.seed,
            self.place,
            digest=self.rows.hasher.hexdigest(),
            transitions=self.rows.last_chunk,
            order=order.last_chunk if order else NO_CHUNK,
            observations=seen.last_chunk if seen else NO_CHUNK,
            observations_digest=seen.hasher.hexdigest() if seen else "",
            observed=self.observed,
        )


class Env:
    """One object of the script's, which may be a batch."""

    def __init__(self, tally: Tally, process: int, name: str) -> None:
        self._tally, self._process, self.name = tally, process, name
        self.seed: int | None = None
        self.steps = 0
        self.group: Group | None = None
        self._is_in_an_episode = False
        self._first_observation = b""
        self._lanes: _Single | _Batch | None = None

    def read(self, record: Event) -> None:
        """Take in the next record that the probe logged for this env."""
        kind, tally, group, lanes = record.kind, self._tally, self.group, self._lanes
        if group and kind in _STEPS:
            tally.before_steps(group, self._is_in_an_episode)
            before = tally.steps
            if kind == EventKind.OPAQUE_STEP:
                tally.opaque = self.name
                tally.add_steps(group, record, int(record.value))
            else:
                (lanes or self._begin(group, kind)).step(record)
            self.steps += tally.steps - before
            self._is_in_an_episode = not record.flag
        elif kind == EventKind.OBSERVED:
            if lanes:
                lanes.observe(record)
            else:
                self._first_observation = record.payload
        elif kind == EventKind.RESET:
            if self.seed is None and not (self.steps or math.isnan(record.value)):
                self.seed = int(record.value)
            self._is_in_an_episode = False
            if lanes:
                lanes.reset(record.payload)
        elif kind == EventKind.ENDED and isinstance(lanes, _Single):
            lanes.ended_outside = record.flag
        elif kind == EventKind.REPEATS and group:
            tally.add_event(record, group.number, -record.value)
        elif kind == EventKind.FIRST_STEP and not group:
            self.group = tally.group_for(self._process, self.name, record)

    def read_series(self, rows: Any) -> None:
        """Take in plain records that come between two of its steps."""
        assert isinstance(self._lanes, _Single)
        self.steps += self._lanes.series(rows)

    def _begin(self, group: Group, kind: int) -> _Single | _Batch:
        if kind == EventKind.BATCH_STEP:
            self._lanes = _Batch(self._tally, self, group)
        else:
            self._lanes = _Single(self._tally, self, group, self._first_observation)
        self._first_observation = b""
        return self._lanes

    def finish(self) -> list[float]:
        """Hand on what is still held. Returns the lengths of its episodes that have not ended."""
        return self._lanes.finish() if self._lanes else []


_STEPS = frozenset(
    [EventKind.STEP, EventKind.WIDE_STEP, EventKind.BATCH_STEP, EventKind.OPAQUE_STEP]
)


def _add_alive(group: Group, count: int) -> None:
    group.alive += count
    group.most_alive = max(group.alive, group.most_alive)


class _Single:
    def __init__(self, tally: Tally, env: Env, group: Group, first_observation: bytes) -> None:
        self._tally, self._group = tally, group
        self._hasher = None
        if group.are_copies and group.envs > _MOST_COPIES:
            self._lane = group.shared = group.shared or Lane(tally, env, -1)
            self._hasher = hashlib.sha256()
        else:
            self._lane = Lane(tally, env, 0)
        self._steps, self._return, self._length = 0, 0.0, 0
        # The last transition waits: a wrapper's word ends the episode only if no step follows.
        self._row = b""
        self._when = 0, 0.0, 0, 0  # its step and time; its group's steps and turns
        self._after_reset = first_observation  # only the last before a step reaches the agent
        self.ended_outside = 0
        _add_alive(group, 1)

    def step(self, record: Event) -> None:
        tally, group, lane = self._tally, self._group, self._lane
        self._settle(0)
        if self._after_reset and not self._hasher:
            lane.observe(tally, (self._steps, Phase.RESET), self._after_reset)
        self._after_reset = b""
        if record.kind == EventKind.STEP:
            self._row = _NARROW.pack(1, 1, record.value, record.second_value)
            action, reward = record.value, record.second_value
        else:
            numbers = array("d", record.payload)
            rewards = numbers[1 + int(numbers[0]) :]
            self._row = record.payload[:8] + _DOUBLE.pack(len(rewards)) + record.payload[8:]
            action, reward = max(numbers[: -len(rewards) or None], key=math.isnan), sum(rewards)
        self._steps, self._length = self._steps + 1, self._length + 1
        self._return += reward
        if (action != action or reward != reward) and not tally.nan:
            tally.nan = Turned("action" if action != action else "reward", lane.name, self._steps)
        tally.add_steps(group, record, 1)
        if lane.order:
            tally.writer.add(lane.order, _DOUBLE.pack(tally.steps))
        self._when = tally.steps, record.start + record.seconds, group.steps, group.turns
        if record.flag:
            self._settle(record.flag)

    def series(self, rows: Any) -> int:
        """What `step` and `reset` would do for each. Returns the number of steps."""
        tally, group, lane, kinds = self._tally, self._group, self._lane, rows["kind"]
        self._settle(0)
        is_step = kinds == EventKind.STEP
        steps, latest = rows[is_step], np.cumsum(is_step) - 1
        count, ends = len(steps), steps["end"].astype(float)
        resets = np.flatnonzero(kinds == EventKind.RESET)
        before_reset, firsts = np.unique(latest[resets], return_index=True)
        words = rows[resets[firsts] - 1]  # a wrapper's, or the step's own
        ends[before_reset] = np.where(ends[before_reset], ends[before_reset], words["end"])
        ones = np.ones(count)
        table = np.column_stack([ones, ones, steps["action"], steps["reward"], ends])
        tally.writer.add(lane.rows, table.tobytes())
        if self._hasher:
            self._hasher.update(table.tobytes())
        numbers = np.arange(1.0, count + 1)
        if lane.order:
            tally.writer.add(lane.order, (tally.steps + numbers).tobytes())
        if not tally.nan and len(nan := np.argwhere(np.isnan(table))):
            what = "action" if nan[0, 1] == 2 else "reward"
            tally.nan = Turned(what, lane.name, self._steps + int(nan[0, 0]) + 1)

        lasts = np.union1d(before_reset, np.flatnonzero(ends))  # of the episodes, ended or not
        begins = np.r_[0, lasts + 1]
        returns = np.add.reduceat(np.r_[steps["reward"], 0], begins)
        lengths = np.diff(np.r_[begins, count])
        returns[0], lengths[0] = returns[0] + self._return, lengths[0] + self._length
        self._return, self._length = float(returns[-1]), int(lengths[-1])
        moments = steps["start"] + steps["seconds"]
        columns = (
            lane.serial,
            tally.steps + numbers[lasts],
            moments[lasts],
            returns[:-1],
            lengths[:-1],
        )
        counts = group.number, group.steps + numbers[lasts], group.turns
        episodes = np.column_stack(np.broadcast_arrays(*columns, *counts))
        tally.episodes.frombytes(episodes[ends[lasts] > 0].tobytes())
        tally.add_series(group, steps["start"], moments)
        self._steps += count
        return count

    def observe(self, record: Event) -> None:
        if record.flag == Phase.RESET:
            self._after_reset = record.payload
        elif not self._hasher:
            self._lane.observe(self._tally, (self._steps, record.flag), record.payload)

    def _settle(self, end: int) -> None:
        if self._row:
            row = self._row + _ENDS[end]
            self._tally.writer.add(self._lane.rows, row)
            if self._hasher:
                self._hasher.update(row)
            if end:
                when, totals = self._when, (self._return, self._length)
                episode = self._lane.serial, *when[:2], *totals, self._group.number, *when[2:]
                self._tally.episodes.extend(episode)
                self._return, self._length = 0.0, 0
        self._row, self.ended_outside = b"", 0

    def reset(self, payload: bytes = b"") -> None:
        self._settle(self.ended_outside)
        self._return, self._length = 0.0, 0

    def finish(self) -> list[float]:
        self._settle(self.ended_outside)
        _add_alive(self._group, -1)
        if self._hasher:
            self._tally.digests += self._hasher.digest()
        return [self._length]


class _Batch:
    def __init__(self, tally: Tally, env: Env, group: Group) -> None:
        self._tally, self._env, self._group = tally, env, group
        self._lanes: list[Lane] = []
        self._totals = np.zeros((0, 3))  # by lane: its episode's return and length, and its steps
        self._held: list[NDArray[np.float64]] = []  # rows, each after its lane and its order
        self._held_numbers = 0

    def step(self, record: Event) -> None:
        tally, group = self._tally, self._group
        ends, actions, rewards, *ids = unpacked(record.payload)
        is_step = ends[:, 0] >= 0
        lanes = ids[0][is_step, 0] if ids else np.flatnonzero(is_step)
        ends, actions, rewards = ends[is_step], actions[is_step], rewards[is_step]
        self._grow(int(lanes.max(initial=-1)) + 1)
        tally.add_steps(group, record, len(lanes))
        head = np.broadcast_to([tally.steps, actions.shape[1], rewards.shape[1]], (len(lanes), 3))
        rows = np.hstack([lanes[:, None], head, actions, rewards, ends], dtype=np.float64)
        if self._held and self._held[0].shape[1] != rows.shape[1]:
            self._flush()
        self._held.append(rows)
        self._held_numbers += rows.size + 20  # an array's own weight
        if self._held_numbers > _MOST_HELD_NUMBERS:
            self._flush()
        self._totals[lanes, 0] += rewards.sum(axis=1)
        self._totals[lanes, 1:] += 1
        if tally.is_compared and not tally.nan and np.isnan(rows).any():
            what, lane = "action" if np.isnan(actions).any() else "reward", np.isnan(rows).any(1)
            tally.nan = Turned(what, self._env.name, int(self._totals[lanes[lane][0], 2]))
        if len(ended := lanes[ends[:, 0] > 0]):
            when = tally.steps, record.start + record.seconds
            for lane in ended:
                episode = self._lanes[lane].serial, *when, *self._totals[lane, :2]
                tally.episodes.extend((*episode, group.number, group.steps, group.turns))
            self._totals[ended, :2] = 0

    def observe(self, record: Event) -> None:
        if (place := int(record.value)) < len(self._lanes):
            when = int(self._totals[place, 2]), record.flag
            self._lanes[place].observe(self._tally, when, record.payload)

    def _grow(self, size: int) -> None:
        if places := range(len(self._lanes), size):
            self._lanes += [Lane(self._tally, self._env, place) for place in places]
            self._totals = np.vstack([self._totals, np.zeros((len(places), 3))])
            _add_alive(self._group, len(places))

    def reset(self, payload: bytes) -> None:
        for lanes in unpacked(payload):
            self._totals[lanes[lanes < len(self._lanes)], :2] = 0

    def finish(self) -> list[float]:
        self._flush()
        _add_alive(self._group, -len(self._lanes))
        return self._totals[:, 1].tolist()

    def _flush(self) -> None:
        for place, rows in self._by_lane() if self._held else ():
            lane = self._lanes[place]
            self._tally.writer.add(lane.rows, rows[:, 1:].tobytes())
            if lane.order:
                self._tally.writer.add(lane.order, rows[:, 0].tobytes())
        self._held, self._held_numbers = [], 0

    def _by_lane(self) -> Iterator[tuple[int, NDArray[np.float64]]]:
        rows = np.concatenate(self._held)
        rows = rows[np.argsort(rows[:, 0], kind="stable")]
        lanes, starts = np.unique(rows[:, 0], return_index=True)
        return zip(map(int, lanes), np.split(rows[:, 1:], starts[1:]), strict=False)
