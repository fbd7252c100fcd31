"""The classic tasks and parkour, as one env's thread sees them."""

from __future__ import annotations

from itertools import combinations
from typing import Any, Protocol

import numpy as np
from gymnasium.spaces import Space

from rlbench.workloads.arrays import Array
from rlbench.workloads.envs.classic import noise
from rlbench.workloads.envs.classic.task import Columns, Task
from rlbench.workloads.envs.parkour import task as parkour
from rlbench.workloads.envs.parkour.maps import Maps
from rlbench.workloads.envs.traced.tracing import XP, Body, Value


class World(Protocol):
    observation_space: Space[Any]
    action_space: Space[Any]
    default_action: Any
    state_size: int
    max_episode_steps: int

    def tables(self, seed: int, num_envs: int) -> dict[str, Array]:
        """The arrays that it reads besides its actions. The seed changes none of their shapes."""

    def start(self, body: Body) -> Columns:
        """The state at the start of an episode."""

    def advance(self, body: Body, state: Columns) -> tuple[Columns, Any, Any]:
        """The next state, the reward, and whether that terminated the episode."""

    def observe(self, body: Body, state: Columns) -> Columns:
        """The observation of a state."""


class Classic:
    default_action = None

    def __init__(self, task: Task) -> None:
        self._task = task
        self.observation_space, self.action_space = task.observation_space, task.action_space
        self.state_size, self.max_episode_steps = len(task.reset_low), task.max_episode_steps

    def tables(self, seed: int, num_envs: int) -> dict[str, Array]:
        return {}

    def start(self, body: Body) -> Columns:
        key = noise.mix(XP.uint32, XP.uint32(body.load("counter", 0)) + body.turn)
        first, task = body.env * self.state_size, self._task
        return tuple(
            low + (high - low) * noise.uniform(XP.uint32, XP.float32, key, first + column)
            for column, (low, high) in enumerate(zip(task.reset_low, task.reset_high, strict=True))
        )

    def advance(self, body: Body, state: Columns) -> tuple[Columns, Any, Any]:
        action = XP.float32(body.load("action", body.env))
        return self._task.advance(XP, self._task.float32_constants(), state, action)

    def observe(self, body: Body, state: Columns) -> Columns:
        return self._task.observe(XP, state)


_C = parkour.Constants(*map(np.float32, parkour.Constants()))  # type: ignore[arg-type]


class Parkour:
    action_space: Space[Any] = parkour.ACTION_SPACE
    default_action, state_size = parkour.HOLD_FORWARD, parkour.STATE

    def __init__(self, settings: parkour.Settings, maps: Maps) -> None:
        self._settings, self._maps = settings, maps
        self._map_count, _, self._platforms = maps.boxes.shape
        self.observation_space: Space[Any] = settings.observation_space
        self.max_episode_steps = settings.max_episode_steps

    def tables(self, seed: int, num_envs: int) -> dict[str, Array]:
        """With maps last, since neighbouring envs play neighbouring maps."""
        return {
            "boxes": np.moveaxis(self._maps.boxes, 0, -1),
            "courses": self._maps.courses.T,
            "played": self._maps.played(seed, num_envs).astype(np.int32),
        }

    def _of_its_map(self, body: Body, table: str, rows: list[Any]) -> Columns:
        played = body.load("played", body.env)
        return tuple(body.load(table, played + row * self._map_count) for row in rows)

    def _course(self, body: Body) -> Columns:
        return self._of_its_map(body, "courses", list(range(self._maps.courses.shape[1])))

    def _box(self, body: Body, platform: Value | int) -> Columns:
        rows = [platform + corner * self._platforms for corner in range(6)]
        return self._of_its_map(body, "boxes", rows)

    def start(self, body: Body) -> Columns:
        return (*[_C.zero] * 6, *self._course(body)[4:], _C.one)

    def advance(self, body: Body, state: Columns) -> tuple[Columns, Any, Any]:
        controls = tuple(body.load("controls", body.env * 3 + index) for index in range(3))
        buttons = (XP.float32(body.load("buttons", body.env * 2 + index)) for index in range(2))
        steered = parkour.steer(XP, _C, state, controls, *buttons)
        place, velocity = list(state[:3]), list(steered[:3])
        boxes = [self._box(body, platform) for platform in range(self._platforms)]
        for axis in range(3):
            wanted = place[axis] + velocity[axis] * _C.dt
            place[axis] = _slide(boxes, place, axis, wanted)
            velocity[axis] = velocity[axis] * XP.float32(XP.equal(place[axis], wanted))
        after = (*place, *velocity, *steered[3:], XP.float32(place[2] > wanted))
        reward, terminated = parkour.outcome(XP, _C, state, after, self._course(body))
        return after, reward, terminated

    def observe(self, body: Body, state: Columns) -> Columns:
        settings, platforms = self._settings, range(self._platforms)
        distances = [
            parkour.squared(parkour.to_top(_C, state, self._box(body, platform)))
            for platform in platforms
        ]
        # A platform's rank is the number that come before it. One out of range matches no slot.
        ranks = [
            XP.where(each <= settings.sensor_range**2, 0, len(platforms)) for each in distances
        ]
        for earlier, later in combinations(platforms, 2):
            keeps_its_place = distances[earlier] <= distances[later]
            ranks[later] = ranks[later] + keeps_its_place
            ranks[earlier] = ranks[earlier] + (1 - keeps_its_place)

        seen = list(parkour.own_view(XP, state, self._course(body)))
        for slot in platforms[: settings.sensor_topk]:
            chosen: Any = -1
            for platform in platforms:
                chosen = XP.where(XP.equal(ranks[platform], slot), platform, chosen)
            is_filled = chosen >= 0
            token = parkour.token(_C, state, self._box(body, XP.where(is_filled, chosen, 0)))
            seen += [XP.where(is_filled, value, _C.zero) for value in (*token, _C.one)]
        padding = parkour.TOKEN * max(settings.sensor_topk - len(platforms), 0)
        return (*seen, *[_C.zero] * padding)


def _slide(boxes: list[Columns], place: list[Value], axis: int, wanted: Value) -> Value:
    """How far along one axis the agent gets: up to the first face in its way."""
    for box in boxes:
        first, second = (
            (box[other] < place[other]) & (place[other] < box[3 + other])
            for other in range(3)
            if other != axis
        )
        in_line, low, high = first & second, box[axis], box[3 + axis]
        wanted = XP.where(in_line & (low >= place[axis]) & (low < wanted), low, wanted)
        wanted = XP.where(in_line & (high <= place[axis]) & (high > wanted), high, wanted)
    return wanted
