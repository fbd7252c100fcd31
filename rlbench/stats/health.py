"""Whether memory grows or a training slows down, from points along one run."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise
from statistics import median

from rlbench.model.health import Health, Leak, MemoryPoint, Slowing
from rlbench.model.timeline import Mark, MemoryOutlook, Timeline
from rlbench.stats.training import cycle_ends

_LEAST_GROWTH_BYTES, _LEAST_GROWTH_SHARE = 16 * 2**20, 0.1
_SETTLING = 0.1  # of the work, in which libraries and caches are still being loaded
_LEAST_PART = 0.3  # of an even share of the growth, that each part of the run must show
_KEPT_POINTS = 48
_PARTS = 4
_EACH_SLOWER, _IN_ALL_SLOWER = 1.05, 1.3
_LEAST_SLOWING_SECONDS = 0.2  # of a run, below which a quarter's rate is noise


def _parts(points: Sequence[MemoryPoint], count: int) -> list[Sequence[MemoryPoint]]:
    ends = [round(len(points) * part / count) for part in range(count + 1)]
    return [points[start:stop] for start, stop in pairwise(ends)]


def _middle(points: Sequence[MemoryPoint]) -> MemoryPoint:
    """Medians, so that a buffer which is freed again is no growth."""
    work, resident, claimed = map(median, zip(*points, strict=True))
    return MemoryPoint(work, int(resident), int(claimed))


def _slope(points: Sequence[MemoryPoint]) -> float | None:
    first, last = map(_middle, _parts(points, 2))
    span = last.work - first.work
    return (last.resident - first.resident) / span if span else None


def _steady_growth(points: Sequence[MemoryPoint]) -> float:
    """Return the bytes for each unit by which memory rises through all parts of a run, or else 0.

    A replay buffer that was claimed at the start only becomes resident, and is no growth.
    """
    settled = [point for point in points if point.work >= _SETTLING * points[-1].work]
    if len(settled) < _PARTS - 1:
        return 0.0
    middles = list(map(_middle, _parts(settled, min(len(settled), _PARTS + 1))))
    first, last = middles[0], middles[-1]
    if last.work <= first.work:
        return 0.0
    slope = min(last.resident - first.resident, last.claimed - first.claimed) / (
        last.work - first.work
    )
    is_even = all(
        new.resident - old.resident >= _LEAST_PART * slope * (new.work - old.work)
        for old, new in pairwise(middles)
    )
    return max(slope, 0.0) if is_even else 0.0


def _leak(points: Sequence[MemoryPoint], units_per_reset: float | None) -> Leak | None:
    settled = next(point for point in points if point.work >= _SETTLING * points[-1].work)
    least = max(_LEAST_GROWTH_BYTES, _LEAST_GROWTH_SHARE * settled.resident)
    slope = _steady_growth(points)
    is_large = slope * points[-1].work >= least
    return Leak(slope, units_per_reset, points[-1].resident) if is_large else None


def memory_outlook(points: Sequence[MemoryPoint]) -> MemoryOutlook | None:
    """Return what the end of a cut run says about the memory of the rest."""
    if not points:
        return None
    last = _middle(_parts(points, min(len(points), _PARTS))[-1])
    return MemoryOutlook(last.claimed - last.resident, _steady_growth(points))


def memory_health(points: Sequence[MemoryPoint], units_per_reset: float | None = None) -> Health:
    """`points` are in the order of the work."""
    if not points:
        return Health()
    later = [point for point in points if point.work >= points[-1].work / 2]
    later = later if len(later) > 1 else list(points[-2:])
    kept = [*points[: -1 : len(points) // _KEPT_POINTS + 1], points[-1]]
    growth = _slope(later) if len(later) > 1 else None
    return Health(memory=kept, growth=growth, leak=_leak(points, units_per_reset))


def _rate(old: Mark, new: Mark) -> float:
    """Return the rate without evaluation, which takes longer as an agent learns to last."""
    seconds = new.seconds - new.other_seconds - old.seconds + old.other_seconds
    return (new.steps - old.steps) / max(seconds, 1e-9)


def slowing_of(timeline: Timeline) -> Slowing | None:
    """Each quarter must be slower than the one before. Learning that starts late is one drop."""
    ends = cycle_ends(timeline)
    marks = timeline.along if ends is None else [mark for _, mark in ends]
    if len(marks) <= 2 * _PARTS or marks[-1].seconds - marks[0].seconds < _LEAST_SLOWING_SECONDS:
        return None
    steps, first, last = [mark.steps for mark in marks], marks[0].steps, marks[-1].steps
    edges = [
        marks[bisect_left(steps, first + (last - first) * at // _PARTS)] for at in range(_PARTS + 1)
    ]
    rates = [_rate(old, new) for old, new in pairwise(edges)]
    is_steadily = all(old >= _EACH_SLOWER * new > 0 for old, new in pairwise(rates))
    is_slower = is_steadily and rates[0] >= _IN_ALL_SLOWER * rates[-1]
    return Slowing(rates[0], rates[-1]) if is_slower else None
