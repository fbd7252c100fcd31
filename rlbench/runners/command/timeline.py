"""Reads the logs of all of a run's processes, in the order of time."""

from __future__ import annotations

import glob
import heapq
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import BinaryIO

import numpy as np

from rlbench.model.observations import Episodes
from rlbench.probe.log import SUFFIX, Record, RecordKind, process_of, records_in
from rlbench.runners.command.envs import Env, EnvStream, Tally
from rlbench.runners.command.streams import Index, ResultFile, Trajectory, Writer


@dataclass
class Timeline:
    """Its moments are readings of the stopwatch."""

    steps: int = 0
    first_step: float | None = None
    cut: float | None = None  # when `max_steps` was reached
    env_seconds: float = 0.0  # since the first step, in which some env was at work
    exits: dict[int, float] = field(default_factory=dict)  # by process
    episodes: Episodes = field(default_factory=Episodes)
    digest: str | None = None
    opaque: str | None = None


def read_timeline(
    folder: str, outputs: str, files: dict[str, ResultFile], max_steps: int | None
) -> Timeline:
    """Writes the run's outputs to the file `outputs`."""
    logs = sorted(glob.glob(os.path.join(glob.escape(folder), f"*{SUFFIX}")))
    while True:
        with open(outputs, "wb") as file:
            reader = _Reader(file, logs, max_steps)
            relays = reader.relays()
            if not relays:
                return reader.finish(files)
        logs = [log for log in logs if log not in relays]


def _numbered(number: int, log: str) -> Iterator[tuple[float, int, Record]]:
    return ((record.start, number, record) for record in records_in(log))


class _Reader:
    def __init__(self, file: BinaryIO, logs: list[str], max_steps: int | None) -> None:
        self._logs, self._found, self._tally = logs, Timeline(), Tally(Writer(file))
        self._envs: dict[tuple[int, int], Env] = {}  # by log and number
        self._first_steps: dict[int, Record] = {}  # by log
        found, tally, busy_until = self._found, self._tally, 0.0
        for start, log, record in heapq.merge(*map(_numbered, range(len(logs)), logs)):
            if record.kind == RecordKind.EXIT:
                found.exits[process_of(logs[log])[0]] = start
            elif record.kind == RecordKind.ENV:
                self._envs[log, record.env] = Env(tally, record.payload.decode())
            elif env := self._envs.get((log, record.env)):
                env.read(record)
                if env.steps:
                    self._first_steps.setdefault(log, record)
                if tally.steps:
                    found.first_step = found.first_step or start
                    stop = max(start + record.seconds, busy_until)
                    found.env_seconds += stop - max(start, busy_until)
                    busy_until = stop
                if max_steps and tally.steps >= max_steps:
                    found.cut = busy_until
                    break

    def relays(self) -> list[str]:
        """The logs of processes whose envs only pass each step on to the envs of their children."""
        steps: Counter[int] = Counter()
        for (log, _), env in self._envs.items():
            steps[log] += env.steps
        children: dict[int, list[int]] = {}
        for log in self._first_steps:
            children.setdefault(process_of(self._logs[log])[1], []).append(log)
        found = []
        for log, first in self._first_steps.items():
            below = children.get(process_of(self._logs[log])[0], [])
            encloses = any(
                0 < self._first_steps[child].start - first.start < first.seconds for child in below
            )
            if encloses and steps[log] == sum(steps[child] for child in below):
                found.append(self._logs[log])
        return found

    def finish(self, files: dict[str, ResultFile]) -> Timeline:
        found, tally = self._found, self._tally
        for env in self._envs.values():
            env.finish()
        tally.writer.flush()
        lanes = sorted((lane for lane in tally.lanes if lane.head), key=_place_in_the_run)
        trajectories = [
            Trajectory(
                lane.env.name, lane.env.seed, lane.place, lane.hasher.hexdigest(), lane.last_chunk
            )
            for lane in lanes
        ]
        index = Index(trajectories, files, found.cut is not None, tally.opaque)
        tally.writer.end_with(index)
        found.steps, found.digest, found.opaque = tally.steps, index.digest, tally.opaque
        found.episodes = self._episodes(lanes)
        return found

    def _episodes(self, lanes: list[EnvStream]) -> Episodes:
        numbers = np.zeros(len(self._tally.lanes), int)
        numbers[[lane.serial for lane in lanes]] = range(len(lanes))
        table = np.array(self._tally.episodes).reshape(-1, 5)
        serials, steps, moments, returns, lengths = table[np.argsort(table[:, 1], kind="stable")].T
        return Episodes(
            envs=numbers[serials.astype(int)].tolist(),
            steps=steps.astype(int).tolist(),
            seconds=(moments - (self._found.first_step or 0.0)).round(6).tolist(),
            returns=returns.tolist(),
            lengths=lengths.astype(int).tolist(),
        )


def _place_in_the_run(lane: EnvStream) -> tuple[bool, int, int, bytes]:
    """By nothing that depends on which process came first."""
    return lane.env.seed is None, lane.env.seed or 0, lane.place, lane.head
