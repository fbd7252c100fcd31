"""A process with its threads and descendants, as Linux shows them. Elsewhere it has none."""

from __future__ import annotations

import contextlib
import os
import re
import resource
import time

_TICK_SECONDS = 1 / os.sysconf("SC_CLK_TCK")


def read_proc(pid: int, name: str) -> str:
    """Empty if the process has gone."""
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return os.fsdecode(file.readall())
    except OSError:
        return ""


def kib_in(text: str, *names: str) -> int:
    """The sum of these lines of a process's status or memory map."""
    return sum(int(n) for name in names for n in re.findall(rf"^{name}:\s+(\d+)", text, re.M))


def threads_of(pid: int) -> list[int]:
    """The ids of a process's threads, or none if it has ended."""
    try:
        return list(map(int, os.listdir(f"/proc/{pid}/task")))
    except OSError:
        return []


def descendants_of(pid: int) -> list[int]:
    """The ids of a process's children, their children, and so on."""
    listings = (read_proc(pid, f"task/{thread}/children") for thread in threads_of(pid))
    children = [int(child) for listing in listings for child in listing.split()]
    return [each for child in children for each in (child, *descendants_of(child))]


def own_descendants() -> list[int]:
    """This process's descendants. It is quick when there are none."""
    if hasattr(os, "waitid"):
        try:  # one call says that there are none, where /proc takes one for each thread
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:
            return []
    return descendants_of(os.getpid())


def _cpu_clock(number: int, kind: int) -> float:
    with contextlib.suppress(OSError):
        return time.clock_gettime((~number << 3) | kind)  # as clock_getcpuclockid(3) makes them
    return 0.0


def process_cpu_seconds(pid: int) -> float:
    """The CPU time that all threads of a process have used."""
    return _cpu_clock(pid, 2)


def own_thread_cpu_seconds(thread: int) -> float:
    """The CPU time that one of this process's threads has used."""
    return _cpu_clock(thread, 6)


def reaped_cpu_seconds(pid: int) -> float:
    """Of the children that a process has waited for."""
    fields = read_proc(pid, "stat").rpartition(")")[2].split()
    return sum(map(int, fields[13:15])) * _TICK_SECONDS


def own_reaped_cpu_seconds() -> float:
    """The CPU time of this process's children that have ended and been waited for."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def children_cpu_seconds() -> float:
    """Of all of this process's descendants, those that have ended included."""
    alive = (process_cpu_seconds(pid) + reaped_cpu_seconds(pid) for pid in own_descendants())
    return sum(alive) + own_reaped_cpu_seconds()


def is_runnable(pid: int) -> bool:
    """Whether any of its threads is on a CPU, or waits for one."""
    states = (
        read_proc(pid, f"task/{thread}/stat").rpartition(")")[2] for thread in threads_of(pid)
    )
    return any(state.startswith(" R") for state in states)
