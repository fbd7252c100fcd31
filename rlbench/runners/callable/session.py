"""The requests that need NumPy: building a corpus, and setting up and sampling a workload."""

from __future__ import annotations

import contextlib
import copy
import gc
import json
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from time import perf_counter
from typing import Any

import numpy as np

from rlbench.model import metrics
from rlbench.model.codes import ParityStatus
from rlbench.model.observations import Difference, Phases, RunSummary
from rlbench.processes import tree
from rlbench.processes.memory import MemorySampler
from rlbench.runners.callable import parts, reference
from rlbench.runners.callable.caches import cache_sizes
from rlbench.runners.callable.clock import RunTimer, TimedRuns
from rlbench.runners.callable.generators import Generators
from rlbench.stats.health import memory_health
from rlbench.worker import messages as m
from rlbench.worker import protocol
from rlbench.worker.devices import Device
from rlbench.worker.digest import DigestedOutputs
from rlbench.worker.files import file_digest
from rlbench.worker.gpu.libraries import GpuWish, numerics
from rlbench.worker.stopwatch import Stopwatch
from rlbench.worker.stored_arrays import load_arrays, save_arrays
from rlbench.worker.tracking.program import Program
from rlbench.worker.usage import CompileCounter, peak_rss_bytes
from rlbench.workspace.workspace import Workspace

_MANY_ANSWERS = 5


def make_corpus(cls: type, arguments: m.Arguments, path: str) -> tuple[str | None, str | None]:
    """The file's SHA-256 and the arrays' digest; None for a workload with no corpus."""
    if not hasattr(cls, "make_corpus"):
        return None, None
    Generators(arguments.seed)
    return save_arrays(path, protocol.call_static(cls, "make_corpus", arguments), "make_corpus")


def check_trace(cls: type, arguments: m.Arguments, trace: m.StoredArrays) -> dict[str, Any]:
    """Call the workload's own check on a stored trace, and validate its answer."""
    found = _plain(protocol.call_static(cls, "check_trace", arguments, trace=load_arrays(trace)))
    if not isinstance(found, dict) or found.get("status") not in list(ParityStatus):
        raise ValueError("check_trace() must return a dict with a status: ok, differs or unchecked")
    return found


def _seed_span(seeds: Any) -> list[int]:
    if isinstance(seeds, range):
        return [*seeds[:1], *seeds[-1:]]
    return [int(seed) for seed in np.ravel(list(seeds) if isinstance(seeds, set) else seeds)]


