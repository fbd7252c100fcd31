"""How much CPU time each thread of a process tree takes during a pass."""

import contextlib
from collections import Counter

import psutil

from rlbench.processes import tree


class CpuTimes:
    """Threads and processes may end at any time, so `read` has to be called often."""

    def __init__(self, root: int) -> None:
        self._root = root
        self._latest: dict[tuple[int, int], float] = {}  # by process and thread
        self.programs: dict[int, str] = {}  # by process, the outermost first
        self.read()
        self._first = dict(self._latest)

    def read(self) -> None:
        """Look at every thread that is alive."""
        for pid in [self._root, *tree.descendants_of(self._root)]:
            with contextlib.suppress(psutil.Error):
                process = psutil.Process(pid)
                self.programs[pid] = process.name()
                for thread in process.threads():
                    self._latest[pid, thread.id] = thread.user_time + thread.system_time

    def of_thread(self, process: int, thread: int) -> float | None:
        """Return a thread's CPU seconds, or None if it came and went between two looks."""
        latest = self._latest.get((process, thread))
        return None if latest is None else latest - self._first.get((process, thread), 0.0)

    def by_process(self) -> dict[int, float]:
        """Return the CPU seconds of each process."""
        totals: Counter[int] = Counter()
        for process, thread in self._latest:
            totals.update({process: self.of_thread(process, thread)})
        return dict(totals)
