"""Reasons to distrust a case's figures. warnings.txt.j2 says what to do about each."""

import math
from collections.abc import Iterator, Sequence
from statistics import median

from rlbench.analysis.doubts import MOST_LEFT_QUEUED, background_share, shares_queued_at_the_cut
from rlbench.analysis.trainings import has_no_update, in_every_run, is_cut_short, trainings_of
from rlbench.measure.runner import runner_of
from rlbench.model.codes import NewSeeds, OutputRule, Outputs, ParityStatus, Part, WarningCode
from rlbench.model.cut import UPDATES
from rlbench.model.health import Health
from rlbench.model.manifest import CaseNotes
from rlbench.model.observations import Load, Process
from rlbench.model.results import Finding, MeasuredCase

_NO_REPEAT_NEEDED = (OutputRule.IGNORE, OutputRule.LEARNING)
_CPU_SLACK = 1.15  # CPU time over wall time and CPUs; the two clocks are not read at one moment
_DRIFT = 1.2  # a process's last third over its first; less is within a shared machine's noise
_IDLE_GPU = 0.01  # of the time; NVML counts in whole percents
_WIDE_INTERVAL = 2.0  # high over low
_THROTTLED_SHARE = 0.01  # of the wall time


def warnings_for(case: MeasuredCase) -> Iterator[Finding]:
    """Yield every reason that the samples and notes of a case give to distrust its rate."""
    runner = runner_of(case.notes)
    return filter(None, (runner.adapted(warning, case) for warning in _symptoms(case)))


def _symptoms(case: MeasuredCase) -> Iterator[Finding]:
    notes, rate = case.notes, case.rate
    if notes.calibration and notes.calibration.steady is False:
        yield Finding(WarningCode.UNSTEADY)
    if drift := _drift(case.processes):
        yield Finding(WarningCode.DRIFT, drift)
    if notes.health and (slowing := notes.health.slowing):
        yield Finding(WarningCode.SLOWS_DOWN, slowing.last, slowing.first, case.unit)
    if notes.health and (leak := notes.health.leak):
        is_cut = any(run.is_cut for run in trainings_of(case))
        yield Finding(WarningCode.MEMORY_GROWS, limit=is_cut, about=case.unit, leak=leak)
    if any(sample.compiles for process in case.processes for sample in process.samples):
        yield Finding(WarningCode.COMPILED)
    cpus = notes.cpus or notes.threads
    if case.cpu_per_wall > cpus * _CPU_SLACK:
        yield Finding(WarningCode.CPU_ABOVE_THREADS, case.cpu_per_wall, cpus)
    if notes.crowd:
        yield Finding(WarningCode.TOO_FEW_CPUS, notes.crowd, cpus)
    if notes.load:
        yield from _of_the_cpus(notes.load, cpus)
    if background_share(case) > MOST_LEFT_QUEUED:
        yield Finding(WarningCode.BACKGROUND_WORK)
    if notes.new_seeds == NewSeeds.SLOWER:
        yield Finding(WarningCode.FRESH_INPUTS)
    if notes.emptied_caches:
        yield Finding(WarningCode.EMPTIED_CACHES, about=", ".join(notes.emptied_caches))
    if rate.low is None or rate.high is None:
        yield Finding(WarningCode.ONE_PROCESS)
    elif rate.high > _WIDE_INTERVAL * rate.low and not notes.comparison:
        yield Finding(WarningCode.WIDE_INTERVAL)
    if case.parity == ParityStatus.DIFFERS:
        yield Finding(WarningCode.OTHER_TASK)
    if code := _repeatability(case):
        found, is_a_member = case.integrity.difference, code == WarningCode.UNREPEATABLE_MEMBER
        atol = found.covering_atol if found else None
        about = found.path if found and is_a_member else case.integrity.uncovered
        yield Finding(code, limit=atol, about=about)
    yield from _of_the_training(case)
    yield from _of_the_gpu(notes)


