"""`max_steps: auto`: looks at a run's logs as they grow, until they show enough steady cycles."""

from __future__ import annotations

import contextlib
import math
import os
import signal
import tempfile
import threading
import time
from collections.abc import Callable

from rlbench.model import metrics
from rlbench.model.cut import Cut
from rlbench.probe import limit
from rlbench.probe.settings import Detail, ProbeSettings
from rlbench.runners.command.clock import nothing_seen
from rlbench.runners.command.figures import RunFigures
from rlbench.runners.command.reading import read_run
from rlbench.runners.command.workload import Lifetime
from rlbench.runners.record import SpanKind
from rlbench.stats.training import enough_for_a_rate
from rlbench.worker.exceptions import PlainError

_LOOK_SECONDS = 0.1  # short beside the second of steady training that a cut needs
_LOOKING_SHARE = 0.2  # of the time, since each look reads all of the logs
_PATIENCE = 10  # times the seconds of training that are searched, for starting and compiling
_FREE_OF_COMPILES = 0.5  # the last share of the run. A function may be one that keeps compiling.


def enough_steps(
    figures: RunFigures, most_seconds: float = math.inf, starts: float = 1.0
) -> int | None:
    """Return where to cut a run that is going on: at the first work after its last whole cycle.

    None means that the run must go on for longer. A slow start adds `most_seconds` at most.
    """
    clock = figures.clock
    # Later runs find most of what this one has compiled.
    startup = min(starts * clock.readings().get(metrics.STARTUP, 0.0), most_seconds)
    if (mark := enough_for_a_rate(figures.timeline, startup)) is None:
        return None
    if (clock.read(clock.compiles[:, 1]) > (1 - _FREE_OF_COMPILES) * mark.seconds).any():
        return None
    unit = figures.record.spans.unit_number(str(figures.unit))
    return sum(
        int(spans["count"][(spans["start"] <= mark.seconds) & (spans["unit"] == unit)].sum())
        for spans in clock.spans(SpanKind.STEP, SpanKind.UPDATE)
    )


class CutFinder(threading.Thread):
    """Ends the run whose logs are in a folder, once it has found `steps` or its time is up."""

    def __init__(self, folder: str, clock: Callable[[], float], cut: Cut) -> None:
        super().__init__(daemon=True)
        self._settings = ProbeSettings(Detail.WATCHED, folder=folder)
        self._clock, self._seconds = clock, cut.search_seconds or 0.0
        self._least_seconds, self._starts = cut.least_seconds, cut.starts
        self._has_ended = threading.Event()
        self.steps: int | None = None
        self.unit: str | None = None  # of those
        self.obstacle: str | None = None  # why it gave up

    def run(self) -> None:
        """Look until there is an answer, and then signal the main thread as the probe would."""
        started, pause = self._clock(), _LOOK_SECONDS
        while not (self.steps or self.obstacle or self._has_ended.wait(pause)):
            before = time.monotonic()
            self._look(started)
            pause = max((time.monotonic() - before) / _LOOKING_SHARE, _LOOK_SECONDS)
        main = threading.main_thread().ident or os.getpid()
        while not self._has_ended.is_set():
            signal.pthread_kill(main, limit.SIGNAL)
            self._has_ended.wait(_LOOK_SECONDS)

    def _look(self, started: float) -> None:
        now, obstacle = self._clock(), "it showed no steady cycles of collecting and updating"
        trained = 0.0
        # A crash is reported when the run has ended, and its logs are read again.
        with tempfile.TemporaryFile() as outputs, contextlib.suppress(PlainError):
            record = read_run(self._settings, Lifetime(0, started, now, 0.0, False), outputs, {})
            work = record.spans.blocks(SpanKind.STEP, SpanKind.UPDATE)
            if ends := [spans["end"].max() for spans in work]:
                record.spans.add(SpanKind.CUT, max(ends), max(ends))
                figures = RunFigures(record)
                trained, self.unit = figures.clock.seconds, figures.unit
                if trained >= self._least_seconds:
                    self.steps = enough_steps(figures, self._seconds / 4, self._starts)
            else:
                obstacle = nothing_seen(record)
        if max(trained, (now - started) / _PATIENCE) > self._seconds and not self.steps:
            self.obstacle = (
                f"{obstacle} within {now - started:.0f} s, so it cannot be cut for you; "
                "give --max-steps N, or raise --timing.max-seconds"
            )

    def end(self) -> None:
        """Stop watching, once the run is over."""
        self._has_ended.set()
        self.join()
