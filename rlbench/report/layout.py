"""How a benchmark's cases are arranged: what varies, what goes on the axis, what makes a panel."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rlbench.tables.results import Results, Row, flattened

_BATCH_KEYS = ("num_envs", "batch_size")
_PANEL_KEYS = ("env", "policy")  # cases that differ in these do different work
_MACHINE = "machine id"
_SELF_EXPLAINING = ("env", "backend", "device", "vectorization", "workload", "component")


def flat_params(row: Row) -> dict[str, Any]:
    return flattened(json.loads(row["params"]))


def show(value: Any) -> str:
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def describe(params: Mapping[str, Any], keys: Iterable[str]) -> str:
    return ", ".join(
        show(params[key]) if key in _SELF_EXPLAINING else f"{key}={show(params[key])}"
        for key in keys
        if key in params
    )


def varying_keys(all_params: Sequence[Mapping[str, Any]]) -> list[str]:
    keys = dict.fromkeys(key for params in all_params for key in params)
    return [key for key in keys if len({repr(params.get(key, ...)) for params in all_params}) > 1]


@dataclass(frozen=True)
class Benchmark:
    name: str
    rows: list[Row]  # of the summary, each with its parameters as `flat`
    comparisons: list[Row]
    varying: list[str]
    axis: str | None
    apart: list[str]  # the keys that tell its machines apart; no ratio is taken across them

    @cached_property
    def machines(self) -> list[str]:
        return list(dict.fromkeys(row["machine"] for row in self.measured))

    @cached_property
    def measured(self) -> list[Row]:
        return [row for row in self.rows if row["status"] == "ok"]

    @cached_property
    def panel_keys(self) -> list[str]:
        return [key for key in self.varying if key in (*_PANEL_KEYS, *self.apart)]

    @cached_property
    def _settings(self) -> dict[str, str]:
        return {row["comparison"]: self.setting(row) for row in self.comparisons}

    @cached_property
    def series_keys(self) -> list[str]:
        """What tells apart the measured cases at one point of one panel."""
        keys = varying_keys([row["flat"] for row in self.measured])
        return [key for key in keys if key != self.axis and key not in self.panel_keys]

    @property
    def constants(self) -> str:
        params = self.rows[0]["flat"]
        return ", ".join(f"{k}={show(v)}" for k, v in params.items() if k not in self.varying)

    def label(self, row: Row) -> str:
        """Names a case within its benchmark."""
        if row["arm"] is None:
            return describe(row["flat"], self.varying)
        return ", ".join(filter(None, [self._settings[row["comparison"]], row["arm"]]))

    def full_label(self, row: Row) -> str:
        label = self.label(row)
        return f"{self.name} ({label})" if label else self.name

    def setting(self, comparison: Row) -> str:
        """Names a comparison within its benchmark."""
        return describe(comparison["flat"], comparison["varying"])

    def panels(self) -> dict[tuple[str, str], list[Row]]:
        """The measured rows, by panel title and unit."""
        keys = self.panel_keys if self.axis or self.series_keys else self.apart
        return grouped(self.measured, lambda row: (describe(row["flat"], keys), row["unit"]))


def grouped(rows: Iterable[Row], key: Any) -> dict[Any, list[Row]]:
    groups: dict[Any, list[Row]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return groups


def profiles_of(benchmark: Benchmark, notes: Mapping[str, Row]) -> dict[str, dict[str, float]]:
    """By case, the seconds of its profiled run in each phase and outside them."""
    cases = (notes[row["case"]] for row in benchmark.measured if row["phases"])
    return {
        case["case"]: {**case["phases"], "(no phase)": case["outside_phases"]} for case in cases
    }


def _axis(rows: Sequence[Row], varying: Sequence[str]) -> str | None:
    def is_size(key: str) -> bool:
        values = [row["flat"].get(key) for row in rows]
        return key != "seed" and all(type(v) in (int, float) and v > 0 for v in values)

    return next((key for key in (*_BATCH_KEYS, *varying) if key in varying and is_size(key)), None)


def _set_apart(rows: list[Row], comparisons: list[Row], has_targets: bool) -> list[str]:
    """Where the target does not tell the machine, the machine becomes a parameter of the rows."""
    timed = [row for row in rows if row["status"] == "ok"]
    machines = {row["machine"] for row in timed}
    if len(machines) < 2:
        return []
    targets = {repr(row["flat"].get("target")) for row in timed}
    if has_targets and len(targets) == len(machines):
        return ["target"]
    by_comparison = {row["comparison"]: row["machine"] for row in rows}
    for row in [*rows, *comparisons]:
        row["flat"][_MACHINE] = row.get("machine") or by_comparison[row["comparison"]]
    return [_MACHINE, *(["target"] if has_targets else [])]


def benchmarks_of(results: Results) -> list[Benchmark]:
    def by_benchmark(rows: Iterable[Row]) -> dict[str, list[Row]]:
        flat = ({**row, "flat": flat_params(row)} for row in rows)
        return grouped(flat, lambda row: row["benchmark"])

    has_targets = bool(results.manifest["config"].get("targets"))
    benchmarks, compared = [], by_benchmark(results.comparisons)
    for name, rows in by_benchmark(results.summary).items():
        comparisons = compared.get(name, [])
        apart = _set_apart(rows, comparisons, has_targets)
        swept = varying_keys([row["flat"] for row in comparisons])
        comparisons = [{**row, "varying": swept} for row in comparisons]
        varying = varying_keys([row["flat"] for row in rows])
        axis = None if comparisons else _axis(rows, [k for k in varying if k not in apart])
        benchmarks.append(Benchmark(name, rows, comparisons, varying, axis, apart))
    return benchmarks
