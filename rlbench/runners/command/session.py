"""Answers a worker's requests for a command. Every run is a new process with fresh files."""

from __future__ import annotations

import contextlib
import faulthandler
import glob
import math
import os
import signal
import time
from dataclasses import dataclass
from typing import Any

from rlbench.model.codes import Outputs
from rlbench.model.commands import Clock
from rlbench.model.observations import Difference, Peaks, Sample, Script, ScriptRun
from rlbench.probe.setup import Settings
from rlbench.runners.command import differences
from rlbench.runners.command.streams import ResultFile
from rlbench.runners.command.surroundings import Surroundings
from rlbench.runners.command.timeline import Timeline, read_timeline
from rlbench.runners.command.workload import Command, Exit
from rlbench.worker import messages as m
from rlbench.worker.devices import Device
from rlbench.worker.exceptions import PlainError
from rlbench.worker.files import file_digest, matching_files
from rlbench.worker.following.journal import stamp_of
from rlbench.worker.following.program import Program
from rlbench.worker.stopwatch import Stopwatch
from rlbench.workspace.removal import remove
from rlbench.workspace.workspace import Workspace

_LONGEST_KEPT_TEXT_BYTES = 2**16


@dataclass(frozen=True)
class _Run:
    sample: Sample
    details: ScriptRun
    opaque: str | None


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
        self._surroundings = Surroundings(spec, launch.tree_settings, program)
        self._workspace, self._paths, self._start = workspace, launch.layout.paths, program.folder
        self._seed, self._stopwatch = arguments.seed, launch.stopwatch
        self._profiling = list(request.profiling) if request.profiling else None
        self._folder = os.path.join(launch.scratch, "run")
        self._outputs = os.path.join(launch.scratch, "outputs")
        self._expected: m.Expected | None = None
        self._clock, self._peak_rss_bytes = Clock.WHOLE, 0
        self.built = m.Built(0.0, self._seed, self._seed, device.bus_id())

    def reference_run(self, request: m.ReferenceRun) -> m.KeptOutputs:
        """Run the command and keep its outputs, for later runs to match."""
        run, path = self._run(self._seed, request.keep_in), request.keep_in.path
        script = Script(self._clock, self._surroundings.python, self._surroundings.spins)
        metrics = run.details.metrics
        return m.KeptOutputs(run.sample, file_digest(path), metrics, run.opaque, script=script)

    def first_run(self, request: m.FirstRun) -> m.Sampled:
        """A process's first run, checked against the reference."""
        self._expected = request.expected
        run = self._run(self._seed)
        return m.Sampled(run.sample, False, self._against_reference(run.sample), script=run.details)

    def sample(self, request: m.TakeSample) -> m.Sampled:
        """Time one run. It is checked here unless it has a fresh seed."""
        seed = request.runs.fresh_seed
        sample = self._run(self._seed if seed is None else seed, request.keep_in).sample
        sample.run_seed = seed
        return m.Sampled(sample, False, self._against_reference(sample) if seed is None else None)

    def _against_reference(self, sample: Sample) -> Difference | None:
        expected = self._expected
        if expected is None or sample.digest == expected.digest:
            return None
        found = differences.compare(expected.path, self._outputs, expected.tolerance)
        if found.outputs != Outputs.IDENTICAL:
            return found
        sample.digest = expected.digest  # `max_steps` cut its processes at other steps
        return None

    def _run(self, seed: int, keep_in: m.OutputsFile | None = None) -> _Run:
        command, surroundings = self._command, self._surroundings
        remove(self._folder)
        os.makedirs(os.path.join(self._folder, "tmp"))
        self._workspace.renew()
        os.makedirs(self._start, exist_ok=True)
        probe = Settings(
            self._folder, self._stopwatch, os.getpid(), command.max_steps, self._profiling
        )
        variables = surroundings.variables(command.variables(seed), probe)
        words = list(map(self._paths.shown_in, command.words(seed)))
        patterns = list(map(self._paths.shown, command.results(seed)))
        before = {path: stamp_of(path) for each in patterns for path in self._matches(each)}
        surroundings.before_run(words[0])
        with self._workspace.confinement() as confine:
            started = time.time()
            clock = Stopwatch(self._stopwatch)
            ended = command.run(words, self._start, variables, clock, confine, self._folder)
        files = self._result_files(patterns, before)
        if keep_in:  # what follows may ask git, which must not see what the run did to its files
            self._workspace.renew()
        surroundings.after_run()
        self._peak_rss_bytes = max(self._peak_rss_bytes, ended.peak_rss_bytes or 0)
        outputs = keep_in.path if keep_in else self._outputs
        return self._account(
            started, ended, read_timeline(self._folder, outputs, files, command.max_steps)
        )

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
            files |= dict(zip(names, map(_result_file, paths), strict=True))
        return files

    def _account(self, started: float, ended: Exit, timeline: Timeline) -> _Run:
        command, first_step = self._command, timeline.first_step
        if command.clock == Clock.LOOP and first_step is None:
            raise PlainError("the probe saw no env, so there is no loop to time; remove `clock`")
        self._clock = Clock(command.clock or (Clock.LOOP if first_step else Clock.WHOLE))
        start, stop = ended.started, timeline.cut or ended.ended
        whole = stop - start
        if self._clock == Clock.LOOP and first_step:
            scripts_end = None if ended.was_outlived else timeline.exits.get(ended.pid)
            start, stop = first_step, timeline.cut or scripts_end or stop
        episodes, seconds = timeline.episodes, max(stop - start, 1e-9)
        first_return, final_return = self._returns(ended, timeline)
        sample = Sample(
            started,
            runs=1,
            seconds=seconds,
            cpu_seconds=ended.cpu_seconds,
            cpu_wall_seconds=ended.ended - ended.started,
            counts=self._counts(ended, timeline),
            digest=timeline.digest,
            untimed_seconds=max(whole - seconds, 0.0),
            first_return=first_return,
            final_return=final_return,
        )
        metrics: dict[str, Any] = {"final_return": final_return} if _is_finite(final_return) else {}
        if first_step:
            shares = {"env_share": min(timeline.env_seconds / seconds, 1.0)}
            metrics = {"startup_seconds": first_step - ended.started, **shares, **metrics}
        return _Run(sample, ScriptRun(metrics, episodes), timeline.opaque)

    def _counts(self, ended: Exit, timeline: Timeline) -> dict[str, float]:
        counts = {"steps": float(timeline.steps), "episodes": float(len(timeline.episodes.steps))}
        if "steps" in self._command.read:
            steps = self._printed("steps", ended.output.last)
            return {**(counts if timeline.steps else {}), "steps": steps}
        if timeline.steps:
            return counts
        return {"steps": float(self._command.steps)} if self._command.steps else {"runs": 1.0}

    def _returns(self, ended: Exit, timeline: Timeline) -> list[float | None]:
        """At its start and at its end."""
        if "final_return" in self._command.read:
            return [
                self._printed("final_return", at) for at in (ended.output.first, ended.output.last)
            ]
        return list(timeline.episodes.first_and_final_return(timeline.steps))

    def _printed(self, name: str, matches: dict[str, str]) -> float:
        pattern = self._command.read[name]
        if name not in matches:
            raise PlainError(f"nothing that the command printed matches read.{name}, {pattern}")
        with contextlib.suppress(ValueError):
            number = float(matches[name].replace(",", "").rstrip("."))
            if math.isfinite(number) and (number > 0 or name != "steps"):
                return number
        raise PlainError(
            f"read.{name} matched {matches[name]!r:.60}, which is no "
            f"{'count' if name == 'steps' else 'number'}; put brackets round it in {pattern}"
        )

    def finish(self) -> tuple[Peaks, m.DeviceNotes]:
        """The peak memory over its runs."""
        return Peaks(self._peak_rss_bytes or None), m.DeviceNotes()


def _is_finite(value: float | None) -> bool:
    return value is not None and math.isfinite(value)


def _result_file(path: str) -> ResultFile:
    text = None
    if os.path.getsize(path) <= _LONGEST_KEPT_TEXT_BYTES:
        with open(path, "rb") as file, contextlib.suppress(UnicodeDecodeError):
            text = file.read().decode()
    return ResultFile(file_digest(path) or "", text)
