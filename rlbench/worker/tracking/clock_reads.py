"""Counts how often a program asks for the time: one that works to a deadline cannot be sliced."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from rlbench.worker.tracking.interpose import unwatched, wrap
from rlbench.worker.tracking.journal import Journal, Use

_SPIN_READS, _SPIN_SECONDS = 2000, 0.005  # that many in this time leave none for work


class ClockReads:
    def __init__(self) -> None:
        self.count = 0

    def install(self) -> None:
        """Begin to count how often Python's clocks are read."""
        _wrap_clocks(self._read)

    def _read(self, clock: Callable[[], Any]) -> Any:
        self.count += 1
        return clock()


def note_spinning(journal: Journal) -> None:
    """For a script, whose logging may read the clock in every step."""
    now, count, since = time.perf_counter, 0, 0.0

    def read(clock: Callable[[], Any]) -> Any:
        nonlocal count, since
        count += 1
        if count % _SPIN_READS == 0:
            if now() - since < _SPIN_SECONDS:
                with unwatched():
                    journal.note(Use.SPUN, "")
            since = now()
        return clock()

    _wrap_clocks(read)


def _wrap_clocks(read: Callable[[Callable[[], Any]], Any]) -> None:
    for clock in ("time", "monotonic", "perf_counter"):
        wrap(time, clock, read)
        wrap(time, f"{clock}_ns", read)
