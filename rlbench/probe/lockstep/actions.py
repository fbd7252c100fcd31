"""Gives the follower's envs the leader's actions, so that both see the same world.

The log keeps the follower's own action, and the two are compared once the runs have ended.
"""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from rlbench.probe import values
from rlbench.probe.lockstep import role
from rlbench.probe.lockstep.channel import Signal, Topic
from rlbench.probe.registry import TrackedEnv

_calls: Counter[str] = Counter()  # by env


def in_call(seen: TrackedEnv, env: Any, given: Any, named: Any) -> tuple[Any, Any]:
    """Return the arguments of an env's step, with the action that it is to take."""
    try:
        ours = seen.adapter.action(env, given, named)
    except Exception:  # the call is no transition, or its action cannot be read
        return given, named
    theirs = in_step(seen.key, ours)
    if theirs is ours or seen.adapter.put_action(env, given, named, theirs):
        return given, named
    return with_argument(given, named, ours, theirs)


def with_argument(given: Any, named: Any, old: Any, new: Any) -> tuple[Any, Any]:
    """Replace one argument of a call. An action comes after a state, which may be an equal int."""
    for name, value in named.items():
        if value is old:
            return given, {**named, name: new}
    at = max((at for at, value in enumerate(given) if value is old), default=None)
    return given if at is None else (*given[:at], new, *given[at + 1 :]), named


def in_step(key: str | None, action: Any) -> Any:
    """Return the action that an env is to take. It is `action` itself unless they differ."""
    own = role.own()
    key = key and own.other_keys.get(key, key)
    if key is None:
        return action
    index = _calls[key]
    _calls[key] += 1
    try:
        ours = values.flat(action)
    except Exception:  # it holds something other than numbers, so the env runs freely
        return action
    topic = Topic(f"env-{key}", len(ours))
    if own.leads:
        role.sender().send(topic, index, ours)
        return action
    receiver = role.receiver()
    receiver.signals[Signal.STEPS] = index + 1
    theirs = receiver.take(topic, index)
    if theirs is None or theirs == ours:
        return action
    try:
        return _Refill(np.frombuffer(theirs)).like(action)
    except Exception:  # such as a text, which has no rounding
        return action


class _Refill:
    """Puts flat numbers into the containers and types that the follower's env expects."""

    def __init__(self, numbers: Any) -> None:
        self._numbers = numbers

    def like(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            filled = {key: self.like(value[key]) for key in sorted(value, key=str)}
            return {key: filled[key] for key in value}
        if isinstance(value, (tuple, list)):
            items = [self.like(item) for item in value]
            return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
        if value is None:
            return None
        own = values.as_array(value)
        theirs, self._numbers = self._numbers[: own.size], self._numbers[own.size :]
        theirs = theirs.astype(own.dtype).reshape(own.shape)
        if type(value) in values.NUMBERS:
            return type(value)(theirs)
        if hasattr(value, "detach"):
            tensor = value.new_tensor(theirs)  # a simulator may be differentiated through
            return tensor + (value - value.detach()) if value.requires_grad else tensor
        if type(value).__module__.startswith("jax"):
            return sys.modules["jax"].numpy.asarray(theirs)
        if isinstance(value, np.ndarray):
            return theirs
        raise TypeError(type(value))
