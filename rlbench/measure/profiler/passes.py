"""Runs an arm that has been timed once more, under the profiler."""

import math
import os
import time
from pathlib import Path

from rlbench.measure.arm import Arm
from rlbench.measure.process import Worker
from rlbench.measure.profiler.cpu_times import CpuTimes
from rlbench.measure.profiler.py_spy import FellBehind, PySpy
from rlbench.measure.profiler.stacks import Namer
from rlbench.measure.profiler.tally import Tally
from rlbench.model.commands import Clock
from rlbench.model.profiles import Profile
from rlbench.model.records import WarmArm
from rlbench.worker import messages as m
from rlbench.worker.profiling import Profiling

_SECONDS = 6.0  # of runs in all passes, unless one run is longer
_PASSES, _MOST_PASSES_OF_A_COMMAND = 4, 16
_SAMPLES = 3000
_LEAST_RATE, _MOST_RATE = 5, 500  # samples per second
_SLOWDOWN = 5  # of the rate, each time that py-spy cannot keep it
_LOOK_SECONDS, _KNOCK_SECONDS = 0.02, 0.002


class Passes:
    """The profile of one arm, from a worker of its own."""

    def __init__(self, arm: Arm, warm: WarmArm, run_seconds: float) -> None:
        self._arm, self._warm = arm, warm
        wall_seconds = run_seconds + warm.calibration.overhead_seconds
        runs = math.ceil(_SECONDS / max(wall_seconds, 1e-9))
        self._count = min(runs, _MOST_PASSES_OF_A_COMMAND if warm.script else _PASSES)
        self._runs = m.Runs(1 if warm.script else runs // self._count, warm.calibration.share_clock)
        rate = _SAMPLES / max(run_seconds * self._runs.count * self._count, 1e-9)
        self._rate = round(min(max(rate, _LEAST_RATE), _MOST_RATE))

    def run(self) -> Profile:
        """Raises a Failure if the workload or py-spy does not work."""
        if self._warm.script and not self._warm.script.python:
            return Profile(reason="the command runs no Python, and py-spy sees nothing else")
        while True:
            try:
                return self._sample_a_worker()
            except FellBehind:  # many threads, deep stacks or a busy machine
                if self._rate == _LEAST_RATE:
                    raise
                self._rate = max(self._rate // _SLOWDOWN, _LEAST_RATE)

    def _sample_a_worker(self) -> Profile:
        arm, script = self._arm, self._warm.script
        with arm.start(is_watched=False, needs_hooks=self._warm.needs_hooks) as worker:
            has_a_loop = bool(script and script.clock == Clock.LOOP)
            profiling = Profiling(os.getpid(), str(worker.scratch / "gate"), has_a_loop)
            tally = Tally(Namer(arm.spec, arm.keeper.layout.paths), worker.pid, self._rate)
            arm.set_up(worker, arm.spec.seed, profiling=profiling)
            if not script:
                self._warm_up(worker)
            for _ in range(self._count):
                if script:
                    self._sample_command(worker, tally, profiling)
                else:
                    self._sample_runs(worker, tally)
            arm.finish(worker)
            arm.confirm_files(worker)
        return tally.profile()

    def _warm_up(self, worker: Worker) -> None:
        worker.ask(m.FirstRun(), self._arm.timeout)
        if runs := self._warm.calibration.settle_runs:
            self._arm.take_sample(worker, m.TakeSample(m.Runs(runs)))

    def _sample_runs(self, worker: Worker, tally: Tally) -> None:
        with PySpy(worker.pid, self._rate) as py_spy:
            cpu = CpuTimes(worker.pid)
            worker.send(self._arm.without_replays(m.TakeSample(self._runs)))
            deadline = time.monotonic() + self._arm.timeout + _SECONDS
            self._await_reply(worker, py_spy, cpu, deadline)
            tally.add_runs(py_spy.stop(), cpu)

    def _sample_command(self, worker: Worker, tally: Tally, profiling: Profiling) -> None:
        """py-spy takes a moment to find a new process, so the command waits for it at a gate."""
        for path in (profiling.gate, profiling.knock):
            Path(path).unlink(missing_ok=True)
        deadline = time.monotonic() + self._arm.timeout
        worker.send(self._arm.without_replays(m.TakeSample(self._runs)))
        while not os.path.exists(profiling.knock):
            if worker.has_replied_within(_KNOCK_SECONDS):
                worker.reply()
                return
            if time.monotonic() > deadline:
                raise worker.timed_out(self._arm.timeout)
        knocked = time.time()
        with PySpy(worker.pid, self._rate) as py_spy:
            cpu, opened = CpuTimes(worker.pid), time.time()
            Path(profiling.gate).touch()
            sample = self._await_reply(worker, py_spy, cpu, deadline).sample
            seen_share = None
            if not profiling.waits_at_first_step:
                seen = max(sample.started + sample.seconds - opened, 1e-9)
                seen_share = seen / (seen + knocked - sample.started)
            tally.add_command(py_spy.stop(), cpu, seen_share)

    def _await_reply(
        self, worker: Worker, py_spy: PySpy, cpu: CpuTimes, deadline: float
    ) -> m.Sampled:
        while not worker.has_replied_within(_LOOK_SECONDS):
            cpu.read()
            py_spy.check_pace()
            if time.monotonic() > deadline:
                raise worker.timed_out(self._arm.timeout)
        cpu.read()
        return worker.reply()
