"""The task's settings, spaces and equations. The equations serve torch and numba alike.

They use no function that a library may round in its own way, and hold no literals, which numba
would widen to float64.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rlbench.workloads.parameters import require_choice, require_count, require_number

# A state is position (of the feet), velocity, heading as a unit vector, and 1 on the ground.
STATE = 9
OWN, TOKEN = 10, 6  # values in an observation: the agent and the beacon; each platform
MOST_PLATFORMS = 64

ACTION_SPACE = spaces.Dict(
    controls=spaces.Box(-1, 1, (3,)),  # forward, strafe left, turn left
    buttons=spaces.MultiBinary(2),  # jump, sprint
)
HOLD_FORWARD = {"controls": [1, 0, 0], "buttons": [0, 0]}

Values = tuple[Any, ...]  # arrays in torch, scalars in numba


class Settings(NamedTuple):
    route_jumps: int = 8
    distractors: int = 6
    sensor_topk: int = 16
    sensor_range: float = 9.5
    max_episode_steps: int = 500
    maps: int = 1024

    @property
    def observation_space(self) -> spaces.Box:
        """The player's own values, and then a token for each platform that it senses."""
        return spaces.Box(-np.inf, np.inf, (OWN + TOKEN * self.sensor_topk,))


def checked_settings(env_kwargs: Mapping[str, Any]) -> Settings:
    """Parkour's settings from `env_kwargs`. A bad one raises a ValueError."""
    for name, value in env_kwargs.items():
        require_choice("env_kwargs", name, Settings._fields)
        if name == "sensor_range":
            require_number(f"env_kwargs: {name}", value, lambda x: 0 < x <= 1e4, "from 0 to 10,000")
        else:
            require_count(f"env_kwargs: {name}", value, least=int(name != "distractors"))
    settings = Settings(**env_kwargs)
    if (platforms := 1 + settings.route_jumps + settings.distractors) > MOST_PLATFORMS:
        raise ValueError(f"env_kwargs: {platforms} platforms, and {MOST_PLATFORMS} is the most")
    return settings


class Constants(NamedTuple):
    """Metres and seconds, unless it says per step."""

    dt: float = 0.05
    fall: float = 1.0  # speed gained per step
    most_fall_speed: float = 20.0
    jump_speed: float = 8.0
    run_speed: float = 4.0
    sprint_gain: float = 2.5
    # The share of the way to the wanted velocity, per step: acceleration and friction in one.
    ground_grip: float = 0.5
    air_grip: float = 0.1
    turn: float = 0.2  # radians per step
    beacon_radius: float = 0.8
    beacon_bonus: float = 10.0
    zero: float = 0.0
    half: float = 0.5
    one: float = 1.0
    sixth: float = 1 / 6
    twenty_fourth: float = 1 / 24


def steer(xp: Any, c: Constants, state: Values, controls: Values, jump: Any, sprint: Any) -> Values:
    """The velocity and heading with which the agent tries to move."""
    _, _, _, vx, vy, vz, hx, hy, grounded = state
    forward, left = xp.clip(controls[0], -c.one, c.one), xp.clip(controls[1], -c.one, c.one)
    angle = xp.clip(controls[2], -c.one, c.one) * c.turn
    square = angle * angle
    sin = angle - angle * square * c.sixth
    cos = c.one - square * (c.half - square * c.twenty_fourth)
    hx, hy = hx * cos - hy * sin, hx * sin + hy * cos

    on_ground, speed = grounded > c.half, c.run_speed + sprint * c.sprint_gain
    grip = xp.where(on_ground, c.ground_grip, c.air_grip)
    vx = vx + ((forward * hx - left * hy) * speed - vx) * grip
    vy = vy + ((forward * hy + left * hx) * speed - vy) * grip
    vz = xp.where(on_ground & (jump > c.half), c.jump_speed, vz) - c.fall
    return vx, vy, xp.clip(vz, -c.most_fall_speed, c.jump_speed), hx, hy


def offset(state: Values, x: Any, y: Any, z: Any) -> Values:
    """The vector from the player to a point."""
    return x - state[0], y - state[1], z - state[2]


def squared(vector: Values) -> Any:
    """A vector's squared length."""
    return vector[0] * vector[0] + vector[1] * vector[1] + vector[2] * vector[2]


def in_frame(state: Values, vector: Values) -> Values:
    """Ahead, to the left, and up."""
    hx, hy = state[6], state[7]
    return vector[0] * hx + vector[1] * hy, vector[1] * hx - vector[0] * hy, vector[2]


def outcome(xp: Any, c: Constants, before: Values, after: Values, course: Values) -> Values:
    """The reward, and whether the episode is over. `course` starts with beacon and floor."""
    x, y, z, floor = course[0], course[1], course[2], course[3]
    was, now = xp.sqrt(squared(offset(before, x, y, z))), xp.sqrt(squared(offset(after, x, y, z)))
    arrived = now < c.beacon_radius
    return was - now + xp.where(arrived, c.beacon_bonus, c.zero), arrived | (after[2] < floor)


def own_view(xp: Any, state: Values, course: Values) -> Values:
    """Velocity, heading, being on the ground, and the way to the beacon with its length."""
    beacon = offset(state, course[0], course[1], course[2])
    seen = in_frame(state, state[3:6]) + state[6:9] + in_frame(state, beacon)
    return seen + (xp.sqrt(squared(beacon)),)  # noqa: RUF005  numba cannot unpack here


def to_top(c: Constants, state: Values, box: Values) -> Values:
    """From the agent to the middle of a box's top. A box is its lower corner, then its upper."""
    return offset(state, (box[0] + box[3]) * c.half, (box[1] + box[4]) * c.half, box[5])


def token(c: Constants, state: Values, box: Values) -> Values:
    """Where a platform is and its half sizes. A last value says that the token is no padding."""
    sizes = (box[3] - box[0]) * c.half, (box[4] - box[1]) * c.half
    return in_frame(state, to_top(c, state, box)) + sizes
