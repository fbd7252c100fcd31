"""A worker's part in lockstep: it says when its run has ended, and ends it when told to."""

from __future__ import annotations

import os
import signal
import threading

from rlbench.probe import limit
from rlbench.probe.lockstep.channel import Signal, signals_in

_LOOK_SECONDS = 0.02


class LockstepMonitor(threading.Thread):
    def __init__(self, role: str, leads: bool) -> None:
        """`role` is the file with this run's Role, in the folder of the queue."""
        super().__init__(daemon=True)
        self._signals, self._leads = signals_in(os.path.dirname(role)), leads
        self._has_ended = threading.Event()
        self.has_stopped_it = False

    def run(self) -> None:
        """Signal the main thread as the probe would at a cut."""
        signals, main = self._signals, threading.main_thread().ident or os.getpid()
        while not self._has_ended.wait(_LOOK_SECONDS):
            if signals[Signal.STOP] or (self._leads and signals[Signal.CAPPED]):
                self.has_stopped_it = True
                signal.pthread_kill(main, limit.SIGNAL)

    def end(self) -> None:
        """Let the other arm know that nothing more will come."""
        self._signals[Signal.LEADER_ENDED if self._leads else Signal.FOLLOWER_ENDED] = 1
        self._has_ended.set()
        self.join()
