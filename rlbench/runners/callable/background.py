"""What a workload's threads and child processes do while its clock is not running."""

from __future__ import annotations

import os
import threading
import time

from rlbench.processes import tree
from rlbench.worker.messages import BackgroundActivity

_STEP_SECONDS = 0.01
_BUSY_SHARE = 0.1  # of a step
_WAKE_SECONDS = 8e-6  # the least that a thread needs to wake and go back to sleep
_STEPS_TO_REST, _STEPS_TO_SILENCE = 2, 3
# What it takes a helper to hand its result over, and to be stopped and continued.
_HANDOVER_SECONDS = 1.5e-4


class ThreadsAndChildren:
    """Python's other threads, and all descendants.

    Native threads are left out: the pools of OpenMP, BLAS and XLA spin after their work ends.
    """

    def __init__(self) -> None:
        self._native: list[int] = []
        self._processes: list[int] = []
        self._count = 0
        self._at_last_stop: float | None = None

    def look(self) -> int:
        """Find out which there are now. Returns how many."""
        ours = {thread.native_id for thread in threading.enumerate()}
        self._native = [each for each in tree.threads_of(os.getpid()) if each not in ours]
        self._processes = tree.own_descendants()
        self._count = len(ours) - 1 + len(self._processes)
        return self._count

    def native_cpu_seconds(self) -> float:
        """The CPU time of threads that Python did not start."""
        return sum(map(tree.own_thread_cpu_seconds, self._native))

    def cpu_seconds(self) -> float:
        """Return the helpers' CPU time. This only reads clocks, so no helper can take the GIL."""
        # The process's clock lags by a tick for each running thread, until that one's is read.
        native = self.native_cpu_seconds()
        threads = time.process_time() - time.thread_time() - native
        children = sum(map(tree.process_cpu_seconds, self._processes))
        return threads + children + tree.own_reaped_cpu_seconds()

    def clock_stopped(self) -> None:
        """Note the CPU time used so far, to tell what is done off the clock."""
        self._at_last_stop = self.cpu_seconds()

    def work_since_the_clock_stopped(self) -> float:
        """Return the CPU seconds that were used since the clock stopped."""
        before = self._count
        count = max(self.look(), before)
        if self._at_last_stop is None:
            return 0.0
        return max(self.cpu_seconds() - self._at_last_stop - (count + 1) * _HANDOVER_SECONDS, 0.0)

    def watch(self, busy_limit: float, awake_limit: float) -> BackgroundActivity:
        """Wait until everything else in the process tree rests, or for the limits' seconds."""
        count = self.look()
        if not (count or self._native):
            return BackgroundActivity()
        start = time.monotonic()
        busy = awake = elapsed = 0.0
        resting, silent = 0, 0 if count else _STEPS_TO_SILENCE
        helpers, native = self.cpu_seconds(), self.native_cpu_seconds()
        while (resting < _STEPS_TO_REST and elapsed < busy_limit) or (
            silent < _STEPS_TO_SILENCE and elapsed < awake_limit
        ):
            time.sleep(_STEP_SECONDS)
            elapsed, before = time.monotonic() - start, (helpers, native)
            helpers, native = self.cpu_seconds(), self.native_cpu_seconds()
            used = helpers + native - sum(before)
            is_busy = used > _BUSY_SHARE * _STEP_SECONDS
            is_awake = count > 0 and helpers - before[0] > _WAKE_SECONDS
            busy, resting = (busy + used, 0) if is_busy else (busy, resting + 1)
            awake, silent = (elapsed, 0) if is_awake else (awake, silent + 1)
        return BackgroundActivity(
            count, busy, resting >= _STEPS_TO_REST, awake, silent >= _STEPS_TO_SILENCE
        )
