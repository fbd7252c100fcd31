"""Whether intervals from forked workers cover the speed-up that fresh interpreters give.

The arms are two different torch loops. Run it from this folder.
"""

import math
import os
from statistics import stdev
from typing import Any

from rlbench.commands.direct import measure
from rlbench.stats.intervals import ALPHA
from rlbench.stats.paired import Work, speedup

FRESH_PROCESSES, FORKED_PROCESSES = 30, 80
BLOCK = 4  # processes in one interval


class Layers:
    def __init__(self, width: int, fresh: bool) -> None:
        if fresh:
            os.environ["SET_BEFORE_THE_IMPORT"] = "1"  # which rules forks out
        import torch

        self._inputs, self._weights = torch.rand(64, width), torch.rand(width, width) / width

    def run(self) -> Any:
        values = self._inputs
        for _ in range(200):
            values = (values @ self._weights).tanh() + self._inputs
        return values


def timed(fresh: bool, processes: int) -> tuple[list[Work], list[Work]]:
    benchmark = {
        "name": "forks",
        "workload": "fork_coverage:Layers",
        "params": {"fresh": fresh},
        "compare": {"wide": {"width": 48}, "narrow": {"width": 32}},
        "outputs": "ignore",
        "timing": {"processes": processes, "max_processes": processes, "seconds": processes / 3},
    }
    old, new = measure({"benchmarks": [benchmark]}, __file__).cases
    work: tuple[list[Work], list[Work]]
    work = [each.work for each in old.processes], [each.work for each in new.processes]
    found, (start, end) = speedup(*work, ALPHA), old.notes.measure_span
    print(
        f"{'fresh' if fresh else 'forked'}:"
        f" {found.value:.4f} ({found.low:.4f} to {found.high:.4f}),"
        f" s.d. {stdev(map(math.log, found.process_ratios)):.2%},"
        f" {(end - start) / processes:.1f} s a pair"
    )
    return work


def main() -> None:
    truth = speedup(*timed(True, FRESH_PROCESSES), ALPHA).value
    old, new = timed(False, FORKED_PROCESSES)
    for size in (BLOCK - 1, BLOCK):
        starts = range(0, FORKED_PROCESSES, BLOCK)
        blocks = [speedup(old[at : at + size], new[at : at + size], ALPHA) for at in starts]
        covered = sum(block.includes(truth) for block in blocks)
        print(f"intervals of {size} forks that hold the fresh value: {covered} of {len(blocks)}")


if __name__ == "__main__":
    main()
