"""Which figures each benchmark gets, drawn on one CPU or several."""

import multiprocessing
import signal
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor

from rlbench.analysis.benchmarks import Benchmark
from rlbench.processes.lifetime import die_with_parent
from rlbench.report.figures import Figures
from rlbench.report.plotting import styled
from rlbench.report.wording import Wording

_LEAST_BENCHMARKS_PER_PROCESS = 3
_inherited: list[Figures] = []  # in a forked process, so that no sample has to be sent to it


def _draw(figures: Figures) -> dict[str, bytes]:
    benchmark, drawn = figures.benchmark, {}
    with styled():
        if not benchmark.comparisons and benchmark.measured:
            drawn["throughput"] = figures.throughput()
        if any(comparison.speedup for comparison in benchmark.comparisons):
            drawn |= {"speedup": figures.speedups(), "samples": figures.timelines()}
        if benchmark.trainers:
            drawn["timeline"] = figures.courses()
        if benchmark.learners:
            drawn["learning"] = figures.learning()
        if benchmark.profiled:
            drawn["phases"] = figures.phases()
    return drawn


def _inherit(work: list[Figures]) -> None:
    die_with_parent(signal.SIGKILL)
    _inherited.extend(work)


def _draw_inherited(index: int) -> dict[str, bytes]:
    return _draw(_inherited[index])


def draw_all(
    benchmarks: Sequence[Benchmark], wording: Wording, cpus: int
) -> list[dict[str, bytes]]:
    """For each benchmark, its PNGs by kind."""
    work = [Figures(benchmark, wording) for benchmark in benchmarks]
    processes = min(cpus, len(work) // _LEAST_BENCHMARKS_PER_PROCESS)
    if processes < 2 or sys.platform != "linux":
        return list(map(_draw, work))
    # Forked: a spawned Python imports from the working directory, which may be a stranger's.
    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(processes, context, _inherit, (work,)) as pool:
        return list(pool.map(_draw_inherited, range(len(work))))
