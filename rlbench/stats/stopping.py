"""The stopping rule: add processes until every candidate is settled or the budget is spent."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rlbench.stats.intervals import ALPHA
from rlbench.stats.paired import Process, is_settled, speedup
from rlbench.stats.sequential import look_alpha

Pair = tuple[Sequence[Process], Sequence[Process]]  # baseline, candidate


@dataclass(frozen=True)
class Budget:
    least_processes: int
    most_processes: int
    seconds: float
    candidates: int


@dataclass(frozen=True)
class Stopping:
    """With the samples, this is enough to compute the same interval again."""

    processes: int
    alpha: float  # of each look's two-sided interval
    reason: str  # settled, max_processes, max_seconds or failed


def sample_until_settled(
    add_process: Callable[[int], Sequence[Pair] | None],
    budget: Budget,
    threshold: float,
    require: str | None,
    margin: float,
    clock: Callable[[], float] = time.monotonic,
) -> Stopping:
    """`add_process` returns the pairs so far that timing can decide; None if no arm is left."""
    start, alpha = clock(), ALPHA
    if budget.candidates:
        alpha = look_alpha(budget.least_processes, budget.most_processes, budget.candidates)
    for done in range(1, budget.most_processes + 1):
        pairs = add_process(done - 1)
        if pairs is None:
            return Stopping(done, alpha, "failed")
        if done >= budget.least_processes and all(
            is_settled(speedup(*pair, alpha), threshold, require, margin) for pair in pairs
        ):
            return Stopping(done, alpha, "settled")
        if done < budget.most_processes and clock() - start >= budget.seconds:
            only_look = done < budget.least_processes
            return Stopping(
                done, ALPHA / max(budget.candidates, 1) if only_look else alpha, "max_seconds"
            )
    return Stopping(budget.most_processes, alpha, "max_processes")
