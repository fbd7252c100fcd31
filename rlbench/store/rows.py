"""Results as the rows of the tables, and samples back from theirs."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from rlbench.model.codes import Side
from rlbench.model.manifest import Manifest
from rlbench.model.metrics import metric_named
from rlbench.model.observations import Difference, Process, Sample
from rlbench.model.profiles import Function
from rlbench.model.results import (
    CaseResult,
    CaseWarning,
    Comparison,
    MeasuredCase,
    Results,
    Samples,
)
from rlbench.model.timeline import Training
from rlbench.store.codec import from_json, from_plain, to_json
from rlbench.store.columns import COLUMNS

Row = dict[str, Any]
Sentence = Callable[[CaseWarning], str]


def _in_columns(manifest: Manifest, table: str, rows: Iterable[Row]) -> Iterator[Row]:
    """Keep only the columns that the folder has."""
    return ({name: row.get(name) for name in manifest.columns[table]} for row in rows)


def sample_rows(manifest: Manifest, samples: Samples) -> Iterator[Row]:
    """The rows of the samples table."""
    return _in_columns(manifest, "samples", _sample_rows(manifest, samples))


def _sample_rows(manifest: Manifest, samples: Samples) -> Iterator[Row]:
    for notes in manifest.cases:
        for number, process in enumerate(samples.get(notes.case, [])):
            for round_number, sample in enumerate(process.samples):
                yield {
                    "case": notes.case,
                    "comparison": notes.comparison,
                    "process": number,
                    "round": round_number,
                    "position": sample.position,
                    "seed": process.seed,
                    "started": sample.started,
                    "seconds": sample.seconds,
                    "runs": sample.runs,
                    "count": sample.count,
                    "digest": sample.digest,
                    "counts": to_json(sample.counts),
                    "cpu_seconds": sample.cpu_seconds,
                    "cpu_wall_seconds": sample.cpu_wall_seconds,
                    "compiles": sample.compiles,
                    "untimed_seconds": sample.untimed_seconds,
                    "background_seconds": sample.background_seconds,
                    "run_seed": sample.run_seed,
                    "first_return": sample.first_return,
                    "final_return": sample.final_return,
                    "judged_count": sample.work,
                    "judged_seconds": sample.work_seconds,
                    "of_the_timeline": sample.training and to_json(sample.training),
                    "readings": sample.readings and to_json(sample.readings),
                }


def samples_from(rows: Iterable[Row]) -> Samples:
    """The samples of each case, by process, from the rows of the samples table."""
    found: dict[str, dict[int, Process]] = {}
    for row in rows:
        sample = Sample(
            started=row["started"],
            runs=row["runs"],
            seconds=row["seconds"],
            cpu_seconds=row["cpu_seconds"],
            cpu_wall_seconds=row["cpu_wall_seconds"],
            counts=from_json(row["counts"]),
            digest=row["digest"],
            compiles=row["compiles"],
            position=row["position"],
            untimed_seconds=row.get("untimed_seconds", 0.0),
            background_seconds=row.get("background_seconds", 0.0),
            run_seed=row.get("run_seed"),
            first_return=row.get("first_return"),
            final_return=row.get("final_return"),
            work=row.get("judged_count"),
            work_seconds=row.get("judged_seconds"),
        )
        if found_in_it := row.get("of_the_timeline"):
            sample.training = from_plain(from_json(found_in_it), Training)
        sample.readings = from_json(row["readings"]) if row.get("readings") else None
        processes = found.setdefault(row["case"], {})
        processes.setdefault(row["process"], Process(row["seed"], [])).samples.append(sample)
    return {case: list(processes.values()) for case, processes in found.items()}


def _summary_row(case: CaseResult, sentence: Sentence) -> Row:
    notes = case.notes
    row: Row = {
        "case": case.id,
        "benchmark": notes.benchmark,
        "arm": notes.arm,
        "comparison": notes.comparison,
        "params": to_json(notes.params),
        "status": notes.status,
        "reason": notes.reason,
        "unit": notes.unit,
        "call_seconds_median": notes.call_seconds_median,
        "call_seconds_p95": notes.call_seconds_p95,
        "phases": notes.phases and to_json(notes.phases),
        "samples": case.sample_count,
        "processes": len(case.processes),
        "setup_seconds": notes.setup_seconds,
        "first_run_seconds": notes.first_run_seconds,
        "peak_rss_bytes": notes.peak_rss_bytes,
        "peak_device_bytes": notes.peak_device_bytes,
        "parity": case.parity,
        "warnings": to_json([sentence(warning) for warning in case.warnings]),
        "warning_codes": to_json([warning.code for warning in case.warnings]),
        "machine": notes.machine,
        "device_name": notes.device_name,
        "workload": notes.workload,
        "device": notes.device,
        "threads": notes.threads,
        "cpus": notes.cpus,
        "commit": notes.commit,
        "peak_memory_bytes": notes.peak_memory_bytes,
        "compile_cache": notes.compile_cache,
        "log": notes.log,
    }
    if isinstance(case, MeasuredCase):
        row |= {
            "counts": to_json(case.counts),
            "metrics": to_json(notes.metrics),
            "per_second": case.rate.value,
            "per_second_low": case.rate.low,
            "per_second_high": case.rate.high,
            "seconds_median": case.seconds.median,
            "seconds_mean": case.seconds.mean,
            "seconds_std": case.seconds.std,
            "seconds_p95": case.seconds.p95,
            "seconds_max": case.seconds.max,
            "cpu_per_wall": case.cpu_per_wall,
            "device_busy": notes.card_use.busy if notes.card_use else None,
            "joules_per_unit": case.joules_per_unit,
            **{
                f"{name}_seconds": case.metrics[name].value
                for name in ("startup", "compile")
                if name in case.metrics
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
    if speedup and notes.stopping:
        compared = difference and difference.compared
        difference = difference and replace(difference, compared=None)
        says_more = difference and difference != Difference(difference.outputs)
        row |= {
            "speedup": speedup.value,
            "low": speedup.low,
            "high": speedup.high,
            "median_speedup": speedup.median,
            "alpha": notes.stopping.alpha,
            "processes": len(comparison.candidate.processes),
            "stopped": notes.stopping.reason,
            "difference": to_json(difference) if says_more else None,
            "outputs_compared": compared and to_json(compared),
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
