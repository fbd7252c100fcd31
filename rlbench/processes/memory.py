"""Samples the memory of a process tree. Every figure for memory on the host comes from here."""

from __future__ import annotations

import time
from collections.abc import Collection
from typing import NamedTuple

from rlbench.model.health import MemoryPoint
from rlbench.processes import tree

UNNOTICED_SHARE = 0.003  # of one CPU, which is too little to show in a rate
_SMALL_BYTES = 8 * 2**20  # a process this small, such as a shell, shares too little to matter


class _Status(NamedTuple):
    """One process's memory, in bytes. All are 0 once it has ended."""

    resident: int
    claimed: int
    peak: int
    files: int = 0  # of its resident memory, as is the next
    shared_memory: int = 0


def _bytes_in(text: str, name: str) -> int:
    return 1024 * tree.kib_in(text, name)


def _status_of(pid: int) -> _Status:
    if not tree.HAS_PROC:
        resident = tree.from_psutil(pid, lambda process: process.memory_info().rss, 0)
        return _Status(resident, resident, resident)
    text, names = tree.read_proc(pid, "status"), ("VmRSS", "VmData", "VmHWM", "RssFile", "RssShmem")
    return _Status(*(_bytes_in(text, name) for name in names))


class _SharedPages:
    """How some processes shared their pages at one moment, which takes milliseconds to find.

    It is used for a while after that, so it must count no page twice however they grow.
    """

    def __init__(self, pids: Collection[int] = ()) -> None:
        self.pids = set(pids)
        rollups = {pid: tree.read_proc(pid, "smaps_rollup") for pid in pids}
        rollups = {pid: text for pid, text in rollups.items() if "Pss_Anon" in text}
        self._others_share = {
            pid: _bytes_in(text, "Anonymous") - _bytes_in(text, "Pss_Anon")
            for pid, text in rollups.items()
        }
        self._files, self._shared_memory = (
            sum(_bytes_in(text, name) for text in rollups.values())
            for name in ("Pss_File", "Pss_Shmem")
        )

    def resident_bytes(self, statuses: dict[int, _Status]) -> int:
        """Count shared pages once, and libraries in full, whoever else has loaded them."""
        known = {pid: each for pid, each in statuses.items() if pid in self._others_share}
        total = sum(each.resident for pid, each in statuses.items() if pid not in known)
        for pid, each in known.items():
            anonymous = each.resident - each.files - each.shared_memory
            total += max(anonymous - self._others_share[pid], 0)
        # Pages that were mapped since may be the same ones in every process.
        files = [each.files for each in known.values()]
        shared_memory = [each.shared_memory for each in known.values()]
        for sizes, together in ((files, self._files), (shared_memory, self._shared_memory)):
            total += min(max([together, *sizes]), sum(sizes))
        return total


class MemorySampler:
    """Keeps the peak memory of some processes, and their memory along a run."""

    def __init__(self, cpu_share: float = UNNOTICED_SHARE) -> None:
        """Finding shared pages takes milliseconds, so it gets only `cpu_share` of the time."""
        self.points: list[MemoryPoint] = []
        self.peak_bytes = 0
        self._cpu_share, self._last_cost = cpu_share, 0.0
        self._shared, self._shared_is_due = _SharedPages(), 0.0

    def sample(self, pids: list[int], at: float | None = None) -> float:
        """Read the memory now, and keep it as a point if `at` gives its place along the run.

        Returns how many seconds to wait before the next sample, to stay within `cpu_share`.
        """
        before, statuses = time.thread_time(), {pid: _status_of(pid) for pid in pids}
        cost = time.thread_time() - before
        large = {pid for pid, each in statuses.items() if each.resident > _SMALL_BYTES}
        if len(large) < 2:
            self._shared = _SharedPages()
        elif large != self._shared.pids or time.monotonic() >= self._shared_is_due:
            self._shared = _SharedPages(large)
            self._shared_is_due = time.monotonic() + (time.thread_time() - before) / self._cpu_share
            statuses = {pid: _status_of(pid) for pid in pids}  # one may have ended meanwhile
        if resident := self._shared.resident_bytes(statuses):
            peaks = (each.peak for each in statuses.values())
            self.peak_bytes = max(self.peak_bytes, resident, *peaks)
            if at is not None:
                claimed = sum(each.claimed for each in statuses.values())
                self.points.append(MemoryPoint(at, resident, claimed))
        # One dear sample, as the first always is, must not leave the rest of a short run unseen.
        lasting_cost, self._last_cost = min(cost, self._last_cost), cost
        return lasting_cost / self._cpu_share
