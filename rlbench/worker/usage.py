"""What the process consumed besides time: children's CPU, memory and compilations."""

from __future__ import annotations

import contextlib
import resource
import sys
import time
from typing import Any


def children_cpu_seconds() -> float:
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = ended.ru_utime + ended.ru_stime
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing and sys.platform == "linux":
        for child in multiprocessing.active_children():
            with contextlib.suppress(OSError):
                seconds += time.clock_gettime((~child.pid << 3) | 2)  # clock_getcpuclockid(3)
    return seconds


def peak_rss_bytes() -> int:
    # On Linux ru_maxrss starts from the parent's peak.
    with contextlib.suppress(OSError), open("/proc/self/status") as status:
        for line in status:
            if line.startswith("VmHWM:"):
                return int(line.split()[1]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


class CompileCounter:
    """Counts compilations by whichever of JAX, numba and torch are loaded."""

    def __init__(self) -> None:
        self._events = 0
        if jax := sys.modules.get("jax"):
            jax.monitoring.register_event_duration_secs_listener(self._on_jax_event)
        if events := sys.modules.get("numba.core.event"):
            methods = {"on_start": self._on_numba_event, "on_end": lambda *_: None}
            events.register("numba:compile", type("Counter", (events.Listener,), methods)())

    def _on_jax_event(self, event: str, seconds: float, **details: Any) -> None:
        self._events += event.endswith("backend_compile_duration")

    def _on_numba_event(self, event: Any) -> None:
        self._events += 1

    def total(self) -> int:
        dynamo = sys.modules.get("torch._dynamo.utils")
        return self._events + (dynamo.counters["stats"]["unique_graphs"] if dynamo else 0)
