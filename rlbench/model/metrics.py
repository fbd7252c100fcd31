"""What is measured beside the rate."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Metric:
    """The declaration of one measure."""

    name: str
    unit: Literal["seconds", "share", "return", "bytes", "joules", "number"]
    better: Literal["lower", "higher"] | None
    is_per_work: bool = False  # for each of the rate's units
    is_signed: bool = False  # so its interval is not one of logarithms
    resolution: float = 0.0  # in a whole run. A ratio takes anything less for this much.
    notable: float | None = None  # a change of this size is named without being asked for
    costs_runs: bool = False  # in some cases, so it is measured there only if it is asked for


_MIB = 2.0**20

# Those that are compared and gated. Each has its reader in measure/readings.py.
COMPARED = {
    metric.name: metric
    for metric in (
        Metric("peak_memory", "bytes", "lower", notable=16 * _MIB),
        Metric("peak_device_memory", "bytes", "lower", notable=64 * _MIB),
        Metric("memory_growth", "bytes", "lower", True, is_signed=True, resolution=8 * _MIB),
        Metric("startup", "seconds", "lower", resolution=1e-3, notable=0.25),
        Metric("compile", "seconds", "lower", resolution=1e-3),
        Metric("cpu", "seconds", "lower", is_per_work=True),
        Metric("energy", "joules", "lower", is_per_work=True),
        Metric("step_p50", "seconds", "lower", costs_runs=True),
        Metric("step_p99", "seconds", "lower", costs_runs=True),
        Metric("reset", "seconds", "lower", costs_runs=True),
        Metric("call_p99", "seconds", "lower", costs_runs=True),
    )
}


def metric_named(name: str) -> Metric:
    """One of ours, or else a number that the workload reports by itself."""
    return COMPARED.get(name) or Metric(name, "number", None, is_signed=True, costs_runs=True)


# What a command's row in the summary has under `metrics`. runners/command/ gives their values.
STARTUP = Metric("startup_seconds", "seconds", "lower")
COMPILE = Metric("compile_seconds", "seconds", "lower")
ENV_SHARE = Metric("env_share", "share", None)
FINAL_RETURN = Metric("final_return", "return", "higher")
EVAL_RETURN = Metric("eval_return", "return", "higher")

METRICS = (STARTUP, COMPILE, ENV_SHARE, FINAL_RETURN, EVAL_RETURN)


def by_name(values: Mapping[Metric, float | None]) -> dict[str, float]:
    """Return the metrics that a run has, under the names that the summary gives them."""
    found = ((metric.name, values.get(metric)) for metric in METRICS)
    return {name: float(v) for name, v in found if v is not None and math.isfinite(v)}
