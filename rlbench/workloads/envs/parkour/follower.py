"""A scripted player that knows the route. It shows that the maps can be completed."""

from __future__ import annotations

import numpy as np

from rlbench.workloads.arrays import Array
from rlbench.workloads.envs.parkour.maps import Maps
from rlbench.workloads.envs.parkour.task import Constants, in_frame


class Follower:
    def __init__(self, maps: Maps, route_jumps: int, count: int) -> None:
        self._routes, self._targets = maps.boxes[..., : route_jumps + 1], np.zeros(count, int)

    def act(self, states: Array, map_ids: Array) -> dict[str, Array]:
        """`states` has a row per env."""
        routes, place, velocity = self._routes[map_ids], states[:, :2], states[:, 3:5]
        last, envs = routes.shape[2] - 1, np.arange(len(states))

        def above(points: Array) -> Array:
            return ((routes[:, :2] < points[..., None]) & (points[..., None] < routes[:, 3:5])).all(
                1
            )

        under = above(place) & (routes[:, 5] == states[:, 2:3]) & (states[:, 8:] > 0)
        is_standing, on = under.any(1), last - under[:, ::-1].argmax(1)
        self._targets[is_standing] = np.minimum(on + 1, last)[is_standing]
        target = routes[envs, :, self._targets]
        way = (target[:, :2] + target[:, 3:5]) / 2 - place

        at_edge = ~above(place + 1.5 * Constants().dt * velocity)[envs, on]
        push = way - 0.3 * velocity * ~is_standing[:, None]  # brakes in the air, not to overshoot
        push /= np.maximum(np.linalg.norm(push, axis=1, keepdims=True), 1)
        ahead, left, _ = in_frame(tuple(states.T), (*push.T, 0))
        controls = np.column_stack([ahead, left, np.clip(np.arctan2(left, ahead) * 5, -1, 1)])
        buttons = np.column_stack([is_standing & at_edge, np.zeros(len(states))])
        return {"controls": controls.astype(np.float32), "buttons": buttons.astype(np.int8)}
