"""Tracks JAX's compiling, waits for its devices, and finds where to cut a compiled training.

A whole timed run executes the very program that the script compiled: nothing is added to it.
"""

from __future__ import annotations

import contextlib
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from rlbench.probe import jax_programs, state
from rlbench.probe.compiling import Compiling
from rlbench.probe.log import EventKind

_EVENTS = "/jax/core/compile/"
_TRACE, _COMPILE = f"{_EVENTS}jaxpr_trace_duration", f"{_EVENTS}backend_compile_duration"
_IS_PLUMBING = re.compile(r"/jax/_src/|/contextlib\.py$|/probe/\w+\.py$").search
_EFFECTS_PASS_SINCE = 0, 8, 2  # through `custom_vmap`


class _Tracing(threading.local):
    has_work = False  # what is being compiled steps an env, or makes the updates that are the unit
    is_in_an_env = False  # the step of an env stands for those that it calls
    loop: Any = None  # the TracedLoop whose body is being traced


tracing, _compiling = _Tracing(), Compiling()
lock = threading.RLock()  # devices call from threads of their own
has_stepped = False  # in a watched run
_has_begun = False
_unreported = 0  # work since the last cut point


def watch_jax(jax: Any) -> None:
    """Follow its compiling, and wait for it at the end."""
    if hasattr(jax.monitoring, "register_scalar_listener"):
        jax.monitoring.register_scalar_listener(_on_start)
    else:
        _announce_stages(sys.modules["jax._src.dispatch"])
    jax.monitoring.register_event_duration_secs_listener(_on_end)
    if jax.__version_info__ < _EFFECTS_PASS_SINCE:  # XLA would drop our callbacks as dead code
        primitive = sys.modules["jax._src.custom_batching"].custom_vmap_p
        primitive.def_effectful_abstract_eval(lambda *_, call, **__: (call.out_avals, call.effects))
    if state.is_cut and state.settings.programs:
        jax_programs.keep_in(state.settings.programs, lambda: _has_begun)
    state.before_the_end.append(_finish)


def _announce_stages(dispatch: Any) -> None:
    """Early versions say only when a stage of compiling has ended."""
    timed = dispatch.log_elapsed_time

    @contextlib.contextmanager
    def announced(*given: Any, event: str | None = None, **named: Any) -> Iterator[None]:
        _on_start(event or "", 0.0)
        try:
            with timed(*given, event=event, **named):
                yield
        except BaseException:
            _on_end(event or "", 0.0)
            raise

    dispatch.log_elapsed_time = announced


def _on_start(event: str, value: float, **_: object) -> None:
    if not event.startswith(_EVENTS):
        return
    if not _compiling.depth:
        if _has_begun:
            _wait_for_arrays()  # or their work would go on while the clock stands still
        tracing.has_work &= event != _TRACE  # the last trace was only for its shapes
    _compiling.begin("" if _compiling.depth else _calling_line())


def _calling_line() -> str:
    """Many of JAX's functions share a name, so the line that calls one stands for it."""
    frame = sys._getframe(1)
    while frame.f_back and _IS_PLUMBING(frame.f_code.co_filename):
        frame = frame.f_back
    return f"a function that {os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno} calls"


def _on_end(event: str, seconds: float, **_: object) -> None:
    if event.startswith(_EVENTS) and _compiling.depth:
        _compiling.end()
        if event == _COMPILE and tracing.has_work:
            _begin()


def note_work() -> None:
    """An env's step or an update is being traced, or is about to run by itself."""
    tracing.has_work = True
    if not (_has_begun or _compiling.depth):
        _begin()
    if tracing.loop:
        tracing.loop.calls += 1


def _begin() -> None:
    global _has_begun
    if state.after_work and not _has_begun:
        state.after_work(0)  # a profiler attaches here
    _has_begun = True
    state.log.write(EventKind.COMPILED_WORK, 0, state.clock())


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
    return _compiling.start if _compiling.depth else None


def device_number() -> Any:
    """Number the device, since under `pmap` or `shard_map` each calls the host by itself."""
    jax, number = sys.modules["jax"], 0
    for name, size in sys.modules["jax._src.core"].get_axis_env().axis_sizes.items():
        number = number * size + jax.lax.axis_index(name)
    return number


def count(work: int) -> None:
    """Work that a watched run has recorded. It reaches `max_steps` at the next cut point."""
    global _unreported
    with lock:
        _unreported += work


def some_number_of(arrays: Any) -> list[Any]:
    """One that is computed with them, if they hold any."""
    jax = sys.modules["jax"]
    leaves = (each for each in jax.tree.leaves(arrays) if hasattr(each, "dtype") and each.size)
    plain = [e for e in leaves if not jax.dtypes.issubdtype(e.dtype, jax.dtypes.prng_key)]
    return [leaf.ravel()[0] for leaf in plain[-1:]]


def add_cut_point(after: Any) -> None:
    """Add a call to the program, which comes once these arrays are computed."""
    on_the_host(_on_cut_point, some_number_of(after))
    if tracing.loop:
        tracing.loop.has_a_cut_point = True


def end_work(result: Any) -> None:
    """Add a cut point after a step or an update, unless a loop round it will see to that."""
    if state.is_cut and not tracing.loop:
        add_cut_point(result)


def _on_cut_point(_: object) -> None:
    global _unreported
    with lock:
        work, _unreported = _unreported, 0
        state.log.write(EventKind.CUT_POINT, 0, state.clock())
        if state.after_work:
            state.after_work(work if state.is_watched else 1)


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
            shape = jax.numpy.shape(array)  # early versions hand over constants as numbers
            return array if is_batched else jax.numpy.broadcast_to(array, (size, *shape))

        return tell(jax.tree.map(batched, arrays, are_batched[0])), ()

    tell(jax.lax.stop_gradient(jax.tree.map(jax.numpy.asarray, arrays)))
