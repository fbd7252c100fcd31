"""The order in which arms take turns."""

import random
from collections.abc import Iterator, Sequence


def balanced_orders(arms: Sequence[int], seed: int) -> Iterator[list[int]]:
    """In every block of len(arms) rounds, each arm takes each position once.

    Blocks are shuffled, so that no periodic disturbance keeps falling on one arm.
    """
    generator = random.Random(seed)
    while True:
        base = generator.sample(arms, len(arms))
        for shift in generator.sample(range(len(arms)), len(arms)):
            yield base[shift:] + base[:shift]
