"""What all envs and optimisers of a run have done so far, as its logs are read in order of time."""

from __future__ import annotations

import math
from array import array
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from typing import Any, BinaryIO

import numpy as np

from rlbench.model.timeline import EnvGroup
from rlbench.probe.log import Origin
from rlbench.runners.command.events import Event
from rlbench.runners.command.learner import LearnerOutputs
from rlbench.runners.command.streams import Turned, Writer
from rlbench.runners.command.timelines import UPDATE

_BLOCK_NUMBERS = 2**18
_SAME_WAVE_STEPS = 32  # for each env. Children that begin later than that serve another purpose.
_MOST_GROUPS = 64


@dataclass(eq=False)
class Group:
    """An `EnvGroup` that is still being counted."""

    number: int
    site: int
    name: str
    are_copies: bool
    is_named: bool
    process: int
    envs: int = 0
    most_alive: int = 0  # of its envs, with each of a batch
    alive: int = 0
    steps: int = 0
    first: int = 0
    last: int = 0
    turns: int = 0  # how often it took over from another group, or after an update
    resumed: int = 0
    rounds_before: int = 0
    rounds_within: int = 0
    rounds_fed: int = 0
    rounds_led: int = 0
    updates_before: int = 0
    shared: Any = None  # the lane of all its envs beyond the first thousand copies

    def counted(self) -> EnvGroup:
        """Its counts alone."""
        return EnvGroup(**{field.name: getattr(self, field.name) for field in fields(EnvGroup)})


class Tally:
    """Steps and updates go to a file as events, since only the end shows which are the training."""

    def __init__(self, writer: Writer, events: BinaryIO, is_compared: bool) -> None:
        self.writer, self.is_compared = writer, is_compared
        self.steps = self.updates = self.rounds = 0
        self.overlapping_updates = self.longest_round = 0
        self.opaque: str | None = None
        self.nan: Turned | None = None
        self.groups: list[Group] = []
        self.lanes: list[Any] = []
        self.digests = bytearray()  # of the envs that share a lane
        # For each: its lane, step, time, return and length; its group, with its steps and turns.
        self.episodes = array("d")
        self._file, self._events = events, array("d")
        self._by_site: dict[Any, Group] = {}
        self._current: Group | None = None
        self._since_update: dict[Group, None] = {}  # the one that stepped last comes last
        self._round, self._update_end = 0, -math.inf
        self.learner = LearnerOutputs(writer)

    def group_for(self, process: int, name: str, first_step: Event) -> Group:
        """Spawned children have the same call stack whatever they are for, so time parts them."""
        site, origin = int(first_step.value), Origin(first_step.flag)
        key = site, name, origin
        group = self._by_site.get(key)
        is_a_later_wave = (
            group and group.process != process and group.steps > _SAME_WAVE_STEPS * group.envs
        )
        if group is None or is_a_later_wave:
            if len(self.groups) >= _MOST_GROUPS:  # as when a planner steps its copies recursively
                group = group or self._by_site.get((name, origin))
            if group is None or len(self.groups) < _MOST_GROUPS:
                are_copies, is_named = Origin.NEVER_RESET in origin, Origin.NAMED in origin
                group = Group(len(self.groups), site, name, are_copies, is_named, process)
                self.groups.append(group)
                self._by_site[key] = self._by_site[name, origin] = group
        group.envs += 1
        return group

    def before_steps(self, group: Group, is_in_an_episode: bool) -> None:
        """One of a group's envs is about to be counted."""
        if group is self._current:
            return
        if not group.steps:
            group.first, group.rounds_before = self.steps, self.rounds
            group.updates_before = self.updates
        group.rounds_within = self.rounds - group.rounds_before
        if not (group.are_copies and self._current and not self._current.are_copies):
            self._current = group
            group.turns += 1
            group.resumed += is_in_an_episode
            self._since_update.pop(group, None)
            self._since_update[group] = None

    def add_steps(self, group: Group, record: Event, count: int) -> None:
        """They are all decisions, until `add_event` takes some back."""
        self.steps += count
        group.steps, group.last = group.steps + count, self.steps
        if record.start < self._update_end:
            self.overlapping_updates, self._update_end = self.overlapping_updates + 1, -math.inf
        self.add_event(record, group.number, count)

    def add_series(self, group: Group, starts: Any, ends: Any) -> None:
        """Single steps of the group that stepped last."""
        self.steps += len(starts)
        group.steps, group.last = group.steps + len(starts), self.steps
        self._events.tofile(self._file)
        del self._events[:]
        rest = np.broadcast_to([group.number, 1.0], (len(starts), 2))
        self._file.write(np.column_stack([starts, ends, rest]).tobytes())

    def add_event(self, record: Event, group: int, decisions: float) -> None:
        """See marks.py."""
        self._events.extend((record.start, record.start + record.seconds, group, decisions))
        if len(self._events) >= _BLOCK_NUMBERS:
            self._events.tofile(self._file)
            del self._events[:]

    def events(self, on_the_clock: Callable[[Any], Any]) -> Iterator[Any]:
        """Yield the events in blocks, with their times converted by `on_the_clock`."""
        self._events.tofile(self._file)
        del self._events[:]
        self._file.seek(0)
        while block := self._file.read(8 * _BLOCK_NUMBERS):
            rows = np.frombuffer(block).reshape(-1, 4)
            yield np.column_stack([on_the_clock(rows[:, :2]), rows[:, 2:]])

    def add_update(self, process: int, record: Event) -> None:
        """The first after some steps begins a round."""
        if self._since_update:
            self.rounds, self._round = self.rounds + 1, 0
            for group in self._since_update:
                group.rounds_fed += 1
            group.rounds_led += 1
        self._since_update, self._current = {}, None
        self.updates, self._round = self.updates + 1, self._round + 1
        self.longest_round = max(self._round, self.longest_round)
        self.overlapping_updates += record.flag
        self._update_end = -math.inf if record.flag else record.start + record.seconds
        self.add_event(record, UPDATE, 0)
