"""`max_steps: auto`: looks at a run's logs as they grow, until they show enough steady cycles."""

from __future__ import annotations

import contextlib
import os
import signal
import tempfile
import threading
import time
from collections.abc import Callable

from rlbench.probe import limit
from rlbench.probe.settings import Detail, ProbeSettings
from rlbench.runners.command.figures import RunFigures
from rlbench.runners.command.reading import read_run
from rlbench.runners.command.workload import Lifetime
from rlbench.runners.record import RunRecord, SpanKind
from rlbench.stats.training import enough_for_a_rate
from rlbench.worker.exceptions import PlainError

_LOOK_SECONDS = 0.1  # short beside the second of steady training that a cut needs
_LOOKING_SHARE = 0.2  # of the time, since each look reads all of the logs


def enough_steps(so_far: RunRecord) -> int | None:
    """Return where to cut a run that is going on: at the first step after its last whole cycle.

    None means that the run must go on for longer.
    """
    figures = RunFigures(so_far)
    if (mark := enough_for_a_rate(figures.timeline)) is None:
        return None
    blocks = figures.clock.spans(SpanKind.STEP)
    return sum(int(spans["count"][spans["start"] <= mark.seconds].sum()) for spans in blocks)


class CutFinder(threading.Thread):
    """Ends the run whose logs are in a folder, once it has found `steps` or its time is up."""

    def __init__(self, folder: str, clock: Callable[[], float], seconds: float) -> None:
        super().__init__(daemon=True)
        self._settings = ProbeSettings(Detail.WATCHED, folder=folder)
        self._clock, self._seconds = clock, seconds
        self._has_ended = threading.Event()
        self.steps: int | None = None
        self.obstacle: str | None = None  # why it gave up

    def run(self) -> None:
        """Look until there is an answer, and then signal the main thread as the probe would."""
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
        obstacle = "it showed no steady cycles of collecting and updating"
        # A crash is reported when the run has ended, and its logs are read again.
        with tempfile.TemporaryFile() as outputs, contextlib.suppress(PlainError):
            so_far = Lifetime(0, started, self._clock(), 0.0, False)
            record = read_run(self._settings, so_far, outputs, {})
            if ends := [steps["end"].max() for steps in record.spans.blocks(SpanKind.STEP)]:
                record.spans.add(SpanKind.CUT, max(ends), max(ends))
                self.steps = enough_steps(record)
            else:
                obstacle = "the probe saw no env's step"
        if is_the_last and not self.steps:
            self.obstacle = (
                f"{obstacle} within {self._seconds:.0f} s, so it cannot be cut for you; "
                "give --max-steps N, or raise --timing.max-seconds"
            )

    def end(self) -> None:
        """Stop watching, once the run is over."""
        self._has_ended.set()
        self.join()
