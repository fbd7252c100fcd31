"""Reads the logs of a run's processes into its record, and writes its outputs on the way."""

from __future__ import annotations

import hashlib
import json
from collections import Counter
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np

from rlbench.model import metrics
from rlbench.model.cut import UPDATES
from rlbench.probe.log import EventKind, Origin
from rlbench.probe.settings import Detail, ProbeSettings
from rlbench.runners.command.events import NO_ENV, Event, RunLogs
from rlbench.runners.command.learner import AgentOutputs
from rlbench.runners.command.progress import IN_AN_ENV, STEP_KINDS, WorkCounter
from rlbench.runners.command.results import ResultFile
from rlbench.runners.command.streams import Index, Writer
from rlbench.runners.command.trajectories import LoggedEnv, TrajectoryDecoder
from rlbench.runners.command.workload import Lifetime
from rlbench.runners.record import NO_GROUP, SPAN, EnvGroup, RunRecord, SpanKind, Spans
from rlbench.worker.exceptions import PlainError

_ENV_LIFE = EventKind.FIRST_STEP, EventKind.BATCH, EventKind.GONE, EventKind.OPAQUE_STEP
_OF_AN_ENV = (*TrajectoryDecoder.KINDS, *IN_AN_ENV, *_ENV_LIFE, EventKind.ENV, EventKind.REPEATS)
_SPAN_KINDS = {
    **dict.fromkeys(STEP_KINDS, SpanKind.STEP),
    EventKind.REPEATS: SpanKind.REPEAT,
    EventKind.RESET: SpanKind.RESET,
    EventKind.BUSY: SpanKind.ENV_CALL,
    EventKind.UPDATE: SpanKind.UPDATE,
    EventKind.COMPILING: SpanKind.COMPILE,
    EventKind.COMPILED_WORK: SpanKind.COMPILED_WORK,
    EventKind.COLLECTIVE: SpanKind.COLLECTIVE,
    EventKind.CUT_POINT: SpanKind.CUT_POINT,
}
_SPAN_KIND_OF = np.array([_SPAN_KINDS.get(kind, 0) for kind in range(256)], np.uint8)  # type: ignore[call-overload]

_SAME_WAVE_STEPS = 32  # for each env; children that begin later than that serve another purpose
_MOST_GROUPS = 64  # a planner that steps its copies recursively has a call stack for each depth
_MOST_COPIES = 1000  # with streams of their own; a planner makes them by the hundred thousand


def read_run(
    settings: ProbeSettings, lifetime: Lifetime, outputs: BinaryIO, files: dict[str, ResultFile]
) -> RunRecord:
    """Read the logs in the settings' folder. Raises a PlainError if a crash was hidden.

    `outputs` gets the run's outputs, which include these result files.
    """
    logs = RunLogs(settings.folder)
    relays: set[int] = set()
    while True:
        outputs.seek(0)
        outputs.truncate()
        reader = _RunReader(logs, settings, lifetime, Writer(outputs), relays)
        reader.read()
        if not (found := reader.relays()):
            return reader.finish(files)
        relays |= found


