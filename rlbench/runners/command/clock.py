"""Which part of a command's run is on the clock."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from rlbench.model import metrics
from rlbench.model.commands import Clock
from rlbench.model.health import Recompiles
from rlbench.runners.record import RunRecord, SpanKind
from rlbench.worker.exceptions import PlainError

# A function may be compiled for acting, for each kind of update and for evaluation. One that is
# compiled on more occasions than this, with work between them, keeps compiling.
_MOST_OCCASIONS = 5
_WORK = SpanKind.STEP, SpanKind.UPDATE, SpanKind.COMPILED_WORK, SpanKind.CUT_POINT


class RunClock:
    """`asked` is the case's `clock`. Raises a PlainError if the run cannot be timed by that."""

    def __init__(self, record: RunRecord, asked: str | None, default: Clock = Clock.LOOP) -> None:
        self._record, first = record, record.spans.first
        run = next(record.spans.blocks(SpanKind.RUN))[0]
        self._started, self._ended = float(run["start"]), float(run["end"])
        cut, compiled_work = first(SpanKind.CUT), first(SpanKind.COMPILED_WORK)
        self.is_cut, self.has_compiled_work = cut is not None, compiled_work is not None
        compiles = record.spans.of(SpanKind.COMPILE)
        self._all_compiles = _joined(compiles)
        starts = compiled_work, first(SpanKind.STEP), self._start_of_learning()
        self._begun = min(filter(None, starts), default=None)
        self.has_work = self._begun is not None
        if asked == Clock.LOOP and not self.has_work:
            raise PlainError(f"{nothing_seen(record)}, so there is no loop to time; remove `clock`")
        self.kind = Clock(asked or (default if self.has_work else Clock.WHOLE))
        self._scripts_end = first(SpanKind.SCRIPT_END)
        if cut:  # what a GPU had queued by then is work before the cut
            cut += record.readings.get(metrics.GPU_WAIT_SECONDS, 0.0)
        self._start, stop = self._started, cut or self._ended
        self._whole_seconds = stop - self._start
        is_repeated, self.recompiles = _repeated(record, compiles, self._begun or np.inf)
        self.compiles = _joined(compiles[~is_repeated])  # that are made once, and then are done
        self._left_out = np.zeros((0, 2))
        if self.kind == Clock.LOOP and self._begun:
            self._start, stop = self._begun, cut or self._scripts_end or stop
            self._left_out = self.compiles
        self.seconds = max(float(self.read(stop)), 1e-9)
        self.compile_seconds = float(np.diff(self._left_out).sum())  # that are off this clock

    def _start_of_learning(self) -> float | None:
        """The first update needed a gradient too, which is taken to have cost what the next do."""
        updates = next(self._record.spans.blocks(SpanKind.UPDATE), None)
        if updates is None:
            return None
        start, first_step = float(updates["start"][0]), self._record.spans.first(SpanKind.STEP)
        if len(updates) < 2 or (first_step or np.inf) < start:
            return start
        gap = max(float(np.median(updates["start"][1:] - updates["end"][:-1])), 0.0)
        return max(start - gap, self._started)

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

    def off_the_loop(self) -> dict[str, Any]:
        """Return the fields of a `Training` that say what its untimed seconds were for."""
        shutdown = self.readings().get(metrics.SHUTDOWN) if self.kind == Clock.LOOP else None
        return {"compile_seconds": self.compile_seconds or None, "shutdown_seconds": shutdown}

    def readings(self) -> metrics.Readings:
        """Return the time spent compiling, the start-up without it, the shutdown and GPU memory."""
        startup, compiles = None, self._all_compiles
        if self._begun:
            startup = self._begun - self._started - _seconds_until(compiles, self._begun)
        is_cold = len(compiles) and not self._record.notes.has_a_kept_program
        found = {
            metrics.STARTUP: startup,
            metrics.COMPILE: np.diff(compiles).sum() if is_cold else None,
            metrics.SHUTDOWN: self._scripts_end and max(self._ended - self._scripts_end, 0.0),
            metrics.PEAK_DEVICE_MEMORY: self._record.readings.get(metrics.PEAK_DEVICE_MEMORY),
        }
        return metrics.readings_of(found)


def nothing_seen(record: RunRecord) -> str:
    """Say why a record has no work in it."""
    if record.notes.unsupported:
        return "the probe cannot watch {} {}, since it needs {} or later".format(
            *record.notes.unsupported.split()
        )
    return "the probe saw no env's step, no generated token and no update"


def _repeated(record: RunRecord, compiles: Any, begun: float) -> tuple[Any, Recompiles | None]:
    """Mark the compiles that are part of the training, and name the function that has most.

    A backward pass has no name, and goes with the function that was compiled before it.
    """
    names, is_repeated = record.notes.compiled, np.zeros(len(compiles), bool)
    if len(compiles) <= _MOST_OCCASIONS:
        return is_repeated, None
    work_before = np.zeros(len(compiles), int)
    for spans in record.spans.blocks(*_WORK):
        work_before += np.sort(spans["start"]).searchsorted(compiles["start"])
    functions = compiles["count"].astype(int)
    is_named = np.array([bool(names[each]) for each in functions])
    functions = functions[np.maximum.accumulate(np.arange(len(functions)) * is_named)]
    found = []
    for function in np.unique(functions[is_named]).tolist():
        is_its = (functions == function) & (compiles["start"] > begun)
        occasions = np.unique(work_before[(functions == function) & is_named])
        if len(occasions) > _MOST_OCCASIONS:
            is_repeated |= is_its & (work_before > occasions[0])
            found.append(Recompiles(names[function], len(occasions)))
    return is_repeated, max(found, key=lambda each: each.times, default=None)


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
