"""Parkour in torch. A step has no branch on data and never waits for the device.

Envs are the last dimension of every tensor but the observations, so that loops over them vectorise.
"""

from __future__ import annotations

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import torch

from rlbench.workloads.arrays import Array, arrays_for
from rlbench.workloads.envs.batched import BatchEnv, Transition
from rlbench.workloads.envs.parkour import task
from rlbench.workloads.envs.parkour.maps import Maps

_XP = SimpleNamespace(where=torch.where, clip=torch.clamp, sqrt=torch.sqrt)
_C = task.Constants()
_FAR = 1e9


def _move(place: list[Array], velocity: list[Array], boxes: Array) -> Array:
    """One axis at a time, up to the first face in the way. Returns who stands on a box."""

    def gap(axis: int) -> Array:
        """Negative within a box's extent. Floats, since compiled code stores booleans slowly."""
        return torch.maximum(boxes[axis] - place[axis], place[axis] - boxes[3 + axis])

    gaps = {1: gap(1), 2: gap(2)}
    for axis in range(3):
        aside = torch.maximum(*(gaps[other] for other in range(3) if other != axis))
        aside = torch.where(aside < 0, 0.0, _FAR)  # 0 for the boxes in line
        low, high = boxes[axis], boxes[3 + axis]
        ahead = (torch.where(low >= place[axis], low, _FAR) + aside).amin(0)
        behind = (torch.where(high <= place[axis], high, -_FAR) - aside).amax(0)
        wanted = place[axis] + velocity[axis] * _C.dt
        place[axis] = wanted.clamp(behind, ahead)
        velocity[axis] = velocity[axis] * (place[axis] == wanted)
        if axis < 2:
            gaps[axis] = gap(axis)
    return place[2] > wanted


class TorchParkour(BatchEnv):
    may_change_actions = False
    default_action = task.HOLD_FORWARD

    def __init__(
        self, settings: task.Settings, maps: Maps, num_envs: int, device: str, compile: bool
    ) -> None:
        arrays = arrays_for("torch", device)
        super().__init__(arrays, num_envs, settings.observation_space, task.ACTION_SPACE)
        self._settings, self._maps = settings, maps
        self._advance = self.advance
        if compile:
            self._advance = torch.compile(self.advance, fullgraph=True, dynamic=False)

    def reset(self, seed: int) -> Array:
        boxes, course = (
            self.arrays.convert(table[self._maps.played(seed, self.num_envs)])
            .movedim(0, -1)
            .contiguous()
            for table in self._maps
        )
        start = course.new_zeros((task.STATE, self.num_envs))
        start[6:8], start[8] = course[4:], 1
        self.held = start.clone(), torch.zeros_like(start[0], dtype=torch.int32)
        self.world = boxes, course, start
        return self.observe(start, boxes, course)

    def observe(self, state: Array, boxes: Array, course: Array) -> Array:
        """What each player senses of itself and of the nearest platforms."""
        settings, values, (_, platforms, count) = self._settings, state.unbind(), boxes.shape
        distances = task.squared(task.to_top(_C, values, boxes.unbind()))
        # A platform's rank is the number that come before it. Unlike a sort, this vectorises.
        index = torch.arange(platforms, dtype=torch.int32, device=state.device)
        bits = distances.view(torch.int32)  # ordered as the floats are, which are not negative
        before = bits[:, None] < bits[None] + (index[:, None] < index[None])[..., None]
        ranks = before.sum(0, dtype=torch.int32).long()

        is_seen = (distances <= settings.sensor_range**2).float()
        tokens = torch.stack(
            [*(x * is_seen for x in task.token(_C, values, boxes.unbind())), is_seen], 1
        )
        slots = max(platforms, settings.sensor_topk)
        seen = state.new_zeros((task.OWN + task.TOKEN * slots, count))
        seen[: task.OWN] = torch.stack(task.own_view(_XP, values, course.unbind()))
        by_slot = seen[task.OWN :].view(slots, task.TOKEN, count)
        by_slot.scatter_(0, ranks[:, None].expand_as(tokens), tokens)
        return seen[: task.OWN + task.TOKEN * settings.sensor_topk].T

    def advance(
        self, held: tuple[Array, Array], world: tuple[Array, ...], actions: Any
    ) -> tuple[tuple[Array, Array], Transition]:
        """One step as a function of its arguments alone, which torch can compile."""
        (state, elapsed), (boxes, course, start) = held, world
        before, buttons = state.unbind(), actions["buttons"].float().unbind(1)
        steered = task.steer(_XP, _C, before, actions["controls"].unbind(1), *buttons)
        # No starred target: torch.compile in 2.11 and earlier takes its list for a tuple.
        place, velocity = list(before[:3]), list(steered[:3])
        grounded = _move(place, velocity, boxes)
        after = (*place, *velocity, *steered[3:], grounded.float())
        reward, terminated = task.outcome(_XP, _C, before, after, course.unbind())
        truncated = elapsed + 1 >= self._settings.max_episode_steps

        ended = terminated | truncated
        state = torch.where(ended, start, torch.stack(after))
        held = state, (elapsed + 1) * ~ended
        return held, (self.observe(state, boxes, course), reward, terminated, truncated)

    def step(self, actions: Any) -> Transition:
        self.held, transition = self._advance(self.held, self.world, actions)
        return transition

    def carry(self) -> list[Array]:
        return [*self.held, *self.world]

    def carry_on(self, tensors: Sequence[Array]) -> None:
        self.held, self.world = (tensors[0], tensors[1]), (tensors[2], tensors[3], tensors[4])
