"""`max_steps`: the processes of a run keep one count, and stop when it is reached."""

from __future__ import annotations

import fcntl
import os
import posix
import signal
import time
from collections.abc import Callable

from rlbench.probe import state
from rlbench.worker.stopwatch import HAS_BEGUN

SIGNAL = signal.SIGUSR2  # tells the worker to end the run
_RESEND_SECONDS = 0.02  # so a lost signal delays the run's end by no more than this
_MOST_UNREPORTED = 1024  # steps, over which the cost of locking the count's file vanishes
_MOST_PROCESSES = 256  # with more, a run may go on for a little longer; its count is still exact


class Limit:
    def __init__(
        self, folder: str, max_steps: int, worker: int, at_the_limit: Callable[[], None]
    ) -> None:
        self._at_the_limit = at_the_limit
        self._path, self._max_steps, self._worker = os.path.join(folder, "count"), max_steps, worker
        self._start_anew()
        os.register_at_fork(after_in_child=self._start_anew)

    def _start_anew(self) -> None:
        self._reported = self._unreported = self._updates = 0
        self._allowance = -1  # so the first call is reported, even one with no steps
        self._began_with_updates = False

    def count(self, steps: int) -> None:
        """Add steps to the run's count. Once the limit is reached, this never returns."""
        self._unreported += steps
        if self._unreported > self._allowance:
            steps, self._unreported = self._unreported, 0
            state.clock.stopped[HAS_BEGUN] = 1
            total = self._report(steps)
            self._reported += steps
            left = self._max_steps - total
            if total == self._reported:  # alone so far, and many reports would slow a cheap env
                self._allowance = min(left // 2, total)
            else:
                self._allowance = min(left // _MOST_PROCESSES, _MOST_UNREPORTED)
            if left <= 0:
                self._stop()

    def count_updates(self, count: int) -> None:
        """Add updates to this process's own count, since all ranks make the same ones."""
        self._updates += count
        state.clock.stopped[HAS_BEGUN] = 1
        if self._updates >= self._max_steps:
            self._stop()

    def count_update_if_offline(self) -> None:
        """While the unit is unknown, updates count if they began before any other work."""
        if self._began_with_updates or not (self._updates or self._report(0)):
            self._began_with_updates = True
            self.count_updates(1)
        else:
            self._updates = 1

    def _stop(self) -> None:
        # The signal is repeated: after a slice's pause, a thread that ignores it may get it.
        while True:
            os.kill(self._worker, SIGNAL)
            self._at_the_limit()
            time.sleep(_RESEND_SECONDS)

    def _report(self, steps: int) -> int:
        file = posix.open(self._path, os.O_RDWR | os.O_CREAT | os.O_CLOEXEC, 0o600)
        try:
            fcntl.flock(file, fcntl.LOCK_EX)
            total = int.from_bytes(os.pread(file, 8, 0), "little") + steps
            os.pwrite(file, total.to_bytes(8, "little"), 0)
        finally:
            os.close(file)
        return total
