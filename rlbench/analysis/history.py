"""Speed and outputs along a line of commits: where they change, and what to measure next."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import median

from rlbench.analysis.bisection import next_to_try
from rlbench.analysis.metrics import is_large
from rlbench.model.codes import Outputs
from rlbench.model.commits import Commit
from rlbench.model.estimates import Estimate
from rlbench.model.metrics import metric_named
from rlbench.model.results import Comparison, MeasuredCase

LEAST_STEP = 1.02


@dataclass(frozen=True)
class CommitPoint:
    """One case at one commit, against the reference."""

    position: int  # in the range
    commit: Commit
    comparison: Comparison

    @property
    def speed(self) -> Estimate | None:
        """Return the speed over the reference's, or None if it could not be measured."""
        return self.comparison.speedup

    @property
    def metrics(self) -> dict[str, Estimate]:
        """Return each metric as a multiple of the reference's."""
        return {n: each.ratio for n, each in self.comparison.metrics.items() if each.ratio}

    @property
    def is_repeatable(self) -> bool:
        """False if its outputs were seen to vary from run to run."""
        case = self.comparison.candidate
        return not (isinstance(case, MeasuredCase) and case.integrity.deterministic is False)

    @property
    def digest(self) -> str | None:
        """Return the digest of its outputs, or None if it has none or they vary."""
        case = self.comparison.candidate
        if isinstance(case, MeasuredCase) and self.is_repeatable:
            return case.integrity.digest
        return None


@dataclass(frozen=True)
class ChangePoint:
    """What differs between two measured points with none between them."""

    before: CommitPoint
    after: CommitPoint
    speed: Estimate | None  # the ratio, if it is a step
    outputs: bool
    metrics: dict[str, Estimate]  # by name, the ratios of those that make a large step

    @property
    def positions(self) -> tuple[int, int]:
        """Return the positions of the two points between which the change came."""
        return self.before.position, self.after.position

    @property
    def commits(self) -> int:
        """Count the commits that could have made the change."""
        return self.after.position - self.before.position


@dataclass(frozen=True)
class Series:
    """One case along the commits."""

    label: str
    points: list[CommitPoint]  # the oldest first
    direct: Mapping[tuple[int, int], Comparison]  # between two points, by their positions
    asked: Sequence[str] = ()  # the metrics to follow, beside memory and start-up

    @property
    def measured(self) -> list[CommitPoint]:
        """Return the points of the commits that did not fail."""
        return [point for point in self.points if point.speed]

    @property
    def suspected(self) -> list[ChangePoint]:
        """List the changes that the points suggest. Each was timed only against the reference."""
        found = []
        for old, new in pairwise(self.measured):
            speed, metrics = _step(old, new), _moved(old, new, self.asked)
            found.append(ChangePoint(old, new, speed, _outputs_may_differ(old, new), metrics))
        return [change for change in found if change.speed or change.outputs or change.metrics]

    @property
    def changes(self) -> list[ChangePoint]:
        """Return the changes that a comparison of the two commits themselves confirms."""
        pairs = ((each, self.direct.get(each.positions)) for each in self.suspected)
        found = (_confirmed(change, direct) for change, direct in pairs if direct)
        return [change for change in found if change.speed or change.outputs or change.metrics]

    @property
    def least_visible_step(self) -> float:
        """The ratio below which two typical intervals overlap."""
        widths = [
            p.speed.high / p.speed.low
            for p in self.points
            if p.speed and p.speed.low and p.speed.high
        ]
        return max(median(widths or [math.inf]), LEAST_STEP)

    def change_at(self, point: CommitPoint) -> ChangePoint | None:
        """Return the change that this point is the first to show, if there is one."""
        return next((change for change in self.changes if change.after is point), None)


def _step(old: CommitPoint, new: CommitPoint) -> Estimate | None:
    """Both were timed against one reference, so their ratio is free of the machine's drift."""
    if not (old.speed and new.speed):
        return None
    ratio = new.speed.over(old.speed)
    is_a_step = not ratio.includes(1.0) and max(ratio.value, 1 / ratio.value) >= LEAST_STEP
    return ratio if is_a_step else None


def _moved(old: CommitPoint, new: CommitPoint, asked: Sequence[str]) -> dict[str, Estimate]:
    before, after = old.comparison.candidate, new.comparison.candidate
    assert isinstance(before, MeasuredCase)
    assert isinstance(after, MeasuredCase)
    found = {}
    for name in (each for each in new.metrics if each in old.metrics):
        metric, ratio = metric_named(name), new.metrics[name].over(old.metrics[name])
        is_followed = metric.notable or name in asked
        if is_followed and is_large(metric, ratio, before.metrics[name], after.metrics[name]):
            found[name] = ratio
    return found


def _outputs_may_differ(old: CommitPoint, new: CommitPoint) -> bool:
    """Digests leave out observations and weights, and vary with where a cut falls."""
    if old.is_repeatable != new.is_repeatable:
        return True
    first, second = (point.comparison for point in (old, new))
    if {first.outputs, second.outputs} <= {Outputs.IDENTICAL, Outputs.CLOSE}:
        return False
    return old.digest != new.digest or (new.is_repeatable and first.difference != second.difference)


def _confirmed(change: ChangePoint, direct: Comparison) -> ChangePoint:
    found, speed = direct.speedup, None
    is_clear = found and not found.includes(1.0)
    if found and is_clear and change.speed and (found.value > 1) == (change.speed.value > 1):
        speed = Estimate(found.value, found.low, found.high)
    if direct.outputs in (Outputs.IGNORED, Outputs.UNVERIFIED):
        differ = change.before.digest != change.after.digest
    else:
        differ = direct.outputs == Outputs.DIFFER
    ratios = {name: each.ratio for name, each in direct.metrics.items() if name in change.metrics}
    metrics = {
        name: ratio
        for name, ratio in ratios.items()
        if ratio and not ratio.includes(1) and (ratio.value > 1) == (change.metrics[name].value > 1)
    }
    return replace(change, speed=speed, outputs=change.outputs and differ, metrics=metrics)


def thinned(count: int, depth: int, most: int) -> list[int]:
    """About `most` of `count` positions, of which the first is `depth` commits from the root.

    They follow from the depth, so that a longer or later range picks the same commits again.
    """
    stride = 1
    while count > most * stride:
        stride *= 2
    return sorted({0, count - 1, *range(-depth % stride, count, stride)})


def series_of(
    commits: Sequence[Commit],
    labels: Sequence[str],
    found: Mapping[int, Sequence[Comparison]],
    direct: Mapping[int, Mapping[tuple[int, int], Comparison]] | None = None,
    asked: Sequence[str] = (),
) -> list[Series]:
    """Make a series for each label, from the comparisons that were `found` at each position."""
    return [
        Series(
            label,
            [CommitPoint(at, commits[at], found[at][index]) for at in sorted(found)],
            (direct or {}).get(index, {}),
            asked,
        )
        for index, label in enumerate(labels)
    ]


def refinements(all_series: Sequence[Series]) -> Iterator[int]:
    """Positions that would narrow a change down. Steps in speed come first, the largest first."""

    def size(change: ChangePoint) -> float:
        return max(change.speed.value, 1 / change.speed.value) if change.speed else 1.0

    changes = [(change, series) for series in all_series for change in series.suspected]
    for change, series in sorted(changes, key=lambda found: -size(found[0])):
        broken = [point.position for point in series.points if not point.speed]
        position = next_to_try(change.before.position, change.after.position, broken)
        if position is not None:
            yield position
