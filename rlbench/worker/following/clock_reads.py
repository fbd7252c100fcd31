"""Counts how often a program asks for the time: one that works to a deadline cannot be sliced."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from rlbench.worker.following.interpose import wrap


class ClockReads:
    def __init__(self) -> None:
        self.count = 0

    def install(self) -> None:
        for clock in ("time", "monotonic", "perf_counter"):
            wrap(time, clock, self._read)
            wrap(time, f"{clock}_ns", self._read)

    def _read(self, clock: Callable[[], Any]) -> Any:
        self.count += 1
        return clock()
