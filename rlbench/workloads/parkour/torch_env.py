"""Parkour in torch. A step has no branch on data and never waits for the device.

Envs are the last dimension of every tensor but the observations, so that loops over them vectorise.
"""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import torch

from rlbench.workloads.arrays import Array, arrays_for
from rlbench.workloads.envs import BatchEnv, Transition
from rlbench.workloads.parkour import task
from rlbench.workloads.parkour.maps import Maps

_XP = SimpleNamespace(where=torch.where, clip=torch.clamp, sqrt=torch.sqrt)
_C = task.Constants()
_FAR = 1e9


def _move(place: list[Array], velocity: list[Array], boxes: Array) -> Array:
    """One axis at a time, up to the first face in the way. Returns who stands on a box."""

    def within(axis: int) -> Array:
        return (boxes[axis] < place[axis]) & (place[axis] < boxes[3 + axis])

    inside = [None, within(1), within(2)]
    for axis in range(3):
        first, second = (inside[other] for other in range(3) if other != axis)
        in_line, low, high = first & second, boxes[axis], boxes[3 + axis]  # type: ignore[operator]
        ahead = torch.where(in_line & (low >= place[axis]), low, _FAR).amin(0)
        behind = torch.where(in_line & (high <= place[axis]), high, -_FAR).amax(0)
        wanted = place[axis] + velocity[axis] * _C.dt
        place[axis] = wanted.clamp(behind, ahead)
        velocity[axis] = velocity[axis] * (place[axis] == wanted)
        inside[axis] = within(axis) if axis < 2 else None
    return place[2] > wanted


class TorchParkour(BatchEnv):
    default_action = task.HOLD_FORWARD

    def __init__(
        self, settings: task.Settings, maps: Maps, num_envs: int, device: str, compile: bool
    ) -> None:
        arrays = arrays_for("torch", device)
        super().__init__(arrays, num_envs, settings.observation_space, task.ACTION_SPACE)
        self._settings, self._device = settings, device
        self._boxes = arrays.convert(maps.boxes).permute(1, 2, 0).contiguous()
        self._courses = arrays.convert(maps.courses).T.contiguous()
        self._advance = self.advance
        if compile:
            self._advance = torch.compile(self.advance, fullgraph=True, dynamic=False)

    def _of_maps(self, map_ids: Array) -> tuple[Array, Array]:
        boxes = self._boxes.gather(2, map_ids.expand(*self._boxes.shape[:2], -1))
        return boxes, self._courses.gather(1, map_ids.expand(len(self._courses), -1))

    @staticmethod
    def _start(course: Array) -> Array:
        zero = torch.zeros_like(course[0])
        return torch.stack([*[zero] * 6, course[4], course[5], zero + 1])

    def reset(self, seed: int) -> Array:
        map_ids = (seed + torch.arange(self.num_envs, device=self._device)) % self._settings.maps
        boxes, course = self._of_maps(map_ids)
        state = self._start(course)
        self.held = state, map_ids, torch.zeros_like(map_ids), boxes, course
        return self.observe(state, boxes, course)

    def observe(self, state: Array, boxes: Array, course: Array) -> Array:
        settings, values, (_, platforms, count) = self._settings, state.unbind(), boxes.shape
        distances = task.squared(task.to_top(_C, values, boxes.unbind()))
        # A platform's rank is the number that come before it. Unlike a sort, this vectorises.
        index = torch.arange(platforms, dtype=torch.int32, device=state.device)
        bits = distances.view(torch.int32)  # ordered as the floats are, which are not negative
        before = bits[:, None] < bits[None] + (index[:, None] < index[None])[..., None]
        ranks = before.sum(0, dtype=torch.uint8).long()
        order = torch.zeros_like(ranks).scatter(0, ranks, index.long()[:, None].expand_as(ranks))
        order = order[: settings.sensor_topk]

        is_seen = (distances.gather(0, order) <= settings.sensor_range**2).float()
        nearest = boxes.gather(1, order.expand(len(boxes), -1, -1)).unbind()
        tokens = torch.stack([*(x * is_seen for x in task.token(_C, values, nearest)), is_seen], 1)
        padding = state.new_zeros((task.TOKEN * (settings.sensor_topk - len(order)), count))
        own = torch.stack(task.own_view(_XP, values, course.unbind()))
        return torch.cat([own, tokens.flatten(0, 1), padding]).T

    def advance(
        self, held: tuple[Array, ...], actions: Any
    ) -> tuple[tuple[Array, ...], Transition]:
        state, map_ids, elapsed, boxes, course = held
        before, buttons = state.unbind(), actions["buttons"].float().unbind(1)
        *velocity, hx, hy = task.steer(_XP, _C, before, actions["controls"].unbind(1), *buttons)
        place = list(before[:3])
        grounded = _move(place, velocity, boxes)
        after = (*place, *velocity, hx, hy, grounded.float())
        reward, terminated = task.outcome(_XP, _C, before, after, course.unbind())
        truncated = elapsed + 1 >= self._settings.max_episode_steps

        ended = terminated | truncated
        map_ids = (map_ids + task.MAP_STRIDE * ended) % self._settings.maps
        boxes, course = self._of_maps(map_ids)
        state = torch.where(ended, self._start(course), torch.stack(after))
        held = state, map_ids, (elapsed + 1) * ~ended, boxes, course
        return held, (self.observe(state, boxes, course), reward, terminated, truncated)

    def step(self, actions: Any) -> Transition:
        self.held, transition = self._advance(self.held, actions)
        return transition
