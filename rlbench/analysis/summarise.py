"""Rates and verdicts, from the samples and the manifest alone."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np

from rlbench.analysis.curves import arrival
from rlbench.analysis.doubts import doubts_about
from rlbench.analysis.metrics import estimates_of, ratios_between
from rlbench.analysis.trainings import (
    compile_costs,
    doubts_about_training,
    is_slowing,
    one_off_costs,
    steady_parts,
)
from rlbench.analysis.warnings import warnings_for
from rlbench.model.codes import Doubt, Gate, Outputs, Status, StopReason, Verdict
from rlbench.model.estimates import Speedup
from rlbench.model.manifest import CaseNotes, ComparisonNotes, Manifest
from rlbench.model.observations import Process
from rlbench.model.results import (
    CaseResult,
    Comparison,
    Finding,
    MeasuredCase,
    Results,
    RunTimes,
    Samples,
    Severity,
)
from rlbench.stats import learning, paired
from rlbench.stats.intervals import geometric_estimate

_WORK_TOLERANCE = 1e-9


def summarise(manifest: Manifest, samples: Samples) -> Results:
    """Every case's rate and every comparison's verdict."""
    cases = {
        notes.case: case_result(notes, samples.get(notes.case, [])) for notes in manifest.cases
    }
    comparisons = [
        _comparison(notes, cases[notes.baseline], cases[candidate], manifest.analysis_version)
        for notes in manifest.comparisons
        for candidate in notes.candidates
    ]
    return Results(manifest, list(cases.values()), comparisons)


def case_result(notes: CaseNotes, processes: list[Process]) -> CaseResult:
    """Build a case's result, with its rate and its warnings if it was measured."""
    if notes.status != Status.OK:
        return CaseResult(notes, processes)
    if notes.unit is None or notes.integrity is None:
        raise ValueError(f"{notes.case} is ok, but has no unit or no integrity check")
    samples = [sample for process in processes for sample in process.samples]
    runs = sum(sample.runs for sample in samples)
    counts: Counter[str] = Counter()
    for sample in samples:
        counts.update(sample.counts)
    per_run = np.array([sample.seconds_per_run for sample in samples])
    cpu_seconds = math.fsum(sample.cpu_seconds for sample in samples)
    case = MeasuredCase(
        notes,
        processes,
        unit=notes.unit,
        rate=geometric_estimate([paired.rate(process.work) for process in processes]),
        counts={name: count / runs for name, count in counts.items()},
        count=sum(sample.count for sample in samples) / runs,
        seconds=RunTimes(
            median=float(np.median(per_run)),
            mean=math.fsum(sample.seconds for sample in samples) / runs,
            std=float(per_run.std(ddof=1)) if len(samples) > 1 else None,
            p95=float(np.percentile(per_run, 95)),
            max=float(per_run.max()),
        ),
        cpu_per_wall=cpu_seconds / math.fsum(sample.cpu_wall_seconds for sample in samples),
        integrity=notes.integrity,
        metrics=estimates_of(processes),
    )
    return replace(case, findings=list(warnings_for(case)))


def _work_per_run(case: CaseResult) -> list[float]:
    return [
        sum(s.total for s in process.samples) / sum(s.runs for s in process.samples)
        for process in case.processes
    ]


def _comparison(
    notes: ComparisonNotes, baseline: CaseResult, candidate: CaseResult, version: int
) -> Comparison:
    rules, difference = notes.rules, notes.candidates[candidate.id]
    outputs = difference.outputs if difference else Outputs.UNVERIFIED
    has_a_gate = bool(rules.require or rules.at_most)
    if notes.stopping and notes.stopping.reason == StopReason.UNCHANGED:
        holds = rules.require != Gate.FASTER and min((rules.at_most or {"": 1}).values()) >= 1
        passed = holds if has_a_gate else None
        same = Outputs.IDENTICAL, Verdict.SAME, passed, Speedup(1.0, 1.0, 1.0)
        return Comparison(notes, baseline, candidate, *same, speed_passed=holds)
    if rules.only_checks or (notes.stopping and notes.stopping.reason == StopReason.CHECKED):
        verdict = Verdict.MISMATCH if outputs == Outputs.DIFFER else Verdict.UNMEASURED
        return Comparison(notes, baseline, candidate, outputs, verdict, None, None, difference)
    if not (
        notes.stopping
        and isinstance(baseline, MeasuredCase)
        and isinstance(candidate, MeasuredCase)
    ):
        passed = False if has_a_gate else None
        return Comparison(notes, baseline, candidate, outputs, Verdict.UNMEASURED, passed)

    learned = arrivals = None
    if rules.learning:
        runs = baseline.processes, candidate.processes
        learned = learning.judge(*runs, rules.learning, len(notes.candidates), version)
    if learned:
        outputs, difference = learned.outputs, None
    if (target := notes.target_return) is not None:
        arrivals = arrival(baseline, target), arrival(candidate, target)
    alpha = notes.stopping.alpha
    old, new = ([each.compared_work for each in arm.processes] for arm in (baseline, candidate))
    speedup = paired.speedup(old, new, alpha)
    verdict = paired.verdict(speedup, outputs, rules.threshold, rules.same_within)
    passed = needed = None
    undecided = paired.is_undecided(verdict, outputs, speedup, rules)
    if rules.require:
        passed = paired.passes(rules.require, verdict, outputs, speedup.low, rules.margin)
        passed = passed or bool(undecided and rules.passes_undecided)
    found = doubts_about(baseline, candidate, speedup, verdict, passed, rules.margin)
    if verdict != Verdict.MISMATCH:
        found += doubts_about_training((baseline, candidate), difference, speedup, rules.threshold)
    findings = [
        Finding(code, severity=Severity.WARNING if code in (notes.allow or ()) else Severity.DOUBT)
        for code in found
    ]
    doubts = {each.code for each in findings if each.severity is Severity.DOUBT}
    if rules.require == Gate.NOT_SLOWER:  # which would fail most changes to a training's end
        doubts.discard(Doubt.CHANGE_NOT_RUN)
    if difference and difference.note and outputs == Outputs.UNVERIFIED:
        findings.append(Finding(difference.note, about=difference.path, severity=Severity.OBSTACLE))
    if verdict == Verdict.INCONCLUSIVE:
        needed = paired.processes_to_decide(speedup, rules.threshold, alpha)
    ratios = ratios_between(baseline, candidate, rules, alpha)
    speed_passed = passed and not doubts
    gates = [e for e in (speed_passed, *(each.passed for each in ratios.values())) if e is not None]
    same_work = np.allclose(_work_per_run(baseline), _work_per_run(candidate), _WORK_TOLERANCE, 0)
    return Comparison(
        notes,
        baseline,
        candidate,
        outputs,
        verdict,
        all(gates) and verdict != Verdict.MISMATCH if has_a_gate else None,
        metrics=ratios,
        speed_passed=speed_passed,
        speedup=speedup,
        difference=difference,
        same_work=bool(same_work),
        processes_to_decide=needed,
        findings=findings,
        is_undecided=undecided,
        learning=learned,
        arrivals=arrivals,
        is_of_steady_rates=bool(steady_parts(baseline) and steady_parts(candidate)),
        one_off=one_off_costs(baseline, candidate, speedup),
        is_slowing=is_slowing(baseline, candidate),
        compiling=compile_costs(baseline, candidate, speedup),
    )
