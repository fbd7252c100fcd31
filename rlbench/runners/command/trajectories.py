"""The one decoder of steps: it turns events into each env's stored streams, and into episodes.

A *lane* is a single env, or one env of a batch. Each block of events is decoded in columns.
"""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from rlbench.model.cut import STEPS
from rlbench.probe.log import EventKind, Phase
from rlbench.probe.values import LAYOUT, row_type
from rlbench.runners.command.events import EVENT, RunLogs
from rlbench.runners.command.streams import NO_CHUNK, Stream, Trajectory, Turned, Writer
from rlbench.runners.record import EPISODE, NO_GROUP

_WITH_ROWS = EventKind.ARRAY_STEP, EventKind.TOKENS
_STEPS = (EventKind.STEP, *_WITH_ROWS)
_SETTLING = (*_STEPS, EventKind.GONE)  # after these, no more is said of an env's last step
_NO_WORD = -1
_SHARED_PLACE = -1  # in place of a lane's, in the streams that several copies share
_PLACE_BITS = 32  # a lane's key is its env's number above these bits, and its place in them


@dataclass
class LoggedEnv:
    """What the logs have said so far of one env object, which may be a batch."""

    name: str
    seed: int | None = None  # of its first reset
    group: int = NO_GROUP
    unit: str = STEPS
    key: str = ""  # see Trajectory
    line: str = ""
    first_step: float = np.inf  # when it was first stepped
    batch_size: int | None = None
    is_in_an_episode: bool = False
    shares_its_streams: bool = False  # with the other copies in its group
    lanes: dict[int, _Lane] = field(default_factory=dict)  # by place


class _LaneStreams:
    """The stored transitions and observations of one lane, or of the copies that share them."""

    def __init__(self, env: LoggedEnv, place: int, number: int, is_compared: bool) -> None:
        self.name, self.seed, self.place, self.number = env.name, env.seed, place, number
        self.first_step = self.observed = self.steps = 0
        self.label = env.group, "" if place == _SHARED_PLACE else env.key, env.line
        self.unit, self.rows = env.unit, Stream()
        self.order = Stream() if is_compared else None
        self.observations = Stream() if is_compared else None

    def rank_in_the_run(self) -> tuple[Any, ...]:
        """Return a key to sort by, which depends last of all on which process came first."""
        return self.seed is None, self.seed or 0, self.place, self.rows.head, self.first_step

    def trajectory(self) -> Trajectory:
        """Describe the streams for the index. The writer must have been flushed."""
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
            steps=self.steps,
            group=self.label[0],
            key=self.label[1],
            line=self.label[2],
            unit=self.unit,
        )


@dataclass(slots=True)
class _Lane:
    env: LoggedEnv
    place: int
    streams: _LaneStreams | None = None  # from its first transition on
    hasher: Any = None  # of its own transitions, if it shares its streams
    steps: int = 0
    episode_return: float = 0.0
    episode_length: int = 0
    after_reset: tuple[int, bytes] | None = None  # an observation, after so many of its steps


class _Rows(NamedTuple):
    """Columns with a row for each transition of a lane, and one for each of its resets."""

    event: Any  # the place of its event in the block
    place: Any
    reward: Any  # summed over agents or objectives
    end: Any
    width: Any  # how many doubles it takes in a stream, which is none for a reset

    def take(self, places: Any) -> _Rows:
        """Return the rows at these places."""
        return _Rows(*(column[places] for column in self))


