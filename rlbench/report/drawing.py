"""Which figures each benchmark gets, drawn on one CPU or several."""

import multiprocessing
import signal
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache

from matplotlib.figure import Figure

from rlbench.analysis.benchmarks import Benchmark
from rlbench.locations import PACKAGE
from rlbench.processes.lifetime import die_with_parent
from rlbench.report.figures import Figures
from rlbench.report.plotting import Canvas
from rlbench.report.wording import Wording
from rlbench.store.files import tree_digest

Images = dict[str, dict[str, bytes]]  # by kind and format

_LEAST_BENCHMARKS_PER_PROCESS = 3
_inherited: list[Figures] = []  # in a forked process, so that no sample has to be sent to it


def _figures(figures: Figures) -> Iterator[tuple[str, Figure]]:
    benchmark = figures.benchmark
    if not benchmark.comparisons and benchmark.measured:
        yield "throughput", figures.throughput()
    if benchmark.measured and any(comparison.speedup for comparison in benchmark.comparisons):
        yield "speedup", figures.speedups()
        yield "samples", figures.timelines()
    if any(each.difference and each.difference.errors for each in benchmark.comparisons):
        yield "lockstep", figures.errors()
    if benchmark.trainers:
        yield "timeline", figures.courses()
    if benchmark.watched:
        yield "health", figures.health()
    if benchmark.learners:
        yield "learning", figures.learning()
    if benchmark.profiled:
        yield "phases", figures.phases()


def _draw(figures: Figures) -> Images:
    with figures.canvas.styled():
        return {kind: figures.canvas.images(figure) for kind, figure in _figures(figures)}


@cache
def drawing_code() -> str:
    """A digest of the code that decides how figures look."""
    parts = [*(PACKAGE / "report").glob("*figure*.py"), PACKAGE / "analysis/curves.py"]
    parts += [PACKAGE / "report" / name for name in ("drawing.py", "plotting.py")]
    return tree_digest(sorted(parts))[:12]


def _inherit(work: list[Figures]) -> None:
    die_with_parent(signal.SIGKILL)
    _inherited.extend(work)


def _draw_inherited(index: int) -> Images:
    return _draw(_inherited[index])


def draw_all(
    benchmarks: Sequence[Benchmark], wording: Wording, canvas: Canvas, cpus: int
) -> list[Images]:
    """Draw the figures of each benchmark."""
    work = [Figures(benchmark, wording, canvas) for benchmark in benchmarks]
    processes = min(cpus, len(work) // _LEAST_BENCHMARKS_PER_PROCESS)
    if processes < 2 or sys.platform != "linux":
        return list(map(_draw, work))
    # Forked: a spawned Python imports from the working directory, which may be a stranger's.
    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(processes, context, _inherit, (work,)) as pool:
        return list(pool.map(_draw_inherited, range(len(work))))
