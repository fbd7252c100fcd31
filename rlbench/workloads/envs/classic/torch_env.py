"""A task in torch. A step has no branch on data and never waits for the device."""

from __future__ import annotations

import math
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import torch

from rlbench.workloads.arrays import Array, arrays_for
from rlbench.workloads.envs.batched import BatchEnv, Totals, Transition
from rlbench.workloads.envs.classic import torch_noise
from rlbench.workloads.envs.classic.task import Task

# Random numbers are made for several steps at a time, to save calls. On a CPU, larger arrays would
# come from the system and fault in anew.
_DRAWS_ON_A_CPU, _DRAWS_ON_A_GPU, _MOST_STEPS_AT_ONCE = 2**16, 2**22, 128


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
    may_change_actions = False
    keeps_totals = True  # inside the step, so that compiling fuses them with it

    def __init__(self, task: Task, num_envs: int, device: str, compile: bool) -> None:
        arrays = arrays_for("torch", device)
        super().__init__(arrays, num_envs, task.observation_space, task.action_space)
        self._task, self._device = task, device
        self._low = torch.tensor(task.reset_low, device=device)[:, None]
        spans = [high - low for low, high in zip(task.reset_low, task.reset_high, strict=True)]
        self._span = torch.tensor(spans, device=device)[:, None]
        indices = torch.arange(num_envs * len(spans), device=device).view(num_envs, -1)
        self._indices = torch_noise.spread(indices.T.contiguous())
        self._counter, self._is_compiled = torch_noise.StepCounter(device), compile
        draws = _DRAWS_ON_A_CPU if device == "cpu" else _DRAWS_ON_A_GPU
        self._steps_at_once = min(max(draws // indices.numel(), 1), _MOST_STEPS_AT_ONCE)
        self._drawn: list[Array] = []
        self._advance = self.advance
        if compile:
            self._steps_at_once, self.is_costly_to_build = _MOST_STEPS_AT_ONCE, True
            self._advance = torch.compile(self._draw_and_advance, fullgraph=True, dynamic=False)

    def _starts(self, keys: Array) -> Array:
        return torch_noise.uniform(keys, self._indices).mul_(self._span).add_(self._low)

    def _next_draw(self) -> Array:
        """A step's start states; or if it is compiled, only their key, and it makes them itself."""
        turn = self._counter.count()
        if not self._drawn:
            turns = torch.arange(
                turn, turn + self._steps_at_once, dtype=torch.int32, device=self._device
            )
            keys = torch_noise.mix(turns + self._counter.base)[:, None, None]
            self._drawn = [*(keys if self._is_compiled else self._starts(keys)).unbind()][::-1]
        return self._drawn.pop()

    def _draw_and_advance(self, *arguments: Any) -> Any:
        *held, key = arguments
        return self.advance(*held, self._starts(key))  # type: ignore[call-arg]

    def reset(self, seed: int) -> Array:
        self._counter.restart(seed)
        self._drawn = []
        self._state = self._starts(torch_noise.mix(self._counter.base + self._counter.count()))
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
        starts: Array,
    ) -> tuple[Array, Array, tuple[Array, Array], Transition]:
        """One step as a function of its arguments alone, which torch can compile."""
        task, action = self._task, actions.reshape(-1).float()
        columns, reward, terminated = task.advance(_XP, task.constants, state.unbind(), action)
        if not isinstance(reward, torch.Tensor):
            reward = torch.full_like(action, reward)
        if not isinstance(terminated, torch.Tensor):
            terminated = torch.zeros_like(action, dtype=torch.bool)
        elapsed = elapsed + 1
        truncated = elapsed >= task.max_episode_steps
        ended = terminated | truncated
        state = torch.where(ended, starts, torch.stack(columns))
        observations = torch.stack(task.observe(_XP, state.unbind()), dim=1)
        totals = totals[0] + reward, totals[1] + ended
        return (
            state,
            elapsed.masked_fill(ended, 0),
            totals,
            (observations, reward, terminated, truncated),
        )

    def step(self, actions: Any) -> Transition:
        self._state, self._elapsed, totals, transition = self._advance(
            self._state, self._elapsed, tuple(self.totals), actions, self._next_draw()
        )
        self.totals = Totals(*totals)
        return transition

    def carry(self) -> list[Array]:
        self._counter.settle()
        self._drawn = []
        return [self._counter.base, self._state, self._elapsed, *self.totals]

    def carry_on(self, tensors: Sequence[Array]) -> None:
        _, self._state, self._elapsed, *totals = tensors
        self.totals = Totals(*totals)
