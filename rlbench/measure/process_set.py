"""One fresh process of each arm: its first run, its rounds of samples, and its last readings."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import median

from rlbench.measure.arm_workers import ArmWorkers, RunningArm, Slicing
from rlbench.measure.calibration import SAMPLE_SECONDS, runs_for
from rlbench.measure.failure import Failure
from rlbench.measure.load import CpuCounters
from rlbench.measure.process import Worker
from rlbench.measure.readings import completed_readings, take_the_cold_compile
from rlbench.measure.runner import Rounds, runner_of
from rlbench.measure.turns import Round, TurnTaking
from rlbench.model.commands import Clock
from rlbench.model.folders import Attempt
from rlbench.model.metrics import COMPILE, STARTUP
from rlbench.model.observations import RunSummary
from rlbench.model.records import TimedProcess
from rlbench.model.specs import Experiment
from rlbench.store.records import write_record
from rlbench.worker import messages as m
from rlbench.worker.files import file_digest

_OF_A_START = STARTUP, COMPILE
_LEAST_SHARE = 0.5  # of a slice, for a quicker arm. Cold caches would show in a much shorter one.


def keeps_outputs(experiment: Experiment) -> bool:
    """A sample with a fresh seed has no reference, so it is held against the baseline's."""
    compares = bool(experiment.candidates) and experiment.criteria.compares_values
    return compares and experiment.timing.fresh_inputs


