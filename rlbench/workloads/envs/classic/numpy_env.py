"""A task in NumPy: whole-array arithmetic, and resets only where an episode ended."""

from __future__ import annotations

import math
from types import SimpleNamespace
from typing import Any

import numpy as np

from rlbench.workloads.arrays import Array, arrays_for
from rlbench.workloads.envs.batched import BatchEnv, Transition
from rlbench.workloads.envs.classic.task import Task

_TWO_PI = np.float32(2 * math.pi)


def _sincos(x: Array) -> tuple[Array, Array]:
    return np.sin(x), np.cos(x)


_XP = SimpleNamespace(
    sin=np.sin,
    cos=np.cos,
    sincos=_sincos,
    small_sincos=_sincos,
    where=np.where,
    clip=lambda x, low, high: np.minimum(np.maximum(x, low), high),
    wrap=lambda x: x - _TWO_PI * np.rint(x / _TWO_PI),
)


class NumpyEnv(BatchEnv):
    may_change_actions = False

    def __init__(self, task: Task, num_envs: int) -> None:
        super().__init__(arrays_for("numpy"), num_envs, task.observation_space, task.action_space)
        self._task, self._constants = task, task.float32_constants()
        self._low = np.array(task.reset_low, np.float32)[:, None]
        self._span = np.array(task.reset_high, np.float32)[:, None] - self._low
        self._observations = np.empty((num_envs, *(task.observation_space.shape or ())), np.float32)
        self._columns = tuple(self._observations.T)
        self._reward = np.empty(num_envs, np.float32)
        self._terminated = np.empty(num_envs, np.bool_)

    def _starts(self, count: int) -> Array:
        return self._low + self._span * self._generator.random((len(self._low), count), np.float32)

    def _observe(self) -> Array:
        for column, values in zip(self._columns, self._task.observe(_XP, self._state), strict=True):
            column[:] = values
        return self._observations

    def reset(self, seed: int) -> Array:
        self._generator = np.random.default_rng(seed)
        self._state = tuple(self._starts(self.num_envs))
        self._elapsed = np.zeros(self.num_envs, np.int32)
        return self._observe()

    def step(self, actions: Any) -> Transition:
        action = actions.reshape(-1).astype(np.float32, copy=False)
        self._state, self._reward[:], self._terminated[:] = self._task.advance(
            _XP, self._constants, self._state, action
        )
        self._elapsed += 1
        truncated = self._elapsed >= self._task.max_episode_steps
        (ended,) = (self._terminated | truncated).nonzero()
        if len(ended):
            self._elapsed[ended] = 0
            for column, start in zip(self._state, self._starts(len(ended)), strict=True):
                column[ended] = start
        return self._observe(), self._reward, self._terminated, truncated
