"""How often an interval from three processes holds the value that many processes give.

For a lone case and for a comparison of two different NumPy loops. Run it from this folder.
"""

from collections.abc import Callable, Sequence

import numpy as np

from rlbench.model.estimates import Estimate
from rlbench.model.results import CaseResult
from rlbench.oneoff.direct import measure
from rlbench.stats import paired
from rlbench.stats.intervals import ALPHA, geometric_estimate

PROCESSES, IN_AN_INTERVAL = 150, 3


class Layers:
    def __init__(self, width: int = 48) -> None:
        self._inputs, self._weights = (
            np.random.rand(64, width),
            np.random.rand(width, width) / width,
        )

    def run(self) -> np.ndarray:
        values = self._inputs
        for _ in range(100):
            values = np.tanh(values @ self._weights) + self._inputs
        return values


def timed(**keys: object) -> list[CaseResult]:
    timing = {"processes": PROCESSES, "max_processes": PROCESSES, "seconds": PROCESSES / 3}
    benchmark = {"name": "coverage", "workload": "coverage_of_intervals:Layers", **keys}
    config = {"timing": timing | {"max_seconds": 3600}, "benchmarks": [benchmark]}
    return measure(config, __file__).cases


def print_coverage(name: str, estimate: Callable[[Sequence[int]], Estimate]) -> None:
    """Processes that follow each other share the machine's mood. Those far apart do not."""
    truth, count = estimate(range(PROCESSES)).value, PROCESSES // IN_AN_INTERVAL
    groups = {
        "in a row": np.arange(PROCESSES).reshape(count, -1),
        "spread out": np.arange(PROCESSES).reshape(-1, count).T,
    }
    for how, rows in groups.items():
        covered = sum(estimate(row.tolist()).includes(truth) for row in rows)
        print(f"{name}, processes {how}: {covered} of {count} intervals hold {truth:.4g}")


def main() -> None:
    (lone,) = timed()
    rates = [paired.rate(process.work) for process in lone.processes]
    print_coverage("lone", lambda some: geometric_estimate([rates[each] for each in some]))
    arms = timed(compare={"wide": {}, "narrow": {"width": 32}}, outputs="ignore")

    def speedup(some: Sequence[int]) -> Estimate:
        old, new = ([arm.processes[each].work for each in some] for arm in arms)
        return paired.speedup(old, new, ALPHA)

    print_coverage("comparison", speedup)


if __name__ == "__main__":
    main()