def _of_the_training(case: MeasuredCase) -> Iterator[Finding]:
    notes, health = case.notes, case.notes.health or Health()
    if health.ranks and health.straggler is not None:
        share = health.ranks[health.straggler].holding_up
        yield Finding(WarningCode.STRAGGLER, share, about=str(health.straggler))
    if found := health.recompiles:
        yield Finding(WarningCode.RECOMPILES, found.times, about=found.function)
    if notes.rewards_unseen:
        yield Finding(WarningCode.REWARDS_UNSEEN, about=notes.rewards_unseen)
    if notes.unsupported:
        yield Finding(WarningCode.UNSUPPORTED_LIBRARY, about=notes.unsupported)
    if notes.mostly_unseen:
        yield Finding(WarningCode.MOSTLY_UNSEEN)
    unseen = notes.mostly_unseen or not any(run.seen_steps for run in trainings_of(case))
    if unseen and (classes := case.notes.classes_that_step):
        yield Finding(WarningCode.UNNAMED_ENV, about=" ".join(classes))
    if in_every_run(case, lambda run: run.given_steps):
        run = trainings_of(case)[0]
        yield Finding(WarningCode.COUNT_DISAGREES, run.given_steps, run.seen_steps)
    if case.notes.comparison is None:  # an arm's are doubts
        if is_cut_short(case):
            yield Finding(WarningCode.CUT_SHORT, about=UPDATES if has_no_update(case) else None)
        if min(shares_queued_at_the_cut(case)) > MOST_LEFT_QUEUED:
            yield Finding(WarningCode.QUEUED_AT_THE_CUT)


def _of_the_cpus(load: Load, cpus: int) -> Iterator[Finding]:
    if load.was_disturbed:
        yield Finding(WarningCode.LOAD)
    if load.shared_cores:
        yield Finding(WarningCode.SHARED_CORES, cpus, load.shared_cores)
    if load.throttled and load.throttled > _THROTTLED_SHARE * load.seconds:
        yield Finding(WarningCode.CPU_THROTTLED, limit=load.quota)


def _of_the_gpu(notes: CaseNotes) -> Iterator[Finding]:
    if notes.wished_for_a_gpu and "device" not in notes.params:
        yield Finding(WarningCode.GPU_HIDDEN)
    if notes.card_use and notes.card_use.busy is not None and notes.card_use.busy < _IDLE_GPU:
        yield Finding(WarningCode.GPU_IDLE, limit=_IDLE_GPU)
    if state := notes.card_state:
        for reason in state.throttled:
            yield Finding(WarningCode.GPU_THROTTLED, about=reason)
        if state.other_processes:
            yield Finding(WarningCode.GPU_SHARED, state.other_processes)


def _drift(processes: Sequence[Process]) -> float | None:
    """The last third's time over the first third's, if every process moved far the same way."""
    ratios = []
    for process in processes:
        third = len(process.samples) // 3
        if third < 2:
            return None
        seconds = [sample.seconds_per_run for sample in process.samples]
        ratios.append(median(seconds[-third:]) / median(seconds[:third]))
    if min(ratios) > _DRIFT or max(ratios) < 1 / _DRIFT:
        return math.exp(median(map(math.log, ratios)))
    return None


def _repeatability(case: MeasuredCase) -> WarningCode | None:
    integrity = case.integrity
    within_tolerance = integrity.difference and integrity.difference.outputs == Outputs.CLOSE
    if case.notes.outputs in _NO_REPEAT_NEEDED or within_tolerance or integrity.deterministic:
        return None
    if integrity.deterministic is None:
        return WarningCode.UNCOVERED_OUTPUTS if integrity.uncovered else WarningCode.NO_OUTPUTS
    if (found := integrity.difference) and found.part == Part.MEMBER and found.elements == 1:
        return WarningCode.UNREPEATABLE_MEMBER
    if integrity.first_runs_agree:
        return WarningCode.STATE_CARRIES_OVER
    is_on_the_cpu = case.notes.device == "cpu"
    return WarningCode.UNREPEATABLE if is_on_the_cpu else WarningCode.UNREPEATABLE_ON_GPU
