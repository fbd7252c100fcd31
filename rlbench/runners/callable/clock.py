"""The clock. Everything that happens between its two readings is in this file."""

from __future__ import annotations

import inspect
import math
import time
from array import array
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from rlbench.model.observations import Sample
from rlbench.processes.tree import children_cpu_seconds
from rlbench.runners.callable.background import ThreadsAndChildren
from rlbench.runners.callable.caches import own_caches
from rlbench.runners.callable.generators import Generators
from rlbench.runners.record import RunRecord, SpanKind, Spans
from rlbench.worker.devices import Device
from rlbench.worker.messages import Runs


class TimedRuns(NamedTuple):
    """The runs of one sample."""

    sample: Sample
    outputs: Any  # of the last run
    record: RunRecord  # has a span for each time that the clock ran


class RunTimer:
    """Times the runs of one workload."""

    def __init__(
        self,
        workload: Any,
        device: Device,
        generators: Generators,
        seed: int,
        repeatable: bool,
        clock: Callable[[], float] = time.perf_counter,
        set_seed: Callable[[int], None] | None = None,
    ) -> None:
        self._workload, self._device, self._generators = workload, device, generators
        self._seed, self.clock = seed, clock
        self._reset = getattr(workload, "reset", None)
        self._seed_of_reset = self._reset and inspect.signature(self._reset).parameters.get("seed")
        self._set_seed = set_seed
        self.uses_the_seed = bool(self._seed_of_reset or set_seed)
        self._counts = getattr(workload, "counts", None)
        self._reseeds = repeatable or self._reset is not None
        self._has_run = False
        self._forgets: tuple[str, ...] = ()
        self._caches: list[Any] = []
        self._first_counts: dict[str, float] | None = None
        # Each interval's start, end and runs. Tuples would set off garbage collections in a run.
        self._intervals = array("d")
        self.helpers = ThreadsAndChildren()
        # Only the last outputs of a shared interval can be counted.
        self.can_share_clock = self._reset is None and (repeatable or self._counts is None)

    def sample(self, runs: Runs) -> TimedRuns:
        """Time the runs of one sample."""
        sample = Sample(started=time.time())
        sample.background_seconds = self.helpers.work_since_the_clock_stopped()
        seeds, is_first = runs.seeds(), not self._has_run
        if runs.forgets != self._forgets:
            self._forgets = runs.forgets
            self._caches = [cached for name, cached in own_caches() if name in runs.forgets]
        if runs.lead_in:
            self._interval(Sample(sample.started), 1, next(seeds))
        del self._intervals[:]
        children_before = children_cpu_seconds()
        at_once = runs.count if runs.share_clock and self.can_share_clock else 1
        while sample.runs < runs.count:
            outputs = None  # the workload may need their memory
            sample.run_seed = next(seeds)
            outputs = self._interval(sample, at_once, sample.run_seed)
        self.helpers.clock_stopped()
        sample.cpu_seconds += max(children_cpu_seconds() - children_before, 0.0)
        # Runs that share an interval are seeded once, so all but the first would do other work.
        is_asked = self._reseeds and (self.can_share_clock or is_first)
        if is_asked and self._generators.were_drawn_from():
            self.can_share_clock, self.uses_the_seed = False, True
        record = RunRecord(Spans(), started=sample.started)
        for start, end, count in zip(*(self._intervals[at::3] for at in range(3)), strict=True):
            record.spans.add(SpanKind.RUN, start, end, count, "runs")
        spans = record.spans.of(SpanKind.RUN)
        sample.seconds = float((spans["end"] - spans["start"]).sum())
        return TimedRuns(sample, outputs, record)

    def prepare(self, fresh_seed: int | None = None) -> float:
        """Seed and reset the workload for a run, and return the seconds that its reset() took."""
        seed, parameter = self._seed if fresh_seed is None else fresh_seed, self._seed_of_reset
        if self._reseeds or fresh_seed is not None:
            self._generators.seed(seed)
        for cached in self._caches:
            cached.cache_clear()
        if self._set_seed:
            self._set_seed(seed)
        if self._reset is None:
            self._device.drain()
            return 0.0
        takes_seed = parameter and (fresh_seed is not None or parameter.default is parameter.empty)
        start = self.clock()
        self._reset(**{"seed": seed} if takes_seed else {})
        self._device.drain()
        return self.clock() - start

    def _interval(self, sample: Sample, runs: int, fresh_seed: int | None) -> Any:
        sample.untimed_seconds += self.prepare(fresh_seed)
        run, clock, repeats = self._workload.run, self.clock, range(runs)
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
        self._intervals.extend((start, stop, runs))
        sample.cpu_seconds += cpu_stop - cpu_start
        sample.cpu_wall_seconds += wall_stop - wall_start
        self._count(sample, outputs, runs)
        return outputs

    def _count(self, sample: Sample, outputs: Any, runs: int) -> None:
        counts = {"runs": 1.0}
        if self._counts is not None:
            start = self.clock()
            given = self._counts(outputs)
            sample.untimed_seconds += self.clock() - start
            counts = _checked(given)
        self._first_counts = self._first_counts or counts
        if counts != self._first_counts:
            self.can_share_clock = False
        if next(iter(counts)) != next(iter(self._first_counts)):
            raise ValueError("counts() changed its first key, the rate's unit, between runs")
        for name, count in counts.items():
            sample.counts[name] = sample.counts.get(name, 0) + count * runs


def _checked(counts: Any) -> dict[str, float]:
    try:
        numbers = {f"{name}": float(count) for name, count in counts.items()}
    except (AttributeError, TypeError, ValueError):
        numbers = {}
    valid = numbers and all(math.isfinite(count) and count >= 0 for count in numbers.values())
    if not (isinstance(counts, Mapping) and valid):
        raise ValueError(f"counts() must map names to numbers of 0 or more, not {counts!r:.100}")
    return numbers
