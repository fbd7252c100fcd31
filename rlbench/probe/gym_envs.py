"""Watches envs with the API of Gymnasium or the old gym, beneath all their wrappers.

There the rewards are the env's own, and a vector env's automatic resets are no steps.
"""

from __future__ import annotations

import contextlib
import functools
import math
import struct
from collections.abc import Callable, Mapping
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from rlbench.probe import setup, values
from rlbench.probe.log import TERMINATED, TRUNCATED, RecordKind
from rlbench.probe.sightings import SeenEnv, by_id, thread

if TYPE_CHECKING:
    Method = Callable[..., Any]

NO_STEP = -1  # among a batch's ends
_NUMBERS = frozenset([int, float, bool, *(np.dtype(code).type for code in "?bhilqBHILQefd")])
_LIBRARIES = ("gymnasium.", "gym.")
# Their envs are seen one by one, or by another part of the probe.
_NOT_ENVS = {"SyncVectorEnv", "AsyncVectorEnv", "VectorWrapper", "VectorEnvWrapper", "EnvPoolMixin"}
_STEP = int(RecordKind.STEP)
_MARK = "_is_probed"


def watch_class(cls: type) -> None:
    """Record the resets and steps of a class, if it is an env that should be counted."""
    kinds = {base.__name__ for base in cls.__mro__ if base.__module__.startswith(_LIBRARIES)}
    kinds |= {base.__name__ for base in cls.__mro__} & {"EnvPoolMixin"}
    if kinds & _NOT_ENVS:
        return
    if "Wrapper" in kinds:
        # Of the library's own wrappers, only this one ends episodes.
        if cls.__name__ == "TimeLimit" or not _owner(cls, "step").__module__.startswith(_LIBRARIES):
            _replace(cls, "step", _watched_wrapper_step)
        return
    for name, watch in (("step", _watched_step), ("reset", _watched_reset)):
        owner = _owner(cls, name)
        is_abstract = owner.__name__ == "Env" and owner.__module__.startswith(_LIBRARIES)
        if not is_abstract:
            _replace(cls, name, watch)


def _owner(cls: type, name: str) -> type:
    return next((base for base in cls.__mro__ if name in vars(base)), cls)


def _replace(cls: type, name: str, watch: Method) -> None:
    original = getattr(cls, name, None)
    if not callable(original) or vars(original).get(_MARK) is original:
        return
    watched = functools.wraps(original)(watch(original))
    setattr(watched, _MARK, watched)  # not True, which another decorator would copy
    setattr(cls, name, watched)


def _first_sight(env: Any) -> SeenEnv:
    own = vars(env)  # not getattr, which may do anything
    is_batch = any(base.__name__ == "VectorEnv" for base in type(env).__mro__)
    is_batch = is_batch or (hasattr(type(env), "is_vector_env") and env.is_vector_env)
    name = getattr(own.get("spec"), "id", None) or type(env).__name__
    return SeenEnv(env, str(name), int(env.num_envs) if is_batch else None)


def _call(
    seen: SeenEnv, original: Method, env: Any, given: Any, named: Any
) -> tuple[Any, float, float]:
    """The result, when the call began, and how long it took."""
    outer, thread.inside = thread.inside, seen
    if outer:
        outer.holds_others = True
    seen.is_busy, seen.holds_others = True, False
    start = setup.clock()
    try:
        return original(env, *given, **named), start, setup.clock() - start
    finally:
        seen.is_busy, thread.inside = False, outer


def _watched_reset(original: Method) -> Method:
    return lambda env, /, *given, **named: _reset(original, env, given, named)


def _watched_step(original: Method) -> Method:
    """The usual step, with a number as its action, is written out here: each call would show."""
    stopped, write, find = setup.clock.stopped, setup.log.write_step, by_id.get

    def step(env: Any, /, *given: Any, **named: Any) -> Any:
        seen = find(id(env))
        if named or len(given) != 1 or not seen or seen.is_busy or seen.size or thread.inside:
            return _step(original, env, given, named)
        if type(given[0]) not in _NUMBERS:
            return _step(original, env, given, named)
        seen.is_busy, seen.holds_others, thread.inside = True, False, seen
        before, start = stopped[0], perf_counter()
        try:
            result = original(env, given[0])
        finally:
            seen.is_busy, thread.inside = False, None
        seconds = perf_counter() - start
        start -= before
        if stopped[0] != before:  # a slice ended, and we cannot tell on which side of the start
            start, seconds = setup.clock(), 0.0
        is_usual = type(result) is tuple and len(result) == 5 and result[2] is result[3] is False
        needs_more = seen.holds_others or setup.after_steps
        if is_usual and type(result[1]) in _NUMBERS and not needs_more:
            write(seen.number, start, seconds, given[0], result[1])
            thread.last = seen
        else:
            _record(seen, env, given[0], True, result, start, seconds)
        return result

    return step


