"""Watches EnvPool where all of its APIs meet: what is sent to the pool, and what comes back."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from rlbench.probe import observations, state, values
from rlbench.probe.adapters import Adapter
from rlbench.probe.lockstep.actions import in_step
from rlbench.probe.log import NO_STEP, TERMINATED, TRUNCATED, EventKind, Phase
from rlbench.probe.registry import TrackedEnv, by_id, thread
from rlbench.worker.arrivals import for_each_subclass

_FIRST = 0  # the step type of a reset


class _Pool(Adapter):
    def name(self, env: Any) -> str:
        return type(env).__name__.partition("Gym")[0]


def watch_pools(library: Any) -> None:
    """Record what each class of EnvPool sends to its pool and receives from it."""
    for_each_subclass(library.EnvPoolMixin, _watch_class)


def _watch_class(cls: Any) -> None:
    if not hasattr(cls, "_recv") or any(hasattr(base, "_is_probed") for base in cls.__mro__):
        return
    send, receive = cls._send, cls._recv
    cls._send = lambda pool, arrays: _send(send, pool, arrays)
    cls._recv = lambda pool: _receive(receive, pool)
    cls._is_probed = True
    reset = cls._reset
    cls._reset = lambda pool, ids: _reset(reset, pool, ids)


def _seen(pool: Any) -> TrackedEnv:
    if id(pool) not in by_id:
        seen, config = TrackedEnv(pool, _Pool()), pool.config
        seen.note_size(config["num_envs"])
        seen.was_reset = True
        seed = config["seed"] if isinstance(config["seed"], int) else math.nan
        state.log.write(EventKind.RESET, seen.number, state.clock(), value=seed)
    return by_id[id(pool)]


def _reset(reset: Any, pool: Any, ids: Any) -> None:
    payload = np.asarray(ids, np.uint32).tobytes()
    state.log.write(EventKind.RESET, _seen(pool).number, state.clock(), 0, math.nan, 0, 1, payload)
    reset(pool, ids)


def _send(send: Any, pool: Any, arrays: Any) -> None:
    seen, sent = _seen(pool), {key: arrays[at] for at, key in enumerate(pool._action_keys)}
    ids, players = sent.pop("env_id"), sent.pop("players.env_id")
    if not seen.calls:
        seen.note_first_step(pool)
    seen.calls += 1
    if len(players) == len(ids):  # otherwise the envs have several players each
        actions = values.by_env(sent, len(ids))
        if seen.sent is None:
            seen.sent = np.zeros((seen.size or 0, actions.shape[1]), actions.dtype)
        seen.sent[ids] = actions
    # An asynchronous pool answers in another order in each run, so it runs freely.
    if state.settings.lockstep and len(ids) == seen.size:
        arrays = in_step(seen.key, arrays)
    start = state.clock()
    send(pool, arrays)
    state.log.write(EventKind.BUSY, seen.number, start, state.clock() - start)


def _receive(receive: Any, pool: Any) -> Any:
    seen, start = _seen(pool), state.clock()
    arrays = receive(pool)
    seconds, answer = state.clock() - start, {k: arrays[i] for i, k in enumerate(pool._state_keys)}
    ids, is_step = answer["info:env_id"], answer["step_type"] != _FIRST
    steps = int(np.count_nonzero(is_step))
    if steps and (seen.sent is None or len(answer["reward"]) != len(ids)):
        state.log.write(EventKind.OPAQUE_STEP, seen.number, start, seconds, value=steps)
    elif steps:
        # In Atari games it may clip the rewards, and end an episode at each life.
        rewards = answer.get("info:reward", answer["reward"])
        terminated = (
            answer["info:terminated"] != 0 if "info:terminated" in answer else answer["done"]
        )
        ends = np.where(answer["trunc"], TRUNCATED, TERMINATED * terminated).astype(np.int8)
        ends[~is_step] = NO_STEP
        payload = values.batch_payload(ids, ends, seen.sent[ids], rewards[:, None])
        state.log.write(EventKind.ARRAY_STEP, seen.number, start, seconds, steps, payload=payload)
        if state.is_compared:
            seen.last_rows = ids, ends
            parts = {key[4:]: value for key, value in answer.items() if key.startswith("obs:")}
            observations.offer(seen, Phase.STEP, answer.get("obs", parts), None, answer["reward"])
    else:
        state.log.write(EventKind.BUSY, seen.number, start, seconds)
    if steps and thread.moved is not None:
        thread.moved.append(seen)
    if state.after_steps:
        state.after_steps(steps)
    return arrays
