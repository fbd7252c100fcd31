"""What a backend needs to know about a task."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Space

Columns = tuple[Any, ...]  # one array per variable, or one scalar under numba


@dataclass(frozen=True)
class Task:
    """One classic-control task: its spaces, its constants and its equations."""

    max_episode_steps: int
    reset_low: tuple[float, ...]
    reset_high: tuple[float, ...]
    observation_space: Space[Any]
    action_space: Space[Any]
    constants: Any  # a NamedTuple of floats
    options: tuple[str, ...]  # the constants that env_kwargs may set, under Gymnasium's names
    advance: Callable[[Any, Any, Columns, Any], tuple[Columns, Any, Any]]
    observe: Callable[[Any, Columns], Columns]

    def float32_constants(self) -> Any:
        """The constants in a type that keeps float32 arithmetic from widening."""
        return type(self.constants)(*map(np.float32, self.constants))


def box(low: tuple[float, ...], high: tuple[float, ...]) -> Box:
    """A space of float32 values between these bounds."""
    return Box(np.array(low, np.float32), np.array(high, np.float32))


def symmetric_box(*high: float) -> Box:
    """A space of float32 values between minus `high` and `high`."""
    return box(tuple(-value for value in high), high)


def observe_state(xp: Any, state: Columns) -> Columns:
    """The observation of a task that shows its whole state."""
    return state
