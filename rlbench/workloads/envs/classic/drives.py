"""Ways to play each task that reach its edges, which random actions never do.

They look at observations alone, so they work on any library's version of the task.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from rlbench.workloads.arrays import Array

# From the observations' columns before a step, and whether it terminated the episode.
Edge = Callable[[Array, Array], Array]


@dataclass(frozen=True)
class Drive:
    # From the observations' columns and a uniform draw per env, one batch of actions per strategy.
    strategies: Callable[[Array, Array], list[Array]]
    edges: Mapping[str, Edge]
    state_of: Callable[[Array], Array] = lambda observation: observation
    tolerance: float = 1e-5


def _cartpole(seen: Array, draw: Array) -> list[Array]:
    x, velocity, angle, spin = seen
    balance = angle + 0.3 * spin
    centred = balance + 0.02 * x + 0.06 * velocity
    return [
        centred > 0,
        balance + 0.05 * (velocity - 1.5) > 0,
        balance + 0.05 * (velocity + 1.5) > 0,
        draw < 0.5,
    ]


def _pendulum(seen: Array, draw: Array) -> list[Array]:
    return [np.where(seen[2] > 0, 2.0, -2.0), 4 * draw - 2]


def _acrobot(seen: Array, draw: Array) -> list[Array]:
    cos1, sin1, cos2, sin2, spin1, spin2 = seen
    # Found by search: it whirls the links to a speed limit about once in 2,000 steps.
    whirl = spin1 * (0.42 + 1.85 * cos1) + spin2 * (0.8 + 0.93 * cos1 - 0.49 * cos2)
    whirl += sin1 * (0.21 - 0.3 * cos2) + sin2 * (0.08 - 0.3 * cos1)
    return [2 * (whirl > 0), 2 * (whirl > 0), np.floor(3 * draw)]


def _throttles(seen: Array, draw: Array) -> list[Array]:
    position, velocity = seen
    swing = np.where(velocity > 0, 1.0, -1.0)
    # Braking just short of the goal and rolling back at full throttle reaches the speed limit.
    overshoots = position + 200 * velocity * abs(velocity) > 0.40
    return [swing, np.where(overshoots, -1.0, swing), 2 * draw - 1]


_CAR_EDGES: dict[str, Edge] = {
    "goal": lambda seen, terminated: terminated,
    "left wall": lambda seen, terminated: seen[0] <= -1.2 + 1e-6,
    "speed limit": lambda seen, terminated: abs(seen[1]) >= 0.07 - 1e-7,
}

DRIVES = {
    "CartPole-v1": Drive(
        _cartpole,
        {
            "left wall": lambda seen, terminated: terminated & (seen[0] < -2.3),
            "right wall": lambda seen, terminated: terminated & (seen[0] > 2.3),
            "fall": lambda seen, terminated: terminated & (abs(seen[0]) < 2),
        },
    ),
    "Pendulum-v1": Drive(
        _pendulum,
        {"speed limit": lambda seen, terminated: abs(seen[2]) >= 8 - 1e-5},
        lambda seen: np.array([math.atan2(seen[1], seen[0]), seen[2]]),
    ),
    "Acrobot-v1": Drive(
        _acrobot,
        {
            "goal": lambda seen, terminated: terminated,
            "speed limit": lambda seen, terminated: (
                (abs(seen[4]) >= 4 * math.pi - 1e-4) | (abs(seen[5]) >= 9 * math.pi - 1e-4)
            ),
        },
        lambda seen: np.array(
            [math.atan2(seen[1], seen[0]), math.atan2(seen[3], seen[2]), *seen[4:]]
        ),
        tolerance=1e-4,
    ),
    "MountainCar-v0": Drive(
        lambda seen, draw: [np.rint(throttle + 1) for throttle in _throttles(seen, draw)],
        _CAR_EDGES,
    ),
    "MountainCarContinuous-v0": Drive(_throttles, _CAR_EDGES),
}
