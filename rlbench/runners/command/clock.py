"""Which part of a command's run is on the clock."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from rlbench.model import metrics
from rlbench.model.commands import Clock
from rlbench.runners.record import RunRecord, SpanKind
from rlbench.worker.exceptions import PlainError


class RunClock:
    """`asked` is the case's `clock`. Raises a PlainError if the run cannot be timed by that."""

    def __init__(self, record: RunRecord, asked: str | None) -> None:
        self._record, first = record, record.spans.first
        run = next(record.spans.blocks(SpanKind.RUN))[0]
        self._started, self._ended = float(run["start"]), float(run["end"])
        cut, compiled_env = first(SpanKind.CUT), first(SpanKind.COMPILED_ENV)
        self.is_cut, self.has_a_compiled_env = cut is not None, compiled_env is not None
        env_starts = list(filter(None, [compiled_env, first(SpanKind.STEP)]))
        self.has_an_env = bool(env_starts)
        self._begun = min(filter(None, [*env_starts, first(SpanKind.UPDATE)]), default=None)
        if asked == Clock.LOOP and self._begun is None:
            raise PlainError("the probe saw no env, so there is no loop to time; remove `clock`")
        self.kind = Clock(asked or (Clock.LOOP if self.has_an_env else Clock.WHOLE))
        self._start, stop = self._started, cut or self._ended
        self._whole_seconds = stop - self._start
        self.compiles = _joined(record.spans.of(SpanKind.COMPILE))
        self._left_out = np.zeros((0, 2))
        if self.kind == Clock.LOOP and self._begun:
            scripts_ends = record.spans.of(SpanKind.SCRIPT_END)["start"]
            self._start, stop = self._begun, cut or max(scripts_ends, default=stop)
            self._left_out = self.compiles
        self.seconds = max(float(self.read(stop)), 1e-9)

    def read(self, moments: Any) -> Any:
        """Convert readings of the stopwatch to readings of this clock."""
        before_the_start = _seconds_until(self._left_out, self._start)
        return moments - self._start - (_seconds_until(self._left_out, moments) - before_the_start)

    def spans(self, *kinds: SpanKind) -> Iterator[Any]:
        """Yield blocks of the record's spans of these kinds, with their times on this clock."""
        for spans in self._record.spans.blocks(*kinds):
            spans["start"], spans["end"] = self.read(spans["start"]), self.read(spans["end"])
            yield spans

    def times(self) -> dict[str, Any]:
        """Return the fields of a `Sample` that hold times."""
        return {
            "started": self._record.started,
            "seconds": self.seconds,
            "cpu_seconds": self._record.readings[metrics.CPU_SECONDS],
            "cpu_wall_seconds": self._ended - self._started,
            "untimed_seconds": max(self._whole_seconds - self.seconds, 0.0),
        }

    def readings(self) -> metrics.Readings:
        """Return the time spent compiling, and the start-up without it."""
        startup = None
        if self._begun:
            startup = self._begun - self._started - _seconds_until(self.compiles, self._begun)
        compiling = np.diff(self.compiles).sum() or None
        return metrics.readings_of({metrics.STARTUP: startup, metrics.COMPILE: compiling})


def _joined(spans: Any) -> Any:
    """Return the starts and ends of the spans, joining those that overlap, as threads' may."""
    joined: list[list[float]] = []
    for start, end in sorted(spans[["start", "end"]].tolist()):
        if joined and start <= joined[-1][1]:
            joined[-1][1] = max(end, joined[-1][1])
        else:
            joined.append([start, end])
    return np.array(joined).reshape(-1, 2)


def _seconds_until(intervals: Any, moments: Any) -> Any:
    if not len(intervals):
        return 0.0
    totals = np.r_[0, np.cumsum(np.diff(intervals))]
    return np.interp(moments, intervals.ravel(), totals.repeat(2)[1:-1])
