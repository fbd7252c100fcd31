"""The summary and comparisons tables, from the samples and the manifest alone."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from rlbench.records import Record
from rlbench.stats import paired
from rlbench.stats.intervals import geometric_estimate
from rlbench.tables.results import Results, Row
from rlbench.tables.schemas import SCHEMAS
from rlbench.tables.warnings import warnings_for

Processes = list[list[Row]]

_WORK_TOLERANCE = 1e-9


def by_case_and_process(samples: Sequence[Row]) -> dict[str, Processes]:
    grouped: dict[str, dict[int, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for sample in samples:
        grouped[sample["case"]][sample["process"]].append(sample)
    return {case: list(processes.values()) for case, processes in grouped.items()}


def _rates(processes: Processes) -> list[paired.Process]:
    return [[(sample["count"], sample["seconds"]) for sample in process] for process in processes]


def summarise(manifest: Record, samples: list[Row]) -> Results:
    processes = by_case_and_process(samples)
    rows = {c["case"]: _summary_row(c, processes.get(c["case"], [])) for c in manifest["cases"]}
    comparisons = [
        row for notes in manifest["comparisons"] for row in _comparison_rows(notes, rows, processes)
    ]
    return Results(manifest, samples, list(rows.values()), comparisons)


def _summary_row(case: Record, processes: Processes) -> Row:
    row = {name: case.get(name) for name in SCHEMAS["summary"].names}
    row |= {"params": json.dumps(case["params"]), "metrics": None, "warnings": "[]"}
    row |= {"samples": sum(map(len, processes)), "processes": len(processes)}
    row["phases"] = row["phases"] and json.dumps(row["phases"])
    row["parity"] = case["parity"]["status"] if case["parity"] else "unchecked"
    if case["status"] != "ok":
        return row
    samples = [sample for process in processes for sample in process]
    runs = sum(sample["runs"] for sample in samples)
    counts: Counter[str] = Counter()
    for sample in samples:
        for name, count in json.loads(sample["counts"]).items():
            counts[name] += count
    per_run = np.array([sample["seconds"] / sample["runs"] for sample in samples])
    rate = geometric_estimate([paired.rate(process) for process in _rates(processes)])

    def total(column: str) -> float:
        return math.fsum(sample[column] for sample in samples)

    row |= {
        "counts": json.dumps({name: count / runs for name, count in counts.items()}),
        "metrics": json.dumps(case["metrics"]),
        "per_second": rate.value,
        "per_second_low": rate.low,
        "per_second_high": rate.high,
        "seconds_median": float(np.median(per_run)),
        "seconds_mean": total("seconds") / runs,
        "seconds_std": float(per_run.std(ddof=1)) if len(samples) > 1 else None,
        "seconds_p95": float(np.percentile(per_run, 95)),
        "seconds_max": float(per_run.max()),
        "cpu_per_wall": total("cpu_seconds") / total("cpu_wall_seconds"),
        "digest": case["integrity"]["digest"],
        "deterministic": case["integrity"]["deterministic"],
    }
    return row | {"warnings": json.dumps(list(warnings_for(case, row, processes)))}


def _work_per_run(processes: Processes) -> list[float]:
    return [
        sum(s["count"] for s in process) / sum(s["runs"] for s in process) for process in processes
    ]


def _comparison_rows(
    notes: Record, rows: dict[str, Row], processes: dict[str, Processes]
) -> Iterator[Row]:
    rules, stopping, baseline = notes["rules"], notes["stopping"], rows[notes["baseline"]]
    for case, integrity in notes["candidates"].items():
        row: Row = dict.fromkeys(SCHEMAS["comparisons"].names) | {
            "comparison": notes["comparison"],
            "benchmark": notes["benchmark"],
            "params": json.dumps(notes["params"]),
            "baseline": baseline["arm"],
            "candidate": rows[case]["arm"],
            "baseline_case": baseline["case"],
            "candidate_case": case,
            **{key: rules[key] for key in ("threshold", "require", "margin")},
        }
        found, outputs = None, integrity["outputs"] if integrity else "unverified"
        if baseline["status"] == rows[case]["status"] == "ok":
            old, new = processes[baseline["case"]], processes[case]
            found = paired.speedup(_rates(old), _rates(new), stopping["alpha"])
            row |= {
                "speedup": found.value,
                "low": found.low,
                "high": found.high,
                "median_speedup": found.median,
                "alpha": stopping["alpha"],
                "processes": len(new),
                "stopped": stopping["reason"],
                "same_work": bool(
                    np.allclose(_work_per_run(old), _work_per_run(new), _WORK_TOLERANCE, 0)
                ),
                "difference": json.dumps(integrity) if len(integrity) > 1 else None,
            }
        verdict = paired.verdict(found, outputs, rules["threshold"])
        row |= {"outputs": outputs, "verdict": verdict}
        row["accepted"] = verdict == "faster" and outputs in ("identical", "close")
        if found is not None and verdict == "inconclusive":
            needed = paired.processes_to_decide(found, rules["threshold"], stopping["alpha"])
            row["processes_to_decide"] = needed
        if rules["require"]:
            row["passed"] = paired.passes(
                rules["require"], verdict, outputs, row["low"], rules["margin"]
            )
        yield row


def exit_status(results: Results) -> int:
    broken = any(row["status"] in ("failed", "timeout") for row in results.summary)
    refused = any(r["verdict"] == "mismatch" or r["passed"] is False for r in results.comparisons)
    return int(broken or refused)
