"""Watches EnvPool where all of its APIs meet: what is sent to the pool, and what comes back."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from rlbench.probe import setup, values
from rlbench.probe.gym_envs import NO_STEP
from rlbench.probe.log import TERMINATED, TRUNCATED, RecordKind
from rlbench.probe.sightings import SeenEnv, by_id, thread

_FIRST = 0  # the step type of a reset


def watch_class(cls: Any) -> None:
    """Record what a class of EnvPool sends to its pool and receives from it."""
    if not hasattr(cls, "_recv") or any(hasattr(base, "_is_probed") for base in cls.__mro__):
        return
    send, receive = cls._send, cls._recv
    cls._send = lambda pool, arrays: _send(send, pool, arrays)
    cls._recv = lambda pool: _receive(receive, pool)
    cls._is_probed = True


def _seen(pool: Any) -> SeenEnv:
    if thread.inside:
        thread.inside.holds_others = True
    if id(pool) not in by_id:
        config = pool.config
        seen = SeenEnv(pool, type(pool).__name__.partition("Gym")[0], config["num_envs"])
        seed = config["seed"] if isinstance(config["seed"], int) else math.nan
        setup.log.write(RecordKind.RESET, seen.number, setup.clock(), action=seed)
    return by_id[id(pool)]


def _send(send: Any, pool: Any, arrays: Any) -> None:
    seen, sent = _seen(pool), {key: arrays[at] for at, key in enumerate(pool._action_keys)}
    ids, players = sent.pop("env_id"), sent.pop("players.env_id")
    if len(players) == len(ids):  # otherwise the envs have several players each
        actions = values.by_env(sent, len(ids))
        if seen.actions is None:
            seen.actions = np.zeros((seen.size or 0, actions.shape[1]), actions.dtype)
        seen.actions[ids] = actions
    start = setup.clock()
    send(pool, arrays)
    setup.log.write(RecordKind.BUSY, seen.number, start, setup.clock() - start)


def _receive(receive: Any, pool: Any) -> Any:
    seen, start = _seen(pool), setup.clock()
    arrays = receive(pool)
    seconds, state = setup.clock() - start, {k: arrays[i] for i, k in enumerate(pool._state_keys)}
    ids, is_step = state["info:env_id"], state["step_type"] != _FIRST
    steps = int(np.count_nonzero(is_step))
    if steps < len(ids):
        payload = values.packed([ids[~is_step, None]])
        setup.log.write(RecordKind.RESET, seen.number, start, seconds, math.nan, payload=payload)
    if steps and (seen.actions is None or len(state["reward"]) != len(ids)):
        setup.log.write(RecordKind.OPAQUE_STEP, seen.number, start, seconds, action=steps)
    elif steps:
        ends = np.where(state["trunc"], TRUNCATED, TERMINATED * state["done"]).astype(np.int8)
        ends[~is_step] = NO_STEP
        columns = [ends[:, None], seen.actions[ids], state["reward"][:, None], ids[:, None]]
        setup.log.write(
            RecordKind.BATCH_STEP, seen.number, start, seconds, payload=values.packed(columns)
        )
    if setup.after_steps:
        setup.after_steps(steps)
    return arrays
