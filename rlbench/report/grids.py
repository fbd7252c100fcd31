"""The report's tables, as text."""

import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rlbench.records import Record
from rlbench.report import numbers
from rlbench.report.decisions import speedup_of
from rlbench.report.layout import Benchmark, describe, profiles_of, show
from rlbench.report.rankings import plateaus, policy_shares, rankings, rate_of
from rlbench.tables.results import Row

Cell = Callable[[Any], str | None]

_MOST_METRICS = 8


@dataclass(frozen=True)
class Grid:
    header: list[str]
    numeric: list[bool]
    rows: list[list[str]]

    def as_text(self) -> str:
        lines = [[" ".join(cell.split()) for cell in line] for line in [self.header, *self.rows]]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, ["-" * width for width in widths])
        return "\n".join(
            "  ".join(
                cell.rjust(width) if numeric else cell.ljust(width)
                for cell, width, numeric in zip(line, widths, self.numeric, strict=True)
            ).rstrip()
            for line in lines
        )


def grid(rows: Sequence[Any], text: Mapping[str, Cell], figures: Mapping[str, Cell]) -> Grid:
    """Columns with nothing to show are left out."""
    columns = [
        (title, numeric, [cell(row) or numbers.NOTHING for row in rows])
        for numeric, group in ((False, text), (True, figures))
        for title, cell in group.items()
    ]
    columns = [column for column in columns if set(column[2]) - {numbers.NOTHING}]
    return Grid(
        [title for title, _, _ in columns],
        [numeric for _, numeric, _ in columns],
        [list(line) for line in zip(*(cells for _, _, cells in columns), strict=True)],
    )


def _time(row: Row, seconds: float | None) -> str:
    low = row["per_second_low"]
    return numbers.duration(seconds, low and 1 - low / row["per_second"])


def _naming(benchmark: Benchmark) -> dict[str, Cell]:
    if benchmark.comparisons:
        return {"arm": benchmark.label}

    def value_of(key: str) -> Cell:
        return lambda row: show(row["flat"][key]) if key in row["flat"] else None

    def chosen_backend(row: Row) -> str | None:
        own = row["workload"] == "steps" and "backend" not in row["flat"]
        return json.loads(row["metrics"])["backend"] if own else None

    naming = {key: value_of(key) for key in benchmark.varying}
    return {**naming, "backend (chosen)": chosen_backend}


def _secondary_rates(rows: Sequence[Row]) -> dict[str, Cell]:
    def rate(name: str) -> Cell:
        def cell(row: Row) -> str | None:
            counts = json.loads(row["counts"])
            if not counts.get(name) or name == row["unit"]:
                return None
            scale = counts[name] / counts[row["unit"]]
            bounds = (row[f"per_second{end}"] for end in ("", "_low", "_high"))
            return numbers.rate(*(bound and bound * scale for bound in bounds))[0]

        return cell

    names = dict.fromkeys(name for row in rows for name in list(json.loads(row["counts"]))[1:])
    return {f"{name.replace('_', ' ')}/s": rate(name) for name in list(names)[:3]}


def speed_grid(benchmark: Benchmark) -> Grid:
    rows, shares = benchmark.measured, policy_shares(benchmark)
    units = {row["unit"] for row in rows}
    unit = units.pop() if len(units) == 1 else None

    def per_batch_step(row: Row) -> str | None:
        steps = json.loads(row["counts"]).get("batch_steps")
        return steps and _time(row, row["seconds_mean"] / steps)

    return grid(
        rows,
        {**_naming(benchmark), "unit": lambda row: None if unit else row["unit"]},
        {
            f"{unit or 'units'}/s": lambda row: rate_of(row)[0],
            "95% interval": lambda row: rate_of(row)[1],
            **_secondary_rates(rows),
            "per batch step": per_batch_step,
            "per million steps": lambda row: (
                _time(row, 1e6 / row["per_second"]) if row["unit"] == "steps" else None
            ),
            numbers.per(unit or "unit"): lambda row: (
                None if row["unit"] in ("steps", "runs") else _time(row, 1 / row["per_second"])
            ),
            "median call": lambda row: _time(row, row["call_seconds_median"]),
            "p95 call": lambda row: numbers.duration(row["call_seconds_p95"]),
            "policy's share (unpaired)": lambda row: shares.get(row["case"]),
            "median run": lambda row: _time(row, row["seconds_median"]),
        },
    )


