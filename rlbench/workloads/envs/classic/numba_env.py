"""A task in numba: the tuned CPU path.

Envs lie in blocks of LANES. Within a block every variable has a row at a fixed offset, so the
compiler can prove that rows do not overlap and vectorises the step. Resets, which are few and
scattered, get a second pass.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from rlbench.workloads.arrays import Array, aligned_zeros, arrays_for
from rlbench.workloads.envs.batched import BatchEnv, Totals, Transition
from rlbench.workloads.envs.classic import noise, scalars
from rlbench.workloads.envs.classic.task import Task
from rlbench.workloads.kernels import compile_kernel

LANES = 1024
_LEAST_ENVS_PER_THREAD = 2048  # below this, waking a thread costs more than it saves
_ROW = LANES + 16  # rows a multiple of 4 KiB apart would fight over the same cache sets
_REWARD_TOTAL, _STATE = 0, _ROW  # rows of a block's floats
_ELAPSED, _EPISODES = 0, _ROW  # rows of a block's counts
_u = np.uint64  # an unsigned index needs no test for wrapping around


@scalars.inlined
def _store(row: Array, start: int, stride: int, values: Any) -> None:
    for index in range(len(values)):
        row[_u(start + index * stride)] = values[index]


def _kernel(task: Task, threads: int) -> Callable[..., None]:
    # Closed over, so that they are constants to the compiler and part of its cache's key.
    advance, observe = scalars.inlined(task.advance), scalars.inlined(task.observe)
    constants, limit = task.float32_constants(), np.int32(task.max_episode_steps)
    low = tuple(map(np.float32, task.reset_low))
    span = tuple(np.float32(b - a) for a, b in zip(task.reset_low, task.reset_high, strict=True))
    size, (width,) = len(low), task.observation_space.shape or ()

    @scalars.separate
    def advance_block(
        own: Array,
        count: Array,
        observations: Array,
        rewards: Array,
        terminations: Array,
        truncations: Array,
        actions: Array,
    ) -> bool:
        """Returns whether any episode ended."""
        scalars.vectorise_freely()
        for lane in range(len(actions)):  # on its own: int64 would halve the next loop's width
            rewards[lane] = actions[lane]
        ended = False
        for lane in range(len(actions)):
            state = low
            for index in range(size):
                state = scalars.with_item(state, index, own[_u(_STATE + index * _ROW + lane)])
            state, reward, terminated = advance(scalars, constants, state, rewards[lane])
            elapsed = np.int32(count[_ELAPSED + lane] + 1)
            _store(own, _STATE + lane, _ROW, state)
            _store(observations, lane * width, 1, observe(scalars, state))
            count[_ELAPSED + lane] = elapsed
            own[_REWARD_TOTAL + lane] += reward
            rewards[lane], terminations[lane], truncations[lane] = (
                reward,
                terminated,
                elapsed >= limit,
            )
            ended |= terminated | (elapsed >= limit)
        return ended

    def kernel(
        floats: Array,
        counts: Array,
        observations: Array,
        rewards: Array,
        flags: Array,
        actions: Array,
        counter: int,
        restart: bool,
    ) -> None:
        key = noise.mix(np.uint32, np.uint32(counter))
        actions, words = actions.reshape(-1), flags.view(np.uint64)
        for turn in numba.prange(len(floats)):
            # Each thread's blocks forwards, then backwards: the last ones are still in its cache.
            block: Any = np.int64(turn)
            share = -(-len(floats) // threads)
            begin = block // share * share
            if counter % 2:
                block = begin + min(begin + share, len(floats)) - 1 - block
            first = block * LANES
            lanes = min(LANES, len(actions) - first)
            own, count = floats[block], counts[block]
            ended = restart or advance_block(
                own,
                count,
                observations[first * width :],
                rewards[first:],
                flags[0, first:],
                flags[1, first:],
                actions[first : first + lanes],
            )
            for word in range((lanes + 7) // 8 if ended else 0):
                bits = words[0, first // 8 + word] | words[1, first // 8 + word]
                while bits:
                    lane = word * 8 + np.int64(trailing_zeros(bits) >> _u(3))
                    bits &= bits - _u(1)
                    start = low
                    for index in range(size):
                        unit = noise.uniform(
                            np.uint32, np.float32, key, (first + lane) * size + index
                        )
                        start = scalars.with_item(start, index, low[index] + span[index] * unit)
                    _store(own, _STATE + lane, _ROW, start)
                    _store(observations, (first + lane) * width, 1, observe(scalars, start))
                    count[_ELAPSED + lane] = 0
                    count[_EPISODES + lane] += 1

    return compile_kernel(kernel, threads > 1)


class NumbaEnv(BatchEnv):
    may_change_actions = False
    keeps_totals = True  # three more NumPy calls a step would cost a third as much as the step

    def __init__(self, task: Task, num_envs: int, threads: int) -> None:
        super().__init__(arrays_for("numpy"), num_envs, task.observation_space, task.action_space)
        self._kernel = _kernel(task, threads if num_envs >= 2 * _LEAST_ENVS_PER_THREAD else 1)
        blocks, (width,) = -(-num_envs // LANES), task.observation_space.shape or ()
        self._floats = aligned_zeros((blocks, _STATE + len(task.reset_low) * _ROW), np.float32)
        self._counts = aligned_zeros((blocks, 2 * _ROW), np.int32)
        self._observations = aligned_zeros((num_envs * width,), np.float32)
        self._rewards = aligned_zeros((num_envs,), np.float32)
        self._flags = aligned_zeros((2, blocks * LANES + 64), np.uint8)
        terminated, truncated = self._flags.view(np.bool_)[:, :num_envs]
        self._transition = (
            self._observations.reshape(-1, width),
            self._rewards,
            terminated,
            truncated,
        )
        space = task.action_space
        self._no_actions = np.zeros((num_envs, *(space.shape or ())), space.dtype)

    def reset(self, seed: int) -> Array:
        self._counter = noise.first_counter(seed)
        self._flags[0, : self.num_envs] = True
        self.step(self._no_actions, restart=True)
        self.clear_totals()
        return self._transition[0]

    def step(self, actions: Any, restart: bool = False) -> Transition:
        self._counter += 1
        self._kernel(
            self._floats,
            self._counts,
            self._observations,
            self._rewards,
            self._flags,
            actions,
            self._counter,
            restart,
        )
        return self._transition

    def _total_rows(self) -> tuple[Array, Array]:
        return self._floats[:, _REWARD_TOTAL:][:, :LANES], self._counts[:, _EPISODES:][:, :LANES]

    def clear_totals(self) -> None:
        for rows in self._total_rows():
            rows[:] = 0

    @property
    def totals(self) -> Totals:  # type: ignore[override]
        return Totals(*(rows.reshape(-1)[: self.num_envs] for rows in self._total_rows()))
