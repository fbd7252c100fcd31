"""Tracks JAX's compiling, waits for its devices, and finds where to cut a compiled training.

A whole timed run executes the very program that the script compiled: nothing is added to it.
"""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
from collections.abc import Callable
from typing import Any

from rlbench.probe import state
from rlbench.probe.log import EventKind

_EVENTS = "/jax/core/compile/"
_TRACE, _COMPILE = f"{_EVENTS}jaxpr_trace_duration", f"{_EVENTS}backend_compile_duration"
_LEAST_CALLS = 32  # of an env's step, between two cut points
_MOST_CALLS, _CALLS_IN_A_LONG_LOOP = 2048, 256


class _Tracing(threading.local):
    depth = 0  # of the stages of compiling, which nest
    start = 0.0
    has_an_env = False  # what is being compiled
    loop: _Loop | None = None  # whose body is being traced


_tracing = _Tracing()
lock = threading.RLock()  # devices call from threads of their own
_has_begun = False
_unreported = 0  # steps since the last cut point


def watch_jax(jax: Any) -> None:
    """Follow its compiling. If the run will be cut, also its loops."""
    if hasattr(jax.monitoring, "register_scalar_listener"):
        jax.monitoring.register_scalar_listener(_on_start)
        jax.monitoring.register_event_duration_secs_listener(_on_end)
    state.before_the_end.append(_finish)
    if state.is_cut:
        for name in ("scan", "fori_loop", "while_loop", "map"):
            original = getattr(jax.lax, name)
            setattr(
                jax.lax, name, functools.wraps(original)(functools.partial(_loop, name, original))
            )


def _on_start(event: str, value: float, **_: object) -> None:
    if not event.startswith(_EVENTS):
        return
    if not _tracing.depth:
        if _has_begun:
            _wait_for_arrays()  # or their work would go on while the clock stands still
        _tracing.start = state.clock()
        _tracing.has_an_env &= event != _TRACE  # the last trace was only for its shapes
    _tracing.depth += 1


def _on_end(event: str, seconds: float, **_: object) -> None:
    if event.startswith(_EVENTS) and _tracing.depth:
        _tracing.depth -= 1
        if not _tracing.depth:
            state.log.write(EventKind.COMPILING, 0, _tracing.start, state.clock() - _tracing.start)
        if event == _COMPILE and _tracing.has_an_env:
            _begin()


def note_env_step() -> None:
    """An env's step is being traced, or is about to run by itself."""
    _tracing.has_an_env = True
    if not (_has_begun or _tracing.depth):
        _begin()
    if _tracing.loop:
        _tracing.loop.calls += 1


def _begin() -> None:
    global _has_begun
    if not _has_begun:
        if state.after_steps:
            state.after_steps(0)  # a profiler attaches here
        _has_begun = True
        state.log.write(EventKind.COMPILED_ENV, 0, state.clock())


def _wait_for_arrays() -> None:
    for array in sys.modules["jax"].live_arrays():
        with contextlib.suppress(Exception):  # it was donated, or its computation failed
            array.block_until_ready()


def _finish() -> None:
    """The clock ends when the devices have finished, even if the script has dropped the result."""
    if not _has_begun:
        return
    jax = sys.modules["jax"]
    _wait_for_arrays()
    jax.effects_barrier()
    for device in jax.local_devices():  # each runs its programs in order
        jax.jit(lambda x: x.sum())(
            jax.device_put(jax.numpy.zeros(2**12), device)
        ).block_until_ready()


def program_being_traced() -> float | None:
    """Return a number that stands for the program that JAX is tracing now, if there is one."""
    return _tracing.start if _tracing.depth else None


def device_number() -> Any:
    """Number the device, since under `pmap` or `shard_map` each calls the host by itself."""
    jax, number = sys.modules["jax"], 0
    for name, size in sys.modules["jax._src.core"].get_axis_env().axis_sizes.items():
        number = number * size + jax.lax.axis_index(name)
    return number


def is_in_a_loop() -> bool:
    """Whether a loop that is being traced will see to the cut point."""
    return _tracing.loop is not None


def count(steps: int) -> None:
    """Steps that a watched run has recorded. They reach `max_steps` at the next cut point."""
    global _unreported
    with lock:
        _unreported += steps


def some_number_of(arrays: Any) -> list[Any]:
    """One that is computed with them, if they hold any."""
    jax = sys.modules["jax"]
    leaves = (each for each in jax.tree.leaves(arrays) if hasattr(each, "dtype") and each.size)
    plain = [e for e in leaves if not jax.dtypes.issubdtype(e.dtype, jax.dtypes.prng_key)]
    return [leaf.ravel()[0] for leaf in plain[-1:]]


