"""Which figures each benchmark gets, drawn on one CPU or several."""

import multiprocessing
import signal
import sys
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor

from rlbench.report import figures
from rlbench.report.layout import Benchmark, profiles_of
from rlbench.report.overview import Overview
from rlbench.tables.results import Row
from rlbench.tables.summarise import Processes, by_case_and_process
from rlbench.worker.lifetime import die_with_parent

_LEAST_BENCHMARKS_PER_PROCESS = 3


def _draw(
    benchmark: Benchmark,
    samples: Mapping[str, Processes],
    profiles: Mapping[str, Mapping[str, float]],
) -> dict[str, bytes]:
    drawn = {}
    with figures.styled():
        if not benchmark.comparisons and benchmark.measured:
            drawn["throughput"] = figures.throughput(benchmark)
        if any(row["speedup"] is not None for row in benchmark.comparisons):
            drawn["speedup"] = figures.forest(benchmark)
            drawn["samples"] = figures.timelines(benchmark, samples)
        if profiles:
            drawn["phases"] = figures.phases(benchmark, profiles)
    return drawn


def draw_all(overview: Overview, samples: list[Row], cpus: int) -> list[dict[str, bytes]]:
    """For each benchmark, its PNGs by kind."""
    benchmarks, by_case = overview.benchmarks, by_case_and_process(samples)
    paired = (
        {r["case"]: by_case[r["case"]] for r in b.measured if b.comparisons} for b in benchmarks
    )
    profiles = (profiles_of(benchmark, overview.notes) for benchmark in benchmarks)
    processes = min(cpus, len(benchmarks) // _LEAST_BENCHMARKS_PER_PROCESS)
    if processes < 2 or sys.platform != "linux":
        return list(map(_draw, benchmarks, paired, profiles))
    # Forked: a spawned Python imports from the working directory, which may be a stranger's.
    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(processes, context, die_with_parent, (signal.SIGKILL,)) as pool:
        return list(pool.map(_draw, benchmarks, paired, profiles))
