"""A candidate's metrics against its baseline's, and the gates of `at_most`."""

from collections.abc import Sequence

from rlbench.analysis.trainings import trainings_of
from rlbench.model.codes import AfterTheCut
from rlbench.model.estimates import Estimate
from rlbench.model.metrics import MEMORY_GROWTH, PEAK_MEMORY, Metric, metric_named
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


def _after_the_cut(
    metric: Metric, limit: float, baseline: MeasuredCase, candidate: MeasuredCase
) -> AfterTheCut | None:
    """Say why the rest of a training may break a gate on memory, if every run shows a reason."""
    old, new = ([run.memory_outlook for run in trainings_of(e)] for e in (baseline, candidate))
    pairs = [(theirs, ours) for theirs, ours in zip(old, new, strict=False) if theirs and ours]
    if not pairs or metric not in (PEAK_MEMORY, MEMORY_GROWTH):
        return None
    if metric == PEAK_MEMORY:
        room = limit * baseline.metrics[metric].value - candidate.metrics[metric].value
        if all(ours.reserved_bytes - theirs.reserved_bytes > room for theirs, ours in pairs):
            return AfterTheCut.RESERVED
    allowed = limit * max(theirs.steady_growth for theirs, _ in pairs)
    return AfterTheCut.GROWING if all(ours.steady_growth > allowed for _, ours in pairs) else None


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
        later = _after_the_cut(metric, limit, baseline, candidate) if limit else None
        if later and is_within is not False:
            found[name] = MetricRatio(metric, ratio, limit, False, True, after_the_cut=later)
            continue
        found[name] = MetricRatio(
            metric,
            ratio,
            limit,
            bool(is_within or may_pass) if limit else None,
            is_undecided,
            bool(metric.notable) and is_large(metric, ratio, *arms),
        )
    return found
