"""The user's own batched env, in NumPy, torch or JAX."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from rlbench.workloads.arrays import arrays_for, library_of, tree_map
from rlbench.workloads.envs.batched import BatchEnv, Transition
from rlbench.workloads.envs.steps.adapters import results
from rlbench.workloads.envs.steps.backend import Request
from rlbench.workloads.envs.steps.masks import BatchMask, has_choices, layers_of, mask_in
from rlbench.workloads.envs.steps.spaces import numeric_leaves, ranges_of


def _single_space(env: Any, name: str) -> Any:
    if (space := getattr(env, f"single_{name}", None)) is not None:
        return space
    return getattr(env, name, None)


def _observations_in(result: Any) -> Any:
    """Of what `reset` returned."""
    if isinstance(result, tuple) and len(result) == 2 and results.is_info(result[1]):
        return result[0]
    is_state = not isinstance(result, Mapping) or results.named(result, results.REWARDS)
    getter = results.named(result, results.OBSERVATIONS) if is_state else None
    return getter(result) if getter else result


class BatchedEnv(BatchEnv):
    def __init__(self, request: Request, env: Any = None) -> None:
        self._request = request
        self._env = env = request.call_factory() if env is None else env
        takes = inspect.signature(env.reset).parameters if hasattr(env, "reset") else {}
        self._takes_seed = "seed" in takes
        self._read: Callable[[Any], Transition] | None = None
        self.resets_next_step = bool(results.resets_next_step(env))
        action_space, observation_space = (
            _single_space(env, name) for name in ("action_space", "observation_space")
        )
        if not (isinstance(action_space, spaces.Space) and hasattr(env, "step")):
            raise ValueError(
                f"{request.env} needs step() and a single_action_space: the Gymnasium space of one "
                "action"
            )
        first = self._start(request.seed)
        leaves = numeric_leaves(observation_space, observations := _observations_in(first))
        count = self._rows(leaves)
        arrays = arrays_for(library_of(leaves or observations), request.device)
        super().__init__(arrays, count, observation_space, action_space)
        mask = self._first_mask(first, observations) if has_choices(action_space) else None
        self._masks = None if mask is None else BatchMask(arrays, count, mask)

    def _rows(self, leaves: list[Any]) -> int:
        request = self._request
        for leaf in leaves:
            if (shape := tuple(leaf.shape))[:1] != (request.num_envs,):
                raise ValueError(
                    f"{request.env} returned observations of shape {shape} for num_envs="
                    f"{request.num_envs}; its factory must take num_envs and return one row per env"
                )
        return request.num_envs

    def _start(self, seed: int) -> Any:
        env = self._env
        if self._takes_seed:
            return env.reset(seed=seed)
        # MotrixLab's envs start through init_state.
        return env.init_state() if hasattr(env, "init_state") else env.reset()

    def _raw_mask(self, result: Any, observations: Any) -> Any:
        info = result[-1] if type(result) in (tuple, list) else getattr(result, "info", None)
        if isinstance(info, list) and results.is_info(info):  # one for each env
            rows = list(map(mask_in, info))
            if any(row is not None for row in rows):
                return rows
        return mask_in(result, info, observations, *layers_of(self._env))

    def _first_mask(self, result: Any, observations: Any) -> Any:
        """Some envs give none until their first step. Until then, any action is legal."""
        if (mask := self._raw_mask(result, observations)) is not None:
            return mask
        try:
            ranges = ranges_of(self.action_space)
        except ValueError:
            return None
        actions = tree_map(lambda leaf: np.repeat(leaf.zero[None], self.num_envs, 0), ranges)
        result = self._env.step(tree_map(self.arrays.convert, actions))
        seen = results.reader_for(result, self.arrays, self.num_envs)(result)[0]
        return self._raw_mask(result, seen)

    def reset(self, seed: int) -> Any:
        if not self._takes_seed:
            self.close()
            self._env = self._request.call_factory(seed)
        observations = _observations_in(result := self._start(seed))
        if self._masks:
            self.mask = self._masks.of(self._raw_mask(result, observations))
        return observations

    def step(self, actions: Any) -> Transition:
        result = self._env.step(actions)
        if self._read is None:
            self._read = results.reader_for(result, self.arrays, self.num_envs)
        transition = self._read(result)
        if self._masks:
            self.mask = self._masks.of(self._raw_mask(result, transition[0]))
        return transition

    def close(self) -> None:
        if hasattr(self._env, "close"):
            self._env.close()


make = BatchedEnv
