"""Reads the memory of a command's processes while it runs, at a cost that no rate shows."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rlbench.model.health import Health, MemoryPoint
from rlbench.processes import tree
from rlbench.processes.memory import memory_bytes, memory_of
from rlbench.runners.command.clock import RunClock
from rlbench.stats.health import memory_health

_FIRST_SECONDS, _PERIOD_SECONDS = 0.002, 0.02
_MOST_SHARE = 0.003  # of one CPU, for each of the two ways to look
_MOST_POINTS = 256
_SMALL_BYTES = 8 * 2**20  # such a process, as a shell is, shares too little to matter


class MemoryWatch(threading.Thread):
    """Reads a command's memory as it runs. In its `points`, the clock stands in for the work."""

    def __init__(self, clock: Callable[[], float]) -> None:
        super().__init__(daemon=True)
        self._clock, self._has_ended = clock, threading.Event()
        self.points: list[MemoryPoint] = []
        self.peak_bytes = 0
        self._shared, self._sharing, self._shared_is_due = 0, 0, 0.0

    def run(self) -> None:
        """Take readings until `end` is called."""
        pause, period = _FIRST_SECONDS, _PERIOD_SECONDS
        while not self._has_ended.wait(pause):
            pids, before = tree.own_descendants(), time.thread_time()
            found = [memory_of(pid) for pid in pids]
            cost = time.thread_time() - before
            if resident := sum(each.resident for each in found):
                sharing = sum(each.resident > _SMALL_BYTES for each in found)
                resident -= self._counted_twice(pids, sharing, resident)
                claimed = sum(each.claimed for each in found)
                self.points.append(MemoryPoint(self._clock(), resident, claimed))
                self.peak_bytes = max(self.peak_bytes, resident, *(each.peak for each in found))
            if len(self.points) > _MOST_POINTS:
                self.points, period = self.points[::2], min(2 * period, 1.0)
            pause = max(min(2 * pause, period), cost / _MOST_SHARE)

    def _counted_twice(self, pids: list[int], sharing: int, resident: int) -> int:
        """Finding the pages that processes share takes milliseconds, so it is done seldom."""
        if sharing < 2:
            return 0
        if sharing != self._sharing or self._clock() >= self._shared_is_due:
            before, self._sharing = time.thread_time(), sharing
            self._shared = max(resident - (memory_bytes(pids) or resident), 0)
            self._shared_is_due = self._clock() + (time.thread_time() - before) / _MOST_SHARE
        return min(self._shared, resident)

    def end(self) -> None:
        """Stop taking readings, once the run is over."""
        self._has_ended.set()
        self.join()


def memory_along(
    watch: MemoryWatch, clock: RunClock, seconds: list[float], steps: list[float], episodes: int
) -> Health:
    """`steps` are those that had been made at `seconds` on the clock."""
    points = [
        point._replace(work=round(float(np.interp(at, seconds, steps))))
        for point in watch.points
        if steps[-1] and 0 <= (at := clock.read(point.work)) <= clock.seconds
    ]
    found = memory_health(points, steps[-1] / episodes if episodes else None)
    return replace(found, peak_bytes=watch.peak_bytes or None)
