"""A process with its threads and descendants, from Linux's /proc or else through psutil.

/proc comes first: a worker's Python may lack psutil, and a run is looked at 200 times a second.
"""

from __future__ import annotations

import contextlib
import glob
import os
import re
import resource
import signal
import sys
import time
from collections.abc import Callable, Container, Iterable
from typing import Any, TypeVar

T = TypeVar("T")

HAS_PROC = os.path.exists("/proc/self/task")
_CUDA_MEMORY = "/dev/nvidia-uvm"
_WSL_GPU = "/dev/dxg"
_MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024
_TICK_SECONDS = 1 / os.sysconf("SC_CLK_TCK")


def from_psutil(pid: int, read: Callable[[Any], T], otherwise: T) -> T:
    """What `read` finds in a process, if psutil is installed and the process is there."""
    with contextlib.suppress(ImportError):
        import psutil

        with contextlib.suppress(psutil.Error):
            return read(psutil.Process(pid))
    return otherwise


def peak_bytes_of(usage: resource.struct_rusage) -> int:
    """The peak of resident memory, which each system gives in a unit of its own."""
    return usage.ru_maxrss * _MAXRSS_BYTES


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
    if not HAS_PROC:
        return from_psutil(pid, lambda top: [each.pid for each in top.children(True)], [])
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
    if not HAS_PROC:
        return from_psutil(pid, lambda process: sum(process.cpu_times()[:2]), 0.0)
    return _cpu_clock(pid, 2)


def own_thread_cpu_seconds(thread: int) -> float:
    """The CPU time that one of this process's threads has used."""
    return _cpu_clock(thread, 6)


def own_seconds_kept_waiting(left_out: Container[int | None]) -> float:
    """For how long this process's threads have queued for a CPU, or a hypervisor has taken one."""
    if not HAS_PROC:
        return 0.0
    threads = (each for each in threads_of(os.getpid()) if each not in left_out)
    times = (read_proc(os.getpid(), f"task/{each}/schedstat").split() for each in threads)
    with open("/proc/stat", "rb") as file:
        stolen = sum(map(int, file.readline().split()[8:9])) * _TICK_SECONDS
    return stolen + sum(int(each[1]) for each in times if each) / 1e9


def reaped_cpu_seconds(pid: int) -> float:
    """Return the CPU time of the children that a process has waited for."""
    fields = read_proc(pid, "stat").rpartition(")")[2].split()
    return sum(map(int, fields[13:15])) * _TICK_SECONDS


def own_reaped_cpu_seconds() -> float:
    """The CPU time of this process's children that have ended and been waited for."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def children_cpu_seconds() -> float:
    """Return the CPU time of all of this process's descendants, also those that have ended."""
    alive = (process_cpu_seconds(pid) + reaped_cpu_seconds(pid) for pid in own_descendants())
    return sum(alive) + own_reaped_cpu_seconds()


def is_runnable(pid: int) -> bool:
    """Whether any of its threads is on a CPU, or waits for one."""
    if not HAS_PROC:
        return from_psutil(pid, lambda process: process.status() == "running", False)
    states = (
        read_proc(pid, f"task/{thread}/stat").rpartition(")")[2] for thread in threads_of(pid)
    )
    return any(state.startswith(" R") for state in states)


def command_line(pid: int) -> str:
    """Its words as one text, or nothing if it has ended."""
    if not HAS_PROC:
        return from_psutil(pid, lambda process: " ".join(process.cmdline()), "")
    return read_proc(pid, "cmdline").replace("\0", " ")


def signal_each(pids: Iterable[int], number: int = signal.SIGKILL) -> None:
    """Signal these processes, any of which may have ended already."""
    for pid in pids:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def signal_tree(leader: int, number: int = signal.SIGKILL) -> list[int]:
    """Signal a process group, and its leader's descendants, which it returns."""
    descendants = descendants_of(leader)
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)
    signal_each(descendants, number)
    return descendants


def uses_a_gpu(pid: int) -> bool:
    """Asking whether there is a GPU opens CUDA's device too, but only using one maps it."""
    if os.path.exists(_WSL_GPU):  # there the two cannot be told apart
        return _WSL_GPU in map(os.path.realpath, glob.glob(f"/proc/{pid}/fd/*"))
    return os.path.exists(_CUDA_MEMORY) and _CUDA_MEMORY in read_proc(pid, "maps")
