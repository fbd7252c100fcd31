"""Samples the memory of a process tree. Every figure for memory on the host comes from here."""

from __future__ import annotations

import time

from rlbench.model.health import MemoryPoint
from rlbench.processes import tree

UNNOTICED_SHARE = 0.003  # of one CPU, which is too little to show in a rate
_SMALL_BYTES = 8 * 2**20  # a process this small, such as a shell, shares too little to matter


def _status_of(pid: int) -> tuple[int, ...]:
    """Return a process's resident, claimed and peak resident bytes. All are 0 once it has ended."""
    if not tree.HAS_PROC:
        return (tree.from_psutil(pid, lambda process: process.memory_info().rss, 0),) * 3
    status = tree.read_proc(pid, "status")
    return tuple(1024 * tree.kib_in(status, name) for name in ("VmRSS", "VmData", "VmHWM"))


def _without_double_counting(pids: list[int]) -> int:
    """Count shared pages once, and libraries in full, whoever else has loaded them."""
    rollups = [tree.read_proc(pid, "smaps_rollup") for pid in pids]
    files = max(tree.kib_in(tree.read_proc(pid, "status"), "RssFile") for pid in pids)
    own = sum(tree.kib_in(text, "Pss_Anon", "Pss_Shmem") for text in rollups)
    return 1024 * (own + max(files, sum(tree.kib_in(text, "Pss_File") for text in rollups)))


class MemorySampler:
    """Keeps the peak memory of some processes, and their memory along a run."""

    def __init__(self, cpu_share: float = UNNOTICED_SHARE) -> None:
        """Finding shared pages takes milliseconds, so it gets only `cpu_share` of the time."""
        self.points: list[MemoryPoint] = []
        self.peak_bytes = 0
        self._cpu_share = cpu_share
        self._shared_bytes, self._sharing, self._shared_is_due = 0, 0, 0.0

    def sample(self, pids: list[int], at: float | None = None) -> float:
        """Read the memory now, and keep it as a point if `at` gives its place along the run.

        Returns how many seconds to wait before the next sample, to stay within `cpu_share`.
        """
        before, statuses = time.thread_time(), list(map(_status_of, pids))
        cost = time.thread_time() - before
        if any(resident for resident, _, _ in statuses):
            residents, claimed, peaks = zip(*statuses, strict=True)
            resident = sum(residents) - self._counted_twice(pids, residents)
            self.peak_bytes = max(self.peak_bytes, resident, *peaks)
            if at is not None:
                self.points.append(MemoryPoint(at, resident, sum(claimed)))
        return cost / self._cpu_share

    def _counted_twice(self, pids: list[int], residents: tuple[int, ...]) -> int:
        sharing, total = sum(each > _SMALL_BYTES for each in residents), sum(residents)
        if sharing < 2:
            return 0
        if sharing != self._sharing or time.monotonic() >= self._shared_is_due:
            before, self._sharing = time.thread_time(), sharing
            self._shared_bytes = max(total - (_without_double_counting(pids) or total), 0)
            self._shared_is_due = time.monotonic() + (time.thread_time() - before) / self._cpu_share
        return min(self._shared_bytes, total)
