"""Logs every so often for how long a training process has worked, as against waiting."""

from __future__ import annotations

import os
import resource
import threading
import time

from rlbench.probe import state
from rlbench.probe.log import EventKind
from rlbench.processes import tree
from rlbench.worker.tracking.interpose import unwatched

_PERIOD_SECONDS = 0.05  # a heartbeat costs a few system calls, which then hardly show
_THREAD = getattr(resource, "RUSAGE_THREAD", resource.RUSAGE_SELF)
_now = time.perf_counter  # as it is before the warm-up counts its calls


class Heartbeat:
    """`beat` is called after each step and update of the watched run."""

    def __init__(self) -> None:
        self._start_anew()
        os.register_at_fork(after_in_child=self._start_anew)

    def _start_anew(self) -> None:
        self._due, self._last = 0.0, (0.0, 0.0, 0)
        self._working: set[int] = set()  # the threads that step or update
        self._kept_waiting = 0.0, 0.0  # when that was last read, and the seconds until then

    def beat(self, steps: int = 0) -> None:
        """Log a heartbeat if one is due."""
        if _now() < self._due:
            return
        self._due = _now() + _PERIOD_SECONDS
        self._working.add(threading.get_ident())
        (then, old_cpu, old_waits), now = self._last, state.clock()
        self._last = _, cpu, waits = now, self._cpu_seconds(), resource.getrusage(_THREAD).ru_nvcsw
        if not then:
            self._share_kept_waiting(now)
        else:
            # A thread that never blocked did not wait, whatever CPU time a busy host left it.
            on_a_cpu = min(max(cpu - old_cpu, 0), now - then)
            worked = now - then
            if waits != old_waits and on_a_cpu < worked:
                worked *= min(on_a_cpu / worked + self._share_kept_waiting(now), 1)
            state.log.write(EventKind.HEARTBEAT, 0, now, now - then, worked, now - then - on_a_cpu)

    def _share_kept_waiting(self, now: float) -> float:
        """Return for how much of the time since it was last asked the host withheld a CPU."""
        others = [e.native_id for e in threading.enumerate() if e.ident not in self._working]
        with unwatched():
            (then, before), seconds = self._kept_waiting, tree.own_seconds_kept_waiting(others)
        self._kept_waiting = now, seconds
        return max(seconds - before, 0.0) / (now - then)

    def _cpu_seconds(self) -> float:
        """Count the native libraries' threads, but not the script's other threads."""
        seconds = time.process_time()
        for other in threading.enumerate():
            if other.ident not in self._working and other.native_id:
                seconds -= tree.own_thread_cpu_seconds(other.native_id)
        return seconds
