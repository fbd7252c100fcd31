"""The memory of a process tree."""

from __future__ import annotations

from typing import NamedTuple

from rlbench.processes import tree


class Memory(NamedTuple):
    """A process's use of memory, in bytes."""

    resident: int
    claimed: int  # for data, whether or not it has been touched
    peak: int  # of its resident memory, so far


def memory_of(pid: int) -> Memory:
    """It is quick to read. All is 0 for a process that has ended."""
    if not tree.HAS_PROC:
        resident = tree.from_psutil(pid, lambda process: process.memory_info().rss, 0)
        return Memory(resident, resident, resident)
    status = tree.read_proc(pid, "status")
    return Memory(*(1024 * tree.kib_in(status, name) for name in ("VmRSS", "VmData", "VmHWM")))


def memory_bytes(pids: list[int]) -> int:
    """Pages that they share count once. Libraries count in full, whoever else has loaded them."""
    rollups = [tree.read_proc(pid, "smaps_rollup") for pid in pids]
    files = max(tree.kib_in(tree.read_proc(pid, "status"), "RssFile") for pid in pids)
    own = sum(tree.kib_in(text, "Pss_Anon", "Pss_Shmem") for text in rollups)
    return 1024 * (own + max(files, sum(tree.kib_in(text, "Pss_File") for text in rollups)))
