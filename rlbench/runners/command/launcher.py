"""Runs a case's command once, in a new process with fresh files, and returns that run's record."""

from __future__ import annotations

import contextlib
import json
import math
import os
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rlbench.locations import PROGRAMS_VARIABLE
from rlbench.model import metrics
from rlbench.model.commands import Clock
from rlbench.model.cut import Cut
from rlbench.model.script import Statement
from rlbench.probe import coverage, gpus
from rlbench.probe.settings import Detail, ProbeSettings
from rlbench.runners.command.console import Console
from rlbench.runners.command.cutting import CutFinder
from rlbench.runners.command.environment import CommandEnvironment
from rlbench.runners.command.lockstep_monitor import LockstepMonitor
from rlbench.runners.command.memory_watch import MemoryWatch
from rlbench.runners.command.reading import read_run
from rlbench.runners.command.results import ResultPatterns
from rlbench.runners.command.workload import Command, RunMonitor
from rlbench.runners.record import RunRecord
from rlbench.worker import messages as m
from rlbench.worker.exceptions import PlainError
from rlbench.worker.stopwatch import Stopwatch
from rlbench.worker.tracking.program import Program
from rlbench.workspace.removal import remove
from rlbench.workspace.workspace import Workspace


class CommandLauncher:
    def __init__(
        self, request: m.SetUp, launch: m.Launch, program: Program, workspace: Workspace
    ) -> None:
        arguments = request.arguments
        self.command = Command(**{**arguments.offered, "cpus": len(request.cpus), **arguments.own})
        self.environment = CommandEnvironment(request.spec, launch.tree_settings, program)
        self.folder = os.path.join(launch.scratch, "run")  # has the latest run's logs
        self.peak_rss_bytes = 0  # over all runs
        self.traced: Sequence[Statement] = ()  # in a run that `traces`
        self._workspace, self._paths, self._start = workspace, launch.layout.paths, program.folder
        self._stopwatch, self._profiling = launch.stopwatch, request.profiling

    def record(
        self, seed: int, probe: ProbeSettings, outputs: str, lockstep: LockstepMonitor | None = None
    ) -> RunRecord:
        """Run the command once. Raises a PlainError if it fails.

        `probe` needs only the settings that differ from run to run. `outputs` is the file to write.
        """
        command, environment, probe = self.command, self.environment, self._completed(probe)
        remove(self.folder)
        os.makedirs(os.path.join(self.folder, "tmp"))
        if probe.traces:
            Path(self.folder, coverage.WANTED).write_text(json.dumps(self.traced))
        self._workspace.renew()
        os.makedirs(self._start, exist_ok=True)
        memory, finder = MemoryWatch(clock := Stopwatch(self._stopwatch)), None
        if probe.cut.search_seconds:
            finder = CutFinder(self.folder, clock, probe.cut)
        monitors: list[RunMonitor] = [each for each in (memory, finder, lockstep) if each]
        variables = environment.variables(command.variables(seed), probe)
        if lockstep:  # two pools of threads that spin while they wait would starve each other
            variables.setdefault("OMP_WAIT_POLICY", "PASSIVE")
        words = list(map(self._paths.shown_in, command.words(seed)))
        results = ResultPatterns(command.results(seed), self._start, self._paths)
        environment.before_run(words[0])
        holds_its_steps = not finder and (not lockstep or bool(probe.cut.steps))
        with self._workspace.confinement() as confine:
            started = time.time()
            ended = command.run(
                words,
                self._start,
                variables,
                clock,
                confine,
                self.folder,
                monitors,
                holds_its_steps,
            )
        if finder:
            probe = probe._replace(
                cut=Cut(finder.steps), unit=finder.unit if finder.steps else None
            )
            if finder.obstacle:
                raise PlainError(finder.obstacle)
        is_whole = not (lockstep and lockstep.has_stopped_it)
        files = results.read() if is_whole else {}
        if environment.is_watched:  # git, which follows, must not see what the run did to files
            self._workspace.renew()
        environment.after_run()
        self.peak_rss_bytes = max(self.peak_rss_bytes, ended.peak_rss_bytes or 0)

        with open(outputs, "wb") as file:
            record = read_run(probe, ended, file, files)
        found = {metrics.PEAK_MEMORY: memory.sampler.peak_bytes, metrics.MAX_STEPS: probe.cut.steps}
        readings = record.readings | metrics.readings_of(found)
        readings |= self._of_gpus(record)
        readings |= self._printed(ended.output) if is_whole else {}
        if ended.queued_seconds:  # which is infinite if the work never ends
            readings[metrics.QUEUED_SECONDS] = ended.queued_seconds
        return replace(
            record,
            readings=readings,
            outputs=outputs,
            started=started,
            memory=memory.sampler.points,
        )

    def statements_run(self) -> list[Statement]:
        """List those of `traced` that ran in the latest run."""
        path = Path(self.folder, coverage.RUN)
        lines = set(path.read_text().splitlines()) if path.exists() else set()
        return [each for each in self.traced if json.dumps(each) in lines]

    def _completed(self, probe: ProbeSettings) -> ProbeSettings:
        profiling = self._profiling if probe.detail < Detail.WATCHED else None
        return probe._replace(
            folder=self.folder,
            stopwatch=self._stopwatch,
            worker=os.getpid(),
            profiling=list(profiling) if profiling else None,
            envs=self.command.envs,
            update=self.command.update,
            switches=self.command.switches,
            programs=None if self.command.clock == Clock.WHOLE else os.getenv(PROGRAMS_VARIABLE),
        )

    def _of_gpus(self, record: RunRecord) -> metrics.Readings:
        """Read what the run's processes reported of their GPUs, and note which those were."""
        paths = Path(self.folder).glob(f"*{gpus.SUFFIX}")
        reports = [gpus.GpuReport(*json.loads(each.read_text())) for each in paths]
        peaks: Counter[int] = Counter()
        for report in reports:
            peaks.update({int(number): size for number, size in report.peak_bytes.items()})
        record.notes.gpus = [number for number, _ in peaks.most_common()]
        found = {
            metrics.PEAK_DEVICE_MEMORY: peaks.total() or None,
            metrics.GPU_WAIT_SECONDS: max((each.waited_seconds for each in reports), default=None),
        }
        return metrics.readings_of(found)

    def _printed(self, console: Console) -> metrics.Readings:
        """Return the numbers that the case's `read` picks from what the command printed."""
        found = {}
        if "final_return" in self.command.read:
            found[metrics.PRINTED_FINAL_RETURN] = self._number("final_return", console.last)
            if console.matches["final_return"] > 1:
                found[metrics.PRINTED_FIRST_RETURN] = self._number("final_return", console.first)
        if "steps" in self.command.read:
            found[metrics.PRINTED_STEPS] = self._number("steps", console.last)
        return found

    def _number(self, name: str, matches: dict[str, str]) -> float:
        pattern = self.command.read[name]
        if name not in matches:
            raise PlainError(
                f"nothing that the command printed matches read.{name}, {pattern}; correct that"
            )
        with contextlib.suppress(ValueError):
            number = float(matches[name].replace(",", "").rstrip("."))
            if math.isfinite(number) and (number > 0 or name != "steps"):
                return number
        raise PlainError(
            f"read.{name} matched {matches[name]!r:.60}, which is no "
            f"{'count' if name == 'steps' else 'number'}; put brackets round it in {pattern}"
        )