def _reset(original: Method, env: Any, given: Any, named: Any) -> Any:
    seen = by_id.get(id(env)) or _first_sight(env)
    if seen.is_busy:
        return original(env, *given, **named)
    options = named.get("options")
    mask = options.get("reset_mask") if seen.size and isinstance(options, Mapping) else None
    result, start, seconds = _call(seen, original, env, given, named)
    seed = named.get("seed")
    seed = float(seed) if type(seed) in _NUMBERS else math.nan
    which = np.arange(seen.size or 0) if mask is None else np.flatnonzero(values.as_array(mask))
    if seen.resets_next is not None:
        seen.resets_next[which] = False
    payload = values.packed([which[:, None]]) if seen.size else b""
    setup.log.write(RecordKind.RESET, seen.number, start, seconds, seed, payload=payload)
    return result


def _step(original: Method, env: Any, given: Any, named: Any) -> Any:
    seen = by_id.get(id(env)) or _first_sight(env)
    if seen.is_busy:
        return original(env, *given, **named)
    action: Any = given[0] if given else next(iter(named.values()), None)
    is_number = type(action) in _NUMBERS
    if not is_number:
        try:  # first, since the env may change it in place
            action = values.by_env(action, seen.size) if seen.size else values.flat(action)
        except values.TracedError:
            return original(env, *given, **named)
        except Exception:
            action = None
    result, start, seconds = _call(seen, original, env, given, named)
    _record(seen, env, action, is_number, result, start, seconds)
    return result


def _record(
    seen: SeenEnv, env: Any, action: Any, is_number: bool, result: Any, start: float, seconds: float
) -> None:
    if seen.holds_others:
        setup.log.write(RecordKind.BUSY, seen.number, start, seconds)
        _note_end(result)
        return
    steps = 1
    try:
        if seen.size:
            steps = _record_batch(seen, env, action, result, start, seconds)
        elif is_number and type(result[1]) in _NUMBERS:
            setup.log.write(_STEP, seen.number, start, seconds, action, result[1], _end_of(result))
        else:
            action = values.flat(action) if is_number else action
            row = struct.pack("<d", len(action) // 8) + action + values.flat(result[1])
            end = _end_of(result)
            setup.log.write(RecordKind.WIDE_STEP, seen.number, start, seconds, end=end, payload=row)
    except values.TracedError:
        return
    except (TypeError, ValueError, LookupError, AttributeError, RuntimeError):
        steps = seen.size or 1  # what the probe cannot read must not break the script
        setup.log.write(RecordKind.OPAQUE_STEP, seen.number, start, seconds, action=steps)
        _note_end(result, seen)
    thread.last = None if seen.size else seen
    if setup.after_steps:
        setup.after_steps(steps)


def _is_set(flag: Any) -> bool:
    """An env with several agents has one for each."""
    if isinstance(flag, Mapping):
        return bool(flag.get("__all__", all(flag.values())))
    return bool(values.as_array(flag).all())


def _end_of(result: Any) -> int:
    if len(result) == 4:
        done = result[2]
        if not (done if type(done) in _NUMBERS else _is_set(done)):
            return 0
        timed_out = isinstance(result[3], Mapping) and result[3].get("TimeLimit.truncated")
        return TRUNCATED if timed_out else TERMINATED
    terminated, truncated = result[-3], result[-2]
    if type(terminated) not in _NUMBERS or type(truncated) not in _NUMBERS:
        terminated, truncated = _is_set(terminated), _is_set(truncated)
    return TERMINATED if terminated else TRUNCATED if truncated else 0


def _note_end(result: Any, seen: SeenEnv | None = None) -> None:
    seen = seen or thread.last
    with contextlib.suppress(Exception):
        if seen and (end := _end_of(result)):
            setup.log.write(RecordKind.ENDED, seen.number, setup.clock(), end=end)


def _watched_wrapper_step(original: Method) -> Method:
    def step(env: Any, /, *given: Any, **named: Any) -> Any:
        thread.last = None
        is_plain = len(given) == 1 and not named  # which Python calls with far less work
        result = original(env, given[0]) if is_plain else original(env, *given, **named)
        if not (type(result) is tuple and len(result) == 5 and result[2] is result[3] is False):
            _note_end(result)
        return result

    return step


def _resets_in_the_next_step(env: Any, result: Any) -> bool:
    mode = env.metadata.get("autoreset_mode")
    if mode is not None:
        return "next" in str(mode).lower()
    # Before Gymnasium 1.0, a vector env was an Env, and reset in the step that ended an episode.
    return len(result) == 5 and all(base.__name__ != "Env" for base in type(env).__mro__)


def _record_batch(
    seen: SeenEnv, env: Any, actions: Any, result: Any, start: float, seconds: float
) -> int:
    """Returns the number of transitions."""
    rewards = values.by_env(result[1], seen.size or 0)
    ends = values.as_array(result[2 if len(result) == 4 else -3]).astype(bool).astype(np.int8)
    if len(result) > 4:
        ends[values.as_array(result[-2]).astype(bool) & (ends == 0)] = TRUNCATED
    if seen.resets_next is not None:
        ends[seen.resets_next] = NO_STEP
    if _resets_in_the_next_step(env, result):
        seen.resets_next = ends > 0
    payload = values.packed([ends.reshape(-1, 1), actions, rewards])
    setup.log.write(RecordKind.BATCH_STEP, seen.number, start, seconds, payload=payload)
    return int(np.count_nonzero(ends >= 0))
