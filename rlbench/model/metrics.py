"""What is measured beside the rate. Each metric is declared once, and keys its readings."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, Literal


class Metric(str):
    """A metric's declaration. It is equal to its name, so readings can be stored as JSON."""

    unit: Literal["seconds", "share", "return", "bytes", "joules", "number"] = "number"
    better: Literal["lower", "higher"] | None = "lower"
    is_per_work = False  # it is given for each of the rate's units
    is_signed = False  # it may be negative, so its interval is not one of logarithms
    resolution = 0.0  # in a whole run; a ratio takes any smaller value for this much
    notable: float | None = None  # a change of this size is named without being asked for
    costs_runs = False  # it may need runs of its own, which are made only if it is asked for

    def __new__(cls, name: str, **properties: Any) -> Metric:
        """The keywords replace the defaults above."""
        metric = super().__new__(cls, name)
        vars(metric).update(properties)
        return metric

    @property
    def name(self) -> str:
        """The name as plain text."""
        return str(self)


Readings = dict[Metric, float]

_MIB = 2.0**20  # Allocators grow in steps of megabytes, so smaller changes are noise.
PEAK_MEMORY = Metric("peak_memory", unit="bytes", notable=16 * _MIB)
PEAK_DEVICE_MEMORY = Metric("peak_device_memory", unit="bytes", notable=64 * _MIB)
MEMORY_GROWTH = Metric(
    "memory_growth", unit="bytes", is_per_work=True, is_signed=True, resolution=8 * _MIB
)
STARTUP = Metric("startup", unit="seconds", resolution=1e-3, notable=0.25)
SHUTDOWN = Metric("shutdown", unit="seconds", resolution=1e-3, notable=0.25)
COMPILE = Metric("compile", unit="seconds", resolution=1e-3)
CPU = Metric("cpu", unit="seconds", is_per_work=True)
ENERGY = Metric("energy", unit="joules", is_per_work=True)
STEP_P50 = Metric("step_p50", unit="seconds", costs_runs=True)
STEP_P99 = Metric("step_p99", unit="seconds", costs_runs=True)
RESET = Metric("reset", unit="seconds", costs_runs=True)
CALL_P99 = Metric("call_p99", unit="seconds", costs_runs=True)

# These are compared between arms, may be gated, and have rows in metrics.parquet, in this order.
COMPARED = (
    *(PEAK_MEMORY, PEAK_DEVICE_MEMORY, MEMORY_GROWTH, STARTUP, COMPILE),
    *(CPU, ENERGY, STEP_P50, STEP_P99, RESET, CALL_P99, SHUTDOWN),
)

ENV_SHARE = Metric("env_share", unit="share", better=None)
FINAL_RETURN = Metric("final_return", unit="return", better="higher")
EVAL_RETURN = Metric("eval_return", unit="return", better="higher")

# What the summary's column `metrics` holds for a training, by its key there.
OF_A_TRAINING = {
    f"{metric}_seconds" if metric.unit == "seconds" else str(metric): metric
    for metric in (STARTUP, COMPILE, SHUTDOWN, ENV_SHARE, FINAL_RETURN, EVAL_RETURN)
}

# These only fill columns of the summary. The prefix keeps them apart from a workload's own numbers.
PEAK_RSS = Metric("harness.peak_rss", unit="bytes")  # of the largest single process
CALL_P50 = Metric("harness.call_p50", unit="seconds")
CALL_P95 = Metric("harness.call_p95", unit="seconds")

# The record of a command's run holds these, for its figures to be worked out from.
CPU_SECONDS = Metric("harness.cpu_seconds", unit="seconds")
WORKING_SHARE = Metric("harness.working_share", unit="share")  # of a watched run, without waits
OFF_CPU_SECONDS = Metric("harness.off_cpu_seconds", unit="seconds")  # at most, in a watched run
MAX_STEPS = Metric("harness.max_steps")  # at which it was to be cut
QUEUED_SECONDS = Metric("harness.queued_seconds", unit="seconds")  # of work, at the cut
GPU_WAIT_SECONDS = Metric("harness.gpu_wait_seconds", unit="seconds")  # at the cut
PRINTED_STEPS = Metric("harness.printed_steps")
PRINTED_FIRST_RETURN = Metric("harness.printed_first_return", unit="return")
PRINTED_FINAL_RETURN = Metric("harness.printed_final_return", unit="return")


def metric_named(name: str) -> Metric:
    """Return the compared metric of that name, or else one for a workload's own number."""
    if name in COMPARED:
        return COMPARED[COMPARED.index(name)]
    return Metric(name, better=None, is_signed=True, costs_runs=True)


def readings_of(values: Mapping[Metric, float | None]) -> Readings:
    """Keep the values that were measured and are finite."""
    return {m: float(v) for m, v in values.items() if v is not None and math.isfinite(v)}
