"""Reads attempts into the samples table and the manifest's notes on cases and comparisons."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from statistics import fmean, median
from typing import Any

from rlbench.records import Record, read_record
from rlbench.specs import Attempt, Case, Entry
from rlbench.tables.results import Results, Row
from rlbench.tables.schemas import FORMAT_VERSION
from rlbench.tables.summarise import summarise
from rlbench.worker.facts import library_versions

_FROM_WARMUP = (
    *("unit", "metrics", "setup_seconds", "first_run_seconds", "compile_cache", "calibration"),
    *("device_name", "settings"),
)


def collect(entries: Sequence[Entry], attempts: Mapping[str, Attempt], header: Record) -> Results:
    """`attempts` is by job key; `header` opens the manifest."""
    samples: list[Row] = []
    cases, comparisons, machines = [], [], {}
    for entry in entries:
        attempt = attempts[entry.job.key]
        measured, checked = read_record(attempt.measure), read_record(attempt.integrity)
        machines[measured["machine"]["id"]] = measured["machine"]
        for case in entry.cases:
            warmup = read_record(attempt.warmup(case.index))
            cases.append(_case_notes(entry, case, warmup, measured, checked))
            samples += _samples(entry, case, measured["arms"][case.index])
        if entry.is_comparison:
            comparisons.append(_comparison_notes(entry, measured, checked))

    seeds = [seed for case in cases for seed in case["seeds_used"] or []]
    limit = header["config"]["seed_limit"]
    libraries: dict[str, set[str]] = {}
    for notes in cases:
        for name, version in notes["libraries"].items():
            libraries.setdefault(name, set()).add(version)
    manifest = {
        "format_version": FORMAT_VERSION,
        **header,
        "machines": machines,
        "libraries": {name: ", ".join(sorted(libraries[name])) for name in sorted(libraries)},
        "seeds": {
            "limit": limit,
            "lowest_used": min(seeds, default=None),
            "highest_used": max(seeds, default=None),
            "reserved_seeds_used": any(seed >= limit for seed in seeds),
        },
        "cases": cases,
        "comparisons": comparisons,
    }
    return summarise(manifest, samples)


def _case_notes(
    entry: Entry, case: Case, warmup: Record, measured: Record, checked: Record
) -> Record:
    subject, arm = entry.job.arms[case.index], measured["arms"][case.index]
    facts, parity = arm["facts"] or {}, checked["parity"][case.index] or {"status": "ok"}
    outcome = {**arm, **parity} if parity["status"] in ("failed", "timeout") else arm

    def peak(key: str) -> Any:
        return max(
            filter(None, (process[key] for process in arm.get("processes", []))), default=None
        )

    return {
        "case": case.id,
        "benchmark": case.benchmark,
        "arm": case.arm,
        "comparison": entry.id if entry.is_comparison else None,
        "params": case.params,
        "workload": subject.workload,
        "device": subject.device,
        "threads": warmup["threads"],
        "tree": subject.revision,
        "repeatable": subject.repeatable,
        "timing": asdict(entry.job.timing),
        "outputs": entry.job.rules.outputs,
        **{key: outcome.get(key) for key in ("status", "reason", "log", "log_tail", "seeds_used")},
        **{key: warmup.get(key) for key in _FROM_WARMUP},
        "corpus": [reference["corpus"] for reference in warmup.get("references", {}).values()],
        "peak_rss_bytes": peak("peak_rss_bytes"),
        "peak_device_bytes": peak("peak_device_bytes"),
        **_parts(arm.get("processes", [])),
        "integrity": checked["arms"][case.index],
        "parity": parity.get("found"),
        "python": (facts.get("python:") or "").partition(" ")[0] or None,
        "libraries": library_versions(facts),
        "machine": measured["machine"]["id"],
        "node": measured["node"],
        "load": _load(arm.get("processes", [])),
        "warmup_span": [warmup["started"], warmup["finished"]],
        "measure_span": [measured["started"], measured["finished"]],
    }


def _load(processes: Sequence[Record]) -> Record | None:
    """The wall time of the timing, and the seconds per CPU that other programs took of it."""
    loads = [process["load"] for process in processes]
    return {key: round(sum(load[key] for load in loads), 3) for key in loads[0]} if loads else None


def _parts(processes: Sequence[Record]) -> Record:
    """The passes of `calls` and `profile`, over the processes that made them."""
    found: Record = {}
    for key, centre in (
        ("call_seconds_median", median),
        ("call_seconds_p95", median),
        ("outside_phases", fmean),
    ):
        values = [process[key] for process in processes if key in process]
        found[key] = centre(values) if values else None
    profiles = [process["phases"] for process in processes if "phases" in process]
    names = dict.fromkeys(name for profile in profiles for name in profile)
    phases = {name: fmean(profile.get(name, 0.0) for profile in profiles) for name in names}
    return {**found, "phases": phases or None}


def _comparison_notes(entry: Entry, measured: Record, checked: Record) -> Record:
    baseline, *candidates = entry.cases
    return {
        "comparison": entry.id,
        "benchmark": entry.benchmark,
        "params": entry.params,
        "rules": asdict(entry.job.rules),
        "stopping": measured["stopping"],
        "baseline": baseline.id,
        "candidates": {case.id: checked["pairs"][case.index] for case in candidates},
    }


def _samples(entry: Entry, case: Case, arm: Record) -> Iterator[Row]:
    for process_number, process in enumerate(arm.get("processes", [])):
        for round_number, sample in enumerate(process["samples"]):
            yield {
                **sample,
                "case": case.id,
                "comparison": entry.id if entry.is_comparison else None,
                "process": process_number,
                "round": round_number,
                "seed": process["seed"],
                "count": float(next(iter(sample["counts"].values()))),
                "counts": json.dumps(sample["counts"]),
            }
