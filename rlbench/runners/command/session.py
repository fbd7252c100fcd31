"""Answers a worker's requests for a command. Every run is a new process with fresh files."""

from __future__ import annotations

import faulthandler
import glob
import os
import signal
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

from rlbench.model.codes import Outputs
from rlbench.model.metrics import PEAK_RSS, readings_of
from rlbench.model.observations import Difference, Sample, Script
from rlbench.model.run import RunSummary
from rlbench.probe import detach
from rlbench.probe.settings import Detail, ProbeSettings
from rlbench.runners.command import clock_only, differences
from rlbench.runners.command.clock import RunClock
from rlbench.runners.command.cutting import NEVER, CutFinder
from rlbench.runners.command.environment import CommandEnvironment
from rlbench.runners.command.figures import RunFigures
from rlbench.runners.command.memory_watch import MemoryWatch, memory_along
from rlbench.runners.command.reading import Reading
from rlbench.runners.command.results import ResultFile, read_result
from rlbench.runners.command.streams import Stored
from rlbench.runners.command.workload import Command, Exit, RunMonitor
from rlbench.worker import messages as m
from rlbench.worker.devices import Device
from rlbench.worker.exceptions import PlainError
from rlbench.worker.files import file_digest, matching_files
from rlbench.worker.stopwatch import Stopwatch
from rlbench.worker.tracking.journal import stamp_of
from rlbench.worker.tracking.program import Program
from rlbench.workspace.removal import remove
from rlbench.workspace.workspace import Workspace

_LEAST_WORKING_SHARE = 0.95
_MOST_OFFERED = 6  # classes that might be its env


@dataclass(frozen=True)
class _Ran:
    """A run that has ended, and whose logs are yet to be read."""

    started: float  # in Unix seconds
    ended: Exit
    files: dict[str, ResultFile]
    memory: MemoryWatch


@dataclass(frozen=True)
class _Run:
    sample: Sample
    details: RunSummary
    reading: Reading
    script: Script


