"""Arms take turns in fresh processes until their experiment is decided."""

import contextlib
import pkgutil
import shutil
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import TypeVar

from rlbench.measure.arm import Arm
from rlbench.measure.arm_workers import RunningArm
from rlbench.measure.changed_lines import lines_not_run
from rlbench.measure.environment import conditions
from rlbench.measure.failure import Failure
from rlbench.measure.gpu_watch import watching
from rlbench.measure.interim import log_progress
from rlbench.measure.look_ahead import slows_after_the_cut
from rlbench.measure.machine import fingerprint_for, node_id, survey_cpus
from rlbench.measure.outputs import OutputsJudge, worst_of
from rlbench.measure.process_set import ProcessSet, keeps_outputs
from rlbench.measure.runner import runner_of
from rlbench.measure.turns import TurnTaking, takes_long
from rlbench.model.codes import NewSeeds, Outputs, Status, StopReason
from rlbench.model.estimates import Stopping
from rlbench.model.folders import Attempt
from rlbench.model.records import Fault, Instructions, Measurement, TimedArm, Warmup
from rlbench.stats import metrics
from rlbench.stats.intervals import ALPHA
from rlbench.stats.stopping import Budget, Pair, balanced_orders, look_alpha, sample_until_settled
from rlbench.store.records import read_record
from rlbench.workspace.writes import would_meet

T = TypeVar("T")

_SHARED_CPU_LOAD = 0.25  # other programs' share of an arm's CPUs


class _TurnsChanged(Exception):
    """What has been timed so far does not count."""


