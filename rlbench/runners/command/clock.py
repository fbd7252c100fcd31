"""Which part of a command's run is on the clock."""

from __future__ import annotations

from typing import Any

import numpy as np

from rlbench.model import metrics
from rlbench.model.commands import Clock
from rlbench.model.observations import Sample
from rlbench.runners.command.reading import Reading
from rlbench.runners.command.workload import Lifetime
from rlbench.worker.exceptions import PlainError


class RunClock:
    """Raises a PlainError if the run cannot be timed."""

    def __init__(self, asked: str | None, ended: Lifetime, reading: Reading) -> None:
        for process, line in reading.crashes.items():
            if process == ended.pid or process in reading.stepping:
                raise PlainError(f"the command exited with status 0, but it had crashed: {line}")
        self._ended, first_step = ended, reading.compiled_env or reading.first_step
        firsts = filter(None, [first_step, reading.first_step, reading.first_update])
        self._begun = min(firsts, default=None)
        if asked == Clock.LOOP and self._begun is None:
            raise PlainError("the probe saw no env, so there is no loop to time; remove `clock`")
        self.kind = Clock(asked or (Clock.LOOP if first_step else Clock.WHOLE))
        self._start, stop = ended.started, reading.cut or ended.ended
        self._whole_seconds = stop - self._start
        self._compiles = _joined(reading.compiles)
        self._left_out = np.zeros((0, 2))
        if self.kind == Clock.LOOP and self._begun:
            scripts_end = None if ended.was_outlived else reading.exits.get(ended.pid)
            self._start, stop = self._begun, reading.cut or scripts_end or stop
            self._left_out = self._compiles
        self.seconds = max(float(self.read(stop)), 1e-9)

    def read(self, moments: Any) -> Any:
        """The clock at these readings of the stopwatch."""
        left_out = _seconds_until(self._left_out, moments) - _seconds_until(
            self._left_out, self._start
        )
        return moments - self._start - left_out

    def sample(self, started: float) -> Sample:
        """Return a sample that has only its times. `started` is in Unix seconds."""
        return Sample(
            started,
            runs=1,
            seconds=self.seconds,
            cpu_seconds=self._ended.cpu_seconds,
            cpu_wall_seconds=self._ended.ended - self._ended.started,
            untimed_seconds=max(self._whole_seconds - self.seconds, 0.0),
        )

    def metrics(self) -> dict[metrics.Metric, float | None]:
        """Compiling is no part of the start-up."""
        startup = None
        if self._begun:
            startup = self._begun - self._ended.started
            startup -= float(_seconds_until(self._compiles, self._begun))
        return {metrics.STARTUP: startup, metrics.COMPILE: np.diff(self._compiles).sum() or None}


def _joined(spans: list[tuple[float, float]]) -> Any:
    """Starts and ends that do not overlap, as those of several threads may."""
    joined: list[list[float]] = []
    for start, seconds in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1][1] = max(start + seconds, joined[-1][1])
        else:
            joined.append([start, start + seconds])
    return np.array(joined).reshape(-1, 2)


def _seconds_until(spans: Any, moments: Any) -> Any:
    if not len(spans):
        return 0.0
    totals = np.r_[0, np.cumsum(np.diff(spans))]
    return np.interp(moments, spans.ravel(), totals.repeat(2)[1:-1])
