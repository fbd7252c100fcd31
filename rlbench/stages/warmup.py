"""The warm-up stage: a cold start, a steady state, a calibration and the reference outputs."""

import json
import math
import re
import time
from pathlib import Path

from rlbench.measure import environment
from rlbench.measure.arm import Arm
from rlbench.measure.calibration import calibrate
from rlbench.measure.card_watch import PASS_SECONDS, CardWatch, watching
from rlbench.measure.carryover import CarryoverCheck
from rlbench.measure.failure import Failure
from rlbench.measure.machine import cpu_count, fingerprint, survey_cpus, thread_count
from rlbench.measure.process import Worker
from rlbench.measure.replays import caches_to_empty, try_new_seeds
from rlbench.measure.tree_watch import TreeWatch
from rlbench.measure.turns import may_be_sliced
from rlbench.model.codes import CompileCache, NewSeeds
from rlbench.model.folders import Attempt
from rlbench.model.observations import Calibration, CardUse, Carryover, Facts, Sample
from rlbench.model.records import ColdStart, Instructions, Reference, WarmArm, Warmup
from rlbench.processes import tree
from rlbench.store.records import read_record, write_record
from rlbench.worker import messages as m
from rlbench.workspace.removal import remove

_ABOUT_A_GPU = re.compile(r"cuda|\bgpus?\b|nvidia", re.IGNORECASE)  # each library has its own words


def run(output: Path) -> None:
    """Warm up the arm that `output` names, and record what was found or why it failed."""
    attempt, index = Attempt(output.parent), int(output.stem.rpartition("-")[2])
    instructions = read_record(attempt.instructions, Instructions)
    arm = Arm(attempt, instructions, index, survey_cpus().ranked)
    conditions, started = environment.conditions(instructions.experiment), time.time()
    facts: Facts | None = arm.facts
    found = fault = None
    with arm:
        try:
            arm.require_room()
            found = arm.keeper.fitted(lambda: _WarmUp(attempt, instructions, arm).run(), arm.log)
        except Failure as failure:
            if _ABOUT_A_GPU.search(failure.reason) and environment.hides_a_card(arm.spec):
                failure.reason += (
                    " (the card was hidden, as this is a cpu case; set `device: cuda`)"
                )
            facts, fault = arm.outcome_of(failure)
    warmup = Warmup(
        facts,
        fault,
        conditions=conditions,
        threads=thread_count(arm.spec.threads),
        cpus=cpu_count(arm.spec),
        settings=environment.inherited_settings() | environment.imposed_settings(arm.spec),
        started=started,
        finished=time.time(),
        corpora=list(arm.corpora.values()),
        found=found,
    )
    write_record(output, warmup)


