"""Records the env steps inside JAX's programs, in the watched run.

Each hands its values to the host as it runs, so the counts hold in any loop or branch.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rlbench.model.cut import STEPS
from rlbench.probe import jax_loops, jax_runtime, recorder, state, values
from rlbench.probe.adapters import Adapter, StepResult
from rlbench.probe.jax_adapters import JaxAdapter, OwnJaxEnvAdapter
from rlbench.probe.jax_runtime import tracing
from rlbench.probe.lockstep import traced
from rlbench.probe.log import EventKind
from rlbench.probe.registry import by_id, call_site, new_key, origin_of, thread
from rlbench.worker.places import users_line

_MARK = "_is_traced_by_the_probe"
_CHECKED_NUMBERS = 256  # of each array in a state


class _Lanes(Adapter):
    """The envs that one place of the script steps, on one device. It stands for itself."""

    def __init__(self, use: _Use, device: int) -> None:
        self._name, self.first_use = use.name, use.first_use
        self.label = f"{use.key}-{device}", use.line

    def name(self, env: Any) -> str:
        return self._name

    def step_result(self, env: Any, result: Any) -> StepResult:
        return result

    def size(self, env: Any, outcome: StepResult) -> int | None:
        return len(outcome.terminated)


_lanes: dict[Any, _Lanes] = {}
_first_states: list[Any] = []  # the checksums of what the latest reset gave
_lock = jax_runtime.lock


def watch_class(cls: type, kind: type[JaxAdapter]) -> None:
    """Watch the steps of a class that derives from a library's base."""
    for name in kind.steps if kind.is_env(cls) else ():
        _replace(cls, name, kind())
    if kind.is_env(cls) and state.is_watched:
        _replace(cls, "reset", kind(), _watched_reset)


def watch_own(owner: Any, name: str) -> None:
    """Watch the traced calls of a method or function. Others are left to the recorder."""
    if isinstance(owner, type):
        _replace(owner, name, OwnJaxEnvAdapter())
        return
    function = getattr(owner, name)
    step = _watched(lambda _, /, *given, **named: function(*given, **named), OwnJaxEnvAdapter())
    setattr(owner, name, functools.wraps(function)(lambda *a, **k: step(function, *a, **k)))


def _replace(cls: type, name: str, adapter: JaxAdapter, watch: Any = None) -> None:
    original = inspect.getattr_static(cls, name, None)
    is_done = getattr(original, _MARK, None) is original
    if callable(original) and not (is_done or hasattr(original, "__isabstractmethod__")):
        watched = (watch or _watched)(
            lambda env, /, *a, **k: original.__get__(env, type(env))(*a, **k), adapter
        )
        functools.update_wrapper(watched, original)
        setattr(watched, _MARK, watched)
        if not isinstance(adapter, OwnJaxEnvAdapter):
            watched._is_probed = True  # type: ignore[union-attr]
        setattr(cls, name, watched)


def _watched(original: Callable[..., Any], adapter: JaxAdapter) -> Callable[..., Any]:
    def step(env: Any, /, *given: Any, **named: Any) -> Any:
        is_own = isinstance(adapter, OwnJaxEnvAdapter)
        # Behind the step of an env of another library, such as a Gymnasium wrapper, that counts.
        is_seen = not _is_traced((given, named)) if is_own else thread.moved is not None
        if is_seen or tracing.is_in_an_env:
            return original(env, *given, **named)
        jax_runtime.note_work()
        use, action = state.is_watched and _use_of(env), adapter.action(given, named)
        if use and state.settings.lockstep:
            given, named = traced.with_the_leaders_action(use.key, action, given, named)
        tracing.is_in_an_env = True
        try:
            result = original(env, *given, **named)
        finally:
            tracing.is_in_an_env = False
        if use:
            _hand_over(env, use, adapter, action, (given, named, result))
        jax_runtime.end_work(result)
        return result

    return step


def _watched_reset(original: Callable[..., Any], adapter: JaxAdapter) -> Callable[..., Any]:
    """A reset is a function too. It begins an episode only if the next step takes its state."""

    def reset(env: Any, /, *given: Any, **named: Any) -> Any:
        if thread.moved is not None or tracing.is_in_an_env:
            return original(env, *given, **named)
        tracing.is_in_an_env = True
        try:
            result = original(env, *given, **named)
        finally:
            tracing.is_in_an_env = False
        parts = result if type(result) is tuple else [result]
        jax_runtime.on_the_host(_note_first_states, list(map(_checksum, parts)))
        return result

    return reset


def _checksum(env_state: Any) -> Any:
    """Add up the bits of a state's numbers. Whole numbers do not round, however XLA fuses them."""
    jax = sys.modules["jax"]
    total = jax.numpy.uint32(0)
    for leaf in jax.tree.leaves(env_state):
        if hasattr(leaf, "dtype") and not jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key):
            numbers = jax.numpy.ravel(jax.lax.stop_gradient(leaf))[:_CHECKED_NUMBERS]
            bits = jax.lax.bitcast_convert_type(numbers.astype("float32"), "uint32")
            total = total + bits.sum(dtype="uint32")
    return total