class Supervisor:
    """Times the arms of one experiment, process by process."""

    def __init__(self, attempt: Attempt, instructions: Instructions) -> None:
        self._attempt, experiment = attempt, instructions.experiment
        self._runner = runner = runner_of(experiment.arms[0])
        self._names = instructions.arm_names
        self._live: dict[int, RunningArm] = {}
        self._dropped: dict[int, TimedArm] = {}
        cpus, indices = survey_cpus(), range(len(experiment.arms))
        warmups = [read_record(attempt.warmup(index), Warmup) for index in indices]
        self.timing = experiment.timing
        if any(each.found and each.found.new_seeds is NewSeeds.SLOWER for each in warmups):
            self.timing = replace(self.timing, fresh_inputs=True)
        needs = [each.found.workspace for each in warmups if each.found]
        if would_meet(needs):
            self.timing = replace(self.timing, resident="one")
        # If one arm's writes must be judged, all are, so that all pay the same.
        granted = sorted({folder for each in needs for folder in each.granted})
        self._experiment = replace(experiment, timing=self.timing)
        compares_rates = experiment.candidates and not experiment.criteria.only_checks
        baseline = warmups[0].found if compares_rates else None
        scripts = [each.found.script for each in warmups if each.found and each.found.script]
        for index, warmup in enumerate(warmups):
            if warmup.found is None:
                self._dropped[index] = TimedArm(warmup.facts, warmup.fault)
            elif baseline and (reason := runner.why_unlike(warmup.found, baseline)):
                self._dropped[index] = TimedArm(warmup.facts, Failure(reason).as_fault(None))
            else:
                alike = replace(warmup.found.workspace, granted=granted)
                warm = replace(warmup.found, workspace=alike)
                arm = Arm(attempt, instructions, index, cpus.ranked, warm)
                arm.facts, arm.has_fresh_inputs = dict(warmup.facts or {}), self.timing.fresh_inputs
                arm.plan = warmup.found.script.plan(scripts) if warmup.found.script else None
                self._live[index] = RunningArm(arm, warmup.found)
        arms = self._live.values()
        self._needs_hooks = any(live.warm.needs_hooks for live in arms)
        self._cpu_is_shared = any(cpus.busy.intersection(live.arm.cpus) for live in arms)
        calibrations = {index: live.warm.calibration for index, live in self._live.items()}
        may_be_sliced = all(live.warm.may_be_sliced for live in arms)
        timing, starts_anew = self.timing, not runner.holds_the_workload
        if experiment.is_judged_by_seeds:  # the checks on shorter slices would repeat a seed
            may_be_sliced &= takes_long(calibrations.values())
        self.turns = TurnTaking(timing, calibrations, may_be_sliced, starts_anew)
        # Such a warm-up is a whole run, as long as any that is timed.
        self._seconds_spent = sum(w.finished - w.started for w in warmups) if starts_anew else 0
        judge = pkgutil.resolve_name(runner.judge)
        self._not_run = {
            index: lines_not_run(
                (experiment.arms[0], experiment.arms[index]), (warmups[0], warmups[index])
            )
            for index in experiment.candidates
            if not experiment.criteria.only_checks
        }
        self._judge: OutputsJudge = judge(attempt, self._experiment, self._live, self._needs_hooks)

    def records(self) -> list[TimedArm]:
        """Return each arm's record of its timed runs."""
        found = self._dropped | {index: live.record() for index, live in self._live.items()}
        return [
            replace(found[i], lines_not_run=self._not_run.get(i) or None) for i in sorted(found)
        ]

    @contextlib.contextmanager
    def _at_work(self, first_process: int) -> Iterator[None]:
        indices, seed = list(self._live), self._experiment.arms[0].seed
        self._start_orders = islice(balanced_orders(indices, seed), first_process, None)
        self._round_orders = balanced_orders(indices, seed + 1)
        with contextlib.ExitStack() as stack:
            for live in self._live.values():
                stack.enter_context(live.arm)
            stack.callback(self._judge.close)
            self._compare_the_arms()
            cards = {live.warm.gpu for live in self._live.values()}
            watches = {gpu: stack.enter_context(watching(gpu)) for gpu in cards}
            yield
        for live in self._live.values():
            if watch := watches[live.warm.gpu]:
                live.card_state = watch.state()

    def run(self) -> Stopping | None:
        """Time the arms until the experiment is done. None if no arm can run."""
        if not self._live:
            return None
        with self._at_work(0):
            criteria = self._experiment.criteria
            is_lost = criteria.skips_mismatches and self._mismatch(*self._live.values())
            return self._end_untimed() if criteria.only_checks or is_lost else self._time()

    def _end_untimed(self) -> Stopping:
        fault = Fault(Status.SKIPPED, "only its outputs were asked for")
        for index in list(self._live):
            self._dropped[index] = replace(self._live.pop(index).record(), fault=fault)
        return Stopping(0, ALPHA, StopReason.CHECKED)

    def _time(self) -> Stopping:
        timing, candidates = self.timing, len(self._experiment.candidates)
        least = max(timing.processes, timing.seeds)
        most = max(timing.max_processes, least) if candidates else least
        deadline = time.monotonic() + timing.max_seconds - self._seconds_spent
        if self._runner.finds_its_cut(self._experiment.arms[0]):
            # Start-ups may have eaten a short budget, and fewer processes could decide nothing.
            seconds = sum(
                live.warm.calibration.run_seconds + live.warm.calibration.overhead_seconds
                for live in self._live.values()
            )
            deadline = max(deadline, time.monotonic() + (least - 1) * seconds)

        def add_process(process: int) -> list[Pair] | None:
            started = time.monotonic()
            if (pairs := self._add_process(process)) is None:
                return None
            now = time.monotonic()
            left = min((most - process - 1) * (now - started), deadline - now)
            alpha = look_alpha(least, most, candidates) if pairs else 1
            log_progress(self._names, process + 1, pairs, alpha, left)
            return list(pairs.values())

        def sample() -> Stopping:
            budget = Budget(least, most, deadline - time.monotonic(), candidates)
            return sample_until_settled(
                add_process,
                budget,
                self._experiment.criteria,
                are_gates_decided=self._are_gates_decided,
            )

        stopping = self._in_settled_turns(sample)
        self._look_ahead()
        return stopping

    def _look_ahead(self) -> None:
        for index in self._experiment.candidates:
            baseline, live = self._live.get(0), self._live.get(index)
            if baseline and live and not self._mismatch(baseline, live):
                try:
                    live.slows_later = slows_after_the_cut(baseline, live, self._needs_hooks)
                except Failure as failure:
                    self._drop(index, failure)

    def _are_gates_decided(self, alpha: float) -> bool:
        limits, baseline = self._experiment.criteria.at_most or {}, self._live.get(0)
        if not (limits and baseline):
            return True
        return all(
            metrics.are_decided(limits, (baseline.processes, live.processes), alpha)
            for index, live in self._live.items()
            if index in self._experiment.candidates and not self._mismatch(baseline, live)
        )

    def run_one_seed(self, number: int) -> None:
        """Time one run of each arm, with the seed that comes `number` after the arm's own."""
        for live in self._live.values() if self._experiment.site else []:
            live.arm.job = number
        if self._live:
            with self._at_work(number):
                self._in_settled_turns(lambda: self._add_process(number))

    def _compare_the_arms(self) -> None:
        """Judge the outputs before anything is timed, since a mismatch needs little timing."""
        if not self._experiment.criteria.compares_values:
            return
        for index in self._experiment.candidates:
            if 0 in self._live and index in self._live:
                try:
                    self._live[index].against_baseline = self._judge.of_references(index)
                except Failure as failure:  # of a second run of the baseline
                    self._dropped[0] = TimedArm(*self._live.pop(0).arm.facts_and_fault(failure))

    def _in_settled_turns(self, sample: Callable[[], T]) -> T:
        arms, dropped = dict(self._live), dict(self._dropped)
        while True:
            self._live = {
                index: RunningArm(live.arm, live.warm, against_baseline=live.against_baseline)
                for index, live in arms.items()
            }
            self._dropped = dict(dropped)
            self._first_runs_count = self._has_a_new_fault = False
            next_seed = max((live.arm.seeds_used[-1] for live in arms.values()), default=0) + 1
            for live in arms.values():
                live.arm.next_fresh_seed = next_seed
            with contextlib.suppress(_TurnsChanged):
                return sample()

    def _check_the_turns(self) -> None:
        """A workload that reads a clock sees the time for which it was stopped."""
        criteria, found = self._experiment.criteria, (e.difference for e in self._live.values())
        differs = any(each and each.outputs == Outputs.DIFFER for each in found)
        differs &= not criteria.learning  # which is for scripts that do not repeat themselves
        may_go_on = differs and not criteria.compares_values
        if self.turns.change_after(differs or self._has_a_new_fault, may_go_on):
            raise _TurnsChanged

    def _drop(self, index: int, failure: Failure) -> None:
        live = self._live.pop(index)
        self._has_a_new_fault |= failure.is_the_workloads and failure.status is Status.FAILED
        self._dropped[index] = TimedArm(*live.arm.facts_and_fault(failure))

    def _add_process(self, process: int) -> dict[int, Pair] | None:
        """Time every arm in one more process. Returns the candidates that timing could decide."""
        rounds = self._runner.plan_rounds(
            self._experiment,
            {index: live.calibration for index, live in self._live.items()},
            frozenset(i for i, live in self._live.items() if live.warm.carryover.head_start),
            self._cpu_is_shared,
            is_sliced=self.turns.slice_seconds is not None,
        )
        if self.turns.is_settled and not self._first_runs_count:
            so_far = [(live.warm, live.processes) for live in self._live.values()]
            self._first_runs_count = self._runner.first_runs_count(self._experiment.timing, so_far)
        order = [index for index in next(self._start_orders) if index in self._live]
        processes = ProcessSet(
            process,
            self._experiment,
            self._attempt,
            self._live,
            self._drop,
            self.turns,
            rounds,
            self._first_runs_count,
            self._needs_hooks,
        )
        if self._experiment.timing.resident == "all":
            processes.time_together(order, lambda: next(self._round_orders))
        else:
            for index in order:
                processes.time_together([index], lambda: order)
        self._weigh()
        self._compare_fresh_outputs()
        for live in self._live.values():
            live.difference = self._judge.of_timed_runs(live)
        self._check_the_turns()
        loads = (live.processes[-1].load for live in self._live.values())
        self._cpu_is_shared |= any(e.on_its_cpus > _SHARED_CPU_LOAD * e.seconds for e in loads)
        if not self._live:
            return None
        baseline = self._live.get(0)
        return {
            index: (baseline.work, candidate.work)
            for index, candidate in self._live.items()
            if index in self._experiment.candidates
            and baseline
            and not self._mismatch(baseline, candidate)
        }

    def _weigh(self) -> None:
        if 0 in self._live and self._experiment.candidates:
            warm = [live.warm for live in self._live.values()]
            rounds = (live.processes[-1].samples for live in self._live.values())
            for samples in zip(*rounds, strict=True):
                self._runner.weigh(self._experiment.criteria, list(zip(warm, samples, strict=True)))

    def _compare_fresh_outputs(self) -> None:
        baseline = self._live.get(0)
        for live in self._live.values():
            if baseline and live.against_baseline and keeps_outputs(self._experiment):
                found = self._judge.of_fresh_samples(baseline, live)
                live.against_baseline = worst_of([live.against_baseline, *found])
        shutil.rmtree(self._attempt.passing_outputs, ignore_errors=True)

    def _mismatch(self, *pair: RunningArm) -> bool:
        """Whether the verdict is already lost."""
        criteria = self._experiment.criteria
        if criteria.times_mismatches or not criteria.compares_values:
            return False
        found = [each for live in pair for each in (live.difference, live.against_baseline)]
        return any(each and each.outputs == Outputs.DIFFER for each in found)


def measured(
    attempt: Attempt, instructions: Instructions, work: Callable[[Supervisor], Stopping | None]
) -> Measurement:
    """The record of what a supervisor times in `work`."""
    experiment, started = instructions.experiment, time.time()
    before = conditions(experiment)  # an edit while it runs is not what measured
    stopping = work(supervisor := Supervisor(attempt, instructions))
    return Measurement(
        before,
        fingerprint_for(experiment),
        node_id(),
        started,
        time.time(),
        stopping,
        supervisor.records(),
        supervisor.timing,
        supervisor.turns.slice_seconds,
    )
