"""Parkour in numba: the tuned CPU path. Loops over a map's platforms are what vectorises."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from rlbench.workloads.arrays import Array, aligned_zeros, arrays_for
from rlbench.workloads.envs.batched import BatchEnv, Transition
from rlbench.workloads.envs.parkour import scalars, task
from rlbench.workloads.envs.parkour.maps import Maps
from rlbench.workloads.envs.parkour.scalars import inlined
from rlbench.workloads.envs.parkour.task import OWN, TOKEN, Values
from rlbench.workloads.kernels import compile_kernel

_C = task.Constants(*map(np.float32, task.Constants()))  # type: ignore[arg-type]
_BLOCK = 256  # envs that one thread takes at a time
_WIDTH = 16  # maps are padded to a multiple of this many platforms
_FAR = 1e9  # where the padding lies
_MAP, _ELAPSED = 0, 1


@inlined
def _box(boxes: Array, width: int, i: int) -> Values:
    low = boxes[i], boxes[width + i], boxes[2 * width + i]
    return low + (boxes[3 * width + i], boxes[4 * width + i], boxes[5 * width + i])  # noqa: RUF005


@inlined
def _store(row: Array, start: int, values: Values) -> None:
    for index in range(len(values)):
        row[start + index] = values[index]


@inlined
def _slide(boxes: Array, width: int, near: int, place: Values, axis: int, wanted: Any) -> Any:
    """How far along one axis the agent gets. `near` has a bit for each box that could stop it."""
    first, second = (axis + 1) % 3, (axis + 2) % 3
    while near:
        box = _box(boxes, width, trailing_zeros(near))
        near &= near - 1
        if (
            box[first] < place[first] < box[3 + first]
            and box[second] < place[second] < box[3 + second]
        ):
            if box[axis] >= place[axis]:
                wanted = min(wanted, box[axis])
            if box[3 + axis] <= place[axis]:
                wanted = max(wanted, box[3 + axis])
    return wanted


@inlined
def _advance(boxes: Array, width: int, state: Values, controls: Array, buttons: Array) -> Values:
    jump, sprint = np.float32(buttons[0]), np.float32(buttons[1])
    vx, vy, vz, hx, hy = task.steer(scalars, _C, state, controls, jump, sprint)
    x, y, z = state[:3]
    wanted, near = (x + vx * _C.dt, y + vy * _C.dt, z + vz * _C.dt), 0
    for index in range(width):
        box, touches = _box(boxes, width, index), True
        for axis in range(3):
            low, high = min(state[axis], wanted[axis]), max(state[axis], wanted[axis])
            touches &= (box[axis] <= high) & (low <= box[3 + axis])
        near |= np.int64(touches) << index  # type: ignore[assignment]
    x = _slide(boxes, width, near, (x, y, z), 0, wanted[0])
    y = _slide(boxes, width, near, (x, y, z), 1, wanted[1])
    z = _slide(boxes, width, near, (x, y, z), 2, wanted[2])
    vx, vy = vx * np.float32(x == wanted[0]), vy * np.float32(y == wanted[1])
    return x, y, z, vx, vy, vz * np.float32(z == wanted[2]), hx, hy, np.float32(z > wanted[2])


@inlined
def _sense(
    boxes: Array, width: int, topk: int, reach: Any, state: Values, distances: Array, out: Array
) -> None:
    """`reach` is squared, as the distances are."""
    for place in range(TOKEN * topk):
        out[OWN + place] = 0
    in_range = 0
    for index in range(width):
        distances[index] = task.squared(task.to_top(_C, state, _box(boxes, width, index)))
        in_range |= np.int64(distances[index] <= reach) << index  # type: ignore[assignment]
    while in_range:
        index, rank = trailing_zeros(in_range), 0
        in_range &= in_range - 1
        own = distances[index]
        for other in range(width):
            rank += (distances[other] < own) | ((distances[other] == own) & (other < index))
        if rank < topk:
            _store(out, OWN + TOKEN * rank, task.token(_C, state, _box(boxes, width, index)))
            out[OWN + TOKEN * rank + TOKEN - 1] = 1


def _kernel(settings: task.Settings, width: int, parallel: bool) -> Callable[..., None]:
    # Closed over, so that they are constants to the compiler and part of its cache's key.
    topk, reach = settings.sensor_topk, np.float32(settings.sensor_range**2)
    limit = settings.max_episode_steps

    @scalars.separate
    def one_block(
        block: int, held: tuple[Array, ...], controls: Array, buttons: Array, moves: bool
    ) -> None:
        states, progress, boxes, courses, scratch, observations, rewards, flags = held
        for env in range(block * _BLOCK, min((block + 1) * _BLOCK, len(states))):
            row, map_id = states[env], progress[env, _MAP]
            state = row[0], row[1], row[2], row[3], row[4], row[5], row[6], row[7], row[8]
            if moves:
                before = state
                state = _advance(boxes[map_id], width, before, controls[env], buttons[env])
                rewards[env], flags[0, env] = task.outcome(
                    scalars, _C, before, state, courses[map_id]
                )
                progress[env, _ELAPSED] += 1
                flags[1, env] = progress[env, _ELAPSED] >= limit
                if flags[0, env] | flags[1, env]:
                    progress[env, _ELAPSED], zero = 0, _C.zero
                    hx, hy = courses[map_id, 4], courses[map_id, 5]
                    state = zero, zero, zero, zero, zero, zero, hx, hy, _C.one
                _store(row, 0, state)
            _store(observations[env], 0, task.own_view(scalars, state, courses[map_id]))
            _sense(boxes[map_id], width, topk, reach, state, scratch[block], observations[env])

    def kernel(held: tuple[Array, ...], controls: Array, buttons: Array, moves: bool) -> None:
        states, progress, boxes, courses, scratch, observations, rewards, flags = held
        for block in numba.prange(len(scratch)):
            parts = states, progress, boxes, courses, scratch, observations, rewards, flags
            one_block(np.int64(block), parts, controls, buttons, moves)

    return compile_kernel(kernel, parallel)


class NumbaParkour(BatchEnv):
    may_change_actions = False
    default_action = task.HOLD_FORWARD

    def __init__(self, settings: task.Settings, maps: Maps, num_envs: int, threads: int) -> None:
        space = settings.observation_space
        super().__init__(arrays_for("numpy"), num_envs, space, task.ACTION_SPACE)
        count, corners, platforms = maps.boxes.shape
        width, blocks = -(-platforms // _WIDTH) * _WIDTH, -(-num_envs // _BLOCK)
        self._kernel, self._maps = _kernel(settings, width, threads > 1 and blocks > 1), maps
        boxes = aligned_zeros((count, corners, width), np.float32)
        boxes[..., :platforms], boxes[..., platforms:] = maps.boxes, _FAR
        self.states = np.zeros((num_envs, task.STATE), np.float32)
        self.progress = np.zeros((num_envs, 2), np.int64)
        observations = aligned_zeros((num_envs, *space.shape), np.float32)
        rewards, flags = np.zeros(num_envs, np.float32), np.zeros((2, num_envs), np.bool_)
        self._transition = observations, rewards, flags[0], flags[1]
        tables = boxes.reshape(count, -1), maps.courses, aligned_zeros((blocks, width), np.float32)
        self._held = self.states, self.progress, *tables, observations, rewards, flags

    def reset(self, seed: int) -> Array:
        map_ids = self._maps.played(seed, self.num_envs)
        self.progress[:, _MAP], self.progress[:, _ELAPSED] = map_ids, 0
        self.states[:, :6], self.states[:, 6:8], self.states[:, 8] = (
            0,
            self._maps.courses[map_ids, 4:],
            1,
        )
        return self.observe()

    def observe(self) -> Array:
        """The observations of the present state, without a step."""
        self._kernel(self._held, np.zeros((0, 3), np.float32), np.zeros((0, 2), np.int8), False)
        return self._transition[0]

    def step(self, actions: Any) -> Transition:
        self._kernel(self._held, actions["controls"], actions["buttons"], True)
        return self._transition
