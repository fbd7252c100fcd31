"""Reads attempts into a suite's samples, and the manifest's notes on cases and comparisons."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean, median

from rlbench.analysis.doubts import leaves_work_queued
from rlbench.analysis.summarise import case_result
from rlbench.analysis.usage import Usage, digest_of
from rlbench.measure.runner import runner_of
from rlbench.model import metrics
from rlbench.model.built_in import version_of
from rlbench.model.codes import Doubt, Status, Turns
from rlbench.model.folders import Attempt
from rlbench.model.health import Health
from rlbench.model.manifest import (
    DIGEST_VERSION,
    FORMAT_VERSION,
    CaseNotes,
    ComparisonNotes,
    Header,
    Manifest,
    Seeds,
)
from rlbench.model.observations import Episodes, Process
from rlbench.model.records import (
    ColdStart,
    Integrity,
    Measurement,
    Profiles,
    TimedArm,
    TimedProcess,
    Warmup,
    WarmupResult,
)
from rlbench.model.results import MeasuredCase, Samples
from rlbench.model.specs import Case, Combination
from rlbench.plan.pins import untried_pins
from rlbench.stats.paired import rate
from rlbench.store.codec import with_valid_text
from rlbench.store.columns import column_names
from rlbench.store.records import read_record
from rlbench.worker.tracking.facts import library_versions

_AS_THE_WARMUP_FOUND = (
    *("unit", "metrics", "compile_cache", "first_run_compiled", "calibration", "carryover"),
    *("new_seeds", "emptied_caches", "borrowed"),
    *("device_name", "card_use", "numerics", "wished_for_a_gpu"),
)


def collect(
    combinations: Sequence[Combination], attempts: Mapping[str, Attempt], header: Header
) -> tuple[Manifest, Samples]:
    """Build a suite's manifest and samples from its `attempts`, which are keyed by experiment."""
    samples: Samples = {}
    cases: list[CaseNotes] = []
    comparisons, machines, usage = [], {}, Usage(header)
    for combination in combinations:
        attempt = attempts[combination.experiment.key]
        measured = with_valid_text(read_record(attempt.measure, Measurement))
        checked = read_record(attempt.integrity, Integrity)
        machines[measured.machine.id] = measured.machine
        profiles = read_record(attempt.profile, Profiles) if combination.profile else None
        first = len(cases)  # the baseline's place
        for case in combination.cases:
            warmup = read_record(attempt.warmup(case.index), Warmup)
            notes = _case_notes(combination, case, warmup, measured, checked)
            notes = replace(notes, profile=profiles.arms[case.index]) if profiles else notes
            processes, asked = measured.arms[case.index].processes, combination.experiment.measures
            samples[case.id] = [
                _as_stored(each, attempt.episodes(case.index, number), asked or [])
                for number, each in enumerate(processes)
            ]
            if case.index in combination.experiment.candidates:
                pins = combination.cases[0].pins, case.pins
                untried = untried_pins(*pins, cases[first].libraries, notes.libraries)
                notes = replace(notes, other_requirements=untried or None)
            elif Doubt.BACKGROUND_WORK not in combination.allow:  # a candidate gets a doubt
                notes = _failed_if_unfinished(notes, samples[case.id])
            cases.append(notes)
            spec, facts = combination.experiment.arms[case.index], measured.arms[case.index].facts
            usage.add(notes, spec, facts or {})
        if combination.is_comparison:
            comparisons.append(_comparison_notes(combination, measured, checked))

    seeds = [seed for notes in cases for seed in notes.seeds_used or []]
    limit, highest = header.config["seed_limit"], max(seeds, default=None)
    manifest = Manifest(
        **vars(header),
        columns=column_names(FORMAT_VERSION),
        machines=machines,
        libraries=_libraries(cases),
        seeds=Seeds(limit, min(seeds, default=None), highest, (highest or 0) >= limit),
        cases=cases,
        comparisons=comparisons,
        files=usage.files,
        environments=usage.environments or None,
    )
    return with_valid_text(manifest), samples


def _as_stored(process: TimedProcess, episodes: Path, asked: Sequence[str]) -> Process:
    """Keep what the tables hold of a process: of its readings, those compared or `asked` for."""
    kept = (*metrics.COMPARED, *(each for each in process.readings if each in asked))
    return Process(
        process.seed,
        process.samples,
        episodes=read_record(episodes, Episodes) if process.episodes_file else None,
        readings={
            metric: process.readings[metric] for metric in kept if metric in process.readings
        },
    )


def _libraries(cases: Sequence[CaseNotes]) -> dict[str, str]:
    versions: dict[str, set[str]] = {}
    for notes in cases:
        for name, version in notes.libraries.items():
            versions.setdefault(name, set()).add(version)
    return {name: ", ".join(sorted(versions[name])) for name in sorted(versions)}


def _failed_if_unfinished(notes: CaseNotes, processes: list[Process]) -> CaseNotes:
    case = case_result(notes, processes)
    if not (isinstance(case, MeasuredCase) and leaves_work_queued(case)):
        return notes
    reason = (
        "over a tenth of its work goes on after run() has returned, so it has no rate; make run() "
        "wait for its threads, child processes and JAX results, or set `allow: [background-work]`"
    )
    return replace(notes, status=Status.FAILED, reason=reason)


