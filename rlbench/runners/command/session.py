"""Answers a worker's requests for a command. Every run is a new process with fresh files."""

from __future__ import annotations

import faulthandler
import glob
import os
import signal
import tempfile
import time
from dataclasses import dataclass
from typing import Any

from rlbench.model.codes import Outputs
from rlbench.model.observations import Difference, Peaks, Sample, Script, ScriptRun
from rlbench.probe.setup import Settings
from rlbench.runners.command import differences
from rlbench.runners.command.figures import Figures
from rlbench.runners.command.reading import Reading
from rlbench.runners.command.results import ResultFile, read_result
from rlbench.runners.command.surroundings import Surroundings
from rlbench.runners.command.workload import Command
from rlbench.worker import messages as m
from rlbench.worker.devices import Device
from rlbench.worker.exceptions import PlainError
from rlbench.worker.files import file_digest, matching_files
from rlbench.worker.following.journal import stamp_of
from rlbench.worker.following.program import Program
from rlbench.worker.stopwatch import Stopwatch
from rlbench.workspace.removal import remove
from rlbench.workspace.workspace import Workspace

_LEAST_WORKING_SHARE = 0.95


@dataclass(frozen=True)
class _Run:
    sample: Sample
    details: ScriptRun
    opaque: str | None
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
        self._surroundings = Surroundings(spec, launch.tree_settings, program)
        self._workspace, self._paths, self._start = workspace, launch.layout.paths, program.folder
        self._seed, self._stopwatch = arguments.seed, launch.stopwatch
        self._profiling = list(request.profiling) if request.profiling else None
        self._folder = os.path.join(launch.scratch, "run")
        self._outputs = os.path.join(launch.scratch, "outputs")
        self._expected: m.Expected | None = None
        self._is_mostly_unseen = request.script.is_mostly_unseen if request.script else None
        self._peak_rss_bytes = 0
        self.built = m.Built(0.0, self._seed, self._seed, device.bus_id())

    def reference_run(self, request: m.ReferenceRun) -> m.KeptOutputs:
        """Run the command and keep its outputs, for later runs to match."""
        run = self._run(self._seed, request.keep_in, request)
        sha256, metrics = file_digest(request.keep_in.path), run.details.metrics
        return m.KeptOutputs(run.sample, sha256, metrics, run.opaque, script=run.script)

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
        sample.digest = expected.digest  # they differ only in where they were cut, or in dates
        return None

    def _run(
        self, seed: int, keep_in: m.OutputsFile | None = None, watched: m.ReferenceRun | None = None
    ) -> _Run:
        command, surroundings = self._command, self._surroundings
        remove(self._folder)
        os.makedirs(os.path.join(self._folder, "tmp"))
        self._workspace.renew()
        os.makedirs(self._start, exist_ok=True)
        is_compared = bool(watched and watched.is_compared)
        probe = Settings(
            *(self._folder, self._stopwatch, os.getpid(), command.max_steps, self._profiling),
            *(bool(watched), is_compared, command.envs, command.update),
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
        with (
            open(keep_in.path if keep_in else self._outputs, "wb") as outputs,
            tempfile.TemporaryFile(dir=self._folder) as events,
        ):
            reading = Reading(self._folder, outputs, events, command.max_steps, is_compared)
            figures = Figures(command, ended, reading, self._is_mostly_unseen)
            digest = reading.write_index(files, figures.is_mostly_unseen)
        waits = surroundings.spins or reading.working_share < _LEAST_WORKING_SHARE
        script = Script(figures.clock, surroundings.python, waits, figures.is_mostly_unseen)
        return _Run(
            figures.sample(started, digest), figures.details(), reading.tally.opaque, script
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
            files |= dict(zip(names, map(read_result, paths), strict=True))
        return files

    def finish(self) -> tuple[Peaks, m.DeviceNotes]:
        """The peak memory over its runs."""
        return Peaks(self._peak_rss_bytes or None), m.DeviceNotes()
