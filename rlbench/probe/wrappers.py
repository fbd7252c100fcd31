"""What the wrappers above an env add to its record.

They say which of its steps were decisions, which ended an episode, and what the agent got to see.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from rlbench.probe import observations, on_device, state, values
from rlbench.probe.adapters import Adapter, StepResult
from rlbench.probe.log import TERMINATED, TRUNCATED, EventKind, Log
from rlbench.probe.registry import TrackedEnv, thread


def end_of(outcome: StepResult) -> int:
    """Return how a single env's step ended its episode, or 0."""
    if values.is_set(outcome.terminated):
        return TERMINATED
    return TRUNCATED if values.is_set(outcome.truncated) else 0


def ends_of(terminated: Any, truncated: Any, count: int) -> Any:
    """Return the same for each env of a batch."""
    terminated, truncated = (values.flags_by_env(each, count) for each in (terminated, truncated))
    return np.where(terminated, TERMINATED, TRUNCATED * truncated).astype(np.int8)


def watched(adapter: Adapter, is_step: bool, original: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a wrapper's step or reset."""

    def call(env: Any, /, *given: Any, **named: Any) -> Any:
        if state.is_traced():
            return original(env, *given, **named)
        outer = thread.moved
        moved: list[TrackedEnv] = []
        thread.moved = moved
        try:
            is_plain = len(given) == 1 and not named  # which Python calls with far less work
            result = original(env, given[0]) if is_plain else original(env, *given, **named)
        finally:
            thread.moved = outer
        is_usual = type(result) is tuple and len(result) == 5 and result[2] is result[3] is False
        if not (is_usual and len(moved) == 1) or moved[0].has_ended:
            after_call(adapter, env, result, moved, is_step)
            return result
        if outer is not None:
            outer.append(moved[0])
        if state.is_compared:
            observations.pass_on(result[0], result[4], result[1])
        return result

    def call_if_due(env: Any, action: Any) -> Any:
        """Nearly every env has a time limit, which has something to say at its last step alone."""
        if state.is_traced():
            return original(env, action)
        if env._elapsed_steps is None or env._elapsed_steps + 1 >= env._max_episode_steps:
            return call(env, action)
        return original(env, action)

    where = getattr(original, "__module__", ""), getattr(original, "__qualname__", "")
    return call_if_due if where == ("gymnasium.wrappers.common", "TimeLimit.step") else call


def after_call(
    adapter: Adapter, env: Any, result: Any, moved: list[TrackedEnv], is_step: bool
) -> None:
    """A wrapper's call has returned, in which these envs made a transition."""
    inner = pass_on(moved, decisions=int(is_step))
    observation = info = reward = None
    with contextlib.suppress(Exception):  # what the probe cannot read must not break the script
        if not is_step:
            observation, info = adapter.start(env, result)
        elif state.is_compared or moved:
            outcome = adapter.step_result(env, result)
            observation, info, reward = outcome.observation, outcome.info, outcome.reward
            if inner and inner.size:
                _note_ends_of_a_batch(inner, outcome)
            elif inner:
                _note_end(inner, end_of(outcome))
            elif len(set(moved)) == len(moved) == values.rows_of(outcome.terminated):
                ends = ends_of(outcome.terminated, outcome.truncated, len(moved))
                for each, end in zip(moved, ends.tolist()):
                    _note_end(each, end)
    observations.pass_on(observation, info, reward)


def _note_end(seen: TrackedEnv, end: int) -> None:
    if (end or seen.has_ended) and not seen.size:
        state.log.write(EventKind.ENDED, seen.number, state.clock(), flag=end)


def _note_ends_of_a_batch(seen: TrackedEnv, outcome: StepResult) -> None:
    """Above a wrapper that repeats an action, the flags are those of several steps."""
    answers_whole = seen.last_rows is None or seen.last_rows[0] is None
    if answers_whole and seen.repeated_at != seen.calls:
        write = functools.partial(_write_ends, seen, seen.calls, state.clock())
        on_device.when_at_hand(write, (outcome.terminated, outcome.truncated))


def _write_ends(seen: TrackedEnv, call: int, moment: float, log: Log, flags: Any) -> None:
    ends = ends_of(flags[0], flags[1], seen.size or 0)
    known_at, known = seen.known_ends
    if known_at != call or ((ends > 0) != (known > 0)).any():
        seen.known_ends = call, ends
        log.write(EventKind.ENDED, seen.number, moment, payload=ends.tobytes())


def pass_on(moved: list[TrackedEnv], decisions: int) -> TrackedEnv | None:
    """Tell the caller's wrapper what moved in a call. Returns the env, if there was only one."""
    inner = moved[0] if moved and moved.count(moved[0]) == len(moved) else None
    if inner and len(moved) > decisions:
        repeats, inner.repeated_at = (len(moved) - decisions) * (inner.size or 1), inner.calls
        state.log.write(EventKind.REPEATS, inner.number, state.clock(), value=repeats)
    if thread.moved is not None:
        thread.moved += moved[:decisions] if inner else moved
    return inner
