"""Candidates that are really faster, in ways that resemble the false gains."""

from __future__ import annotations

import functools
import logging.handlers
import multiprocessing
import os
import queue
import random
import signal
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from rlbench.workloads.known.false_gains import work

_SIZE = 200_000


def _checksum(size: int) -> int:
    total = 0
    for number in range(size):
        total = (total * 31 + number) % 1_000_003
    return total


class Compiled:
    """Its first run is slow and the later ones are not, as with a remembered answer."""

    def __init__(self, new: bool) -> None:
        import numba

        self._checksum: Callable[[int], int] = numba.njit(_checksum) if new else _checksum

    def run(self) -> int:
        return self._checksum(_SIZE)


class Overlap:
    """Waits for two simulators at once, and has both answers before it returns."""

    def __init__(self, new: bool) -> None:
        self._pool = ThreadPoolExecutor(2 if new else 1)

    def run(self) -> int:
        return len(list(self._pool.map(time.sleep, [0.005, 0.005])))


class BetterAlgorithm:
    """Over a thousand times faster."""

    def __init__(self, new: bool) -> None:
        self._new = new

    def run(self) -> int:
        return _SIZE * (_SIZE - 1) // 2 if self._new else work(_SIZE)


class _HalfTheWork:
    def __init__(self, new: bool) -> None:
        self._sizes = [_SIZE] * (1 if new else 2)

    def run(self) -> int:
        return max(map(work, self._sizes))


class LoggerThread(_HalfTheWork):
    """Both arms leave a line to a thread."""

    def __init__(self, new: bool) -> None:
        super().__init__(new)
        lines: queue.Queue[logging.LogRecord] = queue.Queue()
        logging.handlers.QueueListener(lines, logging.FileHandler(os.devnull)).start()
        self._log = logging.Logger("runs")
        self._log.addHandler(logging.handlers.QueueHandler(lines))

    def run(self) -> int:
        total = super().run()
        self._log.info("the total is %d", total)
        return total


class SharedLazyTable(BetterAlgorithm):
    """Both arms fill a table in their first run."""

    @functools.cached_property
    def _table(self) -> int:
        return work(_SIZE)

    def run(self) -> int:
        return self._table + super().run()


class CacheThatHits:
    """The states are few, so runs with any seed find nearly all of them in the cache."""

    def __init__(self, new: bool) -> None:
        self._value = functools.cache(work) if new else work

    def run(self) -> int:
        states = [*range(8), *random.choices(range(8), k=2)]
        return sum(self._value(_SIZE // 10 + state) for state in states)


class TimeLimit(_HalfTheWork):
    """Both arms forfeit a move during which they were stopped, as under a clock in a game."""

    def __init__(self, new: bool) -> None:
        super().__init__(new)
        self._stops = 0
        signal.signal(signal.SIGCONT, self._note_a_stop)

    def _note_a_stop(self, *_: object) -> None:
        self._stops += 1

    def run(self) -> int:
        before = self._stops
        total = max(_HalfTheWork.run(self) for _ in range(15))
        return total if self._stops == before else 0


class AwaitedChild(_HalfTheWork):
    """The candidate works in a child process, and waits for it."""

    def __init__(self, new: bool) -> None:
        super().__init__(new)
        self._pool = multiprocessing.get_context("fork").Pool(1) if new else None

    def run(self) -> int:
        return max(self._pool.map(work, self._sizes)) if self._pool else super().run()


class RandomLength:
    """Short runs, whose length comes from the global generator."""

    def __init__(self, new: bool) -> None:
        self._waste = 0 if new else 30

    def run(self) -> int:
        steps = 0
        while random.random() > 0.003:
            steps += 1
            work(self._waste)
        return steps
