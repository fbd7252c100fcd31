"""Which envs are the training, where its cycles end, and how fast it is once it is steady."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import median

from rlbench.model.cut import UPDATES
from rlbench.model.observations import Sample
from rlbench.model.timeline import LEAST_CYCLES, Course, GroupUse, Mark, Steady, Timeline

MOST_GAPS = 512  # in a timeline. With more cycles than that, no cut can bias a rate.

_SMOKE_SHARE = 0.05  # of all steps; a group with fewer is a smoke test
_ALIKE = 3  # gaps within this factor have one cause
_LEAST_GAP_SECONDS = 5e-4  # a shorter gap may be the scheduler's or the garbage collector's
# Gaps end cycles if they take this share of the clock; with less, they hardly bias a rate. One or
# two gaps may be stalls, so they must take more.
_CYCLES_SHARE, _FEW_CYCLES_SHARE = 0.03, 0.15
_LONGEST_TAIL = 2  # in cycles. A run that goes on for longer without a gap has no more.
_EARLY = 1 / 3  # of the run, in which a cost may be a one-off
# `max_steps: auto` cuts after this much steady training, or the longer if few cycles vouch for it.
_STEADY_SECONDS, _LONG_STEADY_SECONDS = 1.0, 3.0
_MOST_FOR_A_START = 4.0  # seconds. With more, the noise between processes is all that is left.
_COURSE_POINTS = 64  # enough for a figure
_SLOW_CYCLE = 1.5  # times the slowest later cycle; an early one that is slower has a one-off cost


def training_groups(groups: Sequence[GroupUse]) -> tuple[list[int], bool]:
    """Return the places of the groups whose steps feed the learner, and whether that is sure."""
    places = range(len(groups))
    found = [at for at in places if groups[at].is_named]
    if found and len({groups[at].site for at in found}) == 1:
        return found, True
    found = found or [at for at in places if not groups[at].are_copies] or list(places)
    found = _that_feed_updates(groups, found)
    # Evaluation plays whole episodes, where training stops in the middle of one and goes on later.
    if resuming := [at for at in found if groups[at].resumed]:
        pairs = ((groups[a], groups[b]) for a in resuming for b in resuming)
        return resuming, all(a.site == b.site or not _overlap(a, b) for a, b in pairs)
    if all(groups[at].updates_before for at in found):
        return [], not found  # offline: its updates began without them
    least = _SMOKE_SHARE * sum(groups[at].steps for at in found)
    found = [at for at in found if groups[at].steps >= least] or found
    lead = groups[max(found, key=lambda at: (groups[at].rounds_led, -groups[at].first))]

    def belongs(group: GroupUse) -> bool:
        is_another_phase = group.rounds_fed > 1 and not _overlap(group, lead)
        return group.site == lead.site or is_another_phase

    chosen = [at for at in found if belongs(groups[at])]
    return chosen, chosen == found


def _overlap(one: GroupUse, other: GroupUse) -> bool:
    return one.first < other.last and other.first < one.last


def _that_feed_updates(groups: Sequence[GroupUse], places: list[int]) -> list[int]:
    """Find the groups that are stepped before most rounds of updates while they are in use."""
    most = max((groups[at].rounds_fed for at in places), default=0)
    # Actors that run freely share the rounds among them.
    shares = {
        at: groups[at].rounds_fed / (groups[at].rounds_within + 1)
        for at in places
        if groups[at].rounds_fed >= min(most, 2)
    }
    return [at for at, share in shares.items() if share >= max(shares.values()) / 2]


def without_stalls(timeline: Timeline, stalled_seconds: float) -> Timeline:
    """Drop the gaps if stalls of that many seconds in all account for them."""
    gaps = sum(mark.gap for mark in timeline.after_gaps if mark.gap >= _LEAST_GAP_SECONDS)
    are_stalls = stalled_seconds and gaps - stalled_seconds < _CYCLES_SHARE * timeline.end.seconds
    return replace(timeline, after_gaps=[]) if are_stalls else timeline


def cycle_ends(timeline: Timeline) -> list[tuple[int, Mark]] | None:
    """Return the marks at which cycles end, numbered from 1. None if the loop has no cycles."""
    rounds = timeline.after_updates
    if not (timeline.end.updates or rounds):
        return [] if timeline.expects_updates else _ends_by_gaps(timeline.after_gaps, timeline.end)
    if timeline.updates_overlap:  # then they end nothing, but the steps may wait for them
        gaps = [mark for mark in timeline.after_gaps if mark.updates]
        if found := _ends_by_gaps(gaps, timeline.end):
            return found
    return [(mark.rounds, mark) for mark in rounds]


def _ends_by_gaps(marks: Sequence[Mark], end: Mark) -> list[tuple[int, Mark]] | None:
    """Find cycles by the longest gaps that repeat and take a good part of the time."""
    left = [mark for mark in marks if mark.gap >= _LEAST_GAP_SECONDS and mark.steps]
    longer: list[Mark] = []
    while left:
        least = max(mark.gap for mark in left) / _ALIKE
        alike = [mark for mark in left if mark.gap >= least]
        share = sum(m.gap for m in alike) / (end.seconds - sum(m.gap for m in longer))
        longer = sorted(longer + alike, key=lambda mark: mark.seconds)
        left = [mark for mark in left if mark.gap < least]
        if len(longer) >= MOST_GAPS:
            return None
        lengths = [new.steps - old.steps for old, new in pairwise(longer)] or [longer[0].steps]
        repeats = end.steps - longer[-1].steps <= _LONGEST_TAIL * max(lengths)
        if repeats and share >= (
            _CYCLES_SHARE if len(alike) >= LEAST_CYCLES else _FEW_CYCLES_SHARE
        ):
            return list(enumerate(longer, 1))
    return None


def steady_part(timeline: Timeline) -> Steady | None:
    """Return the whole cycles after learning began and one-off costs ended. None if too few."""
    ends = cycle_ends(timeline)
    if ends is None:
        return _without_early_gaps(timeline)
    if not ends or ends[-1][0] < LEAST_CYCLES:
        return None
    marks = [mark for _, mark in ends]
    first = _first_steady(marks)
    start, stop = marks[first], marks[-1]
    steps, seconds = stop.steps - start.steps, stop.seconds - start.seconds
    if not steps:
        return None
    pace = (_training_seconds(stop) - _training_seconds(start)) / steps
    # Filling a replay buffer is quick, so the first cycle may hide what its update cost.
    of_first = max(
        _training_seconds(marks[0]) - pace * marks[0].steps,
        marks[0].gap - median(mark.gap for mark in marks[first + 1 :]),
    )
    of_next = _training_seconds(start) - _training_seconds(marks[0])
    of_next -= pace * (start.steps - marks[0].steps)
    one_off = max(of_first, 0.0) + max(of_next, 0.0)
    updates = stop.updates - start.updates or None
    return Steady(start.steps, steps, seconds, one_off, updates, _lengthening(marks[first:]))


def _lengthening(marks: Sequence[Mark]) -> float | None:
    """Compare the last third of the cycles with the first. Medians leave out a machine's stalls."""
    paces = [
        (_training_seconds(new) - _training_seconds(old)) / (new.steps - old.steps)
        for old, new in pairwise(marks)
        if new.steps > old.steps
    ]
    if not (third := len(paces) // 3) or min(paces) <= 0:
        return None
    return round(median(paces[-third:]) / median(paces[:third]), 3)


def enough_for_a_rate(timeline: Timeline, startup_seconds: float = 0.0) -> Mark | None:
    """Return where a run that is going on may be cut. None if it must go on for longer.

    A longer run is steadier. Until it lasts as long as a start, it pays better than another one.
    """
    steady, ends = steady_part(timeline), cycle_ends(timeline)
    if steady is None or steady.seconds < min(startup_seconds, _MOST_FOR_A_START):
        return None
    if ends is None:  # a learner that we cannot see may be yet to start
        return timeline.along[-1] if steady.seconds >= _LONG_STEADY_SECONDS else None
    # The first cycle is never steady, and one more shows whether the second was.
    least = _STEADY_SECONDS if ends[-1][0] > LEAST_CYCLES else _LONG_STEADY_SECONDS
    return ends[-1][1] if steady.seconds >= least else None


def _training_seconds(mark: Mark) -> float:
    return mark.seconds - mark.other_seconds


def _first_steady(marks: Sequence[Mark]) -> int:
    """Return the place of the last early mark that ends a cycle far slower than later ones."""
    early = marks[0].steps + _EARLY * (marks[-1].steps - marks[0].steps)
    spans = [
        (new.steps - old.steps, _training_seconds(new) - _training_seconds(old))
        for old, new in pairwise(marks)
    ]
    count = sum(mark.steps <= early for mark in marks[1:-1])
    later_steps, later_seconds = map(sum, zip(*spans[count:], strict=True))
    pace = later_seconds / max(later_steps, 1)
    # A cost that comes again later, such as a checkpoint, is no one-off.
    excess = [seconds - pace * steps for steps, seconds in spans]
    least = _SLOW_CYCLE * max(*excess[count:], _LEAST_GAP_SECONDS)
    slow = (
        at + 1
        for at, (steps, seconds) in enumerate(spans[:count])
        if excess[at] > least and seconds > _SLOW_CYCLE * pace * steps
    )
    return max(slow, default=0)


def _without_early_gaps(timeline: Timeline) -> Steady | None:
    end, gaps = timeline.end, timeline.after_gaps
    early = [mark for mark in gaps if mark.steps <= _EARLY * end.steps]
    later = max((mark.gap for mark in gaps[len(early) :]), default=0.0)
    least = max(_ALIKE * later, _CYCLES_SHARE * end.seconds)
    start = max((m for m in early if m.gap > least), key=lambda m: m.seconds, default=Mark())
    steps, seconds = end.steps - start.steps, end.seconds - start.seconds
    if steps <= 0 or seconds <= 0:
        return None
    one_off = max(_training_seconds(start) - start.steps * seconds / steps, 0.0)
    return Steady(start.steps, steps, seconds, one_off)


def course_of(timeline: Timeline, is_cut: bool) -> Course | None:
    """Return the rate along the run. It swings within a cycle, so whole cycles are used if any."""
    ends = cycle_ends(timeline) or []
    if len(timeline.along) < 2:
        return None
    marks = [mark for _, mark in ends] if len(ends) > 1 else timeline.along[1:]
    stride = max(timeline.end.steps // _COURSE_POINTS, 1)
    by_stride = {mark.steps // stride: mark for mark in reversed(marks) if mark.steps}
    marks = [by_stride[key] for key in sorted(by_stride)]
    if not (ends and is_cut):
        marks = [*(mark for mark in marks if mark.steps < timeline.end.steps), timeline.end]
    return Course(
        [mark.steps for mark in marks],
        [round(mark.seconds, 6) for mark in marks],
        [mark.updates for mark in marks],
        [round(mark.other_seconds, 6) for mark in marks],
        steady_part(timeline),
    )


def same_training(
    samples: Sequence[Sample],
    is_mostly_unseen: bool,
    is_of_learning: bool,
    are_checked: bool = False,
) -> list[tuple[float, float]]:
    """Return an amount of training and its seconds for a run of each arm, the baseline's first.

    Where outputs `are_checked`, whole runs do the same training, however many optimisers share it.
    """
    baseline, found = samples[0], []
    for sample in samples:
        ours, theirs = sample.training, baseline.training
        are_cut_alike = bool(ours and theirs and ours.is_cut and theirs.is_cut)
        if is_of_learning and not (are_cut_alike and sample.total == baseline.total):
            found.append((_amount(baseline), sample.seconds))  # both are judged at their end
        elif ours and ours.steady and not is_mostly_unseen:
            found.append((ours.steady.steps, ours.steady.seconds))
        elif are_checked and ours and ours.unit == UPDATES and not are_cut_alike:
            found.append((_amount(baseline), sample.seconds))
        elif are_cut_alike or _has_own_count(sample) or _has_own_count(baseline):
            found.append((_amount(sample), sample.seconds))
        else:
            # Our count says nothing of a training that we hardly saw, or know to be the same.
            is_seen = ours and theirs and ours.steps and theirs.steps and not is_mostly_unseen
            is_counted = is_seen and not (sample.digest and sample.digest == baseline.digest)
            found.append((_amount(sample if is_counted else baseline), sample.seconds))
    return found


def _has_own_count(sample: Sample) -> bool:
    """Whether a sample's count is the user's, or else one for each run."""
    return sample.training is None or sample.training.given_steps == sample.count


def _amount(sample: Sample) -> float:
    if sample.training is None or _has_own_count(sample):
        return sample.count
    return sample.training.steps or sample.counts.get("updates", 1.0)
