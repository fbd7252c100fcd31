"""What the process consumed besides time: memory and compilations."""

from __future__ import annotations

import os
import resource
import sys
from typing import Any

from rlbench.processes import tree
from rlbench.worker.arrivals import when_imported


def peak_rss_bytes() -> int:
    """The most memory that this process has had resident."""
    # On Linux ru_maxrss starts from the parent's peak.
    peak_kib = tree.kib_in(tree.read_proc(os.getpid(), "status"), "VmHWM")
    return 1024 * peak_kib or tree.peak_bytes_of(resource.getrusage(resource.RUSAGE_SELF))


class CompileCounter:
    """Counts compilations by whichever of JAX, numba and torch are loaded."""

    def __init__(self) -> None:
        self._events = 0
        when_imported("jax", self._listen_to_jax)
        when_imported("numba.core.event", self._listen_to_numba)

    def _listen_to_jax(self, jax: Any) -> None:
        jax.monitoring.register_event_duration_secs_listener(self._on_jax_event)

    def _listen_to_numba(self, events: Any) -> None:
        methods = {"on_start": self._on_numba_event, "on_end": lambda *_: None}
        events.register("numba:compile", type("Counter", (events.Listener,), methods)())

    def _on_jax_event(self, event: str, seconds: float, **details: Any) -> None:
        self._events += event.endswith("backend_compile_duration")

    def _on_numba_event(self, event: Any) -> None:
        self._events += 1

    def total(self) -> int:
        """How many compilations there have been so far."""
        dynamo = sys.modules.get("torch._dynamo.utils")
        return self._events + (dynamo.counters["stats"]["unique_graphs"] if dynamo else 0)