def add_cut_point(after: Any) -> None:
    """Add a call to the program, which comes once these arrays are computed."""
    on_the_host(_on_cut_point, some_number_of(after))
    if _tracing.loop:
        _tracing.loop.has_a_cut_point = True


def _on_cut_point(_: object) -> None:
    global _unreported
    with lock:
        steps, _unreported = _unreported, 0
        state.log.write(EventKind.CUT_POINT, 0, state.clock())
        if state.after_steps:
            state.after_steps(steps if state.is_watched else 1)


def on_the_host(call: Callable[[Any], None], arrays: Any) -> None:
    """Add one call to the program for a whole batch. Each `vmap` adds an axis in front."""
    jax = sys.modules["jax"]
    # XLA may swap the calls of unrolled steps. JAX can order them only on a single device.
    is_ordered = state.is_watched and jax.device_count() == 1

    @jax.custom_batching.custom_vmap
    def tell(arrays: Any) -> tuple[()]:
        jax.debug.callback(call, arrays, ordered=is_ordered)
        return ()

    @tell.def_vmap
    def tell_once(size: int, are_batched: Any, arrays: Any) -> Any:
        def batched(array: Any, is_batched: bool) -> Any:
            return array if is_batched else jax.numpy.broadcast_to(array, (size, *array.shape))

        return tell(jax.tree.map(batched, arrays, are_batched[0])), ()

    tell(jax.lax.stop_gradient(jax.tree.map(jax.numpy.asarray, arrays)))


class _Loop:
    """A loop's body, which gets a cut point if it steps an env often enough and has none yet."""

    def __init__(self, kind: str, body: Callable[..., Any], length: int | None) -> None:
        self._kind, self._body, self._length = kind, body, length
        self.calls, self.has_a_cut_point = 0, False

    def __call__(self, *given: Any) -> Any:
        index: Any = given[0] if self._kind == "fori_loop" else None
        if self._kind == "scan":
            given, index = (given[0], given[1][0]), given[1][1]
        outer, _tracing.loop = _tracing.loop, self
        self.calls, self.has_a_cut_point = 0, False
        try:
            result = self._body(*given)
            is_long = self._length is None or self._length * self.calls > _MOST_CALLS
            if self.calls and not self.has_a_cut_point:
                if self.calls >= _LEAST_CALLS or (is_long and index is None):
                    add_cut_point(result)
                elif is_long:
                    is_due = (index + 1) % (_CALLS_IN_A_LONG_LOOP // self.calls) == 0
                    sys.modules["jax"].lax.cond(is_due, lambda: add_cut_point(result), lambda: None)
        finally:
            _tracing.loop = outer
        return result

    def end(self, result: Any) -> None:
        """A short loop has its cut point after it, or leaves that to the loop round it."""
        calls, outer = self.calls * (self._length or 1), _tracing.loop
        if outer:
            outer.calls += calls
            outer.has_a_cut_point |= self.has_a_cut_point
        if calls and not self.has_a_cut_point and (calls >= _LEAST_CALLS or not outer):
            add_cut_point(result)


_known_loop = functools.lru_cache(256)(_Loop)  # JAX compiles again for a body that is new to it
_PARAMETERS = {
    "scan": ("f", "init", "xs", "length"),
    "fori_loop": ("lower", "upper", "body_fun", "init_val"),
    "while_loop": ("cond_fun", "body_fun", "init_val"),
    "map": ("f", "xs"),
}


def _loop(kind: str, original: Callable[..., Any], /, *given: Any, **named: Any) -> Any:
    jax, names = sys.modules["jax"], _PARAMETERS[kind]
    all_named = {**dict(zip(names, given)), **named}
    body, length = "f" if "f" in names else "body_fun", all_named.get("length")
    if "xs" in names and length is None:
        length = next((len(each) for each in jax.tree.leaves(all_named.get("xs"))), None)
    elif kind == "fori_loop" and all(type(all_named.get(end)) is int for end in names[:2]):
        length = all_named["upper"] - all_named["lower"]
    if len(given) > len(names) or body not in all_named or (kind == "scan" and length is None):
        return original(*given, **named)
    make = _known_loop if getattr(all_named[body], "__hash__", None) else _Loop
    all_named[body] = loop = make(kind, all_named[body], length and int(length))
    if kind == "scan":
        all_named["xs"] = all_named.get("xs"), jax.lax.iota("int32", length)
    result = original(**all_named)
    loop.end(result)
    return result
