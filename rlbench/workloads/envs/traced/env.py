"""A world as a batched env. Its arrays are torch tensors, which a policy reads with no copy."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from gymnasium import spaces

from rlbench.workloads import cuda
from rlbench.workloads.arrays import Array, arrays_for
from rlbench.workloads.envs.batched import BatchEnv, Totals, Transition
from rlbench.workloads.envs.classic.task import Columns
from rlbench.workloads.envs.classic.torch_noise import StepCounter
from rlbench.workloads.envs.traced.tracing import XP, Body
from rlbench.workloads.envs.traced.worlds import World

_THREADS = 128  # in a block


def _leave(body: Body, world: World, state: Columns, elapsed: Any) -> None:
    body.store("elapsed", body.env, elapsed)
    for array, values in ("state", state), ("observations", world.observe(body, state)):
        for row, value in enumerate(values):
            body.store(array, body.in_row(row), value)


def _trace_reset(body: Body, world: World) -> None:
    start = tuple(body.let("{}", value) for value in world.start(body))
    _leave(body, world, start, 0)


def _trace_step(body: Body, world: World) -> None:
    env, before = body.env, (body.load("state", body.in_row(i)) for i in range(world.state_size))
    after, reward, terminated = world.advance(body, tuple(before))
    elapsed = body.load("elapsed", env) + 1
    truncated = elapsed >= world.max_episode_steps
    ended = truncated | terminated
    for array, value in ("rewards", reward), ("terminated", terminated), ("truncated", truncated):
        body.store(array, env, value)
    body.add("total_rewards", env, reward)
    body.add("episodes", env, 1, only_if=ended)
    pairs = zip(world.start(body), after, strict=True)
    state = tuple(XP.where(ended, start, value) for start, value in pairs)
    _leave(body, world, state, XP.where(ended, 0, elapsed))


class KernelEnv(BatchEnv):
    may_change_actions = False
    keeps_totals = True

    def __init__(self, world: World, num_envs: int, device: str) -> None:
        arrays, space = arrays_for("torch", device), world.action_space
        super().__init__(arrays, num_envs, world.observation_space, space)
        self._world, self.default_action = world, world.default_action
        self._counter = StepCounter(device)

        def by_env(dtype: Any, *rows: int) -> Array:
            return torch.zeros((*rows, num_envs), dtype=dtype, device=device)

        self.state = by_env(torch.float32, world.state_size)
        observations = by_env(torch.float32, *world.observation_space.shape or ())
        rewards, flags = by_env(torch.float32), (by_env(torch.bool), by_env(torch.bool))
        self.totals = Totals(by_env(torch.float32), by_env(torch.int32))
        self._transition = observations.T, rewards, *flags
        self._tensors = {
            "state": self.state,
            "elapsed": by_env(torch.int32),
            "counter": self._counter.base,
            "observations": observations,
            "rewards": rewards,
            "terminated": flags[0],
            "truncated": flags[1],
            "total_rewards": self.totals.rewards,
            "episodes": self.totals.episodes,
        }
        for name, table in world.tables(0, num_envs).items():
            self._tensors[name] = arrays.convert(table.copy(order="C"))
        leaves = space.spaces if isinstance(space, spaces.Dict) else {"action": space}
        self._actions = {
            name: (getattr(torch, str(leaf.dtype)), num_envs * math.prod(leaf.shape or ()))
            for name, leaf in leaves.items()
        }
        self._reset, self._step = self._kernel(_trace_reset), self._kernel(_trace_step)

    def _kernel(self, trace: Callable[[Body, World], None]) -> Callable[[dict[str, Array]], None]:
        trace(body := Body(self.num_envs), self._world)
        dtypes = {name: tensor.dtype for name, tensor in self._tensors.items()}
        dtypes |= {name: dtype for name, (dtype, _) in self._actions.items()}
        names = {name: str(dtype).removeprefix("torch.") for name, dtype in dtypes.items()}
        launch, blocks = cuda.compiled(body.source(names)), -(-self.num_envs // _THREADS)

        def call(actions: dict[str, Array]) -> None:
            tensors = self._tensors | actions
            addresses = [tensors[name].data_ptr() for name in body.arrays]
            launch(blocks, _THREADS, addresses, self._counter.count())

        return call

    def reset(self, seed: int) -> Array:
        for name, table in self._world.tables(seed, self.num_envs).items():
            self._tensors[name].copy_(self.arrays.convert(table))
        self._counter.restart(seed)
        self._reset({})
        self.clear_totals()
        return self._transition[0]

    def clear_totals(self) -> None:
        for total in self.totals:
            total.zero_()

    def step(self, actions: Any) -> Transition:
        given, packed = actions if isinstance(actions, Mapping) else {"action": actions}, {}
        for name, (dtype, size) in self._actions.items():
            packed[name] = given[name].to(self.state.device, dtype).contiguous()
            if packed[name].numel() != size:  # the kernel would read beyond it
                raise ValueError(f"{name} has {packed[name].numel()} values, and needs {size}")
        self._step(packed)
        return self._transition

    def carry(self) -> list[Array]:
        self._counter.settle()
        return list(self._tensors.values())

    def carry_on(self, tensors: Sequence[Array]) -> None:
        """Its own never move."""