def cost_grid(benchmark: Benchmark) -> Grid:
    return grid(
        benchmark.measured,
        _naming(benchmark),
        {
            "set-up": lambda row: numbers.duration(row["setup_seconds"]),
            "first run": lambda row: numbers.duration(row["first_run_seconds"]),
            "worst sample, per run": lambda row: numbers.duration(row["seconds_max"]),
            "CPU/wall": lambda row: f"{row['cpu_per_wall']:.2f}",
            "peak memory": lambda row: numbers.size(row["peak_rss_bytes"]),
            "device memory": lambda row: numbers.size(row["peak_device_bytes"]),
            "samples": lambda row: f"{row['samples']:,}",
            "processes": lambda row: str(row["processes"]),
        },
    )


def phase_grid(benchmark: Benchmark, notes: Mapping[str, Record]) -> Grid:
    profiles = profiles_of(benchmark, notes)

    def cell(name: str) -> Cell:
        def text(row: Row) -> str | None:
            phases = profiles[row["case"]]
            seconds = phases.get(name)
            if seconds is None:
                return None
            return f"{numbers.duration(seconds)} ({seconds / sum(phases.values()):.0%})"

        return text

    names = dict.fromkeys(name for phases in profiles.values() for name in phases)
    rows = [row for row in benchmark.measured if row["case"] in profiles]
    return grid(rows, _naming(benchmark), {name: cell(name) for name in names})


def metric_grid(benchmark: Benchmark) -> Grid:
    """The numbers among the workloads' metrics. Those of `steps` only repeat its settings."""
    found = {}
    for row in benchmark.measured:
        metrics = json.loads(row["metrics"])
        if row["workload"] != "steps" and isinstance(metrics, dict):
            found[row["case"]] = {k: v for k, v in metrics.items() if type(v) in (int, float)}

    def cell(name: str) -> Cell:
        return lambda row: f"{m[name]:,.7g}" if name in (m := found[row["case"]]) else None

    names = list(dict.fromkeys(name for metrics in found.values() for name in metrics))
    rows = [row for row in benchmark.measured if found.get(row["case"])]
    return grid(rows, _naming(benchmark), {name: cell(name) for name in names[:_MOST_METRICS]})


def leaders_grid(benchmark: Benchmark) -> Grid | None:
    found = [ranking for ranking in rankings(benchmark) if len(ranking.rows) > 1]
    if benchmark.comparisons or len(found) < 2:
        return None
    return grid(
        found,
        {
            "at": lambda ranking: ranking.where,
            "fastest (unpaired)": lambda ranking: ranking.leaders,
            "lead": lambda ranking: ranking.lead,
        },
        {"per second": lambda ranking: rate_of(ranking.rows[0])[0]},
    )


def plateau_grid(benchmark: Benchmark) -> Grid:
    return grid(
        list(plateaus(benchmark)),
        {"line": lambda found: found[0], "within 10% of its best from": lambda found: found[1]},
        {"best, per second": lambda found: rate_of(found[2])[0]},
    )


