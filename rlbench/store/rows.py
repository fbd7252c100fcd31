"""Results as the rows of the tables, and samples back from theirs."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields, replace
from typing import Any

from rlbench.model.codes import Side
from rlbench.model.manifest import CaseNotes, Manifest
from rlbench.model.metrics import COMPILE, SHUTDOWN, STARTUP, Readings, metric_named
from rlbench.model.observations import Difference, Process, Sample
from rlbench.model.profiles import Function
from rlbench.model.results import (
    CaseResult,
    Comparison,
    Finding,
    MeasuredCase,
    Results,
    Samples,
)
from rlbench.model.timeline import Training
from rlbench.store.codec import from_json, from_plain, to_json
from rlbench.store.columns import COLUMNS

Row = dict[str, Any]
Sentence = Callable[[Finding], str]


def _in_columns(manifest: Manifest, table: str, rows: Iterable[Row]) -> Iterator[Row]:
    """Keep only the columns that the folder has."""
    return ({name: row.get(name) for name in manifest.columns[table]} for row in rows)


def sample_rows(manifest: Manifest, samples: Samples) -> Iterator[Row]:
    """The rows of the samples table."""
    return _in_columns(manifest, "samples", _sample_rows(manifest, samples))


# The columns that hold a field of a Sample as it is, with that field's name.
_SAMPLE_FIELDS = {f.name: f.name for f in fields(Sample) if f.name in COLUMNS["samples"]}
_SAMPLE_FIELDS |= {"judged_count": "work", "judged_seconds": "work_seconds"}
del _SAMPLE_FIELDS["counts"]


def _sample_rows(manifest: Manifest, samples: Samples) -> Iterator[Row]:
    for notes in manifest.cases:
        for number, process in enumerate(samples.get(notes.case, [])):
            for round_number, sample in enumerate(process.samples):
                readings = None if round_number else process.readings or None
                yield {column: getattr(sample, name) for column, name in _SAMPLE_FIELDS.items()} | {
                    "case": notes.case,
                    "comparison": notes.comparison,
                    "process": number,
                    "round": round_number,
                    "seed": process.seed,
                    "count": sample.count,
                    "counts": to_json(sample.counts),
                    "of_the_timeline": sample.training and to_json(sample.training),
                    "readings": readings and to_json(readings),
                }


def samples_from(rows: Iterable[Row]) -> Samples:
    """The samples of each case, by process, from the rows of the samples table."""
    found: dict[str, dict[int, Process]] = {}
    for row in rows:
        stored = {name: row[column] for column, name in _SAMPLE_FIELDS.items() if column in row}
        sample = Sample(**stored, counts=from_json(row["counts"]))
        if training := row.get("of_the_timeline"):
            sample.training = from_plain(from_json(training), Training)
        processes = found.setdefault(row["case"], {})
        process = processes.setdefault(row["process"], Process(row["seed"], []))
        if row.get("readings") and not process.samples:
            process.readings = from_plain(from_json(row["readings"]), Readings)
        process.samples.append(sample)
    return {case: list(processes.values()) for case, processes in found.items()}


# The summary's columns that repeat a field of the case's notes.
_FROM_THE_NOTES = {f.name for f in fields(CaseNotes)} & COLUMNS["summary"].keys()
_FROM_THE_NOTES -= {"params", "phases", "parity", "metrics"}


def _summary_row(case: CaseResult, sentence: Sentence) -> Row:
    notes = case.notes
    row: Row = {name: getattr(notes, name) for name in _FROM_THE_NOTES} | {
        "params": to_json(notes.params),
        "phases": notes.phases and to_json(notes.phases),
        "samples": case.sample_count,
        "processes": len(case.processes),
        "parity": case.parity,
        "warnings": to_json([sentence(warning) for warning in case.findings]),
        "warning_codes": to_json([warning.code for warning in case.findings]),
    }
    if isinstance(case, MeasuredCase):
        row |= {
            "counts": to_json(case.counts),
            "metrics": to_json(notes.metrics),
            "per_second": case.rate.value,
            "per_second_low": case.rate.low,
            "per_second_high": case.rate.high,
            **{f"seconds_{name}": value for name, value in vars(case.seconds).items()},
            "cpu_per_wall": case.cpu_per_wall,
            "device_busy": notes.card_use.busy if notes.card_use else None,
            "joules_per_unit": case.joules_per_unit,
            **{
                f"{m}_seconds": case.metrics[m].value
                for m in (STARTUP, COMPILE, SHUTDOWN)
                if m in case.metrics
            },
            "digest": case.integrity.digest,
            "deterministic": case.integrity.deterministic,
        }
    return row


def _comparison_row(comparison: Comparison) -> Row:
    notes, speedup, difference = comparison.notes, comparison.speedup, comparison.difference
    row: Row = {
        "comparison": notes.comparison,
        "benchmark": notes.benchmark,
        "params": to_json(notes.params),
        "baseline": comparison.baseline.notes.arm,
        "candidate": comparison.candidate.notes.arm,
        "baseline_case": comparison.baseline.id,
        "candidate_case": comparison.candidate.id,
        "threshold": notes.rules.threshold,
        "require": notes.rules.require,
        "margin": notes.rules.margin,
        "outputs": comparison.outputs,
        "verdict": comparison.verdict,
        "accepted": comparison.accepted,
        "passed": comparison.passed,
        "processes_to_decide": comparison.processes_to_decide,
        "same_work": comparison.same_work,
        "turns": notes.turns,
        "doubts": to_json(comparison.doubts),
        "waived": to_json(comparison.waived),
        "learning": comparison.learning and to_json(comparison.learning),
    }
    if comparison.arrivals:
        sides = dict(zip(Side, comparison.arrivals, strict=True))
        row["target"] = to_json({"return": notes.target_return, **sides})
    if difference:
        compared, difference = difference.compared, replace(difference, compared=None, errors=None)
        says_more = difference != Difference(difference.outputs)
        row["difference"] = to_json(difference) if says_more else None
        row["outputs_compared"] = compared and to_json(compared)
    if speedup and notes.stopping:
        row |= {
            "speedup": speedup.value,
            "low": speedup.low,
            "high": speedup.high,
            "median_speedup": speedup.median,
            "alpha": notes.stopping.alpha,
            "processes": len(comparison.candidate.processes),
            "stopped": notes.stopping.reason,
        }
    return row


def _metric_rows(results: Results) -> Iterator[Row]:
    ratios = {comparison.candidate: comparison.metrics for comparison in results.comparisons}
    for case in (each for each in results.cases if isinstance(each, MeasuredCase)):
        for name in {**case.metrics, **ratios.get(case, {})}:
            metric, found = metric_named(name), ratios.get(case, {}).get(name)
            unit = f"{metric.unit}/{case.unit}" if metric.is_per_work else metric.unit
            row: Row = {"case": case.id, "metric": name, "unit": unit}
            row |= vars(case.metrics[name]) if name in case.metrics else {}
            if found:
                row |= {"limit": found.limit, "passed": found.passed}
            if found and (ratio := found.ratio):
                row |= {"ratio": ratio.value, "ratio_low": ratio.low, "ratio_high": ratio.high}
            yield row


def function_row(case: str, function: Function, self_seconds: float, total_seconds: float) -> Row:
    """Build one row of functions.parquet."""
    return {
        "case": case,
        "function": function.name,
        "file": function.file,
        "line": function.line,
        "self_seconds": self_seconds,
        "total_seconds": total_seconds,
    }


def derived_rows(results: Results, sentence: Sentence) -> dict[str, list[Row]]:
    """Return the rows of each table. `sentence` puts a warning into words."""
    tables = {
        "summary": [_summary_row(case, sentence) for case in results.cases],
        "comparisons": [_comparison_row(comparison) for comparison in results.comparisons],
    }
    if metrics := list(_metric_rows(results)):  # an earlier release's samples have no readings
        tables["metrics"] = metrics
    return {name: list(_in_columns(results.manifest, name, rows)) for name, rows in tables.items()}


def decoded(table: str, row: Row) -> Row:
    """Turn a row's JSON columns into nested values."""
    nested = (name for name, column in COLUMNS.get(table, {}).items() if column.kind == "json")
    return row | {name: from_json(row[name]) for name in nested if row.get(name)}
