"""Rates in the formats of two benchmark trackers. For both, a bigger value is better."""

import re
from collections import Counter
from typing import Any

from rlbench.analysis.benchmarks import benchmarks_of
from rlbench.model.keys import key_of
from rlbench.model.labels import describe
from rlbench.model.results import MeasuredCase, Results, flattened
from rlbench.report import numbers

_MOST_NAME_BYTES = 1024  # Bencher's limit
_KEY_LENGTH = 8


def _name(case: MeasuredCase) -> str:
    """It has every parameter, so that it stays the same when the suite gains other cases."""
    notes = case.notes
    # A revision differs from one run to the next, and a tracker follows a name across them.
    params = {key: value for key, value in flattened(notes.params).items() if key != "revision"}
    details = ", ".join(filter(None, [describe(params, sorted(params)), notes.arm]))
    name = " ".join((f"{notes.benchmark} ({details})" if details else notes.benchmark).split())
    if len(name.encode()) > _MOST_NAME_BYTES - _KEY_LENGTH - 1:
        start = name.encode()[: _MOST_NAME_BYTES - 2 * (_KEY_LENGTH + 1)].decode(errors="ignore")
        return f"{start} {key_of(name, _KEY_LENGTH)}"
    return name


def _by_name(results: Results) -> dict[str, MeasuredCase]:
    """Name the cases that were measured, since only they have a value to track."""
    names = {case: _name(case) for each in benchmarks_of(results) for case in each.measured}
    counts = Counter(names.values())
    return {
        name if counts[name] == 1 else f"{name} {key_of(case.id, _KEY_LENGTH)}": case
        for case, name in names.items()
    }


def for_github_action_benchmark(results: Results) -> list[dict[str, Any]]:
    """What its tool `customBiggerIsBetter` reads."""
    entries = []
    for name, case in _by_name(results).items():
        rate = case.rate
        entry = {"name": name, "unit": f"{case.unit}/s", "value": rate.value}
        extra = [numbers.plural(len(case.processes), "process")]
        if rate.bounds:
            entry["range"] = f"± {max(abs(bound - rate.value) for bound in rate.bounds):.3g}"
            extra.append(f"95% interval {numbers.rate(rate).interval}")
        if case.integrity.digest:
            extra.append(f"digest {case.integrity.digest[:12]}")
        entries.append(entry | {"extra": ", ".join(extra)})
    return entries


def for_bencher(results: Results) -> dict[str, Any]:
    """Bencher Metric Format, with its built-in measure of operations per second."""
    metrics = {}
    for name, case in _by_name(results).items():
        bounds = dict(zip(("lower_value", "upper_value"), case.rate.bounds, strict=False))
        metrics[name] = {"throughput": {"value": case.rate.value, **bounds}}
    return metrics


def is_for_a_tracker(content: Any) -> bool:
    """Whether one of the two functions above could have given this."""
    match content:
        case [_, *_]:
            return all(
                isinstance(entry, dict) and re.match(r"[\d,]+ process", str(entry.get("extra")))
                for entry in content
            )
        case dict() if content:
            return all(isinstance(e, dict) and list(e) == ["throughput"] for e in content.values())
    return False


TRACKERS = {"github-action-benchmark": for_github_action_benchmark, "bencher": for_bencher}
