"""A clock that stands still while the supervisor has this process stopped between slices."""

from __future__ import annotations

import mmap
import os
from time import perf_counter

_SIZE = 16
HAS_BEGUN = 1  # the place of a number that a cut run sets with its first work


def shared_seconds(path: str) -> memoryview[float]:
    """The seconds for which it was stopped, and HAS_BEGUN, for all who open this path."""
    file = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        os.ftruncate(file, _SIZE)
        return memoryview(mmap.mmap(file, _SIZE)).cast("d")
    finally:
        os.close(file)


class Stopwatch:
    def __init__(self, path: str) -> None:
        self.stopped = shared_seconds(path)

    def __call__(self) -> float:
        while True:
            stopped = self.stopped[0]
            now = perf_counter()
            if self.stopped[0] == stopped:  # or it was stopped between those lines
                return now - stopped
