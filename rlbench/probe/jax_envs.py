"""Records the env steps and the updates inside JAX's programs, in the watched run.

Each hands its values to the host as it runs, so the counts hold in any loop or branch.
"""

from __future__ import annotations

import functools
import inspect
import itertools
import math
import sys
import threading
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from rlbench.probe import jax_runtime, recorder, state, updates, values
from rlbench.probe.adapters import Adapter, StepResult
from rlbench.probe.jax_adapters import JaxAdapter, OwnJaxEnvAdapter
from rlbench.probe.log import EventKind
from rlbench.probe.registry import by_id, call_site, origin_of, thread

_MARK = "_is_traced_by_the_probe"


class _Stepping(threading.local):
    is_inside = False  # the step of an env, which stands for those that it calls


class _Lanes(Adapter):
    """The envs that one place of the script steps, on one device. It stands for itself."""

    def __init__(self, name: str, first_use: tuple[int, int]) -> None:
        self._name, self.first_use = name, first_use

    def name(self, env: Any) -> str:
        return self._name

    def step_result(self, env: Any, result: Any) -> StepResult:
        return result

    def size(self, env: Any, outcome: StepResult) -> int | None:
        return len(outcome.terminated)


_stepping = _Stepping()
_lanes: dict[Any, _Lanes] = {}
_lock = jax_runtime.lock


def watch_class(cls: type, kind: type[JaxAdapter]) -> None:
    """Watch the steps of a class that derives from a library's base."""
    for name in kind.steps if kind.is_env(cls) else ():
        _replace(cls, name, kind())


def watch_own(owner: Any, name: str) -> None:
    """Watch the traced calls of a method or function. Others are left to the recorder."""
    if isinstance(owner, type):
        _replace(owner, name, OwnJaxEnvAdapter())
        return
    function = getattr(owner, name)
    step = _watched(lambda _, /, *given, **named: function(*given, **named), OwnJaxEnvAdapter())
    setattr(owner, name, functools.wraps(function)(lambda *a, **k: step(function, *a, **k)))


def _replace(cls: type, name: str, adapter: JaxAdapter) -> None:
    original = inspect.getattr_static(cls, name, None)
    is_done = getattr(original, _MARK, None) is original
    if callable(original) and not (is_done or hasattr(original, "__isabstractmethod__")):
        watched = _watched(
            lambda env, /, *a, **k: original.__get__(env, type(env))(*a, **k), adapter
        )
        functools.update_wrapper(watched, original)
        setattr(watched, _MARK, watched)
        if not isinstance(adapter, OwnJaxEnvAdapter):
            watched._is_probed = True  # type: ignore[attr-defined]
        setattr(cls, name, watched)


def _watched(original: Callable[..., Any], adapter: JaxAdapter) -> Callable[..., Any]:
    def step(env: Any, /, *given: Any, **named: Any) -> Any:
        is_own = isinstance(adapter, OwnJaxEnvAdapter)
        # Behind the step of an env of another library, such as a Gymnasium wrapper, that counts.
        is_seen = not _is_traced((given, named)) if is_own else thread.moved is not None
        if is_seen or _stepping.is_inside:
            return original(env, *given, **named)
        jax_runtime.note_env_step()
        _stepping.is_inside = True
        try:
            result = original(env, *given, **named)
        finally:
            _stepping.is_inside = False
        if state.is_watched:
            _hand_over(env, adapter, adapter.action(given, named), (given, named, result))
        if state.is_cut and not jax_runtime.is_in_a_loop():
            jax_runtime.add_cut_point(result)
        return result

    return step


def _is_traced(value: Any) -> bool:
    jax = sys.modules["jax"]
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))


def _device_number() -> Any:
    """Number the device, since under `pmap` or `shard_map` each calls the host by itself."""
    jax, number = sys.modules["jax"], 0
    for name, size in sys.modules["jax._src.core"].get_axis_env().axis_sizes.items():
        number = number * size + jax.lax.axis_index(name)
    return number


