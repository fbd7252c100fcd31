"""Reads the memory of a command's processes while it runs, at a cost that no rate shows."""

from __future__ import annotations

import threading
from collections.abc import Callable

from rlbench.processes import tree
from rlbench.processes.memory import MemorySampler

# The pause between readings starts short, so that even a brief command gets some, and doubles.
_FIRST_SECONDS, _PERIOD_SECONDS = 0.002, 0.02
_MOST_POINTS = 256  # enough to fit a slope; with more, every other one is dropped


class MemoryWatch(threading.Thread):
    """Reads a command's memory as it runs. In its `points`, the clock stands in for the work."""

    def __init__(self, clock: Callable[[], float]) -> None:
        super().__init__(daemon=True)
        self._clock, self._has_ended = clock, threading.Event()
        self.sampler = MemorySampler()

    def run(self) -> None:
        """Take readings until `end` is called."""
        pause, period, sampler = _FIRST_SECONDS, _PERIOD_SECONDS, self.sampler
        while not self._has_ended.wait(pause):
            least_pause = sampler.sample(tree.own_descendants(), at=self._clock())
            if len(sampler.points) > _MOST_POINTS:
                sampler.points, period = sampler.points[::2], min(2 * period, 1.0)
            pause = max(min(2 * pause, period), least_pause)

    def end(self) -> None:
        """Stop taking readings, once the run is over."""
        self._has_ended.set()
        self.join()
