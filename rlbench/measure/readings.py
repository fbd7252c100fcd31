"""The readings that only the supervisor can work out, once a timed process has ended."""

from statistics import fmean

from rlbench.model import metrics
from rlbench.model.records import TimedProcess, WarmupResult


def completed_readings(process: TimedProcess, warm: WarmupResult) -> metrics.Readings:
    """Add what follows from a process's samples and health to the readings of its worker."""
    own, health, first = process.readings, process.health, process.first_run
    work = sum(sample.count for sample in process.samples)
    later = [each.seconds_per_run for each in process.samples if each is not first]
    watts = warm.card_use.watts if warm.card_use else None
    peaks = health.peak_bytes, own.get(metrics.PEAK_RSS), warm.peak_tree_bytes
    derived = {
        metrics.PEAK_MEMORY: max(filter(None, peaks), default=None),
        metrics.MEMORY_GROWTH: health.growth,
        metrics.CPU: sum(sample.cpu_seconds for sample in process.samples) / work,
        metrics.ENERGY: watts and watts * sum(each.seconds for each in process.samples) / work,
        metrics.RESET: health.reset_seconds,
    }
    if first.compiles and later:
        derived[metrics.COMPILE] = max(first.seconds - fmean(later), 0.0)
    if times := health.step_times:
        derived |= {metrics.STEP_P50: times.at(0.5), metrics.STEP_P99: times.at(0.99)}
    return metrics.readings_of(derived) | own


def take_the_cold_compile(process: TimedProcess, warm: WarmupResult, is_first: bool) -> None:
    """Timed runs find the warm-up's caches, so only that has compiled all.

    It is one measurement. The first process alone gets it, so that it has no interval.
    """
    if warm.cold_start and warm.script and warm.script.compile_seconds:
        process.readings.pop(metrics.COMPILE, None)
        if is_first:
            process.readings[metrics.COMPILE] = warm.script.compile_seconds
