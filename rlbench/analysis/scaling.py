"""How a rate grows with the CPUs or threads that a sweep gives it."""

from dataclasses import dataclass

from rlbench.analysis.benchmarks import Benchmark
from rlbench.model.estimates import Estimate
from rlbench.model.labels import grouped
from rlbench.model.results import MeasuredCase

_KEYS = ("cpus", "threads")
_NEARLY_THE_BEST = 0.9


@dataclass(frozen=True)
class ScalingPoint:
    count: int
    case: MeasuredCase
    speedup: Estimate  # over the smallest
    efficiency: float  # 1 where the rate grows as the count does


@dataclass(frozen=True)
class Scaling:
    """Cases that differ in nothing else, the smallest first."""

    key: str
    where: str  # the other parameters that vary in the benchmark
    points: list[ScalingPoint]

    @property
    def enough(self) -> ScalingPoint:
        """The smallest with nearly the best rate. More does not pay."""
        best = max(point.speedup.value for point in self.points)
        return next(p for p in self.points if p.speedup.value >= _NEARLY_THE_BEST * best)


def _count(case: MeasuredCase, key: str) -> int:
    return (key == "cpus" and case.notes.cpus) or case.notes.threads


def scalings(benchmark: Benchmark) -> list[Scaling]:
    """Return the scaling of each line of cases along `cpus`, `threads`, or both together."""
    swept = [key for key in _KEYS if key in benchmark.varying]
    if not swept:
        return []
    key, pairs = swept[0], {(c.notes.cpus, c.notes.threads) for c in benchmark.measured}
    along = swept if len(pairs) == len({cpus for cpus, _ in pairs}) else [key]
    others, found = [each for each in benchmark.varying if each not in along], []

    def line_of(case: MeasuredCase) -> tuple[str, str]:
        return benchmark.describe(case, others), case.unit

    for (where, _), cases in grouped(benchmark.measured, line_of).items():
        by_count = sorted({_count(case, key): case for case in reversed(cases)}.items())
        least, smallest = by_count[0]
        points = [ScalingPoint(least, smallest, Estimate(1.0), 1.0)]
        for count, case in by_count[1:]:
            speedup = case.rate.over(smallest.rate)
            points.append(ScalingPoint(count, case, speedup, speedup.value * least / count))
        found += [Scaling(key, where, points)] * (len(points) > 1)
    return found