class _Words:
    """What the wrappers said of the ends of a block's steps. The outermost has the last word.

    A single env's episode is over only if the script then resets it, or leaves it. So the loss of
    a life ends none. A batch resets its own envs, which shows nothing, so there the word holds.
    """

    def __init__(self, events: Any, step_of: Any, is_stepped_again: Any, logs: RunLogs) -> None:
        """`step_of` has for each event the place of its env's latest step, or -1."""
        kinds, goes_on = events["kind"], is_stepped_again.copy()
        goes_on[step_of[(kinds == EventKind.RESET) & (step_of >= 0)]] = False
        are_words = (kinds == EventKind.ENDED) & (step_of >= 0)
        of_batches = are_words & (events["size"] > 0)
        singles = np.flatnonzero(are_words & ~of_batches)
        singles = singles[(events["flag"][singles] > 0) != goes_on[step_of[singles]]]
        self._of_singles = np.full(len(events), _NO_WORD, np.int8)
        self._of_singles[step_of[singles]] = events["flag"][singles]
        said = logs.payloads(events[of_batches])
        self._of_batches = dict(zip(step_of[of_batches].tolist(), said, strict=True))

    def applied(self, event: Any, place: Any, ends: Any) -> Any:
        """Return the ends of some rows, which are in the order of their events."""
        words = self._of_singles[event]
        for step, said in self._of_batches.items():
            rows = slice(*event.searchsorted([step, step + 1]))
            words[rows] = np.frombuffer(said, np.int8)[place[rows]]
        return np.where((words == _NO_WORD) | ((words > 0) & (ends > 0)), ends, words)


