"""The integrity stage: each arm against its reference, and each candidate against the baseline."""

from dataclasses import dataclass, replace
from pathlib import Path

from rlbench.measure.arm_workspace import ArmWorkspace
from rlbench.measure.failure import Failure
from rlbench.measure.outputs import worst_of
from rlbench.measure.process import arguments_of, ask_once
from rlbench.model.codes import OutputRule, Outputs, Part, Side, StopReason
from rlbench.model.folders import Attempt
from rlbench.model.keys import key_of
from rlbench.model.observations import Difference, Repeatability
from rlbench.model.records import (
    Instructions,
    Integrity,
    Measurement,
    ParityCheck,
    TimedArm,
    Warmup,
    WarmupResult,
)
from rlbench.model.specs import Experiment
from rlbench.store.records import read_record, write_record
from rlbench.worker.messages import CheckTrace, StoredArrays


@dataclass(frozen=True)
class _MeasuredArm:
    index: int
    warm: WarmupResult
    timed: TimedArm


def run(output: Path) -> None:
    """Compare the outputs of an attempt's arms, check their parity, and record both."""
    attempt = Attempt(output.parent)
    experiment = read_record(attempt.instructions, Instructions).experiment
    arms: list[_MeasuredArm | None] = []
    measured = read_record(attempt.measure, Measurement)
    timed_arms, stopping = measured.arms, measured.stopping
    for index, timed in enumerate(timed_arms):
        warm = read_record(attempt.warmup(index), Warmup).found
        arms.append(_MeasuredArm(index, warm, timed) if warm and not timed.fault else None)
    pairs = [
        _against_baseline(experiment, arms[0], arm)
        if arms[0] and arm and arm.index in experiment.candidates
        else None
        for arm in arms
    ]
    if stopping and stopping.reason == StopReason.CHECKED:
        pairs = [each.against_baseline for each in timed_arms]
    integrity = Integrity(
        against_itself=[_against_itself(arm) if arm else None for arm in arms],
        against_baseline=pairs,
        parity=[_parity(attempt, experiment, arm) if arm else None for arm in arms],
    )
    write_record(output, integrity)


def _parity(attempt: Attempt, experiment: Experiment, arm: _MeasuredArm) -> ParityCheck | None:
    """Have the workload check the trace that it recorded after its warm-up."""
    if (sha256 := arm.warm.trace) is None:
        return None
    spec, log = experiment.arms[arm.index], attempt.worker_log(arm.index)

    def request(workspace: ArmWorkspace) -> CheckTrace:
        trace = StoredArrays(workspace.path_for_workers(attempt.trace(arm.index)), sha256)
        return CheckTrace(spec.target, arguments_of(spec), trace)

    try:
        checked = ask_once(spec, request, experiment.timing.timeout, log)
    except Failure as failure:
        return ParityCheck(failure.facts, failure.as_fault(log))
    return ParityCheck(checked.facts, found=checked.found)


def _against_itself(arm: _MeasuredArm) -> Repeatability:
    references = arm.warm.references
    digests = [references[seed].digest for seed in sorted(references)]
    if None in digests:
        uncovered = next(filter(None, (each.uncovered for each in references.values())), None)
        found = arm.timed.difference  # a script with no env still has its weights
        is_of_weights = found and (found.part or found.compared)
        return Repeatability(None, None, 0, found if is_of_weights else None, uncovered=uncovered)
    firsts, later, found = [], [], arm.timed.difference
    for process in (each for each in arm.timed.processes if each.seed in references):
        expected = references[process.seed].digest
        firsts.append(process.first_run.digest == expected)
        repeats = (
            s for s in process.samples if s.digest and s.run_seed is None and s != process.first_run
        )
        later += [sample.digest == expected for sample in repeats]
    is_clock_only = any(each.is_clock_only for each in arm.timed.processes)
    return Repeatability(
        digest=digests[0] if len(digests) == 1 else key_of(digests, 64),
        deterministic=found.outputs == Outputs.IDENTICAL if found else all(firsts + later),
        runs_checked=1 if is_clock_only else len(firsts + later),
        difference=found,
        first_runs_agree=all(firsts) and not (found and found.part is Part.WEIGHTS),
    )


def _against_baseline(
    experiment: Experiment, baseline: _MeasuredArm, candidate: _MeasuredArm
) -> Difference:
    if experiment.criteria.outputs == OutputRule.IGNORE:
        return Difference(Outputs.IGNORED)
    if experiment.criteria.learning:  # the analysis judges it, from the samples
        return Difference(Outputs.UNVERIFIED)
    own = [
        replace(found, within=side)
        for side, arm in ((Side.BASELINE, baseline), (Side.CANDIDATE, candidate))
        if (found := _against_itself(arm).difference)
    ]
    between = candidate.timed.against_baseline or Difference(Outputs.UNVERIFIED)
    worst = worst_of([*own, between])
    agree = worst.outputs in (Outputs.IDENTICAL, Outputs.CLOSE)
    if not (agree and between.compared and any(each.compared for each in own)):
        return worst
    # An arm that differs from itself only by rounding is no closer to the other than that.
    compared = replace(between.compared, timed_by_counts=True)
    return replace(
        between, outputs=worst.outputs, largest_error=worst.largest_error, compared=compared
    )
