"""A task in torch. A step has no branch on data and never waits for the device."""

from __future__ import annotations

import math
from types import SimpleNamespace
from typing import Any

import torch

from rlbench.workloads.arrays import Array, arrays_for
from rlbench.workloads.envs.batched import BatchEnv, Totals, Transition
from rlbench.workloads.envs.classic.task import Task


def _sincos(x: Array) -> tuple[Array, Array]:
    return torch.sin(x), torch.cos(x)


def _wrap(x: Array) -> Array:
    return x - 2 * math.pi * torch.round(x * (0.5 / math.pi))


_XP = SimpleNamespace(
    sin=torch.sin,
    cos=torch.cos,
    sincos=_sincos,
    small_sincos=_sincos,
    where=torch.where,
    clip=torch.clamp,
    wrap=_wrap,
)


class TorchEnv(BatchEnv):
    keeps_totals = True  # inside the step, so that compiling fuses them with it

    def __init__(self, task: Task, num_envs: int, device: str, compile: bool) -> None:
        arrays = arrays_for("torch", device)
        super().__init__(arrays, num_envs, task.observation_space, task.action_space)
        self._task, self._device = task, device
        self._low = torch.tensor(task.reset_low, device=device)[:, None]
        self._span = torch.tensor(task.reset_high, device=device)[:, None] - self._low
        self._generator = torch.Generator(device)
        self._noise = torch.empty(len(task.reset_low), num_envs, device=device)
        self._advance = self.advance
        if compile:
            self._advance = torch.compile(self.advance, fullgraph=True, dynamic=False)

    def reset(self, seed: int) -> Array:
        self._generator.manual_seed(seed)
        self._state = self._low + self._span * self._noise.uniform_(generator=self._generator)
        self._elapsed = torch.zeros(self.num_envs, dtype=torch.int32, device=self._device)
        self.clear_totals()
        return torch.stack(self._task.observe(_XP, self._state.unbind()), dim=1)

    def clear_totals(self) -> None:
        self.totals = Totals.zeros(self.arrays, self.num_envs)

    def advance(
        self,
        state: Array,
        elapsed: Array,
        totals: tuple[Array, Array],
        actions: Array,
        noise: Array,
    ) -> tuple[Array, Array, tuple[Array, Array], Transition]:
        task, action = self._task, actions.reshape(-1).float()
        columns, reward, terminated = task.advance(_XP, task.constants, state.unbind(), action)
        if not isinstance(reward, torch.Tensor):
            reward = torch.full_like(action, reward)
        if not isinstance(terminated, torch.Tensor):
            terminated = torch.zeros_like(action, dtype=torch.bool)
        elapsed = elapsed + 1
        truncated = elapsed >= task.max_episode_steps
        ended = terminated | truncated
        state = torch.where(
            ended, torch.addcmul(self._low, self._span, noise), torch.stack(columns)
        )
        observations = torch.stack(task.observe(_XP, state.unbind()), dim=1)
        totals = totals[0] + reward, totals[1] + ended
        return (
            state,
            elapsed.masked_fill(ended, 0),
            totals,
            (observations, reward, terminated, truncated),
        )

    def step(self, actions: Any) -> Transition:
        noise = self._noise.uniform_(generator=self._generator)
        self._state, self._elapsed, totals, transition = self._advance(
            self._state, self._elapsed, tuple(self.totals), actions, noise
        )
        self.totals = Totals(*totals)
        return transition
