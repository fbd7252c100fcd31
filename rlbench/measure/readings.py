"""One reader for each metric that model/metrics.py declares: its value in one timed process."""

import math
from collections.abc import Callable
from statistics import fmean

from rlbench.model import metrics
from rlbench.model.records import TimedProcess, WarmupResult

Reader = Callable[[TimedProcess, WarmupResult], float | None]


def _per_work(process: TimedProcess, seconds: float) -> float:
    return seconds / sum(sample.count for sample in process.samples)


def _peak_memory(process: TimedProcess, warm: WarmupResult) -> float | None:
    # Children of a function or class that come and go are seen in its warm-up alone.
    of_children = None if warm.script else warm.tree.peak_bytes
    peaks = process.health.peak_bytes, process.peaks.rss_bytes, of_children
    return max(filter(None, peaks), default=None)


def _startup(process: TimedProcess, warm: WarmupResult) -> float | None:
    if warm.script:
        return (process.metrics or {}).get(metrics.STARTUP.name)
    return process.setup_seconds


def _compile(process: TimedProcess, warm: WarmupResult) -> float | None:
    if warm.script:
        return (process.metrics or {}).get(metrics.COMPILE.name)
    later = [each.seconds_per_run for each in process.samples if each is not process.first_run]
    if not (process.first_run.compiles and later):
        return None
    return max(process.first_run.seconds - fmean(later), 0.0)


def _energy(process: TimedProcess, warm: WarmupResult) -> float | None:
    watts = warm.card_use.watts if warm.card_use else None
    return watts and watts * _per_work(process, sum(each.seconds for each in process.samples))


def _step_time(share: float) -> Reader:
    return lambda process, _: times.at(share) if (times := process.health.step_times) else None


READERS: dict[str, Reader] = {
    "peak_memory": _peak_memory,
    "peak_device_memory": lambda process, _: process.peaks.device_bytes or None,
    "memory_growth": lambda process, _: process.health.growth,
    "startup": _startup,
    "compile": _compile,
    "cpu": lambda process, _: _per_work(process, sum(s.cpu_seconds for s in process.samples)),
    "energy": _energy,
    "step_p50": _step_time(0.5),
    "step_p99": _step_time(0.99),
    "reset": lambda process, _: process.health.reset_seconds,
    "call_p99": lambda process, _: calls.p99 if (calls := process.parts.calls) else None,
}


def readings_of(process: TimedProcess, warm: WarmupResult) -> dict[str, float]:
    """Read each metric of a process, with the workload's own numbers that were asked for."""
    found = {name: READERS[name](process, warm) for name in metrics.COMPARED}
    found |= {name: value for name, value in process.own_numbers.items() if name not in found}
    return {name: float(v) for name, v in found.items() if v is not None and math.isfinite(v)}