def _note_first_states(checksums: Any) -> None:
    with _lock:
        _first_states[:] = [np.array(each).ravel() for each in checksums]


def _note_resets(lanes: _Lanes, checksums: Any) -> None:
    """An evaluation of fixed length leaves episodes unfinished, which its next must not go on."""
    if _first_states and (seen := by_id.get(id(lanes))):
        places = np.flatnonzero(np.isin(checksums, np.concatenate(_first_states)))
        if len(places):
            payload = places.astype(np.uint32).tobytes()
            state.log.write(EventKind.RESET, seen.number, state.clock(), 0, np.nan, 0, 1, payload)
    _first_states.clear()


def _is_traced(value: Any) -> bool:
    jax = sys.modules["jax"]
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))


class _Use(NamedTuple):
    """One place of the script that steps an env."""

    name: str
    first_use: tuple[int, int]  # see Adapter
    key: str  # by which lockstep pairs it
    line: str


@functools.lru_cache(maxsize=None)
def _use_at(name: str, site: int, origin: int) -> _Use:
    return _Use(name, (site, origin), str(new_key(name)), users_line())


def _use_of(env: Any) -> _Use:
    inner = getattr(env, "unwrapped", env) if type(env).__name__ == "EpisodeWrapper" else env
    name = getattr(inner, "__name__", type(inner).__name__)
    return _use_at(name, call_site(), origin_of(inner, name))


def _hand_over(env: Any, use: _Use, adapter: JaxAdapter, action: Any, call: Any) -> None:
    jax = sys.modules["jax"]
    try:
        outcome = adapter.step_result(*call)
    except Exception:  # what the probe cannot read must not break the script
        record = functools.partial(_record_unread, use)
        jax_runtime.on_the_host(record, jax_runtime.some_number_of(call[-1]))
        return
    ends = jax.numpy.asarray(outcome.terminated) != 0
    start = _checksum(adapter.state(*call[:2]))
    by_lane = outcome.truncated, outcome.is_step, jax_loops.unfinished(), start
    flags = [jax.numpy.broadcast_to(each, ends.shape) for each in by_lane]
    observation = outcome.observation if state.is_compared else None
    paths, seen = zip(*jax.tree_util.tree_leaves_with_path(observation) or [((), None)])
    names = [jax.tree_util.keystr(path) for path in paths]
    arrays = ends, flags, jax.tree.leaves(action), jax.tree.leaves(outcome.reward), list(seen)
    record = functools.partial(_record, use, names, adapter.repeats(env))
    jax_runtime.on_the_host(record, (jax_runtime.device_number(), *arrays))


def _record(use: _Use, names: list[str], repeats: int, arrays: Any) -> None:
    device, ends, flags, actions, rewards, seen = values.copied(arrays)
    size = ends.size

    def rows(leaves: list[Any]) -> Any:
        return np.hstack([np.zeros((size, 0)), *(leaf.reshape(size, -1) for leaf in leaves)])

    observed = {n: each.reshape(size, -1) for n, each in zip(names, seen) if each is not None}
    truncated, is_step, is_unfinished, start = (flag.reshape(size) for flag in flags)
    is_step = is_step & is_unfinished
    last = StepResult(
        observed.get("", observed), rows(rewards), ends.reshape(size), truncated, None, is_step
    )
    # A wrapper that repeats an action gives only the sum of the rewards.
    repeated = StepResult(None, 0 * last.reward, np.zeros(size, bool), False, None, is_step)
    with _lock:
        outcomes = [repeated] * (repeats - 1) + [last]
        lanes = _lanes_of(use, size, int(np.min(device)))
        _note_resets(lanes, start)
        number = _record_steps(lanes, rows(actions), outcomes)
        if finished := repeats * int(np.count_nonzero(~is_unfinished)):
            state.log.write(EventKind.FINISHED_LANES, 0, state.clock(), value=finished)
        if extra := (repeats - 1) * int(is_step.sum()):
            state.log.write(EventKind.REPEATS, number, state.clock(), value=extra)


def _record_unread(use: _Use, numbers: Any) -> None:
    """The recorder counts a step whose reward is no number, and leaves the outputs unverified."""
    size = max((each.size for each in numbers), default=1)
    with _lock:
        _record_steps(
            _lanes_of(use, size, 0), None, [StepResult(None, object(), np.zeros(size, bool))]
        )


def _lanes_of(use: _Use, size: int, device: int) -> _Lanes:
    return _lanes.setdefault((use, size, device), _Lanes(use, device))


def _record_steps(lanes: _Lanes, actions: Any, outcomes: list[StepResult]) -> int:
    """Returns the number of their env."""
    jax_runtime.has_stepped, after_steps = True, state.after_steps
    state.after_steps = jax_runtime.count if state.settings.unit in (None, STEPS) else None
    for outcome in outcomes:
        recorder.record_step(lanes, lanes, actions, outcome)
    state.after_steps = after_steps
    return by_id[id(lanes)].number
