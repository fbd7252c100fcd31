"""An arm's warm-up: a cold start, a steady state, a calibration and the reference outputs."""

import contextlib
import json
import time
from abc import ABC, abstractmethod
from pathlib import Path

from rlbench.measure import environment
from rlbench.measure.arm import Arm
from rlbench.measure.gpu_watch import GpuWatch, joint_use, watching
from rlbench.measure.machine import fingerprint
from rlbench.measure.process import Worker
from rlbench.measure.runner import runner_of
from rlbench.measure.tree_watch import TreeWatch
from rlbench.model.codes import CompileCache, NewSeeds
from rlbench.model.folders import Attempt
from rlbench.model.observations import Calibration, Carryover, GpuUse, Sample, TreeUse
from rlbench.model.records import ColdStart, Instructions, Reference, WarmupResult
from rlbench.processes import tree
from rlbench.worker import messages as m
from rlbench.workspace.removal import remove


class WarmUp(ABC):
    """The steps that all kinds of workload share."""

    def __init__(self, attempt: Attempt, instructions: Instructions, arm: Arm) -> None:
        self._attempt, self._arm, self._experiment = attempt, arm, instructions.experiment
        self._checks_parity = instructions.checks_parity
        self._references: dict[int, Reference] = {}
        self._later: list[m.Sampled] = []  # than the first run
        self._new_seeds: NewSeeds | None = None

    def run(self) -> WarmupResult:
        """Warm the arm up, or raise a Failure if it cannot be measured."""
        arm = self._arm
        # It may have started before, in a workspace that was too narrow.
        remove(self._attempt.compile_cache(arm.index))
        arm.log.unlink(missing_ok=True)
        arm.facts.clear()
        arm.plan = None
        arm.has_fresh_inputs, arm.emptied_caches = self._experiment.timing.fresh_inputs, ()
        # The highest seed first: if any is refused, it is refused before anything is timed.
        highest, *others = reversed(self._experiment.seeds(arm.index))
        with arm.start(is_watched=True) as worker:
            worker.tree_watch = watch = TreeWatch(
                len(arm.cpus), runner_of(arm.spec).holds_the_workload
            )
            built = arm.set_up(worker, highest, environment.hides_a_gpu(arm.spec))
            was_built = time.time()
            with contextlib.ExitStack() as stack:
                offered = built.visible_gpus or [*filter(None, [built.gpu])]
                watches = {each: stack.enter_context(watching(each)) for each in offered}
                cold = lowest = self._reference_run(worker, highest)
                watch.first_run_ended()
                arm.plan = cold.script.plan() if cold.script else None
                setting_up = self._set_up_span(built, was_built, cold.sample)
                cold_start = self._cold_start(worker, setting_up, cold)
                calibration, carryover = self._steady_state(worker, cold)
                worker.tree_watch = None
                used = (cold.script and cold.script.gpus) or [*filter(None, [built.gpu])]
                seen = filter(None, map(watches.get, used))
                card_use = joint_use([self._gpu_use(e, worker, cold, calibration) for e in seen])
            if descendants := tree.descendants_of(worker.pid):
                watch.sample_children([worker.pid, *descendants])
            trace = self._save_trace(worker)
            ends = [arm.finish(worker)]
        for seed in others:
            with arm.start(is_watched=True) as worker:
                arm.set_up(worker, seed)
                lowest = self._reference_run(worker, seed)
                ends.append(arm.finish(worker))
        if not self._experiment.looks_first:  # if it needs timing after all, it is warmed up again
            self._refuse_resuming(highest)
        arm.workspace.note_lent([path for end in ends for path in end.lent])
        uses_gpu = self._uses_its_gpu(watch.found())
        gpus = fingerprint().gpus if watch.found().uses_gpu else []
        metrics = json.dumps(lowest.metrics, ensure_ascii=False)
        metrics = arm.workspace.layout.paths.in_the_users_words(metrics)
        second = self._later[0].sample.seconds_per_run if self._later else None
        has_own_cache = bool(environment.users_compile_caches(arm.spec))
        return WarmupResult(
            cold_start=cold_start,
            first_run_compiled=cold.sample.compiles > 0,
            calibration=calibration,
            carryover=carryover,
            new_seeds=self._new_seeds,
            emptied_caches=list(arm.emptied_caches) or None,
            unit=next(iter(lowest.sample.counts)),
            metrics=json.loads(metrics),
            device_name=ends[0].process.device_name
            or [*gpus, fingerprint().cpu][0].partition(",")[0],
            compile_cache=CompileCache.USERS if has_own_cache else CompileCache.COLD,
            trace=trace,
            references=self._references,
            seeds_used=arm.seeds_used,
            tree=watch.found(),
            may_be_sliced=self._may_be_sliced(watch.found(), carryover, cold),
            may_collect_garbage=not self._later or any(each.promotes for each in self._later),
            first_over_second_run=second and cold.sample.seconds / second,
            borrowed=sorted({name for end in ends for name in end.borrowed}) or None,
            needs_hooks=any(end.needs_hooks for end in ends),
            workspace=arm.workspace.needs,
            script=cold.script,
            gpu=used[0] if uses_gpu and used else None,
            card_use=card_use if uses_gpu else None,
            readings=lowest.run.readings | ends[0].process.readings,
            peak_tree_bytes=watch.memory.peak_bytes,
            numerics=ends[0].process.numerics or None,
            wished_for_a_gpu=ends[0].process.wished_for_a_gpu or None,
        )

    def _cold_start(
        self, worker: Worker, setting_up: tuple[float, float], cold: m.KeptOutputs
    ) -> ColdStart | None:
        """Time the cold start. None if it left no cache, since later processes start as cold."""
        sample, judge = cold.sample, self._arm.workspace.judge
        caches = self._attempt.compile_cache(self._arm.index).glob("*_dir/**/*")
        left_nothing = not (any(map(Path.is_file, caches)) or (judge and judge.has_written_outside))
        if left_nothing and (judge or not self._arm.workspace.layout.kind):
            return None
        running = sample.started + sample.untimed_seconds, sample.seconds
        return ColdStart(
            *(span[1] - worker.watchers_seconds(*span) for span in (setting_up, running))
        )

    def _refuse_resuming(self, seed: int) -> None:
        """If it has left files where it is `writable`, one more run shows whether it reads them."""
        arm, judge = self._arm, self._arm.workspace.judge
        if judge and judge.expect_a_repeat():
            with arm.start(is_watched=True) as worker:
                arm.set_up(worker, seed)
                worker.ask(m.FirstRun(), arm.timeout)

    def _reference_run(self, worker: Worker, seed: int) -> m.KeptOutputs:
        arm = self._arm
        kept = arm.reference_run(worker, self._attempt.reference(arm.index, seed))
        corpus = arm.corpora[seed].digest if seed in arm.corpora else None
        self._references[seed] = Reference(
            kept.sample.digest, kept.sha256, corpus, kept.uncovered, kept.sample.counts
        )
        return kept

    @abstractmethod
    def _steady_state(self, worker: Worker, cold: m.KeptOutputs) -> tuple[Calibration, Carryover]:
        """Find out how long later runs take, and what each leaves to the next."""

    @abstractmethod
    def _gpu_use(
        self, gpu: GpuWatch, worker: Worker, cold: m.KeptOutputs, found: Calibration
    ) -> GpuUse:
        """How hard its runs drive the GPU."""

    @abstractmethod
    def _may_be_sliced(self, tree: TreeUse, carryover: Carryover, cold: m.KeptOutputs) -> bool:
        """Whether its work stands still while it is stopped."""

    def _set_up_span(self, built: m.Built, ended: float, cold: Sample) -> tuple[float, float]:
        """Return when its set-up began, in Unix seconds, and how long it took."""
        return ended - built.seconds, built.seconds

    def _uses_its_gpu(self, tree: TreeUse) -> bool:
        """Whether it did use the GPU that it was offered. Raises a Failure if it had to."""
        return True

    def _save_trace(self, worker: Worker) -> str | None:
        """The SHA-256 of the steps that it has recorded for the parity check, if any."""
        return None
