"""Small random streams, one per game, that give the same numbers in Python and in numba.

The generator is Park and Miller's minimal standard, whose whole state is one integer.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from rlbench.workloads.arrays import Array

MULTIPLIER, MODULUS = 48_271, 2**31 - 1


def stream_states(seed: int, count: int) -> Array:
    """Stream i is the same whatever `count` is."""
    return np.random.SeedSequence(seed).generate_state(count).astype(np.int64) % (MODULUS - 1) + 1


class Stream:
    def __init__(self, state: int) -> None:
        self.state = int(state)

    def uniform(self) -> float:
        """The next number between 0 and 1."""
        self.state = self.state * MULTIPLIER % MODULUS
        return self.state / MODULUS

    def below(self, limit: int) -> int:
        """The next whole number from 0 up to the limit, which is left out."""
        return int(self.uniform() * limit)

    def shuffle(self, items: list[Any]) -> None:
        """Shuffle in place."""
        for last in range(len(items) - 1, 0, -1):
            other = self.below(last + 1)
            items[last], items[other] = items[other], items[last]
