"""`max_steps: auto`: looks at a run's logs as they grow, until they show enough steady cycles."""

from __future__ import annotations

import os
import signal
import tempfile
import threading
import time
from collections.abc import Callable

from rlbench.probe import limit
from rlbench.runners.command.clock import RunClock
from rlbench.runners.command.figures import training_in
from rlbench.runners.command.reading import Reading
from rlbench.runners.command.workload import Lifetime
from rlbench.stats.training import enough_for_a_rate

NEVER = 10**15  # a limit that makes the probe ready for a cut
_LOOK_SECONDS = 0.1
_LOOKING_SHARE = 0.2  # of the time, since each look reads all of the logs


def _enough_steps(reading: Reading, clock: RunClock) -> int | None:
    """Count all envs' steps, up to the first step after the last whole cycle."""
    if (mark := enough_for_a_rate(training_in(reading, clock).timeline)) is None:
        return None
    steps = 0
    for events in reading.tally.events(clock.read):
        start, _, _, counts = events.T
        steps += int(counts[(start <= mark.seconds) & (counts > 0)].sum())
    return steps


class CutFinder(threading.Thread):
    """Ends the run once it has found `steps`, or its time is up."""

    def __init__(self, logs: str, clock: Callable[[], float], seconds: float) -> None:
        super().__init__(daemon=True)
        self._logs, self._clock, self._seconds = logs, clock, seconds
        self._has_ended = threading.Event()
        self.steps: int | None = None
        self.obstacle: str | None = None  # why it gave up

    def run(self) -> None:
        """Signals the main thread, as the probe does at a limit."""
        started, pause = self._clock(), _LOOK_SECONDS
        while not (self.steps or self.obstacle or self._has_ended.wait(pause)):
            before = time.monotonic()
            self._look(started, is_the_last=self._clock() - started > self._seconds)
            pause = max((time.monotonic() - before) / _LOOKING_SHARE, _LOOK_SECONDS)
        main = threading.main_thread().ident or os.getpid()
        while not self._has_ended.is_set():
            signal.pthread_kill(main, limit.SIGNAL)
            self._has_ended.wait(_LOOK_SECONDS)

    def _look(self, started: float, is_the_last: bool) -> None:
        with tempfile.TemporaryFile() as outputs, tempfile.TemporaryFile() as events:
            reading = Reading(self._logs, outputs, events, None, False)
            obstacle = "the probe saw no env's step"
            if reading.tally.steps:
                reading.crashes.clear()
                so_far = Lifetime(0, started, reading.last_step, 0.0, False)
                self.steps = _enough_steps(reading, RunClock(None, so_far, reading))
                obstacle = "it showed no steady cycles of collecting and updating"
        if is_the_last and not self.steps:
            self.obstacle = (
                f"{obstacle} within {self._seconds:.0f} s, so it cannot be cut for you; "
                "give --max-steps N, or raise --timing.max-seconds"
            )

    def end(self) -> None:
        """Stop watching, once the run is over."""
        self._has_ended.set()
        self.join()