class _WarmUp:
    def __init__(self, attempt: Attempt, instructions: Instructions, arm: Arm) -> None:
        self._attempt, self._arm, self._experiment = attempt, arm, instructions.experiment
        self._checks_parity = instructions.checks_parity
        self._references: dict[int, Reference] = {}
        self._later: list[m.Sampled] = []  # than the first run
        self._new_seeds: NewSeeds | None = None

    def run(self) -> WarmArm:
        arm = self._arm
        # It may have started before, in a workspace that was too narrow.
        remove(self._attempt.compile_cache(arm.index))
        arm.log.unlink(missing_ok=True)
        arm.facts.clear()
        arm.has_fresh_inputs, arm.forgets = self._experiment.timing.fresh_inputs, ()
        # The highest seed first: if any is refused, it is refused before anything is timed.
        highest, *others = reversed(self._experiment.seeds(arm.index))
        with arm.start(is_watched=True) as worker:
            worker.tree_watch = watch = TreeWatch(len(arm.cpus), not arm.spec.is_a_command)
            built = arm.set_up(worker, highest, environment.hides_a_card(arm.spec))
            setting_up = time.time() - built.seconds, built.seconds
            with watching(built.card) as card:
                cold = lowest = self._reference_run(worker, highest)
                watch.first_run_ended()
                cold_start = self._cold_start(worker, setting_up, cold)
                calibration, carryover = self._steady_state(worker, cold)
                worker.tree_watch = None
                uses_card = not cold.script or watch.found().uses_gpu
                card_use = self._card_use(card, worker, cold, calibration) if card else None
            if descendants := tree.descendants_of(worker.pid):
                watch.read_memory([worker.pid, *descendants])
            trace = self._save_trace(worker)
            ends = [arm.finish(worker)]
        for seed in others:
            with arm.start(is_watched=True) as worker:
                arm.set_up(worker, seed)
                lowest = self._reference_run(worker, seed)
                ends.append(arm.finish(worker))
        self._refuse_resuming(highest)
        arm.keeper.note_lent([path for end in ends for path in end.lent])
        if cold.script and arm.spec.device.startswith("cuda") and not watch.found().uses_gpu:
            raise Failure(
                f"the case asks for {arm.spec.device}, but the command never used a GPU; "
                "pass it {device}, or remove `device`"
            )
        gpus = fingerprint().gpus if watch.found().uses_gpu else []
        metrics = json.dumps(lowest.metrics, ensure_ascii=False)
        metrics = arm.keeper.layout.paths.in_the_users_words(metrics)
        second = self._later[0].sample.seconds_per_run if self._later else None
        has_own_cache = any(name in arm.spec.environ for name in environment.COMPILE_CACHES)
        return WarmArm(
            cold_start=cold_start,
            first_run_compiled=cold.sample.compiles > 0,
            calibration=calibration,
            carryover=carryover,
            new_seeds=self._new_seeds,
            forgets=arm.forgets,
            unit=next(iter(lowest.sample.counts)),
            metrics=json.loads(metrics),
            device_name=ends[0].device.name or [*gpus, fingerprint().cpu][0].partition(",")[0],
            compile_cache=CompileCache.USERS if has_own_cache else CompileCache.COLD,
            trace=trace,
            references=self._references,
            seeds_used=arm.seeds_used,
            tree=watch.found(),
            may_be_sliced=may_be_sliced(arm.spec, watch.found(), carryover, [cold, *self._later]),
            may_collect_garbage=not self._later or any(each.promotes for each in self._later),
            first_over_second_run=second and cold.sample.seconds / second,
            borrowed=sorted({name for end in ends for name in end.borrowed}),
            needs_hooks=any(end.needs_hooks for end in ends),
            workspace=arm.keeper.needs,
            script=cold.script,
            card=built.card if uses_card else None,
            card_use=card_use if uses_card else None,
            device_bytes=ends[0].peaks.device_bytes,
            numerics=ends[0].device.numerics,
            wished_for_a_gpu=ends[0].device.wished_for_a_gpu,
        )

    def _cold_start(
        self, worker: Worker, setting_up: tuple[float, float], cold: m.KeptOutputs
    ) -> ColdStart | None:
        """None if it left nothing for later processes, which then start as cold, and unwatched."""
        sample, judge = cold.sample, self._arm.keeper.judge
        caches = self._attempt.compile_cache(self._arm.index).glob("*_dir/**/*")
        left_nothing = not (any(map(Path.is_file, caches)) or (judge and judge.has_written_outside))
        if left_nothing and (judge or not self._arm.keeper.layout.kind):
            return None
        if cold.script:
            setting_up = sample.started, sample.untimed_seconds
        running = sample.started + sample.untimed_seconds, sample.seconds
        return ColdStart(
            *(span[1] - worker.watchers_seconds(*span) for span in (setting_up, running))
        )

    def _refuse_resuming(self, seed: int) -> None:
        """If it has left files outside its workspace, one more run shows whether it reads them."""
        arm, judge = self._arm, self._arm.keeper.judge
        if judge and judge.expect_a_repeat():
            with arm.start(is_watched=True) as worker:
                arm.set_up(worker, seed)
                worker.ask(m.FirstRun(), arm.timeout)

    def _card_use(
        self, card: CardWatch, worker: Worker, cold: m.KeptOutputs, found: Calibration
    ) -> CardUse:
        """Timed samples are too short for NVML's counters, and other arms come between them."""
        if cold.script:
            start = cold.sample.started + cold.sample.untimed_seconds
            return card.use(start, start + cold.sample.seconds, cold.sample.seconds)
        count = math.ceil(PASS_SECONDS / 10 / (found.run_seconds + found.overhead_seconds))
        request, start, seconds = m.TakeSample(m.Runs(count, found.share_clock)), time.time(), 0.0
        while time.time() < start + PASS_SECONDS:
            seconds += self._arm.take_sample(worker, request).sample.seconds
        return card.use(start, time.time(), seconds)

    def _steady_state(self, worker: Worker, cold: m.KeptOutputs) -> tuple[Calibration, Carryover]:
        if cold.script:  # every run is its process's first
            calibration = Calibration(cold.sample.seconds, cold.sample.untimed_seconds, False)
            return calibration, Carryover()

        def take(runs: m.Runs) -> m.Sampled:
            taken = self._arm.take_sample(worker, m.TakeSample(runs))
            self._later.append(taken)
            return taken

        check = CarryoverCheck(
            lambda runs: take(runs).sample, lambda watch: worker.ask(watch, self._arm.timeout)
        )
        calibration = calibrate(take, cold.sample.seconds, self._experiment.timing.warmup)
        samples = [taken.sample for taken in self._later]
        carryover = check.after(samples or [cold.sample], calibration.run_seconds)
        if not self._stop_replays(worker, cold, samples[-1] if samples else None):
            return calibration, carryover
        self._later = []
        return self._steady_state(worker, cold)

    def _stop_replays(self, worker: Worker, cold: m.KeptOutputs, last: Sample | None) -> bool:
        """Whether it remembers answers, so that its runs will be made otherwise from now on."""
        arm = self._arm
        if arm.has_fresh_inputs or arm.forgets:
            return False
        self._new_seeds = try_new_seeds(arm, worker, cold, last)
        if self._new_seeds is None:
            arm.forgets = caches_to_empty(arm, worker, cold)
        arm.has_fresh_inputs = self._new_seeds is NewSeeds.SLOWER
        return arm.has_fresh_inputs or bool(arm.forgets)

    def _reference_run(self, worker: Worker, seed: int) -> m.KeptOutputs:
        arm, cap = self._arm, self._experiment.criteria.kept_bytes
        path = arm.keeper.reached(self._attempt.reference(arm.index, seed))
        kept = worker.ask(m.ReferenceRun(m.OutputsFile(path, cap)), arm.timeout)
        corpus = arm.corpora[seed].digest if seed in arm.corpora else None
        self._references[seed] = Reference(kept.sample.digest, kept.sha256, corpus, kept.uncovered)
        return kept

    def _save_trace(self, worker: Worker) -> str | None:
        if not self._checks_parity:
            return None
        path = self._arm.keeper.reached(self._attempt.trace(self._arm.index))
        return worker.ask(m.SaveTrace(path), self._arm.timeout)