class CommandSession:
    """The counterpart of `Session` for a command."""

    def __init__(
        self, request: m.SetUp, launch: m.Launch, program: Program, workspace: Workspace
    ) -> None:
        spec, arguments = request.spec, request.arguments
        device = Device("cuda" if spec.leaves_alone("device") else spec.device)
        if not spec.leaves_alone("device"):
            device.require_hardware()
        faulthandler.unregister(signal.SIGUSR1)  # where the worker waits is of no interest
        values: dict[str, Any] = {**arguments.offered, "cpus": len(request.cpus), **arguments.own}
        self._command = Command(**values)
        self._environment = CommandEnvironment(spec, launch.tree_settings, program)
        self._workspace, self._paths, self._start = workspace, launch.layout.paths, program.folder
        self._seed, self._stopwatch = arguments.seed, launch.stopwatch
        self._profiling = list(request.profiling) if request.profiling else None
        self._folder = os.path.join(launch.scratch, "run")
        self._outputs = os.path.join(launch.scratch, "outputs")
        self._expected: m.Expected | None = None
        self._script, self._reference = request.script, request.reference
        self._environment.shims = request.script.shims if request.script else []
        self._max_steps = self._command.max_steps
        self._seconds_for_a_cut: float | None = None  # while `auto` is yet to find one
        if request.script and self._command.finds_its_cut:
            self._max_steps = request.script.max_steps
        self._measures, self._peak_rss_bytes = request.measures, 0
        self._files: dict[str, ResultFile] = {}  # of the last bare run
        self.built = m.Built(0.0, self._seed, self._seed, device.bus_id())

    def reference_run(self, request: m.ReferenceRun) -> m.KeptOutputs:
        """Watch the command and keep its outputs, for later runs to match."""
        detail, path = (
            Detail.COMPARED if request.is_compared else Detail.WATCHED,
            request.keep_in.path,
        )
        if self._command.finds_its_cut and not self._script:
            self._max_steps = request.cut_like.max_steps if request.cut_like else None
            self._seconds_for_a_cut = None if request.cut_like else request.seconds_for_a_cut
        run = self._recorded(self._seed, detail, path)
        if self._environment.add_shims():
            run = self._recorded(self._seed, detail, path)
        self._seconds_for_a_cut, script = None, run.script
        if self._script is None and script.is_bare and not request.only_looks:
            script = self._checked(run, path)
        sha256, opaque = file_digest(path), run.reading.tally.opaque
        return m.KeptOutputs(run.details, sha256, opaque, script=script)

    def _checked(self, watched: _Run, path: str) -> Script:
        """A bare run's counts are the watched run's, so one more run must show that it repeats."""
        script, reading = watched.script, watched.reading
        self._script = replace(script, is_bare=False)
        again = self._recorded(self._seed, Detail.WATCHED if script.is_compiled else Detail.SAMPLE)
        found = differences.compare(path, self._outputs, None)
        difference = found if found.outputs == Outputs.DIFFER and found.step else None
        if script.is_compiled:
            if again.reading.tally.steps != reading.tally.steps:
                raise PlainError(
                    "its env is compiled, and makes another number of steps in each run with the "
                    "same seed, so they cannot be counted without slowing it; seed the script"
                )
            return replace(script, difference=difference)
        count = Path(self._folder, detach.CALLS)
        is_alike = reading.cut or (count.exists() and count.read_text() == str(reading.step_calls))
        return replace(script, is_bare=bool(is_alike and not difference))

    def first_run(self, request: m.FirstRun) -> m.Sampled:
        """A process's first run, checked against the reference."""
        self._expected = request.expected
        sample, details = self._timed(self._seed)
        difference, script = self._against_reference(sample), self._script
        if self._measures and script and script.is_bare and not script.is_compiled:
            seen = self._recorded(
                self._seed, Detail.TIMED
            ).details.health  # a bare run has no steps
            health = replace(
                details.health, step_times=seen.step_times, reset_seconds=seen.reset_seconds
            )
            details = replace(details, health=health)
        return m.Sampled(details, False, difference)

    def sample(self, request: m.TakeSample) -> m.Sampled:
        """Time one run. It is checked here unless it has a fresh seed."""
        seed, keep_in = request.runs.fresh_seed, request.keep_in.path if request.keep_in else None
        sample = self._timed(self._seed if seed is None else seed, keep_in)[0]
        sample.run_seed = seed
        return m.Sampled(
            RunSummary(sample), False, self._against_reference(sample) if seed is None else None
        )

    def _against_reference(self, sample: Sample) -> Difference | None:
        expected = self._expected
        if expected and self._script and self._script.is_bare:
            return self._script.difference or self._of_bare_files(expected)
        if expected is None or sample.digest == expected.digest:
            return None
        found = differences.compare(expected.path, self._outputs, expected.tolerance)
        if found.outputs != Outputs.IDENTICAL:
            return found
        sample.digest = expected.digest  # they differ only in where they were cut, or in dates
        return None

    def _of_bare_files(self, expected: m.Expected) -> Difference | None:
        with open(expected.path, "rb") as file:
            return differences.of_files(Stored(file).index.files, self._files, expected.tolerance)

    def _timed(self, seed: int, keep_in: str | None = None) -> tuple[Sample, RunSummary]:
        if not (self._script and self._script.is_bare):
            run = self._recorded(seed, Detail.TIMED, keep_in)
            return run.sample, run.details
        watched = self._reference if seed == self._seed else None
        if watched is None:
            self._recorded(seed, Detail.WATCHED, watched := keep_in or self._outputs)
        with open(watched, "rb") as file:
            counted = clock_only.Counted.from_plain(Stored(file).index.counted)
        training, beats = counted.sample.training, len(counted.beats)
        is_cut = bool(training and training.is_cut)
        limit = (beats or self._max_steps) if is_cut else None
        ran = self._run(seed, Detail.CLOCK_ONLY, limit)
        with tempfile.TemporaryFile(dir=self._folder) as outputs, self._events() as events:
            reading = Reading(self._folder, outputs, events, None, False, max(beats, 1) * is_cut)
        if is_cut != bool(reading.cut) or not (reading.first_step or reading.compiled_env):
            raise PlainError("a timed run did not repeat the watched one, whose steps it counts by")
        clock = RunClock(self._command.clock, ran.ended, reading)
        self._files = ran.files
        sample, details = counted.timed_by(clock, reading, ran.started, ran.ended.queued_seconds)
        course, episodes = ([0.0, clock.seconds], [0.0, sample.count]), len(details.episodes.steps)
        return sample, replace(details, health=memory_along(ran.memory, clock, *course, episodes))

    def _events(self) -> BinaryIO:
        return tempfile.TemporaryFile(dir=self._folder)

    def _recorded(self, seed: int, detail: Detail, keep_in: str | None = None) -> _Run:
        """One run, whose outputs are stored."""
        command, environment, known = self._command, self._environment, self._script
        max_steps = self._max_steps
        if detail == Detail.SAMPLE and max_steps:
            detail, max_steps = Detail.TIMED, min(max_steps, detach.SAMPLE_STEPS)
        ran = self._run(seed, detail, max_steps)
        max_steps = detach.SAMPLE_STEPS if detail == Detail.SAMPLE else max_steps or self._max_steps
        with open(keep_in or self._outputs, "wb") as outputs, self._events() as events:
            reading = Reading(self._folder, outputs, events, max_steps, detail == Detail.COMPARED)
            figures = RunFigures(
                command, ran.ended, reading, known.is_mostly_unseen if known else None
            )
            index = reading.index(ran.files, figures.is_mostly_unseen)
            sample = figures.sample(ran.started, index.digest)
            details = figures.details(sample, ran.memory)
            is_compiled = bool(reading.compiled_env and reading.tally.steps)
            # Only recorded steps can show how a rate falls.
            is_bare = is_compiled or (
                clock_only.would_show(reading, sample) and not details.health.slowing
            )
            if detail >= Detail.WATCHED and (is_bare or known):
                index = index._replace(
                    counted=clock_only.Counted.of(sample, details, figures.beats()).plain()
                )
            reading.tally.writer.end_with(index)
        script = Script(
            figures.clock.kind,
            environment.python,
            waits=environment.spins or reading.working_share < _LEAST_WORKING_SHARE,
            is_mostly_unseen=figures.is_mostly_unseen,
            is_compiled=is_compiled,
            is_bare=is_bare,
            shims=environment.shims,
            classes_that_step=sorted(set(reading.classes_that_step))[:_MOST_OFFERED],
            updates=reading.tally.updates,
            max_steps=self._max_steps if command.finds_its_cut else None,
            switches=reading.switches,
        )
        if known and known.updates and "updates" not in sample.counts and reading.compiles:
            sample.counts["updates"] = known.updates  # optax's are seen in the watched run alone
        return _Run(sample, details, reading, script)

    def _run(self, seed: int, detail: Detail, max_steps: int | None) -> _Ran:
        command, environment = self._command, self._environment
        remove(self._folder)
        os.makedirs(os.path.join(self._folder, "tmp"))
        self._workspace.renew()
        os.makedirs(self._start, exist_ok=True)
        memory, finder = MemoryWatch(clock := Stopwatch(self._stopwatch)), None
        if self._seconds_for_a_cut:
            finder = CutFinder(self._folder, clock, self._seconds_for_a_cut)
        probe = ProbeSettings(
            detail,
            NEVER if finder else max_steps,
            bool(self._script and self._script.is_compiled),
            self._folder,
            self._stopwatch,
            os.getpid(),
            None if detail >= Detail.WATCHED else self._profiling,
            command.envs,
            command.update,
            command.switches,
        )
        variables = environment.variables(command.variables(seed), probe)
        words = list(map(self._paths.shown_in, command.words(seed)))
        patterns = list(map(self._paths.shown, command.results(seed)))
        before = {path: stamp_of(path) for each in patterns for path in self._matches(each)}
        environment.before_run(words[0])
        with self._workspace.confinement() as confine:
            started = time.time()
            watchers: list[RunMonitor] = [memory, finder] if finder else [memory]
            ended = command.run(
                words, self._start, variables, clock, confine, self._folder, watchers, not finder
            )
        if finder:
            self._max_steps = finder.steps
            if finder.obstacle:
                raise PlainError(finder.obstacle)
        files = self._result_files(patterns, before)
        if environment.is_watched:  # git, which follows, must not see what the run did to files
            self._workspace.renew()
        environment.after_run()
        self._peak_rss_bytes = max(self._peak_rss_bytes, ended.peak_rss_bytes or 0)
        return _Ran(started, ended, files, memory)

    def _matches(self, pattern: str) -> list[str]:
        exact = os.path.normpath(os.path.join(self._start, pattern))
        whole = exact if os.path.exists(exact) else os.path.join(glob.escape(self._start), pattern)
        return list(map(os.path.normpath, matching_files(whole)))

    def _result_files(
        self, patterns: list[str], before: dict[str, str | None]
    ) -> dict[str, ResultFile]:
        files: dict[str, ResultFile] = {}
        for pattern in patterns:
            # What it was given and left alone would make any two runs agree.
            paths = [path for path in self._matches(pattern) if stamp_of(path) != before.get(path)]
            if not paths:
                raise PlainError(f"the command wrote no file that matches the result {pattern!r}")
            here = self._paths.stands_for(self._start) or self._start
            names = (os.path.relpath(self._paths.stands_for(p) or p, here) for p in paths)
            files |= dict(zip(names, map(read_result, paths), strict=True))
        return files

    def finish(self) -> m.ProcessSummary:
        """The peak memory over its runs."""
        return m.ProcessSummary(readings_of({PEAK_RSS: self._peak_rss_bytes or None}))
