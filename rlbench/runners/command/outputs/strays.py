"""Tells a change to the agent from a value that rounding has tipped, in runs in lockstep.

Rounding can tip a discrete action, a kink in the loss, a prioritised draw or an early stop. That is
rare, and follows no pattern. A change to the agent is frequent, or lasts, or recurs.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import median

from rlbench.model.codes import Obstacle, Outputs, Part
from rlbench.model.observations import Difference
from rlbench.probe.learner_notes import SINGLE_PRECISION, Following, Point, Stray
from rlbench.runners.command.outputs.departures import Departure
from rlbench.runners.command.outputs.transitions import StrayAction
from rlbench.runners.command.streams import Learner

_ACTIONS_FOR_A_TIP, _GRADIENTS_FOR_A_TIP = 100_000, 1000  # one in so many is excused, rounded up
_LARGEST_KINK = 0.1  # one sample of a batch that crosses a kink moves a gradient by less
_FREQUENT = 10  # times the excused share
_LEAST_FOR_A_PATTERN = 3
_LASTING = 6  # steps or updates that hold three strays. Two optimisers may take turns.
_APART = 100  # updates after a kink, by when it has nothing to do with the next stray
# The steps within which rounding tips an action in one training out of a hundred.
_TOO_SOON_FOR_A_TIP = _ACTIONS_FOR_A_TIP / 100
_SPACINGS = 200  # bfloat16 moves a gradient by 60% or more, which is about 80 of its spacings
_PARTS = {Point.GRADIENT: Part.GRADIENT, Point.MOVE: Part.MOVE, Point.SETTING: Part.SETTING}
LARGEST_SHOWN = 1e4


def is_a_pattern(places: Sequence[int], count: int, span: float, one_in: int) -> bool:
    """Whether `count` strays within `span` are frequent, or those at `places` last or recur."""
    if count < _LEAST_FOR_A_PATTERN:
        return False
    is_frequent = count > _FREQUENT * span / one_in
    lasts = any(late - early < _LASTING for early, late in zip(places, places[2:], strict=False))
    gaps = Counter(late - early for early, late in pairwise(places) if late - early > 1)
    repeats = max(gaps.values(), default=0)
    return is_frequent or lasts or (repeats > 1 and 2 * repeats >= gaps.total())


@dataclass(frozen=True)
class Numerics:
    """What is known of the two runs' arithmetic."""

    are_held: bool  # all weights were replaced after each update, so rounding could not grow
    shows_rounding: bool  # some values differ, by no more than the limits
    leaders_precision: float
    followers_precision: float

    def is_coarse_enough_for(self, error: float) -> bool:
        """Whether the baseline's own half precision or TF32 could explain such an error."""
        is_reduced = SINGLE_PRECISION < self.leaders_precision >= self.followers_precision
        return is_reduced and error <= _SPACINGS * self.leaders_precision


def of_actions(
    by_env: Sequence[Sequence[tuple[float, StrayAction]]],
    count: int,
    steps: int,
    numerics: Numerics,
) -> Departure | None:
    """Judge `count` actions that were off. `by_env` has the first of them, each with its time."""
    strays = sorted((each for env in by_env for each in env), key=lambda each: each[0])
    if not strays:
        return None
    when, first = strays[0]
    found = Departure(when, first.difference)
    are_discrete = all(each.is_discrete for _, each in strays)
    if numerics.is_coarse_enough_for(0 if are_discrete else median(e.error for _, e in strays)):
        return found.softened(Obstacle.HALF_PRECISION)
    if first.has_grown and not numerics.are_held:
        return found.softened(Obstacle.STEPS_UNSEEN)
    at_resets = sum(each.is_at_a_reset for _, each in strays)
    places = ([each.step for _, each in env] for env in by_env)
    span = steps - when + 1
    if at_resets >= max(_LEAST_FOR_A_PATTERN, len(strays) / 2) or any(
        is_a_pattern(each, count, span, _ACTIONS_FOR_A_TIP) for each in places
    ):
        return found
    if not numerics.shows_rounding and (when < _TOO_SOON_FOR_A_TIP or not are_discrete):
        return found
    is_rare = count <= math.ceil(steps / _ACTIONS_FOR_A_TIP)
    is_excused = are_discrete and is_rare and numerics.are_held and numerics.shows_rounding
    return replace(found.softened(Obstacle.STRAY), excused=count * is_excused)


def of_updates(follower: Learner, numerics: Numerics) -> Iterator[Departure]:
    """Judge the updates of one process in which a gradient, a move or a setting was off."""
    following = follower.notes.following or Following()

    def departure(stray: Stray) -> Departure:
        values = f"{stray.expected:.8g}", f"{stray.actual:.8g}"
        found = Difference(
            Outputs.DIFFER,
            stray.name,
            None,
            *values,
            largest_error=min(stray.error, LARGEST_SHOWN),
            part=_PARTS[stray.point],
            update=stray.update,
            line=stray.line or None,
            rank=int(follower.notes.rank or 0) or None,
        )
        # An update comes after a step and its observation, and before the next action.
        return Departure(follower.steps_before(stray.update) + 0.5, found, not stray.may_be_a_tip)

    yield from [departure(each) for each in following.strays if not each.may_be_a_tip][:1]
    strays = [each for each in following.strays if each.may_be_a_tip]
    if not strays:
        return
    updates, rounded = follower.notes.updates, following.first_rounded_gradient
    allowed = math.ceil(updates / _GRADIENTS_FOR_A_TIP) * (rounded is not None)

    def is_patterned(some: list[Stray]) -> bool:
        places = sorted({each.update for each in some})
        return is_a_pattern(places, len(places), updates - places[0] + 1, _GRADIENTS_FOR_A_TIP)

    if numerics.is_coarse_enough_for(median(each.error for each in strays)):
        yield departure(strays[0]).softened(Obstacle.HALF_PRECISION)
    elif rounded is None:  # every other gradient has the very same bits
        yield departure(strays[0])
    elif not is_patterned(strays):
        is_excused = len(strays) <= allowed and all(e.error < _LARGEST_KINK for e in strays)
        found = departure(strays[0]).softened(Obstacle.STRAY)
        yield replace(found, excused=len(strays) * is_excused)
    elif rounded < strays[0].update and not numerics.are_held:
        yield departure(strays[0]).softened(Obstacle.STEPS_UNSEEN)
    else:
        for _ in range(allowed):  # a kink long before the pattern is not where it began
            is_apart = strays[1:] and strays[1].update - strays[0].update > _APART
            if is_apart and strays[0].error < _LARGEST_KINK and is_patterned(strays[1:]):
                strays = strays[1:]
        yield departure(strays[0])


def typical_error(learners: Sequence[Learner]) -> float:
    """Return the median error of the followers' gradients that were off, or 0 if few were."""
    strays = [e for each in learners for e in (each.notes.following or Following()).strays]
    errors = [each.error for each in strays if each.may_be_a_tip]
    return median(errors) if len(errors) >= _LEAST_FOR_A_PATTERN else 0.0
