"""A candidate's metrics against its baseline's, and the gates of `at_most`."""

from collections.abc import Sequence

from rlbench.model.estimates import Estimate
from rlbench.model.metrics import Metric, metric_named
from rlbench.model.observations import Process
from rlbench.model.results import MeasuredCase, MetricRatio
from rlbench.model.specs import Criteria
from rlbench.stats import metrics

LARGE = 1.25
_LARGE_WITH_NO_INTERVAL = 2.0


def estimates_of(processes: Sequence[Process]) -> dict[str, Estimate]:
    """Estimate each metric over the processes."""
    read = dict.fromkeys(metric for process in processes for metric in process.readings)
    return {metric.name: metrics.estimate(metric, processes) for metric in read}


def is_large(metric: Metric, ratio: Estimate, old: Estimate, new: Estimate) -> bool:
    """Whether a change is sure, and large both as a ratio and in itself."""
    size = max(ratio.value, 1 / ratio.value)
    is_sure = not ratio.includes(1) if ratio.bounds else size >= _LARGE_WITH_NO_INTERVAL
    return is_sure and size >= LARGE and abs(new.value - old.value) >= (metric.notable or 0)


def ratios_between(
    baseline: MeasuredCase, candidate: MeasuredCase, rules: Criteria, alpha: float
) -> dict[str, MetricRatio]:
    """Return the ratio of each metric. A gate on one that could not be measured fails."""
    limits, found = rules.at_most or {}, {}
    for name in {**candidate.metrics, **limits}:
        metric, limit = metric_named(name), limits.get(name)
        ratio = metrics.ratio(metric, baseline.processes, candidate.processes, alpha)
        if ratio is None:
            found[name] = MetricRatio(metric, None, limit, False if limit else None)
            continue
        is_within = metrics.is_within(ratio, limit) if limit else None
        is_undecided = bool(limit) and is_within is None
        may_pass = rules.passes_undecided and is_undecided and (ratio.low or 0) <= 1
        arms = baseline.metrics[name], candidate.metrics[name]
        found[name] = MetricRatio(
            metric,
            ratio,
            limit,
            bool(is_within or may_pass) if limit else None,
            is_undecided,
            bool(metric.notable) and is_large(metric, ratio, *arms),
        )
    return found
