"""A metric's interval over processes, and its ratio between two arms."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean, stdev

from rlbench.model.estimates import Estimate
from rlbench.model.metrics import Metric, metric_named
from rlbench.model.observations import Process
from rlbench.stats.intervals import ALPHA, geometric_estimate, t_quantile


def estimate(metric: Metric, processes: Sequence[Process]) -> Estimate:
    """Estimate a metric over those processes that have a reading of it."""
    values = [each.readings[metric] for each in processes if metric in each.readings]
    if not metric.is_signed and min(values) > 0:
        return geometric_estimate(values)
    if len(values) < 2:
        return Estimate(values[0])
    reach = t_quantile(ALPHA, len(values) - 1) * stdev(values) / math.sqrt(len(values))
    return Estimate(mean := fmean(values), mean - reach, mean + reach)


def _at_its_resolution(metric: Metric, process: Process) -> float:
    value, least = process.readings[metric], metric.resolution
    work = sum(sample.count for sample in process.samples) if metric.is_per_work else 1
    return max(value, least / work) if least else value


def ratio(
    metric: Metric, baseline: Sequence[Process], candidate: Sequence[Process], alpha: float
) -> Estimate | None:
    """Pair the processes that took turns. None if an arm lacks it, or a value is not above 0."""
    pairs = [
        [_at_its_resolution(metric, process) for process in pair]
        for pair in zip(baseline, candidate, strict=True)
        if all(metric in process.readings for process in pair)
    ]
    if not pairs or any(min(pair) <= 0 and pair[0] != pair[1] for pair in pairs):
        return None
    return geometric_estimate([1.0 if old == new else new / old for old, new in pairs], alpha)


def is_within(found: Estimate, limit: float) -> bool | None:
    """Decide a gate. It returns None while there is no interval, or that includes the limit."""
    if found.low is None or found.high is None:
        return None
    return True if found.high <= limit else False if found.low > limit else None


def are_decided(
    limits: Mapping[str, float], pair: tuple[Sequence[Process], Sequence[Process]], alpha: float
) -> bool:
    """Whether more processes could change none of a candidate's gates on metrics."""
    found = ((ratio(metric_named(name), *pair, alpha), limit) for name, limit in limits.items())
    return all(each is None or is_within(each, limit) is not None for each, limit in found)
