"""Short texts for people: the labels of cases, and rough durations."""

import json
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from rlbench.model.results import flattened
from rlbench.model.specs import Combination

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

_SELF_EXPLAINING = ("env", "backend", "device", "vectorization", "workload", "component")


def show(value: Any) -> str:
    """A parameter's value as it appears in a label."""
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def describe(params: Mapping[str, Any], keys: Iterable[str]) -> str:
    """A label for a case, from those of `keys` that it has."""
    return ", ".join(
        show(params[key]) if key in _SELF_EXPLAINING else f"{key}={show(params[key])}"
        for key in keys
        if key in params
    )


def varying_keys(all_params: Sequence[Mapping[str, Any]]) -> list[str]:
    """The parameters that do not have the same value in all cases."""
    keys = dict.fromkeys(key for params in all_params for key in params)
    return [key for key in keys if len({repr(params.get(key, ...)) for params in all_params}) > 1]


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """The items by their key, in the order in which each key first appears."""
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def labels_of(combinations: Iterable[Combination]) -> dict[tuple[str | None, int | None], str]:
    """Return a label for each experiment and arm. The arm None stands for all of them."""
    labels: dict[tuple[str | None, int | None], str] = {}
    for name, group in grouped(combinations, lambda each: each.benchmark).items():
        all_params = [flattened(combination.params) for combination in group]
        swept = varying_keys(all_params)
        for combination, params in zip(group, all_params, strict=True):
            for index, arm in [(None, None), *((c.index, c.arm) for c in combination.cases)]:
                details = ", ".join(filter(None, [describe(params, swept), arm]))
                labels[combination.experiment.key, index] = name + f" ({details})" * bool(details)
            if combination.experiment.are_peers:
                labels[combination.experiment.key, None] = name
    return labels


TOO_FEW_RUNS = "too few runs to tell"  # stands for an interval that says nothing


def roughly(seconds: float) -> str:
    """Word a duration in seconds, minutes or hours."""
    if seconds < 57.5:
        return f"{max(round(seconds / 5), 1) * 5} s"
    return f"{round(seconds / 60)} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