class _Grouping:
    """Sorts envs into groups as they make their first steps, and counts how many are alive."""

    def __init__(self) -> None:
        self.groups: list[EnvGroup] = []
        self._by_key: dict[Any, int] = {}
        # By group and rank, the first process that joined, and the steps of all envs by then.
        self._founders: dict[tuple[int, int], tuple[int, int]] = {}
        self._joined: Counter[int] = Counter()
        self._alive: Counter[int] = Counter()

    def join(self, env: LoggedEnv, first_step: Event, process: int, rank: int, steps: int) -> None:
        """Put an env into its group, after so many steps of all envs."""
        site, origin = int(first_step.value), Origin(first_step.flag)
        env.unit, env.key, env.line = first_step.payload.decode().split(" ", 2)
        key = site, env.name, origin
        group = self._by_key.get(key)
        if len(self.groups) >= _MOST_GROUPS:
            group = self._by_key.get(key, self._by_key.get(key[1:]))
        elif group is not None and self._is_a_later_wave(group, process, rank, steps):
            group = None
        if group is None:
            group = self._by_key[key] = self._by_key[key[1:]] = len(self.groups)
            are_copies, is_named = Origin.NEVER_RESET in origin, Origin.NAMED in origin
            self.groups.append(EnvGroup(env.name, site, env.unit, are_copies, is_named))
        self._founders.setdefault((group, rank), (process, steps))
        self._joined[group] += 1
        env.group, env.first_step = group, first_step.start
        is_one_of_many = self.groups[group].are_copies and self._joined[group] > _MOST_COPIES
        env.shares_its_streams = is_one_of_many
        self.add_alive(env, env.batch_size or 1)

    def _is_a_later_wave(self, group: int, process: int, rank: int, steps: int) -> bool:
        """Spawned children have the same call stack whatever they are for, so time parts them."""
        founder, founded_at = self._founders.get((group, rank), (process, steps))
        return process != founder and steps - founded_at > _SAME_WAVE_STEPS * self._joined[group]

    def add_alive(self, env: LoggedEnv, count: int) -> None:
        """Change the number of living envs in this env's group, if it has one."""
        if env.group != NO_GROUP:
            self._alive[env.group] += count
            group = self.groups[env.group]
            group.most_alive = max(group.most_alive, self._alive[env.group])


