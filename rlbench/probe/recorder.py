"""Records the steps and resets of envs, beneath all their wrappers, as an adapter reads them.

There the rewards are the env's own. wrappers.py adds what is seen above it.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from rlbench.probe import observations, on_device, state, torch_graphs, values, wrappers
from rlbench.probe.adapters import Adapter, ClassRole, NoTransition, RslRlAdapter, StepResult
from rlbench.probe.lockstep import actions
from rlbench.probe.log import NO_STEP, EventKind, Log, Phase, pack_event
from rlbench.probe.registry import TrackedEnv, by_id, thread
from rlbench.probe.values import NUMBERS
from rlbench.worker.stopwatch import perf_counter  # the warm-up wraps the one in `time`

if TYPE_CHECKING:
    Method = Callable[..., Any]

_MARK = "_is_probed"
_UNREADABLE, _ABSENT = object(), object()
_STEP = int(EventKind.STEP)
_replaced: list[tuple[type, str, Any]] = []  # with what the class itself had there
_counters: dict[type, Method] | None = None  # by class, once the probe has been detached


def watch_class(cls: type, kind: type[Adapter]) -> None:
    """Record the calls of a class, as its role requires."""
    role = kind.role(cls) if _counters is None else ClassRole.NONE
    if role is ClassRole.WRAPPER or (role is ClassRole.PLAIN_WRAPPER and state.is_compared):
        _replace(cls, kind.reset, functools.partial(wrappers.watched, kind(), False))
        for name in kind.steps:
            _replace(cls, name, functools.partial(wrappers.watched, kind(), True))
    elif role in (ClassRole.ENV, ClassRole.WHOLE):
        _replace(cls, kind.reset, functools.partial(_watched, kind, _reset))
        if kind.send:
            _replace(cls, kind.send, functools.partial(_watched, kind, _send))
        for name in kind.steps:
            _replace(cls, name, functools.partial(_watched_step, kind))


def watch_runners(library: Any) -> None:
    """rsl_rl trains on any object that has the calls of its `VecEnv`."""
    construct = library.OnPolicyRunner.__init__

    @functools.wraps(construct)
    def watch_and_construct(runner: Any, env: Any, *given: Any, **named: Any) -> None:
        watch_class(type(env), RslRlAdapter)
        construct(runner, env, *given, **named)

    library.OnPolicyRunner.__init__ = watch_and_construct


def watch_turns(library: Any) -> None:
    """An agent of a turn-based PettingZoo env gets its observation from `last()`."""
    last = library.AECEnv.last

    @functools.wraps(last)
    def last_observed(env: Any, *given: Any, **named: Any) -> Any:
        result = last(env, *given, **named)
        if thread.moved is None and (seen := by_id.get(id(env.unwrapped))):
            observations.offer(seen, Phase.RESET, result[0], result[-1])
        return result

    if state.is_compared:
        library.AECEnv.last = last_observed


def record_step(env: Any, adapter: Adapter, action: Any, result: Any) -> None:
    """A step that was made elsewhere. `env` is any object that stands for its env."""
    _step(by_id.get(id(env)) or TrackedEnv(env, adapter), lambda *_: result, env, (action,), {})


def watched_function(function: Method, kind: type[Adapter]) -> Method:
    """A function that records its calls as the steps of one env."""
    step = _watched(kind, _step, lambda _, /, *given, **named: function(*given, **named))
    return functools.wraps(function)(lambda *given, **named: step(function, *given, **named))


class _Bound:
    """Stands for a static, class or native method, and watches the calls through an instance."""

    def __init__(self, original: Any, watch: Method) -> None:
        self._original = original
        self._watched = watch(
            lambda env, /, *given, **named: original.__get__(env, type(env))(*given, **named)
        )

    def __get__(self, env: Any, cls: type) -> Any:
        if env is None:
            return self._original.__get__(None, cls)
        return self._watched.__get__(env, cls)


def _replace(cls: type, name: str, watch: Method) -> None:
    original = inspect.getattr_static(cls, name, None)
    if inspect.isfunction(original):
        if vars(original).get(_MARK) is original or hasattr(original, "__isabstractmethod__"):
            return
        watched: Any = functools.wraps(original)(watch(original))
        setattr(watched, _MARK, watched)  # not True, which another decorator would copy
    elif hasattr(original, "__get__") and not isinstance(original, (_Bound, property)):
        watched = _Bound(original, watch)
    else:
        return
    with contextlib.suppress(TypeError):  # some native classes cannot be changed
        own = vars(cls).get(name)
        setattr(cls, name, watched)
        _replaced.append((cls, name, own))


def detach(counted: Callable[[type, Any], Method] | None) -> None:
    """Put all methods back. The steps of the envs seen so far may be wrapped by `counted`."""
    global _counters
    if _counters is not None:
        return
    _counters, stepping = {}, {seen.kind: seen for seen in by_id.values() if seen.is_counted}
    by_id.clear()
    for cls, name, own in reversed(_replaced):
        delattr(cls, name) if own is None else setattr(cls, name, own)
    for cls, seen in stepping.items():
        name = seen.adapter.steps[0]
        if counted and inspect.isfunction(step := inspect.getattr_static(cls, name, None)):
            _counters[cls] = counted(cls, step)
            setattr(cls, name, _counters[cls])


def _watched(kind: type[Adapter], record: Method, original: Method) -> Method:
    def call(env: Any, /, *given: Any, **named: Any) -> Any:
        if state.is_traced():
            if record is _step:
                return _step_in_a_graph(kind, original, env, given, named)
            return original(env, *given, **named)
        if _counters is not None:  # the script has kept the method, as in `step = env.step`
            own = _counters.get(type(env), original) if record is _step else original
            return own(env, *given, **named)
        seen = by_id.get(id(env))
        if not (seen or thread.is_absorbed) and kind.role(type(env)) in (
            ClassRole.ENV,
            ClassRole.WHOLE,
        ):
            seen = TrackedEnv(env, kind())  # a class of another role may have inherited the method
        if not seen or seen.is_busy or thread.is_absorbed:
            return original(env, *given, **named)
        return record(seen, original, env, given, named)

    return call


def _step_in_a_graph(
    kind: type[Adapter], original: Method, env: Any, given: Any, named: Any
) -> Any:
    """A CUDA graph fills the same memory at each replay, where a watched run then reads it."""
    acts = torch_graphs.begin_env_step()
    torch_graphs.break_if_watched()
    if not (state.is_watched and torch_graphs.captured):
        result = original(env, *given, **named)
        torch_graphs.end_env_step(acts)
        return result
    adapter = kind()
    action = values.mapped(_cloned, adapter.action(env, given, named))
    result = original(env, *given, **named)
    if torch_graphs.end_env_step(acts):
        kept = values.mapped(_cloned, result)
        torch_graphs.after_each_run(lambda: record_step(env, adapter, action, kept))
    return result


def _cloned(array: Any) -> Any:
    return array.clone() if hasattr(array, "clone") else array


def _watched_step(kind: type[Adapter], original: Method) -> Method:
    """Wrap a step, with a shortcut for one env that takes a number and returns Gymnasium's tuple.

    Between two steps the agent evicts this code from the CPU's caches, so each operation shows.
    """
    any_step = _watched(kind, _step, original)
    is_usual = kind.step_result is Adapter.step_result and kind.action is Adapter.action
    if state.is_compared or not is_usual:
        return any_step
    stopped, log, find = state.clock.stopped, state.log, by_id.get

    def step(env: Any, action: Any = _ABSENT, /, *more: Any, **named: Any) -> Any:
        seen = None if state.is_traced() else find(id(env))
        if more or named or not (seen and seen.is_simple and type(action) in NUMBERS):
            given = more if action is _ABSENT else (action, *more)
            return any_step(env, *given, **named)
        if seen.is_busy:
            return original(env, action)
        outer = thread.moved
        moved: list[TrackedEnv] = []
        thread.moved = moved
        seen.is_busy = True
        paused = stopped[0]
        start = perf_counter()
        try:
            result = original(env, action)
        finally:
            seen.is_busy = False
            thread.moved = outer
        seconds = perf_counter() - start
        if stopped[0] != paused:  # a slice ended, and we cannot tell on which side of the start
            start, paused, seconds = state.clock(), 0.0, 0.0
        try:
            _, reward, terminated, truncated, _ = result
            if moved or terminated is not False or truncated is not False:
                raise ValueError
            log.window.write(
                pack_event(start - paused, seconds, seen.number, action, reward, 0, 0, 0, _STEP)
            )
        except Exception:  # the step is unusual, or the log's window is full
            _record(seen, env, action, _Call(result, start - paused, seconds, moved))
            return result
        if outer is not None:
            outer.append(seen)
        if state.after_steps:
            state.after_steps(1)
        return result

    return step


class _Call:
    """A call of an env that has returned."""

    __slots__ = ("moved", "result", "seconds", "start")

    def __init__(self, result: Any, start: float, seconds: float, moved: list[TrackedEnv]) -> None:
        self.result, self.start, self.seconds, self.moved = result, start, seconds, moved


def _call(seen: TrackedEnv, original: Method, env: Any, given: Any, named: Any) -> _Call:
    outer = thread.moved
    moved: list[TrackedEnv] = []
    seen.is_busy, thread.moved = True, moved
    thread.is_absorbed = seen.is_whole
    start = state.clock()
    try:
        return _Call(original(env, *given, **named), start, state.clock() - start, moved)
    finally:
        seen.is_busy, thread.moved, thread.is_absorbed = False, outer, False


def _reset(seen: TrackedEnv, original: Method, env: Any, given: Any, named: Any) -> Any:
    offer = observations.latest_offer()
    call, seen.was_reset, seen.has_ended = _call(seen, original, env, given, named), True, False
    seed = named.get("seed")
    seed = float(seed) if type(seed) in NUMBERS else math.nan
    seen.seed = seed if math.isnan(seen.seed) else seen.seed
    with contextlib.suppress(Exception):  # what the probe cannot read must not break the script
        which = None
        if seen.size:
            which = seen.adapter.reset_envs(given, named)
            on_device.when_at_hand(functools.partial(_write_batch_reset, seen, call, seed), which)
        else:
            state.log.write(EventKind.RESET, seen.number, call.start, call.seconds, seed)
        start = seen.adapter.start(env, call.result)
        if seen.holds_others or call.moved or observations.latest_offer() is not offer:
            wrappers.pass_on(call.moved, decisions=0)
            observations.pass_on(*start)
        elif state.is_compared and which is None:
            observations.offer(seen, Phase.RESET, *start)
    return call.result


def _write_batch_reset(seen: TrackedEnv, call: _Call, seed: float, log: Log, which: Any) -> None:
    places = np.arange(seen.size or 0)
    if which is not None:
        which = values.as_array(which)
        places = np.flatnonzero(which) if which.dtype == bool else places[which.ravel().astype(int)]
    if seen.resets_next is not None:
        seen.resets_next[places] = False
    payload = places.astype(np.uint32).tobytes()
    log.write(EventKind.RESET, seen.number, call.start, call.seconds, seed, 0, True, payload)


def _action(seen: TrackedEnv, env: Any, given: Any, named: Any) -> Any:
    try:
        action = seen.adapter.action(env, given, named)
        return on_device.held(action) if on_device.is_there(action) else values.copied(action)
    except (NoTransition, values.TracedError):
        return NoTransition
    except Exception:
        return _UNREADABLE


def _send(seen: TrackedEnv, original: Method, env: Any, given: Any, named: Any) -> Any:
    seen.sent = _action(seen, env, given, named)
    if state.settings.lockstep and not seen.holds_others:
        given, named = actions.in_call(seen, env, given, named)
    call = _call(seen, original, env, given, named)
    seen.holds_others |= bool(call.moved)
    state.log.write(EventKind.BUSY, seen.number, call.start, call.seconds)
    return call.result


def _step(seen: TrackedEnv, original: Method, env: Any, given: Any, named: Any) -> Any:
    was_sent = seen.adapter.send and not (given or named)
    action = (
        seen.sent if was_sent else None if seen.holds_others else _action(seen, env, given, named)
    )
    if action is NoTransition:
        return original(env, *given, **named)
    if not seen.calls:
        seen.note_first_step(env)
    if state.settings.lockstep and not (was_sent or seen.holds_others or seen.adapter.first_use):
        given, named = actions.in_call(seen, env, given, named)
    call = _call(seen, original, env, given, named)
    _record(seen, env, action, call)
    return call.result


def _record(seen: TrackedEnv, env: Any, action: Any, call: _Call) -> None:
    seen.calls += 1
    if call.moved or seen.holds_others:
        seen.holds_others, seen.is_simple = True, False
        state.log.write(EventKind.BUSY, seen.number, call.start, call.seconds)
        wrappers.after_call(seen.adapter, env, call.result, call.moved, is_step=True)
        return
    outcome = None
    try:
        outcome = seen.adapter.step_result(env, call.result)
        if seen.calls == 1:
            _learn_size(seen, env, outcome, call.result)
        steps = (
            _record_batch(seen, action, outcome, call)
            if seen.size
            else _record_one(seen, action, outcome, call)
        )
    except values.TracedError:
        seen.calls -= 1
        return
    except Exception:  # what the probe cannot read must not break the script
        steps = seen.size or 1
        state.log.write(EventKind.OPAQUE_STEP, seen.number, call.start, call.seconds, steps)
    if steps and thread.moved is not None:
        thread.moved.append(seen)
    if state.is_compared and outcome:
        phase = Phase.STEP if steps else Phase.RESET
        reward = outcome.reward if steps else None
        observations.offer(seen, phase, outcome.observation, outcome.info, reward, action)
    if state.after_steps:
        state.after_steps(steps)


def _learn_size(seen: TrackedEnv, env: Any, outcome: StepResult, result: Any) -> None:
    seen.note_size(seen.adapter.size(env, outcome))
    seen.is_simple = type(outcome.reward) in NUMBERS and not (seen.size or state.settings.lockstep)
    if getattr(outcome.reward, "is_cuda", False) is True:
        state.log.write(EventKind.ENV_ON_A_GPU, 0, state.clock())
    if seen.size and seen.adapter.resets_in_the_next_step(env, result):
        seen.resets_next = np.zeros(seen.size, bool)


def _record_one(seen: TrackedEnv, action: Any, outcome: StepResult, call: _Call) -> int:
    """Returns the number of transitions, as does `_record_batch`."""
    write, number, start, seconds = state.log.write, seen.number, call.start, call.seconds
    if not outcome.is_step:
        write(EventKind.RESET, number, start, seconds, math.nan)
        return 0
    seen.has_ended = bool(end := wrappers.end_of(outcome))
    if type(action) in NUMBERS and type(outcome.reward) in NUMBERS:
        write(_STEP, number, start, seconds, action, outcome.reward, end)
    else:
        payload = values.single_payload(action, outcome.reward, end)
        write(EventKind.ARRAY_STEP, number, start, seconds, 1, 0, end, payload)
    return 1


def _record_batch(seen: TrackedEnv, action: Any, outcome: StepResult, call: _Call) -> int:
    write = functools.partial(_write_batch, seen, seen.calls, call.start, call.seconds)
    parts = action, outcome.reward, outcome.terminated, outcome.truncated
    if not on_device.is_there(parts):
        return write(state.log, (*parts, outcome.is_step, outcome.places))
    on_device.when_at_hand(write, (*parts, outcome.is_step, outcome.places))
    return seen.size or 0


def _write_batch(
    seen: TrackedEnv, call: int, start: float, seconds: float, log: Log, parts: Any
) -> int:
    taken, rewards, terminated, truncated, is_step, places = parts
    count = seen.size or 0 if places is None else len(places)
    ends = wrappers.ends_of(terminated, truncated, count)
    answering = slice(None) if places is None else places
    if is_step is not True:
        ends[~values.flags_by_env(is_step, count)] = NO_STEP
    if seen.resets_next is not None:
        ends[seen.resets_next[answering]] = NO_STEP
        seen.resets_next[answering] = ends > 0
    taken = values.by_env(taken, seen.size or 0)[answering]
    rows = np.arange(count) if places is None else places
    payload = values.batch_payload(rows, ends, taken, values.by_env(rewards, count))
    steps = int(np.count_nonzero(ends >= 0))
    log.write(EventKind.ARRAY_STEP, seen.number, start, seconds, steps, payload=payload)
    seen.last_rows, seen.known_ends = (places, ends), (call, ends)
    return steps
