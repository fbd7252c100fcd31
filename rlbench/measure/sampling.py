"""Arms take turns in fresh processes until their experiment is decided."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from rlbench.measure.arm import Arm
from rlbench.measure.calibration import SAMPLE_SECONDS, runs_for
from rlbench.measure.failure import Failure
from rlbench.measure.load import Reading
from rlbench.measure.machine import ranked_cpus
from rlbench.measure.process import Worker
from rlbench.measure.rounds import plan_rounds
from rlbench.model.codes import OutputRule, Outputs
from rlbench.model.estimates import Stopping
from rlbench.model.folders import Attempt
from rlbench.model.observations import Difference
from rlbench.model.records import Instructions, TimedArm, TimedProcess, WarmArm, Warmup
from rlbench.stats.order import balanced_orders
from rlbench.stats.paired import Work
from rlbench.stats.stopping import Budget, Pair, sample_until_settled
from rlbench.store.records import read_record
from rlbench.worker import messages as m


@dataclass
class _LiveArm:
    """An arm that is being timed, and what it has produced so far."""

    arm: Arm
    warm: WarmArm
    processes: list[TimedProcess] = field(default_factory=list)
    difference: Difference | None = None  # the worst, between a run and the arm's reference

    @property
    def work(self) -> list[Work]:
        return [process.work for process in self.processes]

    def note_difference(self, found: Difference | None) -> None:
        if found and (self.difference is None or found.severity > self.difference.severity):
            self.difference = replace(found, process=len(self.processes) - 1)

    def take_sample(self, worker: Worker, runs: int, check: bool) -> m.Sampled:
        request = m.TakeSample(runs, self.warm.calibration.share_clock, check)
        return worker.ask(request, self.arm.timeout)

    def record(self) -> TimedArm:
        return TimedArm(self.arm.facts, None, self.processes, self.difference, self.arm.seeds_used)


class Supervisor:
    def __init__(self, attempt: Attempt, instructions: Instructions) -> None:
        self._attempt, self._experiment = attempt, instructions.experiment
        self._live: dict[int, _LiveArm] = {}
        self._dropped: dict[int, TimedArm] = {}
        cpus, indices = ranked_cpus(), range(len(self._experiment.arms))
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
                arm = Arm(attempt, instructions, index, cpus)
                arm.facts = dict(warmup.facts or {})
                self._live[index] = _LiveArm(arm, warmup.found)

    def records(self) -> list[TimedArm]:
        """By arm."""
        found = self._dropped | {index: live.record() for index, live in self._live.items()}
        return [found[index] for index in sorted(found)]

    def run(self) -> Stopping | None:
        if not self._live:
            return None
        experiment = self._experiment
        calibrations = {index: live.warm.calibration for index, live in self._live.items()}
        self._rounds = plan_rounds(experiment, calibrations)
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
        order = [index for index in next(self._start_orders) if index in self._live]
        if self._experiment.timing.resident == "all":
            self._time_together(order, process, lambda: next(self._round_orders))
        else:
            for index in order:
                self._time_together([index], process, lambda: order)
        if not self._live:
            return None
        baseline = self._live.get(0)
        return [
            (baseline.work, candidate.work)
            for index, candidate in self._live.items()
            if index > 0 and baseline and not self._mismatch(baseline, candidate)
        ]

    def _mismatch(self, *pair: _LiveArm) -> bool:
        """Whether the verdict is already lost. Tolerances between arms wait for integrity."""
        rule = self._experiment.criteria.outputs
        if rule == OutputRule.IGNORE:
            return False
        if any(live.difference and live.difference.outputs == Outputs.DIFFER for live in pair):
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
                    workers[index] = stack.enter_context(self._live[index].arm.start())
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
        arm.set_up(worker, seed, watch_files=False)
        expected = m.Expected(
            str(self._attempt.reference(arm.index, seed).absolute()),
            live.warm.references[seed].digest,
            self._experiment.criteria.tolerance,
        )
        first = worker.ask(m.FirstRun(expected), arm.timeout)
        live.processes.append(TimedProcess(seed, [], first.sample.digest))
        live.note_difference(first.difference)

    def _warm(self, live: _LiveArm, worker: Worker) -> None:
        left = self._rounds.warm_runs[live.arm.index]
        at_once = runs_for(10 * SAMPLE_SECONDS, live.warm.calibration)
        while left > 0:  # in pieces, since the timeout is for one sample
            left -= live.take_sample(worker, min(left, at_once), check=False).sample.runs

    def _sample(self, live: _LiveArm, worker: Worker, order: Sequence[int]) -> None:
        taken = live.take_sample(worker, self._rounds.runs[live.arm.index], check=True)
        live.note_difference(taken.difference)
        taken.sample.position = order.index(live.arm.index)
        live.processes[-1].samples.append(taken.sample)

    def _end(self, live: _LiveArm, worker: Worker) -> None:
        process = live.processes[-1]
        if len(live.processes) <= self._experiment.timing.processes:
            process.parts = worker.ask(m.TimeParts(), live.arm.timeout)
        process.peaks = live.arm.finish(worker).peaks
        live.arm.confirm_files(worker)
        if not any(sample.count for sample in process.samples):
            raise Failure(f"counts() reported 0 {live.warm.unit}, so there is no rate")