def _hand_over(env: Any, adapter: JaxAdapter, action: Any, call: Any) -> None:
    jax = sys.modules["jax"]
    inner = getattr(env, "unwrapped", env) if type(env).__name__ == "EpisodeWrapper" else env
    name = getattr(inner, "__name__", type(inner).__name__)
    use = name, (call_site(), origin_of(inner, name))
    try:
        outcome = adapter.step_result(*call)
    except Exception:  # what the probe cannot read must not break the script
        record = functools.partial(_record_unread, use)
        jax_runtime.on_the_host(record, jax_runtime.some_number_of(call[-1]))
        return
    ends = jax.numpy.asarray(outcome.terminated) != 0
    flags = [
        jax.numpy.broadcast_to(each, ends.shape) for each in (outcome.truncated, outcome.is_step)
    ]
    observation = outcome.observation if state.is_compared else None
    paths, seen = zip(*jax.tree_util.tree_leaves_with_path(observation) or [((), None)])
    names = [jax.tree_util.keystr(path) for path in paths]
    arrays = ends, flags, jax.tree.leaves(action), jax.tree.leaves(outcome.reward), list(seen)
    record = functools.partial(_record, use, names, adapter.repeats(env))
    jax_runtime.on_the_host(record, (_device_number(), *arrays))


def _record(use: Any, names: list[str], repeats: int, arrays: Any) -> None:
    device, ends, flags, actions, rewards, seen = values.copied(arrays)
    size = ends.size

    def rows(leaves: list[Any]) -> Any:
        return np.hstack([np.zeros((size, 0)), *(leaf.reshape(size, -1) for leaf in leaves)])

    observed = {n: each.reshape(size, -1) for n, each in zip(names, seen) if each is not None}
    truncated, is_step = (flag.reshape(size) for flag in flags)
    last = StepResult(
        observed.get("", observed), rows(rewards), ends.reshape(size), truncated, None, is_step
    )
    # A wrapper that repeats an action gives only the sum of the rewards.
    repeated = StepResult(None, 0 * last.reward, np.zeros(size, bool), False, None, is_step)
    with _lock:
        outcomes = [repeated] * (repeats - 1) + [last]
        number = _record_steps(use, size, int(np.min(device)), rows(actions), outcomes)
        if extra := (repeats - 1) * int(is_step.sum()):
            state.log.write(EventKind.REPEATS, number, state.clock(), value=extra)


def _record_unread(use: Any, numbers: Any) -> None:
    """The recorder counts a step whose reward is no number, and leaves the outputs unverified."""
    size = max((each.size for each in numbers), default=1)
    with _lock:
        _record_steps(use, size, 0, None, [StepResult(None, object(), np.zeros(size, bool))])


def _record_steps(
    use: Any, size: int, device: int, actions: Any, outcomes: list[StepResult]
) -> int:
    """Returns the number of their env."""
    lanes = _lanes.setdefault((use, size, device), _Lanes(*use))
    after_steps, state.after_steps = state.after_steps, jax_runtime.count
    for outcome in outcomes:
        recorder.record_step(lanes, lanes, actions, outcome)
    state.after_steps = after_steps
    return by_id[id(lanes)].number


_optimisers: dict[Any, int] = {}
_updates: Counter[int] = Counter()


def watch_optax(library: Any) -> None:
    """Every optimiser's step ends in `apply_updates`, which is given the moves."""
    original = library.apply_updates

    @functools.wraps(original)
    def apply_updates(params: Any, updates: Any) -> Any:
        jax = sys.modules["jax"]
        pairs = zip(jax.tree.leaves(params), jax.tree.leaves(updates))
        pairs_of_floats = [
            pair for pair in pairs if jax.numpy.issubdtype(pair[0].dtype, np.floating)
        ]
        sizes = [weights.size for weights, _ in pairs_of_floats]
        samples = [[_sample(each) for each in pair] for pair in pairs_of_floats]
        record = functools.partial(_record_update, sizes)
        jax_runtime.on_the_host(record, (_device_number(), samples if state.is_compared else []))
        return original(params, updates)

    if state.is_watched:
        library.apply_updates = apply_updates


def _sample(array: Any) -> Any:
    return updates.sample_of(array.reshape(-1), array.size).astype("float32")


def _record_update(sizes: list[int], arrays: Any) -> None:
    device, samples = values.copied(arrays)
    with _lock:
        key = tuple(sizes), int(np.min(device))  # the same weights, wherever they are updated
        number = _optimisers.setdefault(key, len(_optimisers))
        for _ in range(device.size):  # one for each training under a `vmap`
            state.log.write(EventKind.UPDATE, number, state.clock(), payload=b"\1" * len(sizes))
        _updates[number] += 1
        firsts = samples if _updates[number] <= updates.FIRST_UPDATES else []
        for tensor, size, (weights, moves) in zip(itertools.count(), sizes, firsts):
            spacing = np.finfo(np.float32).eps * math.sqrt(np.square(weights, dtype=float).sum())
            payload = updates.MOVE_HEAD.pack(size, spacing, 1) + moves.astype(float).tobytes()
            state.log.write(EventKind.MOVE, number, state.clock(), 0, tensor, payload=payload)
