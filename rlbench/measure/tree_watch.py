"""Looks at a worker's process tree from outside, during its warm-up."""

import re
import time

from rlbench.model.observations import TreeUse
from rlbench.worker import tree

_PERIOD_SECONDS = 0.005
_MEMORY_SHARE = 0.1  # of the time: reading a large process's pages takes milliseconds
_LEAST_LOOKS = 3


def _kib(text: str, *names: str) -> int:
    return sum(int(n) for name in names for n in re.findall(rf"^{name}:\s+(\d+)", text, re.M))


def memory_bytes(pids: list[int]) -> int:
    """Pages that they share count once. Libraries count in full, whoever else has loaded them."""
    rollups = [tree.read_proc(pid, "smaps_rollup") for pid in pids]
    files = max(_kib(tree.read_proc(pid, "status"), "RssFile") for pid in pids)
    own = sum(_kib(text, "Pss_Anon", "Pss_Shmem") for text in rollups)
    return 1024 * (own + max(files, sum(_kib(text, "Pss_File") for text in rollups)))


class TreeWatch:
    def __init__(self, cpus: int) -> None:
        self._cpus, self._peak = cpus, 0
        self._wanting: list[int] = []  # at each look, how many processes wanted a CPU
        self._next_look = self._next_memory = 0.0

    def look(self, pid: int) -> float:
        """If it is time to. Returns the seconds until the next look."""
        now = time.monotonic()
        if now >= self._next_look:
            self._next_look = now + _PERIOD_SECONDS
            pids = [pid, *tree.descendants_of(pid)]
            self._wanting.append(sum(map(tree.is_runnable, pids)) if pids[1:] else 1)
            if pids[1:] and now >= self._next_memory:
                self.read_memory(pids)
                self._next_memory = now + (time.monotonic() - now) / _MEMORY_SHARE
        return max(self._next_look - time.monotonic(), 0.0)

    def read_memory(self, pids: list[int]) -> None:
        self._peak = max(self._peak, memory_bytes(pids))

    def runs_begin(self) -> None:
        """Children that start side by side are no sign of too few CPUs."""
        self._wanting.clear()

    def found(self) -> TreeUse:
        busy = sorted(filter(None, self._wanting))
        usual = busy[(len(busy) - 1) // 2] if len(busy) >= _LEAST_LOOKS else 0
        return TreeUse(self._peak, usual if usual > self._cpus else None)
