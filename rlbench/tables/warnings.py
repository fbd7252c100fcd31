"""Reasons to doubt a row, each with what to do next."""

import math
from collections.abc import Iterator, Sequence
from statistics import median

from rlbench.records import Record
from rlbench.tables.results import Row

_CPU_SLACK = 1.15
_DRIFT = 1.2
_WIDE_INTERVAL = 2.0  # high over low
_LOAD_ON_ITS_CPUS, _LOAD_ON_ALL_CPUS = 0.10, 0.25  # shares of the wall time
_LEAST_LOAD_SECONDS = 0.1  # the kernel counts in ticks of 10 ms


def warnings_for(case: Record, row: Row, processes: Sequence[Sequence[Row]]) -> Iterator[str]:
    if case["calibration"]["steady"] is False:
        yield (
            "Timings never became steady during the warm-up. Set `timing.warmup` to more runs, "
            "or find what changes from run to run."
        )
    if drift := _drift(processes):
        yield (
            f"Runs took {drift:.2g}× as long at the end of each process as at its start, so they "
            "were not steady. Set `timing.warmup` to more runs, or find what accumulates."
        )
    if any(sample["compiles"] for process in processes for sample in process):
        yield "Code was compiled during timing. Keep shapes and types the same from run to run."
    if row["cpu_per_wall"] > row["threads"] * _CPU_SLACK:
        yield (
            f"CPU/wall is {row['cpu_per_wall']:.2f}, above the {row['threads']} asked for in "
            "`threads`. Something widened its CPU set; look for a thread setting in the workload."
        )
    if _was_disturbed(case.get("load")):
        yield "Another program loaded the CPU during timing. Stop it, and measure again."
    if len(processes) < 2:
        yield "One process gives no interval. Raise `timing.processes` or `timing.max_seconds`."
    elif row["per_second_high"] > _WIDE_INTERVAL * row["per_second_low"] and not row["comparison"]:
        yield "Processes disagree widely. Quieten the machine, or raise `timing.processes`."
    if row["parity"] == "differs":
        yield "Its task differs from the reference, so its speed is not comparable. See Parity."
    yield from _repeatability(case)


def _was_disturbed(load: Record | None) -> bool:
    limits = {"on_its_cpus": _LOAD_ON_ITS_CPUS, "on_all_cpus": _LOAD_ON_ALL_CPUS}
    return load is not None and any(
        load[key] >= max(share * load["seconds"], _LEAST_LOAD_SECONDS)
        for key, share in limits.items()
    )


def _drift(processes: Sequence[Sequence[Row]]) -> float | None:
    """The last third's time over the first third's, if every process moved far the same way."""
    ratios = []
    for process in processes:
        third = len(process) // 3
        if third < 2:
            return None
        seconds = [sample["seconds"] / sample["runs"] for sample in process]
        ratios.append(median(seconds[-third:]) / median(seconds[:third]))
    if min(ratios) > _DRIFT or max(ratios) < 1 / _DRIFT:
        return math.exp(median(map(math.log, ratios)))
    return None


def _repeatability(case: Record) -> Iterator[str]:
    integrity = case["integrity"]
    within_tolerance = (integrity["difference"] or {}).get("outputs") == "close"
    if case["outputs"] == "ignore" or within_tolerance:
        return
    if integrity["deterministic"] is None:
        yield "run() returned None, so nothing shows that it did its work. Return its results."
    elif not integrity["deterministic"] and integrity["first_runs_agree"]:
        yield (
            "Not repeatable: first runs agree but later ones differ, so state carries over. "
            "Restore it in reset() from a deep copy, or set `repeatable: false`."
        )
    elif not integrity["deterministic"]:
        yield (
            "Not repeatable: fresh processes give different outputs. Look for an unseeded "
            "generator, a clock, or work that finishes in no fixed order."
        )
