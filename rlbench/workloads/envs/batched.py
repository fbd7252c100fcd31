"""The two shapes of batched env that the `steps` workload drives."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Space

from rlbench.workloads.arrays import Array, Arrays

Transition = tuple[Any, Array, Array, Array]  # observations, rewards, terminated, truncated


class Totals(NamedTuple):
    """Per env."""

    rewards: Array
    episodes: Array

    @staticmethod
    def zeros(arrays: Arrays, num_envs: int) -> Totals:
        """Totals for a batch that has not stepped yet."""
        return Totals(
            *(arrays.convert(np.zeros(num_envs, kind)) for kind in (np.float32, np.int32))
        )


class EnvTraits:
    """What either shape of env may say of itself."""

    frames_per_step = 1  # frames that are skipped, or sub-steps of physics
    default_action: Any = None  # what the `constant` policy holds
    vectorization: str | None = None
    also_on: str | None = None  # a backend that has the original of this env

    def files(self) -> list[str]:
        """Those that it read in native code."""
        return []

    def verify(self, totals: Totals) -> None:
        """After a run, and off the clock: raise if it did not do all of its steps."""


class BatchEnv(EnvTraits, ABC):
    """An env that holds its state, and takes one Python call per batch step."""

    resets_next_step = False  # True if the call after an episode's end only resets that env
    keeps_totals = False  # True if `step` maintains `totals` itself
    may_change_actions = True  # in place, so that it must be given copies
    is_costly_to_build = False  # so that parity is checked on this batch, and on none of its own
    totals: Totals
    mask: Array = None  # the legal actions now, if the env says

    def __init__(
        self, arrays: Arrays, num_envs: int, observation_space: Space[Any], action_space: Space[Any]
    ) -> None:
        self.arrays, self.num_envs = arrays, num_envs  # num_envs: the rows that a step takes
        self.observation_space, self.action_space = observation_space, action_space

    @abstractmethod
    def reset(self, seed: int) -> Any:
        """The first observations. The same seed gives the same episodes."""

    @abstractmethod
    def step(self, actions: Any) -> Transition:
        """Return observations, rewards, terminations and truncations, each with a row for each env.

        It resets the envs that end, and returns once its work is done or queued on the device. The
        arrays may be overwritten by the next step.
        """

    def examples(self, seed: int, real: bool) -> tuple[Any, Array]:
        """A batch of observations and of masks. Unless `real`, only shapes and dtypes matter."""
        return self.reset(seed), self.mask

    def clear_totals(self) -> None:
        """For an env that keeps its totals."""

    def reset_only_calls(self) -> int:
        """For an env that keeps its totals: the rows since `clear_totals` that were no step."""
        return 0

    def carry(self) -> list[Array]:
        """For an env that a graph can replay: the tensors that hold all of its state."""
        raise NotImplementedError

    def carry_on(self, tensors: Sequence[Array]) -> None:
        """Go on from these, which stand for those of `carry`."""
        raise NotImplementedError

    def more_counts(self) -> dict[str, int]:
        """Of other work than steps and episodes, since `clear_totals`."""
        return {}

    def close(self) -> None:
        pass


class PureEnv(EnvTraits, ABC):
    """A JAX env as pure functions, which resets an env within the step that ends its episode."""

    def __init__(
        self, num_envs: int, observation_space: Space[Any], action_space: Space[Any]
    ) -> None:
        self.num_envs = num_envs
        self.observation_space, self.action_space = observation_space, action_space

    @abstractmethod
    def reset(self, key: Array) -> tuple[Any, Any]:
        """The state and the first observations."""

    @abstractmethod
    def step(self, state: Any, actions: Any) -> tuple[Any, Transition]:
        """The next state, and the four arrays of a `BatchEnv`'s step."""

    def mask(self, state: Any) -> Array:
        """Which actions are legal, or None if all are."""
        return None