class TrajectoryDecoder:
    """Give it a run's blocks of events in order, and then call `finish`."""

    KINDS = (*_SETTLING, EventKind.RESET, EventKind.ENDED, EventKind.OBSERVED)

    def __init__(self, logs: RunLogs, writer: Writer, is_compared: bool) -> None:
        self._logs, self._writer, self._is_compared = logs, writer, is_compared
        self.envs: dict[int, LoggedEnv] = {}  # by number, until they are gone
        self.nan: Turned | None = None
        self.without_rewards: set[int] = set()  # the groups of language models that had none
        self._streams: list[_LaneStreams] = []
        self._shared: dict[int, _LaneStreams] = {}  # by group
        self._shared_digests = bytearray()  # one for each lane that shared its streams
        self._episodes = [np.zeros(0, EPISODE)]
        self._held = np.zeros(0, EVENT)

    def add(self, events: Any, is_last: bool = False) -> None:
        """Decode a block. An env's latest step waits for the next, as a wrapper may yet end it."""
        events = np.concatenate([self._held, events])
        kinds, is_step = events["kind"], np.isin(events["kind"], _STEPS)
        latest, following = _neighbours(events["env"], np.isin(kinds, _SETTLING))
        belongs_to_a_step = (latest >= 0) & is_step[latest]
        is_held = belongs_to_a_step & (following[latest] == len(events)) & (not is_last)
        self._held = events[is_held]

        step_of = np.where(belongs_to_a_step & ~is_held, latest, -1)
        words = _Words(events, step_of, np.r_[is_step, False][following], self._logs)
        rows, numbers = self._rows(events, ~is_held, words)
        starts = np.cumsum(rows.width) - rows.width
        keys = events["env"][rows.event] << _PLACE_BITS | rows.place
        by_lane = np.lexsort((rows.event, keys))
        rows, starts, keys = rows.take(by_lane), starts[by_lane], keys[by_lane]
        keys, firsts, lane_of = np.unique(keys, return_index=True, return_inverse=True)
        lanes = list(map(self._lane, keys.tolist()))

        # How many steps each row's lane has made, up to and including that row.
        made = np.cumsum(rows.width > 0)
        before = np.array([lane.steps for lane in lanes], int) - np.r_[0, made][firsts]
        lane_steps = made + before[lane_of]
        if self._is_compared and not self.nan and np.isnan(numbers).any():
            self._note_nan(rows, numbers, starts, lane_steps, events)
        observed = np.flatnonzero((kinds == EventKind.OBSERVED) & ~is_held)
        observations = list(self._observations(events, observed, lanes, firsts, rows, lane_steps))

        self._write(lanes, lane_of, rows, numbers, starts, events["steps"], following)
        self._count_episodes(lanes, lane_of, firsts, rows, events)
        for observation in observations:
            self._observe(*observation)
        for number in events["env"][kinds == EventKind.GONE].tolist():
            self._close(self.envs.pop(number))

    def _lane(self, key: int) -> _Lane:
        number, place = divmod(key, 1 << _PLACE_BITS)
        env = self.envs[number]
        return env.lanes.get(place) or env.lanes.setdefault(place, _Lane(env, place))

    def _tables(self, events: Any, places: Any) -> Iterator[tuple[Any, Any, Any, Any, Any]]:
        """Yield the events, places, actions, rewards and ends of the steps of each layout."""
        plain = places[events["kind"][places] == EventKind.STEP]
        action, reward = (events[name][plain, None] for name in ("value", "second_value"))
        yield plain, np.zeros(len(plain), int), action, reward, events["flag"][plain]
        arrays = places[np.isin(events["kind"][places], _WITH_ROWS)]
        by_layout = defaultdict(list)
        for place, payload in zip(arrays, self._logs.payloads(events[arrays]), strict=True):
            by_layout[payload[: LAYOUT.size]].append((place, payload[LAYOUT.size :]))
        for layout, found in by_layout.items():
            owners, parts = zip(*found, strict=True)
            table = np.frombuffer(b"".join(parts), row_type(layout))
            owner = np.repeat(owners, [len(part) // table.itemsize for part in parts])
            owner, table = owner[table["end"] >= 0], table[table["end"] >= 0]
            yield owner, table["place"], table["action"], table["reward"], table["end"]

    def _rows(self, events: Any, is_due: Any, words: _Words) -> tuple[_Rows, Any]:
        """Return the rows of a block, and the doubles of its transitions as streams store them."""
        parts, numbers = [], []
        for event, place, actions, rewards, ends in self._tables(events, np.flatnonzero(is_due)):
            ends = words.applied(event, place, ends)
            if not rewards.shape[1]:
                of_tokens = event[events["kind"][event] == EventKind.TOKENS]
                envs = np.unique(events["env"][of_tokens]).tolist()
                self.without_rewards.update(self.envs[each].group for each in envs)
            sizes = np.broadcast_to([actions.shape[1], rewards.shape[1]], (len(event), 2))
            table = np.hstack([sizes, actions, rewards, ends[:, None]], dtype=np.float64)
            widths = np.full(len(event), table.shape[1])
            parts.append(_Rows(event, place, rewards.sum(axis=1, dtype=float), ends, widths))
            numbers.append(table.ravel())
        resets = np.flatnonzero((events["kind"] == EventKind.RESET) & is_due)
        is_of_a_batch = events["flag"][resets] > 0
        of_batches, of_singles = resets[is_of_a_batch], resets[~is_of_a_batch]
        places = np.frombuffer(b"".join(self._logs.payloads(events[of_batches])), np.uint32)
        event = np.r_[of_batches.repeat(events["size"][of_batches] // places.itemsize), of_singles]
        zeros = np.zeros(len(event), int)
        parts.append(_Rows(event, np.r_[places, zeros[: len(of_singles)]], zeros, zeros, zeros))
        return _Rows(*map(np.concatenate, zip(*parts, strict=True))), np.concatenate(numbers)

    def _write(
        self,
        lanes: list[_Lane],
        lane_of: Any,
        rows: _Rows,
        numbers: Any,
        starts: Any,
        all_steps: Any,
        following: Any,
    ) -> None:
        """Add the transitions, which are sorted by lane, to the streams."""

        def grouped(chosen: Any, keys: Any) -> Iterator[tuple[int, int, bytes, bytes]]:
            """Yield each key with the number of its rows, their bytes and their order."""
            widths, keys = rows.width[chosen], keys[chosen]
            edges = np.r_[0, np.cumsum(widths)]
            found = numbers[np.repeat(starts[chosen] - edges[:-1], widths) + np.arange(edges[-1])]
            order = all_steps[rows.event[chosen]].astype(float)
            firsts = np.flatnonzero(np.diff(np.r_[-1, keys])).tolist()
            for first, stop in zip(firsts, [*firsts[1:], len(keys)], strict=False):
                own = found[edges[first] : edges[stop]]
                yield keys[first], stop - first, own.tobytes(), order[first:stop].tobytes()

        steps = np.flatnonzero(rows.width)
        for at, count, transitions, order in grouped(steps, lane_of):
            lane = lanes[at]
            streams = lane.streams or self._open(lane, int(np.frombuffer(order)[0]))
            lane.steps += count
            if lane.hasher:
                lane.hasher.update(transitions)
            else:
                self._append(streams, transitions, order)
        # Shared streams take the steps as they are settled, so that the blocks leave no trace.
        groups = np.array([lane.env.group if lane.hasher else -1 for lane in lanes], int)[lane_of]
        steps = steps[groups[steps] >= 0]
        steps = steps[np.lexsort((rows.event[steps], following[rows.event[steps]], groups[steps]))]
        for group, _, transitions, order in grouped(steps, groups):
            self._append(self._shared[group], transitions, order)

    def _open(self, lane: _Lane, first_step: int) -> _LaneStreams:
        env, streams = lane.env, None
        if env.shares_its_streams:
            lane.hasher, streams = hashlib.sha256(), self._shared.get(env.group)
        if streams is None:
            place = _SHARED_PLACE if lane.hasher else lane.place
            streams = _LaneStreams(env, place, len(self._streams), self._is_compared)
            streams.first_step = first_step
            self._streams.append(streams)
        if lane.hasher:
            self._shared[env.group] = streams
        lane.streams = streams
        return streams

    def _append(self, streams: _LaneStreams, transitions: bytes, order: bytes) -> None:
        self._writer.add(streams.rows, transitions)
        streams.steps += len(order) // 8
        if streams.order:
            self._writer.add(streams.order, order)

    def _count_episodes(
        self, lanes: list[_Lane], lane_of: Any, firsts: Any, rows: _Rows, events: Any
    ) -> None:
        """Sum each stretch of a lane's rows up to an end or a reset, with what the lane carried."""
        rewards, lengths = rows.reward.copy(), (rows.width > 0).astype(float)
        rewards[firsts] += [lane.episode_return for lane in lanes]
        lengths[firsts] += [lane.episode_length for lane in lanes]
        is_closing = (rows.end > 0) | (rows.width == 0)
        begins = np.roll(is_closing, 1)
        begins[firsts] = True
        stretch = np.cumsum(begins) - 1
        returns, lengths = (np.bincount(stretch, each)[stretch] for each in (rewards, lengths))
        lasts = np.r_[firsts, len(stretch)][1:] - 1
        carried = (np.where(is_closing, 0, each)[lasts].tolist() for each in (returns, lengths))
        for lane, episode_return, length in zip(lanes, *carried, strict=True):
            lane.episode_return, lane.episode_length = episode_return, int(length)

        ended = np.flatnonzero(rows.end)
        episodes, last_steps = np.zeros(len(ended), EPISODE), events[rows.event[ended]]
        numbers = np.array([lane.streams.number if lane.streams else -1 for lane in lanes], int)
        episodes["env"] = numbers[lane_of[ended]]
        episodes["group"] = np.array([lane.env.group for lane in lanes], int)[lane_of[ended]]
        episodes["step"] = last_steps["steps"]
        episodes["end"] = last_steps["start"] + last_steps["seconds"]
        episodes["return"], episodes["length"] = returns[ended], lengths[ended]
        self._episodes.append(episodes)

    def _note_nan(self, rows: _Rows, numbers: Any, starts: Any, steps: Any, events: Any) -> None:
        nans = np.flatnonzero(np.isnan(numbers))
        before, after = np.searchsorted(nans, [starts, starts + rows.width])
        row = min(np.flatnonzero(before < after), key=lambda each: rows.event[each])
        actions_end = starts[row] + 2 + numbers[starts[row]]  # a row begins with its two sizes
        what = "action" if nans[before[row]] < actions_end else "reward"
        self.nan = Turned(what, self.envs[events["env"][rows.event[row]]].name, int(steps[row]))

    def _observations(
        self, events: Any, places: Any, lanes: list[_Lane], firsts: Any, rows: _Rows, steps: Any
    ) -> Iterator[tuple[_Lane, int, int, bytes]]:
        """Yield each observation's lane, that lane's steps before it, its phase and its payload."""
        edges = np.r_[firsts, len(steps)].tolist()
        rows_of = {id(lane): (edges[at], edges[at + 1]) for at, lane in enumerate(lanes)}
        found = self._logs.one_by_one(events[places], "env")
        for place, (event, env) in zip(places.tolist(), found, strict=True):
            lane = self._lane(env << _PLACE_BITS | int(event.value))
            first, stop = rows_of.get(id(lane), (0, 0))
            earlier = int(rows.event[first:stop].searchsorted(place))
            made = int(steps[first + earlier - 1]) if earlier else lane.steps
            yield lane, made, event.flag, event.payload

    def _observe(self, lane: _Lane, steps: int, phase: int, payload: bytes) -> None:
        """Store an observation. Of those that resets give, only the last before a step counts."""
        self._store_after_reset(lane, steps)
        if phase == Phase.RESET:
            lane.after_reset = steps, payload
        elif steps:
            self._store_observation(lane, steps, phase, payload)

    def _store_after_reset(self, lane: _Lane, steps: int) -> None:
        if lane.after_reset and lane.after_reset[0] < steps:
            # Before a batch's first step its size is unknown, so its rows cannot be told apart.
            if lane.after_reset[0] or not lane.env.batch_size:
                self._store_observation(lane, lane.after_reset[0], Phase.RESET, lane.after_reset[1])
            lane.after_reset = None

    def _store_observation(self, lane: _Lane, steps: int, phase: int, payload: bytes) -> None:
        if lane.streams and lane.streams.observations and not lane.hasher:
            self._writer.add_tagged(lane.streams.observations, (steps, phase), payload)
            lane.streams.observed += 1

    def _close(self, env: LoggedEnv) -> None:
        for lane in env.lanes.values():
            self._store_after_reset(lane, lane.steps)
            if lane.hasher:
                self._shared_digests += lane.hasher.digest()

    def finish(self) -> tuple[list[Trajectory], list[str], Any]:
        """Return the trajectories, the sorted digests of all lanes, and the episodes."""
        self.add(np.zeros(0, EVENT), is_last=True)
        for env in self.envs.values():
            self._close(env)
        self._writer.flush()
        streams = sorted(self._streams, key=_LaneStreams.rank_in_the_run)
        trajectories = [each.trajectory() for each in streams]
        digests = [each.digest for each in trajectories if each.lane != _SHARED_PLACE]
        digests += (bytes(each).hex() for each in np.frombuffer(self._shared_digests, "V32"))
        episodes = np.concatenate(self._episodes)
        episodes["env"] = np.argsort([each.number for each in streams])[episodes["env"]]
        return trajectories, sorted(digests), episodes[np.argsort(episodes["step"], kind="stable")]

    def unfinished_lengths(self) -> dict[int, list[int]]:
        """Return by group the lengths of the episodes that its living lanes are in."""
        found: dict[int, list[int]] = defaultdict(list)
        for env in self.envs.values():
            found[env.group] += [lane.episode_length for lane in env.lanes.values() if lane.steps]
        return found


def _neighbours(envs: Any, is_marked: Any) -> tuple[Any, Any]:
    """For each event, find its env's latest marked event up to it, and the next one after it.

    They are places in the block. Where there is none, they are -1 and the block's length.
    """
    count, order = len(envs), np.argsort(envs, kind="stable")
    marks = np.flatnonzero(is_marked[order])
    passed = np.cumsum(is_marked[order])
    places, owners = np.r_[-1, order[marks], count], np.r_[-1, envs[order[marks]], -1]
    latest, following = np.empty(count, int), np.empty(count, int)
    latest[order] = np.where(owners[passed] == envs[order], places[passed], -1)
    following[order] = np.where(owners[passed + 1] == envs[order], places[passed + 1], count)
    return latest, following
