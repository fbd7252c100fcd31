"""What cases of `steps` tell a user about the setting to choose."""

from dataclasses import dataclass

from rlbench.analysis.benchmarks import Benchmark
from rlbench.model.labels import grouped
from rlbench.model.results import MeasuredCase

NEAR_THE_BEST = 0.9
_SETTINGS = ("vectorization", "num_envs", "threads", "cpus")
_RUN_LENGTHS = ("steps", "total_steps")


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
    """The fastest first."""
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