class _RunReader:
    """One pass through the logs, up to the cut. It leaves out the envs of the relay processes."""

    def __init__(
        self,
        logs: RunLogs,
        settings: ProbeSettings,
        lifetime: Lifetime,
        writer: Writer,
        relays: set[int],
    ) -> None:
        self._logs, self._lifetime, self._writer, self._relays = logs, lifetime, writer, relays
        self._folder, self._is_compared = settings.folder, settings.detail == Detail.COMPARED
        self._progress = WorkCounter(settings)
        self._decoder = TrajectoryDecoder(logs, writer, self._is_compared)
        self._agent, self._grouping = AgentOutputs(writer), _Grouping()
        self._record = RunRecord(Spans(settings.folder), groups=self._grouping.groups)
        self._record.spans.add(SpanKind.RUN, lifetime.started, lifetime.ended, 1, "runs")
        self._index = Index([], {}, None, steps=0, is_cut=False, opaque=None)
        self._env_numbers: dict[int, int] = {}  # by its process and its number there
        self._env_count = 0
        self._last_step_end = self._last_work_end = 0.0
        self._workers: set[int] = set()  # the processes that stepped or updated
        self._exits: dict[int, float] = {}  # by process
        self._process_steps: Counter[int] = Counter()
        self._first_steps: dict[int, tuple[float, float]] = {}  # by process: start and seconds
        self._crashes: dict[int, str] = {}
        self._heartbeats: list[Event] = []  # the first and the last
        self._worked_seconds = self._off_cpu_seconds = 0.0

    def read(self) -> None:
        """Take in all events up to the cut."""
        for block in self._logs.blocks():
            self._number_envs(block)
            events, cut = self._progress.until_the_cut(block)
            kinds, is_of_an_env = events["kind"], events["env"] != NO_ENV
            is_seeded = (kinds == EventKind.RESET) & ~np.isnan(events["value"])
            notable = events[is_of_an_env & (np.isin(kinds, _ENV_LIFE) | is_seeded)]
            for each in self._logs.one_by_one(notable, "env", "process", "rank", "steps"):
                self._note_of_an_env(*each)
            notable = events[~np.isin(kinds, [*_OF_AN_ENV, *_SPAN_KINDS])]
            for each in self._logs.one_by_one(notable, "process"):
                self._note_of_a_process(*each)
            if self._is_compared:
                notable = events[np.isin(kinds, AgentOutputs.KINDS)]
                for event, process, steps in self._logs.one_by_one(notable, "process", "steps"):
                    self._agent.add(process, event, steps)
            self._count_by_process(events.compress(events["count"] > 0))
            self._note_work(events)
            self._add_spans(events.compress(is_of_an_env | ~np.isin(kinds, _OF_AN_ENV)))
            self._decoder.add(
                events.compress(is_of_an_env & np.isin(kinds, TrajectoryDecoder.KINDS))
            )
            if cut is not None:
                self._record.spans.add(SpanKind.CUT, cut, cut)
                self._index = self._index._replace(is_cut=True)
                return

    def _number_envs(self, events: Any) -> None:
        """Fill in `env`. An event is of the latest env that its process has given its number."""
        is_relayed = np.isin(events["process"], list(self._relays))
        places = np.flatnonzero(np.isin(events["kind"], _OF_AN_ENV) & ~is_relayed)
        keys = events["process"][places].astype(int) << 32 | events["subject"][places]
        order = np.argsort(keys, kind="stable")
        places, keys = places[order], keys[order]
        is_new = events["kind"][places] == EventKind.ENV
        firsts = np.flatnonzero(is_new | (np.diff(np.r_[-1, keys]) != 0))
        names, numbers = iter(self._logs.payloads(events[places[is_new]])), []
        for key, has_begun in zip(keys[firsts].tolist(), is_new[firsts].tolist(), strict=True):
            if has_begun:
                self._decoder.envs[self._env_count] = LoggedEnv(next(names).decode())
                self._env_numbers[key], self._env_count = self._env_count, self._env_count + 1
            numbers.append(self._env_numbers.get(key, NO_ENV))
        events["env"] = NO_ENV
        events["env"][places] = np.repeat(numbers, np.diff(np.r_[firsts, len(places)]))

    def _note_of_an_env(
        self, event: Event, number: int, process: int, rank: int, steps: int
    ) -> None:
        env, grouping = self._decoder.envs[number], self._grouping
        if event.kind == EventKind.FIRST_STEP and env.group == NO_GROUP:
            grouping.join(env, event, process, rank, steps)
        elif event.kind == EventKind.RESET and env.group == NO_GROUP and env.seed is None:
            env.seed = int(event.value)
        elif event.kind == EventKind.BATCH:
            grouping.add_alive(env, int(event.value) - (env.batch_size or 1))
            env.batch_size, env.shares_its_streams = int(event.value), False
        elif event.kind == EventKind.OPAQUE_STEP:
            self._index = self._index._replace(opaque=env.name)
        elif event.kind == EventKind.GONE:
            grouping.add_alive(env, -(env.batch_size or 1))
            self._env_numbers.pop(process << 32 | event.subject, None)

    def _note_of_a_process(self, event: Event, process: int) -> None:
        kind, notes = event.kind, self._record.notes
        if kind == EventKind.OPTIMISER:
            notes.has_optimiser = True
        elif kind == EventKind.FINISHED_LANES:
            notes.finished_lanes += int(event.value)
        elif kind == EventKind.REWARDS_UNSEEN:
            notes.rewards_unseen = event.payload.decode()
        elif kind == EventKind.UNSUPPORTED:
            notes.unsupported = event.payload.decode()
        elif kind == EventKind.ENV_ON_A_GPU:
            notes.is_on_a_gpu = True
        elif kind == EventKind.KEPT_PROGRAM:
            notes.has_a_kept_program = True
        elif kind == EventKind.HEARTBEAT and event.seconds:
            self._worked_seconds += event.value
            self._off_cpu_seconds += event.second_value
            earliest = min([*self._heartbeats[:1], event], key=lambda e: e.start - e.seconds)
            self._heartbeats = [earliest, event]
        elif kind == EventKind.HAS_A_STEP:
            notes.classes_that_step.append(event.payload.decode())
        elif kind == EventKind.SWITCH:
            notes.switches.update([event.payload.decode().partition(" ")[::2]])
        elif kind == EventKind.SAMPLING:
            self._index = self._index._replace(are_sampled=True)
        elif kind == EventKind.SHARED_BUFFER:
            self._index = self._index._replace(shares_a_buffer=True)
        elif kind == EventKind.EXIT:
            self._exits[process] = event.start
        elif kind == EventKind.CRASH:
            self._crashes[process] = event.payload.decode(errors="replace")

    def _count_by_process(self, steps: Any) -> None:
        processes, firsts, places = np.unique(steps["process"], True, True)
        totals = np.bincount(places, steps["count"]).astype(int).tolist()
        self._process_steps.update(dict(zip(processes.tolist(), totals, strict=True)))
        for process, first in zip(processes.tolist(), steps[firsts], strict=True):
            self._first_steps.setdefault(process, (first["start"], first["seconds"]))
        ends = steps["start"] + steps["seconds"]
        self._last_step_end = ends.max(initial=self._last_step_end)

    def _note_work(self, events: Any) -> None:
        kinds, notes = events["kind"], self._record.notes
        is_update = kinds == EventKind.UPDATE
        work = events[(events["count"] > 0) | is_update | (kinds == EventKind.COMPILED_WORK)]
        self._workers.update(np.unique(work["process"]).tolist())
        self._last_work_end = (work["start"] + work["seconds"]).max(initial=self._last_work_end)
        notes.has_compiled_updates |= bool(events["value"][is_update].any())
        notes.prompt_tokens += int(events["second_value"][kinds == EventKind.TOKENS].sum())

    def _places_among_the_compiled(self, compiles: Any) -> list[int]:
        known, names = self._record.notes.compiled, self._logs.payloads(compiles)
        known += [each for each in dict.fromkeys(map(bytes.decode, names)) if each not in known]
        return [known.index(each.decode()) for each in names]

    def _scripts_end(self) -> float | None:
        """Return when the script's own code ended, in the last of its ranks.

        A rank's script is its first process, as against a launcher above it or a helper below.
        """
        logs, family = self._logs, {self._lifetime.pid}
        for process in self._workers:
            while process in logs.parents and process not in family:
                family.add(process)
                process = logs.parents[process]
        scripts = {logs.ranks.get(each): each for each in logs.processes[::-1] if each in family}
        ranks = {logs.ranks.get(each) for each in self._workers} or {None}
        ends = [self._exits.get(scripts.get(rank, 0)) for rank in ranks - {None} or ranks]
        if None in ends or self._lifetime.was_outlived:
            return None
        return max(float(self._last_work_end), *filter(None, ends))

    def _add_spans(self, events: Any) -> None:
        events = events.compress(_SPAN_KIND_OF[events["kind"]] > 0)
        numbers, env_of = np.unique(events["env"], return_inverse=True)
        envs = [self._decoder.envs.get(number) or LoggedEnv("") for number in numbers.tolist()]
        spans, kinds = np.zeros(len(events), SPAN), _SPAN_KIND_OF[events["kind"]]
        is_step, is_update = events["count"] > 0, kinds == SpanKind.UPDATE
        is_repeat, is_reset = kinds == SpanKind.REPEAT, kinds == SpanKind.RESET
        spans["kind"] = np.where((kinds == SpanKind.STEP) & ~is_step, SpanKind.ENV_CALL, kinds)
        spans["rank"], spans["start"] = events["rank"], events["start"]
        spans["end"] = events["start"] + events["seconds"]
        # An env joins its group at its first step, so that its first reset counts as start-up.
        has_joined = ~is_reset | (events["start"] >= np.array([e.first_step for e in envs])[env_of])
        spans["group"] = np.where(has_joined, np.array([e.group for e in envs])[env_of], NO_GROUP)
        spans["count"] = np.where(is_repeat, events["value"], events["count"] + is_update)
        is_a_compile = kinds == SpanKind.COMPILE
        spans["count"][is_a_compile] = self._places_among_the_compiled(events[is_a_compile])
        unit_number = self._record.spans.unit_number
        units = np.array([*(unit_number(group.unit) for group in self._grouping.groups), 0])
        spans["unit"] = np.where(is_step | is_repeat, units[spans["group"]], 0)
        spans["unit"][is_update] = unit_number(UPDATES)
        spans["is_background"] = is_update & (events["flag"] > 0)
        is_of_a_batch = np.array([bool(env.batch_size) for env in envs], bool)[env_of]
        self._record.notes.batch_calls += int(np.count_nonzero(is_step & is_of_a_batch))

        # A step resumes an episode if its env's last step or reset was a step that ended none.
        calls = np.flatnonzero(is_step | is_reset)
        calls = calls[np.argsort(env_of[calls], kind="stable")]
        leaves_open = is_step[calls] & (events["flag"][calls] == 0)
        resumes, edges = np.roll(leaves_open, 1), np.diff(np.r_[-1, env_of[calls], len(envs)])
        firsts, lasts = np.flatnonzero(edges[:-1]), np.flatnonzero(edges[1:])
        for first, last in zip(firsts, lasts, strict=False):
            env = envs[env_of[calls[first]]]
            resumes[first], env.is_in_an_episode = env.is_in_an_episode, bool(leaves_open[last])
        spans["resumes"][calls] = resumes & is_step[calls]
        self._record.spans.extend(spans)

    def relays(self) -> set[int]:
        """Find the processes whose envs only pass each step on to the envs of their children."""
        children: dict[int, list[int]] = {}
        for process in self._first_steps:
            children.setdefault(self._logs.parents[process], []).append(process)
        found = set()
        for process, (start, seconds) in self._first_steps.items():
            below = children.get(process, [])
            encloses = any(0 < self._first_steps[child][0] - start < seconds for child in below)
            steps_below = sum(self._process_steps[child] for child in below)
            if encloses and self._process_steps[process] == steps_below:
                found.add(process)
        return found

    def finish(self, files: dict[str, ResultFile]) -> RunRecord:
        """Complete the outputs, and return the record."""
        for process, line in self._crashes.items():
            if process == self._lifetime.pid or process in self._first_steps:
                raise PlainError(f"the command exited with status 0, but it had crashed: {line}")
        record, index = self._record, self._index
        trajectories, digests, episodes = self._decoder.finish()
        for group, lengths in self._decoder.unfinished_lengths().items():
            if group != NO_GROUP:
                record.groups[group].unfinished_lengths = lengths
        named = sorted((name, file.sha256) for name, file in files.items())
        if (digests or files) and not index.opaque:
            record.digest = hashlib.sha256(json.dumps([digests, named]).encode()).hexdigest()
        index = index._replace(
            trajectories=trajectories, files=files, digest=record.digest, steps=self._progress.steps
        )
        index = index._replace(learners=self._agent.learners(self._folder))
        if self._is_compared:
            index = index._replace(
                is_compared=True,
                vectors=self._agent.vector_envs(),
                nan=self._agent.nan or self._decoder.nan,
            )
        self._writer.end_with(index)
        for group in self._decoder.without_rewards:
            record.groups[group].has_rewards = False
        record.notes.stepping_processes = len(self._first_steps)
        if ranks := max(map(int, filter(None, self._logs.ranks.values())), default=0):
            record.notes.updates_by_rank = [
                self._progress.updates_by_rank[each] for each in range(ranks + 1)
            ]
        if not index.is_cut:
            record.notes.has_an_abrupt_end = not self._workers <= self._exits.keys()
            if (end := self._scripts_end()) is not None:
                record.spans.add(SpanKind.SCRIPT_END, end, end)
        return replace(record, episodes=episodes, readings=self._readings())

    def _readings(self) -> metrics.Readings:
        readings = {metrics.CPU_SECONDS: self._lifetime.cpu_seconds}
        if self._heartbeats:
            first, last = self._heartbeats
            seconds = last.start - (first.start - first.seconds)
            readings[metrics.WORKING_SHARE] = self._worked_seconds / seconds
            # The run's last moments have no heartbeat, so all of them may have been off the CPU.
            unheard = max(self._last_step_end - last.start, 0.0)
            readings[metrics.OFF_CPU_SECONDS] = self._off_cpu_seconds + float(unheard)
        return readings
