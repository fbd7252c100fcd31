"""A task in JAX, batched by hand: one array per state variable, and no key per env."""

from __future__ import annotations

from functools import partial
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp

from rlbench.workloads.arrays import Array
from rlbench.workloads.envs.batched import PureEnv, Transition
from rlbench.workloads.envs.classic import noise, polynomials
from rlbench.workloads.envs.classic.task import Columns, Task

# XLA's CPU backend calls sin and cos one element at a time.
_sincos = partial(polynomials.sincos, jnp.rint)
_XP = SimpleNamespace(
    sin=lambda x: _sincos(x)[0],
    cos=lambda x: _sincos(x)[1],
    sincos=_sincos,
    small_sincos=polynomials.small_sincos,
    where=jnp.where,
    clip=jnp.clip,
    wrap=partial(polynomials.wrap, jnp.rint),
)


class JaxEnv(PureEnv):
    def __init__(self, task: Task, num_envs: int) -> None:
        super().__init__(num_envs, task.observation_space, task.action_space)
        self._task = task

    def _starts(self, counter: Array) -> Columns:
        key, ranges = noise.mix(jnp.uint32, counter), (self._task.reset_low, self._task.reset_high)
        first = jnp.arange(self.num_envs, dtype=jnp.uint32) * len(ranges[0])
        return tuple(
            low + (high - low) * noise.uniform(jnp.uint32, jnp.float32, key, first + column)
            for column, (low, high) in enumerate(zip(*ranges, strict=True))
        )

    def _observe(self, columns: Columns) -> Array:
        return jnp.stack(self._task.observe(_XP, columns), axis=1)

    def reset(self, key: Array) -> tuple[Any, Array]:
        counter = jax.random.bits(key, dtype=jnp.uint32)
        columns = self._starts(counter)
        return (columns, jnp.zeros(self.num_envs, jnp.int32), counter), self._observe(columns)

    def step(self, state: Any, actions: Array) -> tuple[Any, Transition]:
        task, (columns, elapsed, counter) = self._task, state
        action = actions.reshape(-1).astype(jnp.float32)
        columns, reward, terminated = task.advance(_XP, task.float32_constants(), columns, action)
        reward, terminated = (jnp.broadcast_to(x, action.shape) for x in (reward, terminated))
        elapsed, counter = elapsed + 1, counter + 1
        truncated = elapsed >= task.max_episode_steps
        ended = terminated | truncated
        pairs = zip(self._starts(counter), columns, strict=True)
        columns = tuple(jnp.where(ended, start, value) for start, value in pairs)
        state = columns, jnp.where(ended, 0, elapsed), counter
        return state, (self._observe(columns), reward, terminated, truncated)
