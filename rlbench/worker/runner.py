"""The clock. Everything that happens between its two readings is in this file."""

from __future__ import annotations

import math
import random
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from rlbench.model.observations import Sample
from rlbench.worker.devices import Device
from rlbench.worker.usage import children_cpu_seconds

T = TypeVar("T")


def seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if torch := sys.modules.get("torch"):
        # torch.manual_seed queues a call for every absent backend: 0.5 ms, and it leaks.
        torch.default_generator.manual_seed(seed)
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed_all(seed)
        if sys.platform == "darwin" and torch.backends.mps.is_available():
            torch.mps.manual_seed(seed)


class Runner:
    def __init__(
        self,
        workload: Any,
        device: Device,
        seed: int,
        repeatable: bool,
        clock: Callable[[], float] = time.perf_counter,
    ) -> None:
        self._workload = workload
        self._device = device
        self._seed = seed
        self._clock = clock
        self._reset = getattr(workload, "reset", None)
        self._counts = getattr(workload, "counts", None)
        self._reseeds = repeatable or self._reset is not None
        self._has_run = False
        self._first_counts: dict[str, float] | None = None
        # Only the last outputs of a shared interval can be counted.
        self.can_share_clock = self._reset is None and (repeatable or self._counts is None)

    def sample(self, runs: int, share_clock: bool, inspect: Callable[[Any], T]) -> tuple[Sample, T]:
        """Time `runs` runs. `inspect` sees the first one's outputs, outside the clock."""
        sample = Sample(started=time.time())
        children_before = children_cpu_seconds()
        inspected = inspect(self._interval(sample, 1))
        while sample.runs < runs:
            self._interval(sample, runs - sample.runs if share_clock else 1)
        sample.cpu_seconds += max(children_cpu_seconds() - children_before, 0.0)
        return sample, inspected

    def prepare(self) -> None:
        if self._reseeds:
            seed_globals(self._seed)
        if self._reset is not None:
            self._reset()
        self._device.drain()

    def _interval(self, sample: Sample, runs: int) -> Any:
        self.prepare()
        run, clock, repeats = self._workload.run, self._clock, range(runs)
        # The first run may import the library that has to be awaited.
        wait = self._device.waiter() if self._has_run else self._device.drain

        wall_start, cpu_start = clock(), time.process_time()
        start = clock()
        if wait is None:
            for _ in repeats:
                outputs = run()
        else:
            for _ in repeats:
                outputs = run()
                wait(outputs)
        stop = clock()
        cpu_stop, wall_stop = time.process_time(), clock()
        if self._device.left_work_behind():
            self._device.drain()
            stop = clock()
            cpu_stop, wall_stop = time.process_time(), clock()

        if not self._has_run:
            self._has_run = True
            self._device.learn(outputs)
        sample.runs += runs
        sample.seconds += stop - start
        sample.cpu_seconds += cpu_stop - cpu_start
        sample.cpu_wall_seconds += wall_stop - wall_start
        for name, count in self._count(outputs).items():
            sample.counts[name] = sample.counts.get(name, 0) + count * runs
        return outputs

    def _count(self, outputs: Any) -> dict[str, float]:
        counts = {"runs": 1.0} if self._counts is None else _checked(self._counts(outputs))
        self._first_counts = self._first_counts or counts
        if counts != self._first_counts:
            self.can_share_clock = False
        if next(iter(counts)) != next(iter(self._first_counts)):
            raise ValueError("counts() changed its first key, the rate's unit, between runs")
        return counts


def _checked(counts: Any) -> dict[str, float]:
    try:
        numbers = {f"{name}": float(count) for name, count in counts.items()}
    except (AttributeError, TypeError, ValueError):
        numbers = {}
    valid = numbers and all(math.isfinite(count) and count >= 0 for count in numbers.values())
    if not (isinstance(counts, Mapping) and valid):
        raise ValueError(f"counts() must map names to numbers of 0 or more, not {counts!r:.100}")
    return numbers