@dataclass
class ProcessSet:
    """It adds a process to each of the `live` arms, or has `drop` take the arm out of them."""

    number: int
    experiment: Experiment
    attempt: Attempt
    live: Mapping[int, RunningArm]
    drop: Callable[[int, Failure], None]
    turns: TurnTaking
    rounds: Rounds
    first_runs_count: bool  # as samples
    needs_hooks: bool
    _start: CpuCounters = field(init=False)

    def time_together(self, indices: Sequence[int], next_order: Callable[[], list[int]]) -> None:
        """Start these arms, and have them take their samples in turns."""
        arms = {index: self.live[index] for index in indices if index in self.live}
        with ArmWorkers(arms, self.drop, self.experiment.timing.timeout) as arm_workers:
            arm_workers.start(list(arms), self.needs_hooks)
            self._begin(arm_workers)
            self._sample(arm_workers, next_order)
            arm_workers.for_each(self._end, indices)

    def _begin(self, arm_workers: ArmWorkers) -> None:
        def seed_of(live: RunningArm) -> int:
            return self.experiment.seed_of(live.arm.index, self.number)

        def first_run(live: RunningArm) -> m.FirstRun:
            if seed_of(live) not in live.warm.references:
                return m.FirstRun()
            path = live.arm.workspace.path_for_workers(
                self.attempt.reference(live.arm.index, seed_of(live))
            )
            digest = live.warm.references[seed_of(live)].digest
            expected = m.Expected(path, digest, self.experiment.criteria.tolerance)
            return m.FirstRun(expected, live.warm.may_collect_garbage)

        def set_up(live: RunningArm, worker: Worker) -> None:
            built[live.arm.index] = live.arm.set_up(worker, seed_of(live))

        built: dict[int, m.Built] = {}
        order = list(arm_workers.workers)
        arm_workers.for_each(set_up, order)
        self._start = CpuCounters.now()
        slicing = self._slicing_of_first_runs()
        firsts = arm_workers.ask_all(first_run, order, slicing)
        for index, first in firsts.items():
            for metric in _OF_A_START if slicing and slicing.starts_together else ():
                first.run.readings.pop(metric, None)
            self._add_first_run(self.live[index], first.run, built[index].seconds)
            self.live[index].note_difference(first.difference)

    def _slicing_of_first_runs(self) -> Slicing | None:
        """Cut runs are brief, so one that trained on alone would let the machine's drift in."""
        if not (seconds := self.turns.slice_seconds):
            return None
        scripts = [live.warm.script for live in self.live.values()]
        if not all(each and each.is_cut and each.clock == Clock.LOOP for each in scripts):
            return Slicing(seconds)
        if not self.number:  # which times the start-ups, and finds each arm's pace
            return Slicing(seconds, waits_at_first_work=True)
        spent = {
            index: median(each.first_run.seconds for each in live.processes)
            for index, live in self.live.items()
        }
        shares = {i: max(each / max(spent.values()), _LEAST_SHARE) for i, each in spent.items()}
        return Slicing(seconds, True, self._may_start_together(), shares)

    def _may_start_together(self) -> bool:
        """A steady rate leaves the start out, but a gate may ask for that too."""
        experiment, arms = self.experiment, self.live.values()
        asked = {*(experiment.criteria.at_most or ()), *(experiment.measures or ())}
        runs = (live.processes[0].first_run.training for live in arms)
        have_room = all(len(live.arm.cpus) >= len(arms) for live in arms)
        return have_room and asked.isdisjoint(_OF_A_START) and all(e and e.steady for e in runs)

    def _add_first_run(self, live: RunningArm, run: RunSummary, setup: float) -> None:
        """Begin a process's record. With no `setup` in the worker, the run has its own start-up."""
        index, samples = live.arm.index, [run.sample] if self.first_runs_count else []
        process = TimedProcess(
            self.experiment.seed_of(index, self.number),
            samples,
            run.sample,
            setup or run.sample.untimed_seconds,
            readings=run.readings,
            health=run.health,
            course=None if self.number else run.course,
            is_clock_only=bool(live.arm.plan and live.arm.plan.is_clock_only),
        )
        live.processes.append(process)
        if run.episodes.steps:
            write_record(path := self.attempt.episodes(index, self.number), run.episodes)
            process.episodes_file = file_digest(path)

    def _sample(self, arm_workers: ArmWorkers, next_order: Callable[[], list[int]]) -> None:
        start = self._start if self.first_runs_count else CpuCounters.now()
        arm_workers.for_each(self._warm, list(arm_workers.workers))
        for _ in range(self.rounds.count - self.first_runs_count):
            taken = self.turns.round(functools.partial(self._take_round, arm_workers, next_order()))
            for index in taken.keys() & arm_workers.workers.keys():
                self.live[index].note_difference(taken[index].difference)
                self.live[index].processes[-1].samples.append(taken[index].sample)
        end = CpuCounters.now()
        for live in (self.live[index] for index in arm_workers.workers):
            live.processes[-1].load = end.others_since(start, live.arm.cpus)

    def _warm(self, live: RunningArm, worker: Worker) -> None:
        left = self.rounds.warm_runs[live.arm.index]
        at_once = runs_for(10 * SAMPLE_SECONDS, live.warm.calibration)
        while left > 0:  # in pieces, since the timeout is for one sample
            runs = replace(
                self.rounds.runs[live.arm.index], count=min(left, at_once), lead_in=False
            )
            left -= live.arm.take_sample(worker, m.TakeSample(runs)).sample.runs

    def _take_round(
        self,
        arm_workers: ArmWorkers,
        order: Sequence[int],
        slice_seconds: float | None,
        may_be_kept: bool,
    ) -> Round:
        def request(live: RunningArm) -> m.TakeSample:
            index, keep_in = live.arm.index, None
            if keeps_outputs(self.experiment) and may_be_kept:
                path = self.attempt.sample_outputs(index, len(live.processes[-1].samples))
                path.parent.mkdir(exist_ok=True)
                cap = self.experiment.criteria.kept_bytes // self.rounds.count
                keep_in = m.OutputsFile(live.arm.workspace.path_for_workers(path), cap)
            return live.arm.without_replays(
                m.TakeSample(self.rounds.runs[index], may_be_kept, keep_in)
            )

        return arm_workers.ask_all(
            request, order, Slicing(slice_seconds) if slice_seconds else None
        )

    def _end(self, live: RunningArm, worker: Worker) -> None:
        process = live.processes[-1]
        wants_parts = (
            len(live.processes) <= self.experiment.timing.processes or self.experiment.measures
        )
        if runner_of(live.arm.spec).has_parts and wants_parts:
            process.phases, of_calls = worker.ask(m.TimeParts(), live.arm.timeout)
            process.readings |= of_calls
        last = live.arm.finish(worker).process
        process.readings |= last.readings
        process.health = last.health or process.health
        live.arm.confirm_files(worker)
        if not any(sample.count for sample in process.samples):
            raise Failure(f"counts() reported 0 {live.warm.unit}, so there is no rate; mend it")
        process.readings = completed_readings(process, live.warm)
        if not live.arm.starts_cold:
            take_the_cold_compile(process, live.warm, is_first=len(live.processes) == 1)
