"""Runs an arm that has been timed once more, under the profiler."""

import math
import os
import time
from abc import ABC, abstractmethod

from rlbench.measure.arm import Arm
from rlbench.measure.process import Worker
from rlbench.measure.profiler.py_spy import FellBehind, PySpy
from rlbench.measure.profiler.stack_counts import CpuTimes, StackCounter
from rlbench.measure.profiler.stacks import Namer
from rlbench.model.profiles import Profile
from rlbench.model.records import WarmupResult
from rlbench.worker import messages as m
from rlbench.worker.profiling import Profiling

PROFILED_SECONDS = 6.0  # of runs in all passes, unless one run is longer
_SAMPLES = 3000
_LEAST_RATE, _MOST_RATE = 5, 500  # samples per second
_SLOWDOWN = 5  # of the rate, each time that py-spy cannot keep it
# py-spy does not always say that it is late. A pass that takes this long shows it.
_TOO_SLOW, _LEEWAY_SECONDS = 3, 2.0
_LOOK_SECONDS = 0.02


class Passes(ABC):
    """The profile of one arm, from a worker of its own."""

    def __init__(self, arm: Arm, warm: WarmupResult, run_seconds: float) -> None:
        self._arm, self._warm = arm, warm
        wall_seconds = run_seconds + warm.calibration.overhead_seconds
        runs = math.ceil(PROFILED_SECONDS / max(wall_seconds, 1e-9))
        self._count, runs_in_a_pass = self._shared_out(runs)
        self._runs = m.Runs(runs_in_a_pass, warm.calibration.share_clock)
        self._patience = _TOO_SLOW * wall_seconds * runs_in_a_pass + _LEEWAY_SECONDS
        rate = _SAMPLES / max(run_seconds * self._runs.count * self._count, 1e-9)
        self._rate = round(min(max(rate, _LEAST_RATE), _MOST_RATE))

    def run(self) -> Profile:
        """Return the arm's profile, or raise a Failure if the workload or py-spy does not work."""
        while True:
            try:
                return self._sample_a_worker()
            except FellBehind:  # many threads, deep stacks or a busy machine
                if self._rate == _LEAST_RATE:
                    raise
                self._rate = max(self._rate // _SLOWDOWN, _LEAST_RATE)

    def _sample_a_worker(self) -> Profile:
        arm = self._arm
        with arm.start(is_watched=False, needs_hooks=self._warm.needs_hooks) as worker:
            profiling = Profiling(os.getpid(), str(worker.scratch / "gate"), self._has_a_loop)
            stacks = StackCounter(
                Namer(arm.spec, arm.workspace.layout.paths), worker.pid, self._rate
            )
            arm.set_up(worker, arm.spec.seed, profiling=profiling)
            self._warm_up(worker)
            for _ in range(self._count):
                self._sample(worker, stacks, profiling)
            arm.finish(worker)
            arm.confirm_files(worker)
        return stacks.profile()

    @property
    def _has_a_loop(self) -> bool:
        """Whether sampling is to begin only at its first step."""
        return False

    @abstractmethod
    def _shared_out(self, runs: int) -> tuple[int, int]:
        """How many passes there are for so many runs, and how many runs each has."""

    @abstractmethod
    def _warm_up(self, worker: Worker) -> None:
        """Bring a new worker to the state in which it was timed."""

    @abstractmethod
    def _sample(self, worker: Worker, stacks: StackCounter, profiling: Profiling) -> None:
        """Make one pass."""

    def _await_reply(
        self, worker: Worker, py_spy: PySpy, cpu: CpuTimes, deadline: float
    ) -> m.Sampled:
        due = time.monotonic() + self._patience
        while not worker.has_replied_within(_LOOK_SECONDS):
            cpu.read()
            py_spy.check_pace()
            if time.monotonic() > due and self._rate > _LEAST_RATE:
                raise FellBehind("py-spy all but halted the program")
            if time.monotonic() > deadline:
                raise worker.timed_out(self._arm.timeout)
        cpu.read()
        return worker.reply()
