"""What a sweep says about the setting to choose: the size of a vector env, CPUs and threads."""

from dataclasses import dataclass

from rlbench.analysis.benchmarks import Benchmark
from rlbench.model.estimates import Estimate
from rlbench.model.labels import grouped
from rlbench.model.results import MeasuredCase

NEAR_THE_BEST = 0.9
_SETTINGS = ("vectorization", "num_envs", "threads", "cpus")
_RUN_LENGTHS = ("steps", "total_steps")
_SCALING_KEYS = ("cpus", "threads")


def env_metric(case: MeasuredCase, name: str) -> object:
    """Return a metric of `steps`. Other workloads have none, and neither have older folders."""
    return case.notes.metrics.get(name) if case.notes.workload == "steps" else None


@dataclass(frozen=True)
class Recommendation:
    """The smallest setting that comes near the best rate."""

    where: str
    setting: str
    case: MeasuredCase
    best: MeasuredCase
    is_the_largest: bool  # batch that was tried, so a larger one may do better


def recommendations(benchmark: Benchmark) -> list[Recommendation]:
    """Recommend a setting for each env of a sweep of `steps`, the fastest env first."""
    keys = [key for key in _SETTINGS if key in benchmark.varying]
    others = [key for key in benchmark.varying if key not in (*keys, *_RUN_LENGTHS)]

    def batch(case: MeasuredCase) -> int:
        return benchmark.params(case).get("num_envs", 1)

    def size(case: MeasuredCase) -> tuple[int, int, int]:
        notes = case.notes
        return notes.cpus or notes.threads, batch(case), notes.peak_memory_bytes or 0

    def job(case: MeasuredCase) -> tuple[str, object, object]:
        metrics = (env_metric(case, name) for name in ("backend", "observation_size"))
        return benchmark.describe(case, others), next(metrics), next(metrics)

    cases = [case for case in benchmark.measured if case.notes.workload == "steps"]
    found = []
    for (where, *_), group in grouped([] if benchmark.comparisons else cases, job).items():
        if len({benchmark.describe(case, keys) for case in group}) > 1:
            best = max(group, key=lambda case: case.rate.value)
            case = min(
                (e for e in group if e.rate.value >= NEAR_THE_BEST * best.rate.value), key=size
            )
            is_largest = min(map(batch, group)) < batch(case) == max(map(batch, group))
            found.append(
                Recommendation(where, benchmark.describe(case, keys), case, best, is_largest)
            )
    return sorted(found, key=lambda each: -each.best.rate.value)


def by_env(benchmark: Benchmark) -> dict[str, list[MeasuredCase]]:
    """The benchmark's measured cases of `steps`, grouped by their env."""
    cases = (case for case in benchmark.measured if case.notes.workload == "steps")
    return grouped(cases, lambda case: str(benchmark.params(case).get("env")))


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
        return next(p for p in self.points if p.speedup.value >= NEAR_THE_BEST * best)


def _count(case: MeasuredCase, key: str) -> int:
    return (key == "cpus" and case.notes.cpus) or case.notes.threads


def scalings(benchmark: Benchmark) -> list[Scaling]:
    """Return the scaling of each line of cases along `cpus`, `threads`, or both together."""
    swept = [key for key in _SCALING_KEYS if key in benchmark.varying]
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
