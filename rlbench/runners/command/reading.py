"""Reads the logs of all of a run's processes, in the order of time."""

from __future__ import annotations

import glob
import hashlib
import heapq
import json
import math
import os
from collections import Counter
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from rlbench.probe.log import SUFFIX, EventKind, process_of
from rlbench.runners.command.durations import Histogram
from rlbench.runners.command.envs import Env, Lane
from rlbench.runners.command.events import SERIES, Event, one_by_one, records_in
from rlbench.runners.command.learner import LearnerOutputs
from rlbench.runners.command.results import ResultFile
from rlbench.runners.command.streams import Index, Writer
from rlbench.runners.command.tally import Group, Tally

_ABOUT_THE_PROCESS = frozenset(range(EventKind.OPTIMISER, len(EventKind) + 1)) | {EventKind.EXIT}
_TAKE_TIME = frozenset(range(EventKind.RESET, EventKind.BUSY + 1))
_MOSTLY_OVERLAPPING = 0.1  # of the updates


class Reading:
    """What one run's logs say. Its moments are readings of the stopwatch."""

    def __init__(
        self,
        folder: str,
        outputs: BinaryIO,
        events: BinaryIO,
        max_steps: int | None,
        is_compared: bool,
        max_beats: int | None = None,
    ) -> None:
        """The run's outputs are written to `outputs`, and `events` is a file to work in."""
        logs = sorted(glob.glob(os.path.join(glob.escape(folder), f"*{SUFFIX}")))
        self._parents = dict(map(process_of, logs))
        self._relays: set[int] = set()
        while True:
            for file in (outputs, events):
                file.seek(0)
                file.truncate()
            self._read(logs, Tally(Writer(outputs), events, is_compared), max_steps, max_beats)
            relays = self._find_relays()
            if not relays:
                break
            self._relays |= relays
        self.unfinished: dict[Group | None, list[float]] = {}  # the lengths of episodes
        for env in self._envs.values():
            self.unfinished.setdefault(env.group, []).extend(env.finish())
        self.tally.writer.flush()
        lanes = (lane for lane in self.tally.lanes if lane.rows.head)
        self.lanes = sorted(lanes, key=_place_in_the_run)

    def _read(
        self, logs: list[str], tally: Tally, max_steps: int | None, max_beats: int | None
    ) -> None:
        self.tally = tally
        self.first_step: float | None = None
        self.first_update: float | None = None
        self.last_step = 0.0  # when it ended
        self.cut: float | None = None  # when `max_steps` was reached
        self.env_seconds = 0.0  # since the first step, in which some env was at work
        self.exits: dict[int, float] = {}  # by process
        self.crashes: dict[int, str] = {}
        self.has_optimiser = self.has_unseen_updates = self.shares_a_buffer = False
        self.compiled_env: float | None = None  # when its program began to run
        self.compiles: list[tuple[float, float]] = []  # each one's start and seconds
        self.beats: list[tuple[float, int, list[int]]] = []  # with the updates, and groups' steps
        self.step_calls = self.batch_calls = 0
        self.classes_that_step: list[str] = []
        self.switches: dict[str, str] = {}  # see Script
        self.resets = Histogram()  # of envs that have made a step
        self.reset_seconds: Counter[Group | None] = Counter()
        self.are_sampled = False  # its observations
        self._off_cpu = 0.0
        self._worked, self._pulses = 0.0, (float("inf"), 0.0)  # from the first to the last
        self._envs: dict[tuple[int, int], Env] = {}  # by process and number
        self._first_steps: dict[int, Event] = {}  # by process
        self._steps: Counter[int] = Counter()
        self._busy_until, self._max_steps, self._max_beats = 0.0, max_steps, max_beats
        # A series would pass the records of other processes in time.
        in_order = (_numbered(number, log, len(logs) == 1) for number, log in enumerate(logs))
        for _, _, process, record in heapq.merge(*in_order):
            if record.kind in _ABOUT_THE_PROCESS:
                self._read_about(process, record)
            elif process not in self._relays:
                self._read_of_an_env(process, record)
            if self.cut:
                break

    def _read_of_an_env(self, process: int, record: Event) -> None:
        kind, tally, env = record.kind, self.tally, self._envs.get((process, record.subject))
        if kind == EventKind.ENV:
            self._envs[process, record.subject] = Env(tally, process, record.payload.decode())
        elif env is None:
            return
        elif kind == SERIES:
            self._read_series(process, env, record.payload)
        elif kind == EventKind.GONE:
            self._envs.pop((process, record.subject)).finish()
        elif kind == EventKind.SHARED_BUFFER:
            self.shares_a_buffer = True
        else:
            before, start = tally.steps, record.start
            env.read(record)
            if kind == EventKind.RESET and env.group:
                self.resets.add_one(record.seconds)
                self.reset_seconds.update({env.group: record.seconds})
            if tally.steps and kind in _TAKE_TIME:
                stop = max(start + record.seconds, self._busy_until)
                self.env_seconds += stop - max(start, self._busy_until)
                self._busy_until = stop
            if tally.steps != before:
                self._first_steps.setdefault(process, record)
                self._steps[process] += tally.steps - before
                self.first_step, self.last_step = self.first_step or start, self._busy_until
                self.step_calls += 1
                self.batch_calls += kind == EventKind.BATCH_STEP
                if tally.steps >= (self._max_steps or math.inf) and not self.compiled_env:
                    self.cut = self._busy_until

    def _read_series(self, process: int, env: Env, rows: Any) -> None:
        before = self.tally.steps
        if before + len(rows) < (self._max_steps or math.inf):
            env.read_series(rows)
            self.resets.add(resets := rows["seconds"][rows["kind"] == EventKind.RESET])
            self.reset_seconds.update({env.group: resets.sum(dtype=float)})
            self.env_seconds += float(rows["seconds"].sum(dtype=float))
            self.step_calls += self.tally.steps - before
            self._steps[process] += self.tally.steps - before
            return
        for record in one_by_one(rows):
            if not self.cut:
                self._read_of_an_env(process, record)

    def _read_about(self, process: int, record: Event) -> None:
        kind = record.kind
        if kind in LearnerOutputs.KINDS and self.tally.is_compared:
            self.tally.learner.add(process, record, self.tally.steps)
        if kind == EventKind.UPDATE:
            self.first_update = self.first_update or record.start
            self.tally.add_update(process, record)
        elif kind == EventKind.OPTIMISER:
            self.has_optimiser = True
            self.has_unseen_updates |= bool(record.flag)
        elif kind == EventKind.HEARTBEAT and record.seconds:
            self._worked += record.value
            self._off_cpu += record.second_value
            self._pulses = min(record.start - record.seconds, self._pulses[0]), record.start
        elif kind == EventKind.COMPILING:
            self.compiles.append((record.start, record.seconds))
        elif kind == EventKind.COMPILED_ENV:
            self.compiled_env = self.compiled_env or record.start
        elif kind == EventKind.CUT_POINT:
            self.beats.append(
                (record.start, self.tally.updates, [g.steps for g in self.tally.groups])
            )
            is_due = self.tally.steps >= (self._max_steps or math.inf)
            self.cut = record.start if is_due or len(self.beats) == self._max_beats else None
        elif kind == EventKind.HAS_A_STEP:
            self.classes_that_step.append(record.payload.decode())
        elif kind == EventKind.SWITCH:
            self.switches.update([record.payload.decode().partition(" ")[::2]])
        elif kind == EventKind.SAMPLING:
            self.are_sampled = True
        elif kind == EventKind.EXIT:
            self.exits[process] = record.start
        elif kind == EventKind.CRASH:
            self.crashes[process] = record.payload.decode(errors="replace")

    def _find_relays(self) -> set[int]:
        """The processes whose envs only pass each step on to the envs of their children."""
        found = set()
        children: dict[int, list[int]] = {}
        for process in self._first_steps:
            children.setdefault(self._parents[process], []).append(process)
        for process, first in self._first_steps.items():
            below = children.get(process, [])
            starts = (self._first_steps[child].start - first.start for child in below)
            encloses = any(0 < start < first.seconds for start in starts)
            if encloses and self._steps[process] == sum(self._steps[child] for child in below):
                found.add(process)
        return found

    @property
    def stepping(self) -> list[int]:
        """The processes in which an env made a transition."""
        return list(self._first_steps)

    @property
    def working_share(self) -> float:
        """Return the share of the watched run in which the training processes were not waiting."""
        first, last = self._pulses
        return self._worked / (last - first) if last > first else 1.0

    @property
    def most_off_cpu_seconds(self) -> float:
        """How long a watched run may have been off the CPU. Its last moments have no pulse."""
        last = self._pulses[1]
        return last and self._off_cpu + max(self.last_step - last, 0.0)

    @property
    def updates_overlap(self) -> bool:
        """Whether the learner runs beside the steps, in another thread or process."""
        return self.tally.overlapping_updates > _MOSTLY_OVERLAPPING * self.tally.updates

    def index(self, files: dict[str, ResultFile], is_mostly_unseen: bool) -> Index:
        """What ends the stored outputs."""
        tally, trajectories = self.tally, [lane.trajectory() for lane in self.lanes]
        shared = np.frombuffer(tally.digests, "V32")
        envs = [each.digest for each in trajectories if each.lane >= 0]
        envs = sorted([*envs, *(bytes(each).hex() for each in shared)])
        named = sorted((name, file.sha256) for name, file in files.items())
        digest = None
        if (envs or files) and not tally.opaque:
            digest = hashlib.sha256(json.dumps([envs, named]).encode()).hexdigest()
        index = Index(trajectories, files, digest, tally.steps, self.cut is not None, tally.opaque)
        if tally.is_compared:
            index = index._replace(
                is_compared=True,
                tensors=None if self.has_unseen_updates else tally.learner.tensors(),
                updates_overlap=self.updates_overlap,
                longest_round=tally.longest_round,
                nan=tally.learner.nan or tally.nan,
                are_sampled=self.are_sampled,
                shares_a_buffer=self.shares_a_buffer,
                is_mostly_unseen=is_mostly_unseen,
            )
        return index


def _numbered(number: int, log: str, in_series: bool) -> Iterator[tuple[float, int, int, Event]]:
    process = process_of(log)[0]
    return ((record.start, number, process, record) for record in records_in(log, in_series))


def _place_in_the_run(lane: Lane) -> tuple[bool, int, int, bytes]:
    """Give a key to sort by, which does not depend on which process came first."""
    return lane.seed is None, lane.seed or 0, lane.place, lane.rows.head
