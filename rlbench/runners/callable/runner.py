"""How a supervisor warms up, samples, compares and profiles a function or a class."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rlbench.measure.calibration import calibrate
from rlbench.measure.gpu_watch import PASS_SECONDS, GpuWatch
from rlbench.measure.process import Worker
from rlbench.measure.profiler.passes import PROFILED_SECONDS, Passes
from rlbench.measure.profiler.py_spy import PySpy
from rlbench.measure.profiler.stack_counts import CpuTimes, StackCounter
from rlbench.measure.runner import Runner
from rlbench.measure.warming import WarmUp
from rlbench.model.codes import Doubt, NewSeeds
from rlbench.model.manifest import CaseNotes
from rlbench.model.observations import Calibration, Carryover, Difference, GpuUse, Sample, TreeUse
from rlbench.model.records import TimedProcess, WarmupResult
from rlbench.model.specs import CaseSpec, Tolerance
from rlbench.runners.callable.carryover import CarryoverCheck, caches_to_empty, try_new_seeds
from rlbench.runners.callable.rounds import first_runs_count, plan_rounds
from rlbench.worker import messages as m
from rlbench.worker.profiling import Profiling

_MANY_CLOCK_READS = 200  # a second
_PASSES = 4


class CallableWarmUp(WarmUp):
    """Calls the workload until its timings are steady."""

    def _steady_state(self, worker: Worker, cold: m.KeptOutputs) -> tuple[Calibration, Carryover]:
        def take(runs: m.Runs) -> m.Sampled:
            taken = self._arm.take_sample(worker, m.TakeSample(runs))
            self._later.append(taken)
            return taken

        check = CarryoverCheck(
            lambda runs: take(runs).sample, lambda watch: worker.ask(watch, self._arm.timeout)
        )
        runs = self._experiment.timing.warmup
        if runs == 0 and cold.sample.compiles:  # or other arms' samples would last as long as that
            runs = 1
        calibration = calibrate(take, cold.sample.seconds, runs)
        samples = [taken.sample for taken in self._later]
        carryover = check.after(samples or [cold.sample], calibration.run_seconds)
        if not self._stop_replays(worker, cold, samples[-1] if samples else None):
            return calibration, carryover
        self._later = []
        return self._steady_state(worker, cold)

    def _stop_replays(self, worker: Worker, cold: m.KeptOutputs, last: Sample | None) -> bool:
        """Whether it remembers answers, so that its runs will be made otherwise from now on."""
        arm = self._arm
        if arm.has_fresh_inputs or arm.emptied_caches:
            return False
        self._new_seeds = try_new_seeds(arm, worker, cold, last)
        if self._new_seeds is None:
            arm.emptied_caches = caches_to_empty(arm, worker, cold)
        arm.has_fresh_inputs = self._new_seeds is NewSeeds.SLOWER
        return arm.has_fresh_inputs or bool(arm.emptied_caches)

    def _gpu_use(
        self, gpu: GpuWatch, worker: Worker, cold: m.KeptOutputs, found: Calibration
    ) -> GpuUse:
        """Watch the GPU in a pass of its own, since timed samples are too short for NVML."""
        count = math.ceil(PASS_SECONDS / 10 / (found.run_seconds + found.overhead_seconds))
        request, start, seconds = m.TakeSample(m.Runs(count, found.share_clock)), time.time(), 0.0
        while time.time() < start + PASS_SECONDS:
            seconds += self._arm.take_sample(worker, request).sample.seconds
        return gpu.use(start, time.time(), seconds)

    def _save_trace(self, worker: Worker) -> str | None:
        if not self._checks_parity:
            return None
        path = self._arm.workspace.path_for_workers(self._attempt.trace(self._arm.index))
        return worker.ask(m.SaveTrace(path), self._arm.timeout)

    def _may_be_sliced(self, tree: TreeUse, carryover: Carryover, cold: m.KeptOutputs) -> bool:
        taken: list[m.KeptOutputs | m.Sampled] = [cold, *self._later]
        later = taken[1:] if taken[2:] else taken
        reads = {
            each.clock_reads / each.sample.runs
            for each in later
            if each.sample.runs == later[-1].sample.runs
        }
        reads_often = later[-1].clock_reads > _MANY_CLOCK_READS * later[-1].sample.seconds + 4
        works_to_a_deadline = reads_often and (len(reads) > 1 or len(later) == 1)
        is_plain = self._arm.spec.device == "cpu" and carryover == Carryover()
        return is_plain and tree.keeps_busy and not works_to_a_deadline


class CallablePasses(Passes):
    """Each pass is many runs in the worker's main thread."""

    def _shared_out(self, runs: int) -> tuple[int, int]:
        return (count := min(runs, _PASSES)), runs // count

    def _warm_up(self, worker: Worker) -> None:
        worker.ask(m.FirstRun(), self._arm.timeout)
        if runs := self._warm.calibration.settle_runs:
            self._arm.take_sample(worker, m.TakeSample(m.Runs(runs)))

    def _sample(self, worker: Worker, stacks: StackCounter, profiling: Profiling) -> None:
        with PySpy(worker.pid, self._rate) as py_spy:
            cpu = CpuTimes(worker.pid)
            worker.send(self._arm.without_replays(m.TakeSample(self._runs)))
            deadline = time.monotonic() + self._arm.timeout + PROFILED_SECONDS
            self._await_reply(worker, py_spy, cpu, deadline)
            stacks.add_runs(py_spy.stop(), cpu)


class CallableRunner(Runner):
    """The worker holds the workload, and calls it."""

    session = "rlbench.runners.callable.session:Session"
    holds_the_workload = has_parts = True
    off_the_clock_doubt = Doubt.UNTIMED_WORK
    warm_up, passes = CallableWarmUp, CallablePasses
    plan_rounds = staticmethod(plan_rounds)
    first_runs_count = staticmethod(first_runs_count)

    def variables(self, spec: CaseSpec, compile_cache: Path) -> dict[str, str]:
        """JAX keeps what it compiles only if it is told to."""
        return {
            "JAX_COMPILATION_CACHE_DIR": str(compile_cache / "jax_compilation_cache_dir"),
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        }

    def named_files(self, spec: CaseSpec) -> set[str]:
        """A function or a class names no files in advance, since it asks for them as it runs."""
        return set()

    def why_unlike(self, arm: WarmupResult, baseline: WarmupResult) -> str | None:
        """Both arms must count the same unit."""
        if arm.unit == baseline.unit:
            return None
        return (
            f"it counts {arm.unit!r} but the baseline counts {baseline.unit!r}; arms must have the "
            "same first key in counts()"
        )

    def compare(self, old: Path, new: Path, tolerance: Tolerance | None) -> Difference:
        """Compare two runs' outputs value by value."""
        from rlbench.runners.callable import reference  # planning must not wait for NumPy

        return reference.compare(reference.load(old), reference.load(new), tolerance)

    def with_own_notes(
        self, notes: CaseNotes, warm: WarmupResult, processes: Sequence[TimedProcess]
    ) -> CaseNotes:
        """Keep the memory along a run only if it leaks, as a suite may have thousands of cases."""
        return notes if notes.health and notes.health.leak else replace(notes, health=None)


RUNNER = CallableRunner()
