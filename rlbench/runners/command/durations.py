"""How long a run's single calls took, and how its clock divides, from its spans."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import numpy as np

from rlbench.model.health import Split, StepTimes
from rlbench.runners.record import NO_GROUP, SpanKind, Spans

_LEAST_POWER, _MOST_POWER, _BINS_IN_A_POWER = -8, 4, 200  # from 10 ns to 3 hours
_SHARES = (0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.97, 0.98, 0.99, 0.999)
_USUAL_GAPS = 0.02  # of the rounds of acting, the share that may be unusual
_FAR_LONGER = 3  # than the usual gaps, beyond which noise is no explanation
_UPDATE = NO_GROUP  # among steps and updates, only the updates have no group


class Histogram:
    """Counts durations in bins that are about 1% wide. Its memory does not grow with a run."""

    def __init__(self) -> None:
        self._counts = np.zeros((_MOST_POWER - _LEAST_POWER) * _BINS_IN_A_POWER)

    def add(self, seconds: Any) -> None:
        """Count an array of durations. A zero is a call that a slice split, and is left out."""
        bins = (np.log10(seconds[seconds > 0]) - _LEAST_POWER) * _BINS_IN_A_POWER
        size = len(self._counts)
        self._counts += np.bincount(bins.clip(0, size - 1).astype(int), minlength=size)

    def at(self, share: float) -> float | None:
        """Return the time within which this share of the calls is done, if there were any."""
        if not (totals := np.r_[0, np.cumsum(self._counts)])[-1]:
            return None
        above = int(np.searchsorted(totals, share * totals[-1]))
        place = np.interp(share * totals[-1], totals[above - 1 : above + 1], [above - 1, above])
        return float(f"{10 ** (place / _BINS_IN_A_POWER + _LEAST_POWER):.4g}")


def _calls(blocks: Iterable[Any]) -> Iterator[tuple[Any, Any, Any, Any]]:
    """Yield each call's group, its seconds, the gap before it, and the group before it."""
    busy_until, last = 0.0, np.array([np.nan])
    for spans in blocks:
        ends, group = np.maximum.accumulate(np.r_[busy_until, spans["end"]]), spans["group"]
        gaps = np.maximum(spans["start"] - ends[:-1], 0)
        yield group, np.diff(ends) - gaps, gaps, np.r_[last, group[:-1]]
        busy_until, last = ends[-1], group[-1:]


def env_seconds(spans: Spans, since: float) -> float:
    """Return for how long after that moment some env was at work."""
    total, busy_until = 0.0, since
    for calls in spans.blocks(SpanKind.STEP, SpanKind.RESET, SpanKind.ENV_CALL):
        ends = np.maximum.accumulate(np.r_[busy_until, calls["end"]])
        total += np.maximum(ends[1:] - np.maximum(calls["start"], ends[:-1]), 0).sum()
        busy_until = ends[-1]
    return float(total)


def reset_times(spans: Spans, training: list[int]) -> tuple[float | None, float]:
    """Return the median reset of envs that have made a step, and the sum of the training's."""
    found, total = Histogram(), 0.0
    for resets in spans.blocks(SpanKind.RESET):
        seconds = resets["end"] - resets["start"]
        found.add(seconds[resets["group"] != NO_GROUP])
        total += seconds[np.isin(resets["group"], training)].sum()
    return found.at(0.5), float(total)


def step_times(blocks: Iterable[Any], training: Collection[int]) -> StepTimes | None:
    """Return the quantiles of the steps' durations, in the groups that `training` lists."""
    found = Histogram()
    for spans in blocks:
        found.add((spans["end"] - spans["start"])[np.isin(spans["group"], list(training))])
    if found.at(0.5) is None:
        return None
    return StepTimes(list(_SHARES), [found.at(share) or 0.0 for share in _SHARES])


def split_of(
    blocks: Callable[[], Iterable[Any]],
    training: Collection[int],
    envs: int,
    seconds: float,
    reset_seconds: float,
) -> Split:
    """Divide a training's clock among the env, acting, updating, evaluation and the rest.

    The gap before a call goes with that call: a step needs acting, and an update its gradient.
    What a gap between two steps takes far beyond the usual, as for a checkpoint, is the rest.
    """
    numbers, gaps_of_acting = list(training), Histogram()
    for group, _, gaps, before in _calls(blocks()):
        gaps_of_acting.add(gaps[np.isin(group, numbers) & np.isin(before, [*numbers, _UPDATE])])
    longest = _FAR_LONGER * (gaps_of_acting.at(1 - _USUAL_GAPS / max(envs, 1)) or 0.0)
    env = acting = updating = evaluation = 0.0
    for group, spans, gaps, _ in _calls(blocks()):
        is_training, is_update = np.isin(group, numbers), group == _UPDATE
        env += spans[is_training].sum()
        acting += np.minimum(gaps[is_training], longest).sum()
        updating += (spans + gaps)[is_update].sum()
        evaluation += (spans + gaps)[~(is_training | is_update)].sum()
    resets = min(reset_seconds, acting)  # they lie in the gaps
    parts = env + resets, acting - resets, updating, evaluation
    shares = [round(float(each / max(seconds, sum(parts))), 4) for each in parts]
    return Split(shares[0], shares[1], shares[2], shares[3], round(max(1 - sum(shares), 0.0), 4))


def split_of_tokens(blocks: Iterable[Any], training: Collection[int], seconds: float) -> Split:
    """Divide a language model's clock. All from a round's rewards to its updates is updating."""
    generating = scoring = updating = evaluation = busy_until = 0.0
    for spans in blocks:
        ends = np.maximum.accumulate(np.r_[busy_until, spans["end"]])
        own = (ends[1:] - np.maximum(spans["start"], ends[:-1])).clip(0)
        is_training, is_update = np.isin(spans["group"], list(training)), spans["group"] == _UPDATE
        generating += own[is_training & (spans["kind"] == SpanKind.STEP)].sum()
        scoring += own[is_training & (spans["kind"] == SpanKind.ENV_CALL)].sum()
        updating += np.diff(ends)[is_update].sum()
        evaluation += own[~(is_training | is_update)].sum()
        busy_until = ends[-1]
    parts = updating, evaluation, generating, scoring
    shares = [round(float(each / max(seconds, sum(parts))), 4) for each in parts]
    rest = round(max(1 - sum(shares), 0.0), 4)
    return Split(0.0, 0.0, shares[0], shares[1], rest, shares[2], shares[3] if scoring else None)
