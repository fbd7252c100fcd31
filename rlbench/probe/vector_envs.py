"""Records what the agent gets from a vector env, above its wrappers, where outputs are compared."""

from __future__ import annotations

import contextlib
import functools
import inspect
import threading
import weakref
from collections.abc import Callable
from typing import Any

from rlbench.probe import observations, state
from rlbench.probe.adapters import Adapter
from rlbench.probe.log import EventKind
from rlbench.worker.arrivals import for_each_subclass
from rlbench.worker.places import users_line

_WRAPPERS = ("VectorWrapper", "VectorEnvWrapper", "VecEnvWrapper")


class _Calling(threading.local):
    is_inside = False  # of a vector env or its wrapper


class _Vector:
    def __init__(self, env: Any) -> None:
        self.number, self.calls = _numbered[0], 0
        _numbered[0] += 1
        self.is_wrapped = any(base.__name__ in _WRAPPERS for base in type(env).__mro__)


_calling, _numbered = _Calling(), [0]
_vectors: weakref.WeakKeyDictionary[Any, _Vector] = weakref.WeakKeyDictionary()


def watch(library: Any) -> None:
    """`library` has the base class of all vector envs and their wrappers."""
    if state.is_compared:
        for_each_subclass(getattr(library, "VecEnv", None) or library.VectorEnv, _watch_class)


def _watch_class(cls: type) -> None:
    for name in ("step", "reset"):
        original = vars(cls).get(name)
        if inspect.isfunction(original) and not hasattr(original, "__isabstractmethod__"):
            setattr(cls, name, _watched(original, name == "step"))


def _watched(original: Callable[..., Any], is_step: bool) -> Callable[..., Any]:
    @functools.wraps(original)
    def call(env: Any, /, *given: Any, **named: Any) -> Any:
        if state.is_traced():
            return original(env, *given, **named)
        return _call(functools.partial(original, env, *given, **named), env, is_step)

    return call


def _call(call: Callable[[], Any], env: Any, is_step: bool) -> Any:
    if _calling.is_inside:
        return call()
    _calling.is_inside = True
    try:
        result = call()
    finally:
        _calling.is_inside = False
    with contextlib.suppress(Exception):  # what the probe cannot read must not break the script
        _record(env, result, is_step)
    return result


def _record(env: Any, result: Any, is_step: bool) -> None:
    vector = _vectors.get(env) or _vectors.setdefault(env, _Vector(env))
    vector.calls += is_step
    if vector.calls > observations.DENSE_RECORDS and vector.calls % observations.STRIDE:
        return
    seen = (
        (result[0], None, result[1]) if is_step else (Adapter().start(env, result)[0], None, None)
    )
    payload = observations.packed(observations.arrays_in(*seen))
    write = functools.partial(state.log.write, subject=vector.number, start=state.clock())
    if is_step and vector.calls == 1:
        write(
            EventKind.VECTOR, flag=vector.is_wrapped, payload=users_line().encode(errors="replace")
        )
    write(EventKind.VECTOR_OBSERVED, value=vector.calls, flag=is_step, payload=payload)