def _plain(value: Any) -> Any:
    """Metrics as JSON values, with no class of the workload's left in them."""
    if isinstance(value, Mapping):
        return {_plain(str(key)): _plain(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not np.isfinite(value):
        return str(value)
    return json.loads(json.dumps(value, default=str))


def _promotions() -> int:
    """Count the collections of older generations. Only those lead to a full collection."""
    return sum(generation["collections"] for generation in gc.get_stats()[1:])


def _summary_of(timed: TimedRuns) -> RunSummary:
    return RunSummary(replace(timed.sample, digest=timed.record.digest), timed.record.readings)


class Session:
    """One workload, from set-up to clean-up."""

    def __init__(
        self, request: m.SetUp, launch: m.Launch, program: Program, workspace: Workspace
    ) -> None:
        spec, seed = request.spec, request.arguments.seed
        is_watched = launch.tree_settings.journal is not None
        self._device = device = Device(spec.device, watches_memory=is_watched)
        self._repeatable, self._stopwatch = spec.repeatable, Stopwatch(launch.stopwatch)
        device.require_hardware()
        self._gpu_wish = GpuWish() if request.hides_a_gpu else None
        corpus = {"corpus": load_arrays(request.corpus)} if request.corpus else {}

        start = perf_counter()
        generators, self._compiles = Generators(seed), CompileCounter()
        device.select()
        with self._blaming_cpu_builds():
            cls = program.load(spec.target)
            generators.seed(seed)  # whatever the module drew when it was imported
            self._workload = workload = protocol.construct(
                cls, copy.deepcopy(request.arguments), **corpus
            )
        device.drain()
        seconds = perf_counter() - start

        if "device" in protocol.signature_of(cls).parameters:  # so it has been told
            self._gpu_wish = None
        set_seed = protocol.seed_setter(workload, request.arguments)
        self._timer = RunTimer(
            workload, device, generators, seed, spec.repeatable, set_seed=set_seed
        )
        seeds = [seed, *(_seed_span(workload.seeds_used()) if hasattr(cls, "seeds_used") else [])]
        self.built = m.Built(seconds, min(seeds), max(seeds), device.bus_id())
        self._expected: m.Expected | None = None
        self._own_names = set(request.measures or ()).difference(metrics.COMPARED)
        self._memory, self._work = MemorySampler(), 0.0
        self._differences: dict[str | None, Difference] = {}
        if is_watched and (inputs := self._method("inputs")):
            program.declare(inputs())

    @contextlib.contextmanager
    def _blaming_cpu_builds(self) -> Iterator[None]:
        try:
            yield
        except (RuntimeError, AssertionError, AttributeError):  # what those raise
            self._device.require_able_libraries()
            raise

    def _method(self, name: str) -> Callable[..., Any] | None:
        found = getattr(self._workload, name, None)
        return found if callable(found) else None

    def _read(self, timed: TimedRuns, keep_in: m.OutputsFile | None = None) -> DigestedOutputs:
        """Digest the outputs of a sample's last run for its record, and keep them if asked to."""
        reading = DigestedOutputs(timed.outputs, self._stopwatch)
        timed.record.digest = reading.digest
        timed.sample.untimed_seconds += reading.lazy_seconds * timed.sample.runs
        if keep_in:
            reference.save(keep_in.path, reference.keep(reading.leaves, keep_in.cap_bytes))
            timed.record.outputs = keep_in.path
        return reading

    def _take(self, runs: m.Runs, is_sliced: bool = False) -> TimedRuns:
        self._timer.clock = self._stopwatch if is_sliced else perf_counter  # which is quicker
        compiled_before = self._compiles.total()
        timed = self._timer.sample(runs)
        timed.sample.compiles = self._compiles.total() - compiled_before
        self._device.read_memory()
        self._work += timed.sample.count
        self._memory.sample([os.getpid()], at=self._work)
        return timed

    def reference_run(self, request: m.ReferenceRun) -> m.KeptOutputs:
        """Run the workload and keep its outputs, for later runs to match."""
        before = cache_sizes()
        with self._blaming_cpu_builds():
            timed = self._take(m.Runs())
        # A cache with a few entries holds a table or a model, which real runs make only once too.
        sizes = cache_sizes().items()
        filled = tuple(
            name for name, size in sizes if size >= _MANY_ANSWERS and not before.get(name)
        )
        self._device.require_use()
        reading, own = self._read(timed, request.keep_in), self._own_metrics(timed.outputs)
        self._after_first_run(collects_garbage=False)  # the samples that follow only calibrate
        sha256, uses_the_seed = file_digest(request.keep_in.path), self._timer.uses_the_seed
        return m.KeptOutputs(
            _summary_of(timed),
            sha256,
            reading.uncovered,
            own,
            uses_the_seed=uses_the_seed,
            filled_caches=filled,
        )

    def first_run(self, request: m.FirstRun) -> m.Sampled:
        """A process's first run, checked against the reference."""
        self._expected = request.expected
        timed = self._take(m.Runs(), request.is_sliced)
        difference = self._against_reference(self._read(timed))
        timed.record.readings = self._own_readings(timed.outputs)
        timed.record.readings[metrics.STARTUP] = self.built.seconds
        self._after_first_run(request.collects_garbage)
        return m.Sampled(_summary_of(timed), self._timer.can_share_clock, difference)

    def _own_metrics(self, outputs: Any) -> Any:
        method = self._method("metrics")
        return _plain(method(outputs)) if method else {}

    def _own_readings(self, outputs: Any) -> metrics.Readings:
        """Return those of the workload's own numbers that the config asks for."""
        found = self._own_metrics(outputs) if self._own_names else None
        named = found.items() if isinstance(found, dict) else ()
        asked = ((name, value) for name, value in named if name in self._own_names)
        return {metrics.metric_named(n): float(v) for n, v in asked if type(v) in (int, float)}

    def _after_first_run(self, collects_garbage: bool) -> None:
        self._device.compile_fence()
        # Or set-up's garbage is collected on some sample's time. With torch, all of it takes 0.2 s.
        gc.collect(2 if collects_garbage else 1)

    def sample(self, request: m.TakeSample) -> m.Sampled:
        """Time one sample, and check its outputs if asked to."""
        before = _promotions()
        timed = self._take(request.runs, request.is_sliced)
        difference, promotes = None, _promotions() > before
        if request.check and timed.sample.run_seed is not None:  # the other arms are its reference
            self._read(timed, request.keep_in)
        elif request.check and self._repeatable:
            difference = self._against_reference(self._read(timed))
        elif request.check:  # lazy outputs are still work, though no digest would repeat
            self._read(timed)
            timed.record.digest = None
        return m.Sampled(_summary_of(timed), self._timer.can_share_clock, difference, promotes)

    def _against_reference(self, reading: DigestedOutputs) -> Difference | None:
        expected = self._expected
        if expected is None or reading.digest == expected.digest:
            return None
        # One explanation is enough, unless a tolerance must cover every variant.
        on_gpu = self._device.kind != "cpu"
        key = reading.digest if expected.tolerance or on_gpu else None
        if key not in self._differences:
            stored, now = reference.load(expected.path), reference.keep(reading.leaves)
            found = reference.compare(stored, now, expected.tolerance)
            if on_gpu:
                found = replace(found, covering_atol=reference.covering_atol(stored, now, found))
            self._differences[key] = found
        return self._differences[key]

    def watch_background(self, request: m.WatchBackground) -> m.BackgroundActivity:
        """See whether threads or children go on working after a run."""
        return self._timer.helpers.watch(request.busy_limit, request.awake_limit)

    def time_parts(self, request: m.TimeParts) -> tuple[Phases | None, metrics.Readings]:
        """Time the phases and calls that the workload declares."""
        profile, calls = self._method("profile"), self._method("calls")
        prepare = self._timer.prepare
        wait = self._device.await_result if self._device.waiter() else None
        return (
            parts.time_phases(profile, prepare, wait) if profile else None,
            parts.time_calls(calls, prepare, wait) if calls else {},
        )

    def save_trace(self, request: m.SaveTrace) -> str | None:
        """Save the workload's steps for the parity check, if it records any."""
        if not (hasattr(self._workload, "trace") and hasattr(self._workload, "check_trace")):
            return None
        trace = self._workload.trace()
        return None if trace is None else save_arrays(request.path, trace, "trace")[0]

    def finish(self) -> m.ProcessSummary:
        """Take the last readings, and then let the workload release its memory and its device."""
        wished = bool(self._gpu_wish and self._gpu_wish.was_seen())
        self._memory.sample([os.getpid(), *tree.own_descendants()])
        peaks = {
            metrics.PEAK_RSS: peak_rss_bytes(),
            metrics.PEAK_DEVICE_MEMORY: self._device.peak_bytes() or None,
        }
        health = replace(memory_health(self._memory.points), peak_bytes=self._memory.peak_bytes)
        found = m.ProcessSummary(
            metrics.readings_of(peaks), health, self._device.model(), numerics(), wished
        )
        if close := self._method("close"):
            close()
        return found
