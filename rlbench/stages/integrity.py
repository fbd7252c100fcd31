"""The integrity stage: each arm against its reference, and each candidate against the baseline."""

from dataclasses import dataclass, replace
from pathlib import Path

from rlbench.measure.arm_workspace import ArmWorkspace
from rlbench.measure.failure import Failure
from rlbench.measure.kept_outputs import between_references
from rlbench.measure.process import arguments_of, ask_once
from rlbench.model.codes import OutputRule, Outputs, Side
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
    for index, timed in enumerate(read_record(attempt.measure, Measurement).arms):
        warm = read_record(attempt.warmup(index), Warmup).found
        arms.append(_MeasuredArm(index, warm, timed) if warm and not timed.fault else None)
    pairs = [
        _against_baseline(attempt, experiment, arms[0], arm)
        if arms[0] and arm and arm.index in experiment.candidates
        else None
        for arm in arms
    ]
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
        return Repeatability(None, None, 0, None, uncovered=uncovered)
    firsts, later = [], []
    for process in (each for each in arm.timed.processes if each.seed in references):
        expected = references[process.seed].digest
        firsts.append(process.first_run.digest == expected)
        repeats = (
            s for s in process.samples if s.digest and s.run_seed is None and s != process.first_run
        )
        later += [sample.digest == expected for sample in repeats]
    return Repeatability(
        digest=digests[0] if len(digests) == 1 else key_of(digests, 64),
        deterministic=all(firsts + later) and arm.timed.difference is None,
        runs_checked=1
        if any(each.is_clock_only for each in arm.timed.processes)
        else len(firsts + later),
        difference=arm.timed.difference,
        first_runs_agree=all(firsts),
    )


def _against_baseline(
    attempt: Attempt, experiment: Experiment, baseline: _MeasuredArm, candidate: _MeasuredArm
) -> Difference:
    if experiment.criteria.outputs == OutputRule.IGNORE:
        return Difference(Outputs.IGNORED)
    if experiment.criteria.learning:  # the analysis judges it, from the samples
        return Difference(Outputs.UNVERIFIED)
    found = [
        replace(arm.timed.difference, within=side)
        for side, arm in ((Side.BASELINE, baseline), (Side.CANDIDATE, candidate))
        if arm.timed.difference and _against_itself(arm).digest
    ]
    found += between_references(
        attempt, experiment, {0: baseline.warm, candidate.index: candidate.warm}
    )
    found += filter(None, [candidate.timed.against_baseline])
    worst = max(found, key=lambda difference: difference.outputs.severity)
    if worst.outputs == Outputs.CLOSE:
        return max(found, key=lambda difference: difference.severity)
    return worst