def verdict_grid(benchmark: Benchmark, cases: Mapping[str, Row]) -> Grid:
    def median_run(side: str) -> Cell:
        def cell(row: Row) -> str | None:
            arm = cases[row[f"{side}_case"]]
            spread = row["low"] and 1 - row["low"] / row["speedup"]
            return numbers.duration(arm["seconds_median"], spread)

        return cell

    def median_speedup(row: Row) -> str | None:
        median = row["median_speedup"]
        bounds = (row[end] and row[end] * median / row["speedup"] for end in ("low", "high"))
        return median and numbers.ratio(median, *bounds)[0]

    return grid(
        benchmark.comparisons,
        {
            "at": benchmark.setting,
            "candidate": lambda row: row["candidate"],
            "verdict": lambda row: row["verdict"],
            "outputs": lambda row: row["outputs"],
        },
        {
            "speed-up": lambda row: speedup_of(row)[0],
            "95% interval": lambda row: speedup_of(row)[1],
            "median speed-up": median_speedup,
            "baseline's median run": median_run("baseline"),
            "candidate's median run": median_run("candidate"),
            "processes": lambda row: row["processes"] and str(row["processes"]),
        },
    )


def integrity_grid(benchmarks: Sequence[Benchmark], notes: Mapping[str, Record]) -> Grid:
    answers = {True: "yes", False: "no", None: "unverified"}
    return grid(
        [(benchmark, row) for benchmark in benchmarks for row in benchmark.measured],
        {
            "case": lambda pair: pair[0].full_label(pair[1]),
            "digest": lambda pair: (pair[1]["digest"] or "")[:12],
            "repeatable": lambda pair: answers[pair[1]["deterministic"]],
        },
        {"runs checked": lambda pair: f"{notes[pair[1]['case']]['integrity']['runs_checked']:,}"},
    )


def parity_grid(benchmarks: Sequence[Benchmark], notes: Mapping[str, Record]) -> Grid:
    """One row for the cases of a benchmark that differ only in batch size and policy."""
    groups: dict[tuple[str, str], list[Record]] = {}
    for benchmark in benchmarks:
        keys = [key for key in benchmark.varying if key not in (benchmark.axis, "policy")]
        for row in benchmark.measured:
            if found := notes[row["case"]]["parity"]:
                label = benchmark.label(row) if row["arm"] else describe(row["flat"], keys)
                name = f"{benchmark.name} ({label})" if label else benchmark.name
                groups.setdefault((name, found["status"]), []).append(found)

    def merged(key: str) -> Cell:
        return lambda name: ", ".join(
            dict.fromkeys(x for f in groups[name] for x in f.get(key, []))
        )

    def disagreements(name: tuple[str, str]) -> str:
        counts = sum(
            (Counter(found.get("disagreements")) for found in groups[name]), Counter[str]()
        )
        return ", ".join(numbers.plural(count, kind) for kind, count in counts.items()) or "none"

    def largest_error(name: tuple[str, str]) -> str | None:
        errors = [
            float(found["largest_error"]) for found in groups[name] if "largest_error" in found
        ]
        return f"{max(errors):.1e}" if errors else None

    return grid(
        list(groups),
        {
            "case": lambda name: name[0],
            "parity": lambda name: name[1],
            "disagreements": disagreements,
            "reached": merged("reached"),
            "not reached": merged("missed"),
        },
        {
            "largest error": largest_error,
            "transitions": lambda name: f"{sum(f.get('transitions', 0) for f in groups[name]):,}",
        },
    )


def headline_grid(benchmarks: Sequence[Benchmark]) -> Grid:
    def when_ok(cell: Callable[[Row], str]) -> Cell:
        return lambda pair: cell(pair[1]) if pair[1]["status"] == "ok" else None

    return grid(
        [(b, row) for b in benchmarks for row in b.rows if row["status"] != "skipped"],
        {
            "benchmark": lambda pair: pair[0].name,
            "case": lambda pair: pair[0].label(pair[1]),
            "status": lambda pair: None if pair[1]["status"] == "ok" else pair[1]["status"],
        },
        {
            "rate": when_ok(lambda row: f"{rate_of(row)[0]} {row['unit']}/s"),
            "95% interval": when_ok(lambda row: rate_of(row)[1]),
        },
    )
