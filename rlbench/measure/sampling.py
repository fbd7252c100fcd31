"""Arms take turns in fresh processes until their experiment is decided."""

import contextlib
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from rlbench.measure import fresh_outputs
from rlbench.measure.arm import Arm
from rlbench.measure.calibration import SAMPLE_SECONDS, runs_for
from rlbench.measure.failure import Failure
from rlbench.measure.load import Reading
from rlbench.measure.machine import survey_cpus
from rlbench.measure.process import Worker
from rlbench.measure.rounds import plan_rounds
from rlbench.model.codes import OutputRule, Outputs
from rlbench.model.estimates import Stopping
from rlbench.model.folders import Attempt
from rlbench.model.observations import Calibration, Difference
from rlbench.model.records import Instructions, TimedArm, TimedProcess, WarmArm, Warmup
from rlbench.stats.order import balanced_orders
from rlbench.stats.paired import Work
from rlbench.stats.stopping import Budget, Pair, sample_until_settled
from rlbench.store.records import read_record
from rlbench.worker import messages as m

_SHARED_CPU_LOAD = 0.25  # other programs' share of an arm's CPUs
_NOTICEABLE_WAIT_SECONDS = 0.05


def _worse(old: Difference | None, new: Difference | None) -> Difference | None:
    return new if new and (old is None or new.severity > old.severity) else old


@dataclass
class _LiveArm:
    """An arm that is being timed, and what it has produced so far."""

    arm: Arm
    warm: WarmArm
    processes: list[TimedProcess] = field(default_factory=list)
    difference: Difference | None = None  # the worst, between a run and the arm's reference
    against_baseline: Difference | None = None  # the worst, among runs with fresh seeds

    @property
    def work(self) -> list[Work]:
        return [process.work for process in self.processes]

    @property
    def calibration(self) -> Calibration:
        """At the pace of its last process, which unlike its warm-up ran beside the other arms."""
        samples = self.processes[-1].samples if self.processes else []
        if not samples:
            return self.warm.calibration
        seconds = sum(s.seconds for s in samples) / sum(s.runs for s in samples)
        return replace(self.warm.calibration, run_seconds=max(seconds, 1e-9))

    def note_difference(self, found: Difference | None) -> None:
        found = found and replace(found, process=len(self.processes) - 1)
        self.difference = _worse(self.difference, found)

    def record(self) -> TimedArm:
        facts, seeds = self.arm.facts, self.arm.seeds_used
        return TimedArm(facts, None, self.processes, self.difference, seeds, self.against_baseline)


def _name_the_wait(failure: Failure, seconds: float) -> None:
    if seconds >= _NOTICEABLE_WAIT_SECONDS and failure.is_the_workloads:
        failure.reason += (
            f" (it passed its warm-up, and was then kept waiting for up to {seconds:.2g} s while "
            "other arms ran; if something in it times out, set `resident: one` in `timing`)"
        )


