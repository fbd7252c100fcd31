"""Timings of the parts of a run, each in a pass of its own: `profile` and `calls`."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from rlbench.model.metrics import CALL_P50, CALL_P95, CALL_P99, Readings
from rlbench.model.observations import Phases

Clock = Callable[[], float]
Wait = Callable[[Any], None] | None  # for the device, given a result; None if nothing can lag
T = TypeVar("T")

_LEAST_SECONDS = 0.1
_MOST_CALLS = 1_000_000  # in one pass


class _PhaseClock:
    """What `profile` gets as `phase`. Time in a nested phase counts for the inner one alone."""

    def __init__(self, wait: Wait, clock: Clock) -> None:
        self.seconds: dict[str | None, float] = {None: 0.0}  # None: outside every phase
        self._open: list[str | None] = [None]
        self._wait, self._clock, self._since = wait, clock, clock()

    def charge(self) -> None:
        if self._wait:
            self._wait(None)
        now, name = self._clock(), self._open[-1]
        self.seconds[name] = self.seconds.get(name, 0.0) + now - self._since
        self._since = now

    def __call__(self, name: str) -> _PhaseClock:
        self._next = f"{name}"
        return self

    def __enter__(self) -> None:
        self.charge()
        self._open.append(self._next)

    def __exit__(self, *error: object) -> None:
        self.charge()
        self._open.pop()


def _warm_passes(prepare: Callable[[], object], one_pass: Callable[[], T], clock: Clock) -> list[T]:
    """A short pass is repeated, and its first go is dropped."""
    passes: list[T] = []
    start = clock()
    while not passes or clock() - start < _LEAST_SECONDS:
        prepare()
        passes.append(one_pass())
    return passes[1:] or passes


def time_phases(
    profile: Callable[[Any], Any],
    prepare: Callable[[], object],
    wait: Wait,
    clock: Clock = time.perf_counter,
) -> Phases:
    """Seconds per run in each phase, and outside them."""

    def one_pass() -> dict[str | None, float]:
        phases = _PhaseClock(wait, clock)
        profile(phases)
        phases.charge()
        return phases.seconds

    passes, totals = _warm_passes(prepare, one_pass, clock), Counter[Any]()
    for seconds in passes:
        totals.update(seconds)
    means = {name: total / len(passes) for name, total in totals.items()}
    outside = means.pop(None)
    return Phases(means, outside)


def time_calls(
    calls: Callable[[], Iterable[Callable[[], Any]]],
    prepare: Callable[[], object],
    wait: Wait,
    clock: Clock = time.perf_counter,
) -> Readings:
    """The median and the tail of single calls, less what reading the clock costs."""

    def one_pass() -> list[tuple[float, float]]:
        readings = []
        for call in islice(calls(), _MOST_CALLS):
            if wait:
                wait(None)
            before = clock()
            start = clock()
            result = call()
            if wait:
                wait(result)
            stop = clock()
            readings.append((stop - start, start - before))
        if not readings:
            raise ValueError("calls() yielded nothing; it must yield the callables to time")
        return readings

    seconds, clock_costs = np.concatenate(_warm_passes(prepare, one_pass, clock)).T
    own_seconds = np.maximum(seconds - np.median(clock_costs), 0)
    percentiles = np.percentile(own_seconds, [50, 95, 99]).tolist()
    return dict(zip((CALL_P50, CALL_P95, CALL_P99), percentiles, strict=True))
