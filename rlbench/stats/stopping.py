"""The order of the arms, and the rule that adds processes until every candidate is settled."""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from rlbench.model.codes import StopReason
from rlbench.model.estimates import Stopping
from rlbench.model.specs import Criteria
from rlbench.stats.intervals import ALPHA, t_quantile
from rlbench.stats.paired import Work, is_settled, speedup

_DRAWS = 2_000_000
_MOST_SIMULATED_LOOKS = 100
Pair = tuple[Sequence[Work], Sequence[Work]]  # baseline, candidate


def balanced_orders(arms: Sequence[int], seed: int) -> Iterator[list[int]]:
    """In every block of len(arms) rounds, each arm takes each position once.

    Blocks are shuffled, so that no periodic disturbance keeps falling on one arm.
    """
    generator = random.Random(seed)
    while True:
        base = generator.sample(arms, len(arms))
        for shift in generator.sample(range(len(arms)), len(arms)):
            yield base[shift:] + base[:shift]


@cache
def look_alpha(first: int, last: int, candidates: int) -> float:
    """The level for each look, such that all looks at all candidates miss in at most ALPHA.

    This is Pocock's constant level, for t statistics after `first` to `last` processes. It has no
    closed form, so it is found on a seeded simulation. Candidates share ALPHA equally.
    """
    import numpy as np

    share, looks = ALPHA / candidates, range(max(first, 2), last + 1)
    if len(looks) <= 1 or last > _MOST_SIMULATED_LOOKS:
        return share / max(len(looks), 1)
    draws = np.random.default_rng(0).standard_normal((last, min(_DRAWS // last, 50_000)))
    n = np.arange(1, last + 1)[:, None]
    sums, squares = draws.cumsum(axis=0), np.square(draws).cumsum(axis=0)
    n, sums, squares = (values[looks[0] - 1 :] for values in (n, sums, squares))
    t = np.abs(sums) / np.sqrt(np.maximum(n * squares - sums**2, 1e-300) / (n - 1))

    safe, unsafe = share / len(looks), share
    for _ in range(12):
        alpha = (safe + unsafe) / 2
        limits = np.array([t_quantile(alpha, count - 1) for count in looks])[:, None]
        if (t > limits).any(axis=0).mean() <= share * 0.96:  # leaves room for simulation error
            safe = alpha
        else:
            unsafe = alpha
    return safe


@dataclass(frozen=True)
class Budget:
    least_processes: int
    most_processes: int
    seconds: float
    candidates: int


def sample_until_settled(
    add_process: Callable[[int], Sequence[Pair] | None],
    budget: Budget,
    criteria: Criteria,
    clock: Callable[[], float] = time.monotonic,
    needs_more: Callable[[], bool] = lambda: False,
    are_gates_decided: Callable[[float], bool] = lambda alpha: True,
) -> Stopping:
    """`add_process` returns the pairs so far that timing can decide; None if no arm is left.

    While `needs_more` says so, processes are added whatever the speed and the time.
    `are_gates_decided` is for those on metrics.
    """
    start, alpha = clock(), ALPHA
    if budget.candidates:
        alpha = look_alpha(budget.least_processes, budget.most_processes, budget.candidates)
    for done in range(1, budget.most_processes + 1):
        pairs = add_process(done - 1)
        if pairs is None:
            return Stopping(done, alpha, StopReason.FAILED)
        if done < budget.most_processes and needs_more():
            continue
        speeds = (is_settled(speedup(*pair, alpha), criteria) for pair in pairs)
        if done >= budget.least_processes and all(speeds) and are_gates_decided(alpha):
            return Stopping(done, alpha, StopReason.SETTLED)
        if done < budget.most_processes and clock() - start >= budget.seconds:
            only_look = done < budget.least_processes
            return Stopping(
                done,
                ALPHA / max(budget.candidates, 1) if only_look else alpha,
                StopReason.MAX_SECONDS,
            )
    return Stopping(budget.most_processes, alpha, StopReason.MAX_PROCESSES)
