"""Compares the actions, rewards and ends of one env in two runs."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from rlbench.model.codes import Outputs
from rlbench.model.observations import Difference
from rlbench.probe.learner_notes import LIMIT
from rlbench.runners.command.outputs.departures import ROUNDING, Closeness, are_whole, shown
from rlbench.runners.command.results import NOTHING
from rlbench.runners.command.streams import Transitions

_ENDS = ("none", "terminated", "truncated")
_MOST_KEPT_STRAYS = 64


class StrayAction(NamedTuple):
    step: int  # of its env, from 1
    difference: Difference
    error: float
    is_discrete: bool
    is_at_a_reset: bool
    has_grown: bool  # from rounding size, little by little


@dataclass
class TransitionGaps:
    """What the comparison found. In lockstep, an action that is off does not end it."""

    steps: int = 0
    first: Difference | None = None  # with the step, but without its env
    strays: list[StrayAction] = field(default_factory=list)  # the first few
    stray_count: int = 0
    first_rounded_action: int | None = None  # a step
    rounded_reward_in_episode: bool = False  # before `first`
    episode_start: int = 0  # the steps before the episode of `first`


def compare_transitions(
    runs: list[Iterator[Transitions]], may_stop: list[bool], closeness: Closeness
) -> TransitionGaps:
    """A run that `may_stop` was cut, and is compared as far as it goes."""
    found, scan = TransitionGaps(), _Scan(closeness)
    for old, new in _aligned(*runs):
        if old is None or new is None:
            if not may_stop[old is not None]:
                found.first = found.first or _of_arrays("action", old, new, found.steps + 1)
            elif found.first and found.first.step == found.steps:
                found.first = None  # a cut can come before a time limit has ended the episode
            return found
        if found.first:
            return found
        scan.add(old, new, found)
        if found.first and not (found.first.path == "end" and found.first.step == found.steps):
            return found
    if found.first and any(may_stop):
        found.first = None
    return found


def _aligned(
    old: Iterator[Transitions], new: Iterator[Transitions]
) -> Iterator[tuple[Transitions | None, Transitions | None]]:
    """Yield blocks of equal length. The last has None for a run that has ended sooner."""
    left, right = next(old, None), next(new, None)
    while left and right:
        count = min(len(left.ends), len(right.ends))
        yield _part(left, slice(count)), _part(right, slice(count))
        left = _part(left, slice(count, None)) if len(left.ends) > count else next(old, None)
        right = _part(right, slice(count, None)) if len(right.ends) > count else next(new, None)
    if left or right:
        yield left, right


def _part(block: Transitions, rows: slice) -> Transitions:
    return Transitions(*(column[rows] for column in block))


def _of_arrays(
    name: str, old: Transitions | None, new: Transitions | None, step: int
) -> Difference:
    column = 0 if name == "action" else 1
    texts = [shown(each[column][0]) if each else NOTHING for each in (old, new)]
    return Difference(Outputs.DIFFER, name, expected=texts[0], actual=texts[1], step=step)


def _of_element(name: str, old: Any, new: Any, are_off: Any, step: int) -> Difference:
    at = int(are_off.argmax())
    index = [at] if len(old) > 1 else None
    return Difference(Outputs.DIFFER, name, index, shown([old[at]]), shown([new[at]]), step=step)


class _Scan:
    """Goes through one env's blocks, and remembers what it needs of those before."""

    def __init__(self, closeness: Closeness) -> None:
        self._closeness = closeness
        self._usual_action = self._usual_reward = self._last_error = 0.0
        self._began_as_rounding, self._has_just_ended = False, True

    def add(self, old: Transitions, new: Transitions, found: TransitionGaps) -> None:
        before, closeness = found.steps, self._closeness
        found.steps += len(old.ends)
        for name, theirs, ours in zip(("action", "reward"), old, new, strict=False):
            if theirs.shape != ours.shape:
                found.first = _of_arrays(name, old, new, before + 1)
                return
        self._usual_action = max(self._usual_action, _typical(old.actions))
        self._usual_reward = max(self._usual_reward, _typical(old.rewards))
        errors, actions_off = closeness.errors(old.actions, new.actions, self._usual_action, True)
        reward_errors, rewards_off = closeness.errors(old.rewards, new.rewards, self._usual_reward)
        ends_it = rewards_off.any(axis=1) | (old.ends != new.ends)
        if not closeness.in_lockstep:
            ends_it |= actions_off.any(axis=1)
        row = int(ends_it.argmax()) if ends_it.any() else len(ends_it)
        if closeness.in_lockstep:
            upto = slice(row + 1)
            self._add_actions(_part(old, upto), new, errors[upto], actions_off[upto], before, found)
        ended = np.flatnonzero(old.ends[:row])
        if len(ended):
            found.episode_start, found.rounded_reward_in_episode = (
                before + int(ended[-1]) + 1,
                False,
            )
        episode = reward_errors[max(found.episode_start - before, 0) : row]
        found.rounded_reward_in_episode |= bool(
            episode.any() and episode[episode > 0][0] <= ROUNDING
        )
        if row == len(ends_it):
            return
        step = before + row + 1
        if actions_off[row].any() and not closeness.in_lockstep:
            found.first = _of_element(
                "action", old.actions[row], new.actions[row], actions_off[row], step
            )
        elif rewards_off[row].any():
            found.first = _of_element(
                "reward", old.rewards[row], new.rewards[row], rewards_off[row], step
            )
        else:
            ends = [_ENDS[int(each.ends[row])] for each in (old, new)]
            found.first = Difference(Outputs.DIFFER, "end", None, ends[0], ends[1], step=step)

    def _add_actions(
        self,
        old: Transitions,
        new: Transitions,
        errors: Any,
        are_off: Any,
        before: int,
        found: TransitionGaps,
    ) -> None:
        errors, strays = errors.max(axis=1, initial=0), np.flatnonzero(are_off.any(axis=1))
        rounded = np.flatnonzero((errors > 0) & ~are_off.any(axis=1))
        if len(rounded) and found.first_rounded_action is None:
            found.first_rounded_action = before + int(rounded[0]) + 1
            self._began_as_rounding = bool(errors[rounded[0]] <= 10 * ROUNDING)
        found.stray_count += len(strays)
        for row in itertools.islice(map(int, strays), _MOST_KEPT_STRAYS - len(found.strays)):
            theirs, ours, step = old.actions[row], new.actions[row], before + row + 1
            latest = errors[:row][-_MOST_KEPT_STRAYS:].max(initial=0 if row else self._last_error)
            stray = StrayAction(
                step,
                _of_element("action", theirs, ours, are_off[row], step),
                error=float(errors[row]),
                is_discrete=bool(are_whole(theirs, ours)[are_off[row]].all()),
                is_at_a_reset=bool(old.ends[row - 1]) if row else self._has_just_ended,
                has_grown=self._began_as_rounding and bool(latest >= LIMIT / 10),
            )
            found.strays.append(stray)
        self._has_just_ended, self._last_error = bool(old.ends[-1]), float(errors[-1])


def _typical(values: Any) -> float:
    """Return the root of the mean square, as the size that an error is held against."""
    finite = values[np.isfinite(values)]
    return float(np.sqrt(np.square(finite).mean())) if finite.size else 0.0
