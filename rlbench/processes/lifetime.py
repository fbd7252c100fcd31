"""Ties a process to its parent and to its CPUs. Both need Linux; elsewhere they do nothing."""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
from collections.abc import Sequence

from rlbench.processes.tree import threads_of

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def die_with_parent(signal_number: int) -> None:
    """Ask the kernel to send this process a signal when its parent ends."""
    parent = os.getppid()
    _prctl(_PR_SET_PDEATHSIG, signal_number)
    if os.getppid() != parent:
        os.kill(os.getpid(), signal_number)


def die_first_when_memory_runs_out() -> None:
    """Ask the kernel to kill this process before others, so that the run survives."""
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")


def adopt_orphans() -> None:
    """Become the parent of descendants that outlive theirs, so that they can be found."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def pin(cpus: Sequence[int]) -> None:
    """Confine every thread of this process, and so all that they start."""
    for thread in threads_of(os.getpid()) if hasattr(os, "sched_setaffinity") else []:
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(thread, cpus)