def _case_notes(
    combination: Combination, case: Case, warmup: Warmup, measured: Measurement, checked: Integrity
) -> CaseNotes:
    experiment, arm = combination.experiment, measured.arms[case.index]
    spec, facts, parity = experiment.arms[case.index], arm.facts or {}, checked.parity[case.index]
    notes = CaseNotes(
        case=case.id,
        benchmark=case.benchmark,
        arm=case.arm,
        comparison=combination.id if combination.is_comparison else None,
        peers=experiment.key.rpartition("-")[2] if experiment.are_peers else None,
        params=case.params,
        workload=spec.workload,
        workload_version=version_of(spec.workload),
        digest_version=DIGEST_VERSION,
        device=spec.device,
        threads=warmup.threads,
        cpus=warmup.cpus,
        tree=spec.revision,
        commit=case.commit,
        repeatable=spec.repeatable,
        timing=measured.timing,
        outputs=experiment.criteria.outputs,
        status=Status.OK,
        seeds_used=arm.seeds_used,
        card_state=arm.card_state,
        lines_not_run=arm.lines_not_run,
        slows_later=arm.slows_later,
        settings=warmup.settings,
        exported=warmup.exported or None,
        depended_on=digest_of(facts),
        integrity=checked.against_itself[case.index],
        parity=parity.found if parity else None,
        python=(facts.get("python:") or "").partition(" ")[0] or None,
        libraries=library_versions(facts),
        machine=measured.machine.id,
        node=measured.node,
        warmup_span=[warmup.started, warmup.finished],
        measure_span=[measured.started, measured.finished],
    )
    # A parity check that was skipped leaves the case measured, and unchecked.
    fault = arm.fault
    if parity and parity.fault and parity.fault.status.is_broken:
        fault = parity.fault
    notes = replace(notes, **vars(fault)) if fault else notes
    if not (warm := warmup.found):
        return notes
    notes = _with_readings(_with_warmup(notes, warm), warm, arm.processes)
    firsts = (ColdStart(each.setup_seconds, each.first_run.seconds) for each in arm.processes)
    if cold := warm.cold_start or next(firsts, None):
        notes = replace(notes, **vars(cold))
    if arm.processes:
        health = _health(arm, measured.machine.memory_gib * 2**30)
        notes = _with_processes(replace(notes, load=arm.load, health=health), arm.processes)
    return runner_of(spec).with_own_notes(notes, warm, arm.processes)


def _health(arm: TimedArm, memory_bytes: float) -> Health:
    """A busy machine can make one run slow down, but not every one in the same way."""
    found, first = [process.health for process in arm.processes], arm.processes[0]
    leak = found[0].leak if all(each.leak for each in found) else None
    if leak:
        per_second = leak.bytes_per_unit * rate(first.work)
        leak = replace(leak, seconds_left=max(memory_bytes - leak.resident, 0) / per_second)
    is_sure = all(each.slowing for each in found) and (found[1:] or not arm.load.was_disturbed)
    slowing = found[0].slowing if is_sure else None
    straggler = found[0].straggler if len({each.straggler for each in found}) == 1 else None
    return replace(found[0], leak=leak, slowing=slowing, straggler=straggler)


def _with_warmup(notes: CaseNotes, warm: WarmupResult) -> CaseNotes:
    corpus = [reference.corpus for reference in warm.references.values()]
    as_found = {name: getattr(warm, name) for name in _AS_THE_WARMUP_FOUND}
    return replace(notes, **as_found, crowd=warm.tree.crowd, corpus=corpus)


def _with_readings(
    notes: CaseNotes, warm: WarmupResult, processes: Sequence[TimedProcess]
) -> CaseNotes:
    by_process = [process.readings for process in processes] or [warm.readings]
    # Only a warm-up asks the driver, which also sees libraries that have no allocator of their own.
    on_the_device = int(warm.readings.get(metrics.PEAK_DEVICE_MEMORY, 0)) or None

    def values(metric: metrics.Metric) -> list[float]:
        return [each[metric] for each in by_process if metric in each]

    def peak(metric: metrics.Metric) -> int | None:
        return int(max(values(metric), default=0)) or None

    def usual(metric: metrics.Metric) -> float | None:
        return median(found) if (found := values(metric)) else None

    return replace(
        notes,
        peak_rss_bytes=peak(metrics.PEAK_RSS),
        peak_memory_bytes=peak(metrics.PEAK_MEMORY),
        peak_device_bytes=peak(metrics.PEAK_DEVICE_MEMORY) or on_the_device,
        call_seconds_median=usual(metrics.CALL_P50),
        call_seconds_p95=usual(metrics.CALL_P95),
    )


def _with_processes(notes: CaseNotes, processes: Sequence[TimedProcess]) -> CaseNotes:
    profiles = [process.phases for process in processes if process.phases]
    names = dict.fromkeys(name for profile in profiles for name in profile.inside)
    return replace(
        notes,
        episodes=any(process.episodes_file for process in processes) or None,
        warm_first_run_seconds=median(process.first_run.seconds for process in processes),
        outside_phases=fmean(profile.outside for profile in profiles) if profiles else None,
        phases={name: fmean(p.inside.get(name, 0.0) for p in profiles) for name in names} or None,
    )


def _comparison_notes(
    combination: Combination, measured: Measurement, checked: Integrity
) -> ComparisonNotes:
    baseline, *candidates = combination.cases
    return ComparisonNotes(
        comparison=combination.id,
        benchmark=combination.benchmark,
        params=combination.params,
        rules=combination.experiment.criteria,
        stopping=measured.stopping,
        baseline=baseline.id,
        candidates={case.id: checked.against_baseline[case.index] for case in candidates},
        allow=list(combination.allow) or None,
        turns=Turns.SLICES if measured.slice_seconds else Turns.RUNS,
        slice_seconds=measured.slice_seconds,
        target_return=combination.target_return,
    )