class Supervisor:
    def __init__(self, attempt: Attempt, instructions: Instructions) -> None:
        self._attempt, self._experiment = attempt, instructions.experiment
        self._live: dict[int, _LiveArm] = {}
        self._dropped: dict[int, TimedArm] = {}
        cpus, indices = survey_cpus(), range(len(self._experiment.arms))
        warmups = [read_record(attempt.warmup(index), Warmup) for index in indices]
        baseline = warmups[0].found
        for index, warmup in enumerate(warmups):
            if warmup.found is None:
                self._dropped[index] = TimedArm(warmup.facts, warmup.fault)
            elif baseline and warmup.found.unit != baseline.unit:
                failure = Failure(
                    f"it counts {warmup.found.unit!r} but the baseline counts {baseline.unit!r}; "
                    "arms must have the same first key in counts()"
                )
                self._dropped[index] = TimedArm(warmup.facts, failure.as_fault(None))
            else:
                arm = Arm(attempt, instructions, index, cpus.ranked)
                arm.facts = dict(warmup.facts or {})
                self._live[index] = _LiveArm(arm, warmup.found)
        arms = self._live.values()
        self._reroutes = any(live.warm.needs_routes for live in arms)
        self._cpu_is_shared = any(cpus.busy.intersection(live.arm.cpus) for live in arms)
        for live in arms:
            live.arm.next_fresh_seed = max(other.warm.seeds_used[-1] for other in arms) + 1

    def records(self) -> list[TimedArm]:
        """By arm."""
        found = self._dropped | {index: live.record() for index, live in self._live.items()}
        return [found[index] for index in sorted(found)]

    def run(self) -> Stopping | None:
        if not self._live:
            return None
        experiment = self._experiment
        indices, seed = list(self._live), experiment.arms[0].seed
        self._start_orders = balanced_orders(indices, seed)
        self._round_orders = balanced_orders(indices, seed + 1)
        timing, criteria = experiment.timing, experiment.criteria
        candidates, least = len(experiment.arms) - 1, max(timing.processes, timing.seeds)
        most = max(timing.max_processes, least) if candidates else least
        budget = Budget(least, most, timing.max_seconds, candidates)
        return sample_until_settled(
            self._add_process, budget, criteria.threshold, criteria.require, criteria.margin
        )

    def _add_process(self, process: int) -> list[Pair] | None:
        """Time every arm in one more process. Returns the pairs that more timing could decide."""
        self._rounds = plan_rounds(
            self._experiment,
            {index: live.calibration for index, live in self._live.items()},
            frozenset(i for i, live in self._live.items() if live.warm.carryover.head_start),
            self._cpu_is_shared,
        )
        order = [index for index in next(self._start_orders) if index in self._live]
        if self._experiment.timing.resident == "all":
            self._time_together(order, process, lambda: next(self._round_orders))
        else:
            for index in order:
                self._time_together([index], process, lambda: order)
        self._compare_fresh_outputs()
        loads = (live.processes[-1].load for live in self._live.values())
        self._cpu_is_shared |= any(e.on_its_cpus > _SHARED_CPU_LOAD * e.seconds for e in loads)
        if not self._live:
            return None
        baseline = self._live.get(0)
        return [
            (baseline.work, candidate.work)
            for index, candidate in self._live.items()
            if index > 0 and baseline and not self._mismatch(baseline, candidate)
        ]

    @property
    def _keeps_outputs(self) -> bool:
        experiment = self._experiment
        compares = len(experiment.arms) > 1 and experiment.criteria.outputs != OutputRule.IGNORE
        return compares and experiment.timing.fresh_inputs

    def _compare_fresh_outputs(self) -> None:
        baseline, tolerance = self._live.get(0), self._experiment.criteria.tolerance
        for index, live in self._live.items():
            if index > 0 and baseline and self._keeps_outputs:
                pair = baseline.processes[-1], live.processes[-1]
                for found in fresh_outputs.differences(self._attempt, index, *pair, tolerance):
                    live.against_baseline = _worse(live.against_baseline, found)
        shutil.rmtree(self._attempt.passing_outputs, ignore_errors=True)

    def _mismatch(self, *pair: _LiveArm) -> bool:
        """Whether the verdict is already lost. Tolerances between arms wait for integrity."""
        rule = self._experiment.criteria.outputs
        if rule == OutputRule.IGNORE:
            return False
        found = [each for live in pair for each in (live.difference, live.against_baseline)]
        if any(each and each.outputs == Outputs.DIFFER for each in found):
            return True
        old, new = ([found.digest for found in live.warm.references.values()] for live in pair)
        return rule == OutputRule.IDENTICAL and old != new and None not in old + new

    def _time_together(
        self, indices: Sequence[int], process: int, next_order: Callable[[], list[int]]
    ) -> None:
        with contextlib.ExitStack() as stack:
            workers: dict[int, Worker] = {}

            @contextlib.contextmanager
            def guarded(index: int) -> Iterator[None]:
                """An arm that fails drops out, and the others go on."""
                try:
                    yield
                except Failure as failure:
                    if worker := workers.pop(index, None):
                        worker.close()
                        _name_the_wait(failure, worker.longest_wait)
                    arm = self._live.pop(index).arm
                    fault = failure.as_fault(arm.log)
                    self._dropped[index] = TimedArm(arm.facts_behind(failure), fault)

            def for_each(step: Callable[[_LiveArm, Worker], None], order: Sequence[int]) -> None:
                for index in order:
                    if worker := workers.get(index):
                        with guarded(index):
                            step(self._live[index], worker)
                            if len(workers) > 1:
                                worker.pause()

            for index in indices:
                with guarded(index):
                    worker = self._live[index].arm.start(False, self._reroutes)
                    workers[index] = stack.enter_context(worker)
            for_each(lambda live, worker: worker.wait_until_ready(), indices)
            for_each(lambda live, worker: self._begin(live, worker, process), indices)
            start = Reading.now()
            for_each(self._warm, indices)
            for _ in range(self._rounds.count):
                order = next_order()
                for_each(lambda live, worker: self._sample(live, worker, order), order)  # noqa: B023
            end = Reading.now()
            for live in (self._live[index] for index in workers):
                live.processes[-1].load = end.others_since(start, live.arm.cpus)
            for_each(self._end, indices)

    def _begin(self, live: _LiveArm, worker: Worker, process: int) -> None:
        arm = live.arm
        seeds = self._experiment.seeds(arm.index)
        seed = seeds[process % len(seeds)]
        arm.set_up(worker, seed)
        expected = m.Expected(
            str(self._attempt.reference(arm.index, seed).absolute()),
            live.warm.references[seed].digest,
            self._experiment.criteria.tolerance,
        )
        first = worker.ask(m.FirstRun(expected), arm.timeout)
        live.processes.append(TimedProcess(seed, [], first.sample))
        live.note_difference(first.difference)

    def _warm(self, live: _LiveArm, worker: Worker) -> None:
        left = self._rounds.warm_runs[live.arm.index]
        at_once = runs_for(10 * SAMPLE_SECONDS, live.warm.calibration)
        while left > 0:  # in pieces, since the timeout is for one sample
            runs = replace(
                self._rounds.runs[live.arm.index], count=min(left, at_once), lead_in=False
            )
            left -= live.arm.take_sample(worker, m.TakeSample(runs)).sample.runs

    def _sample(self, live: _LiveArm, worker: Worker, order: Sequence[int]) -> None:
        index, keep_in = live.arm.index, None
        if self._keeps_outputs:
            path = self._attempt.sample_outputs(index, len(live.processes[-1].samples))
            path.parent.mkdir(exist_ok=True)
            cap = self._experiment.criteria.kept_bytes // self._rounds.count
            keep_in = m.OutputsFile(str(path.absolute()), cap)
        taken = live.arm.take_sample(worker, m.TakeSample(self._rounds.runs[index], True, keep_in))
        live.note_difference(taken.difference)
        taken.sample.position = order.index(index)
        live.processes[-1].samples.append(taken.sample)

    def _end(self, live: _LiveArm, worker: Worker) -> None:
        process = live.processes[-1]
        if len(live.processes) <= self._experiment.timing.processes:
            process.parts = worker.ask(m.TimeParts(), live.arm.timeout)
        process.peaks = live.arm.finish(worker).peaks
        live.arm.confirm_files(worker)
        if not any(sample.count for sample in process.samples):
            raise Failure(f"counts() reported 0 {live.warm.unit}, so there is no rate")
