"""The user's own batched env, in NumPy, torch or JAX."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from operator import attrgetter, itemgetter
from typing import Any

import numpy as np
from gymnasium import spaces

from rlbench.workloads.arrays import arrays_for, library_of, tree_leaves
from rlbench.workloads.envs.batched import BatchEnv, Transition
from rlbench.workloads.envs.steps.adapters import Request
from rlbench.workloads.envs.steps.adapters.gymnasium_envs import resets_next_step
from rlbench.workloads.parameters import call_with_named, import_named

Getter = Callable[[Any], Any]
_OBSERVATIONS = ("obs", "observation", "observations")
_REWARDS = ("reward", "rewards")
_TERMINATED = ("terminated", "terminations", "done", "dones")
_TRUNCATED = ("truncated", "truncations")
_MASKS = ("action_mask", "legal_action_mask")


def _named(result: Any, names: tuple[str, ...]) -> Getter | None:
    if isinstance(result, Mapping):
        return next((itemgetter(name) for name in names if name in result), None)
    return next(
        (attrgetter(name) for name in names if getattr(result, name, None) is not None), None
    )


def _is_info(value: Any) -> bool:
    is_list = isinstance(value, list | tuple) and all(isinstance(item, Mapping) for item in value)
    return value is None or isinstance(value, Mapping) or is_list


def _getters(result: Any) -> list[Getter | None]:
    """For the observations, rewards, terminations and truncations in what `step` returns."""
    named = [_named(result, names) for names in (_OBSERVATIONS, _REWARDS, _TERMINATED, _TRUNCATED)]
    if all(named[:3]):
        return named
    if isinstance(result, tuple | list) and 3 <= len(result) <= 5:
        has_truncated = len(result) > 3 and not _is_info(result[3])
        return [*map(itemgetter, range(3)), itemgetter(3) if has_truncated else None]
    raise ValueError(
        "step() must return (observations, rewards, terminated, truncated[, info]), or an object "
        f"with obs, reward, terminated and truncated; it returned a {type(result).__name__}"
    )


def _single_space(env: Any, name: str) -> Any:
    if (space := getattr(env, f"single_{name}", None)) is not None:
        return space
    return getattr(env, name, None)


class BatchedEnv(BatchEnv):
    def __init__(self, request: Request) -> None:
        self._request, self._factory = request, import_named(request.env)
        if not callable(self._factory):
            raise ValueError(f"env {request.env!r} must name a factory, as module:factory")
        self._env = env = self._make(request.seed)
        takes = inspect.signature(env.reset).parameters if hasattr(env, "reset") else {}
        self._takes_seed = "seed" in takes
        self._getters: list[Any] | None = None
        self.resets_next_step = bool(resets_next_step(env))
        action_space = _single_space(env, "action_space")
        if not isinstance(action_space, spaces.Space):
            raise ValueError(
                f"{request.env} needs a single_action_space: the Gymnasium space of one action"
            )
        observations = self._first_observations(request.seed)
        for leaf in tree_leaves(observations):
            if (shape := tuple(np.shape(leaf)))[:1] != (request.num_envs,):
                raise ValueError(
                    f"{request.env} returned observations of shape {shape} for num_envs="
                    f"{request.num_envs}; its factory must take num_envs and return one row per env"
                )
        observation_space = _single_space(env, "observation_space")
        arrays = arrays_for(library_of(observations), request.device)
        super().__init__(arrays, request.num_envs, observation_space, action_space)

    def _make(self, seed: int) -> Any:
        request = self._request
        offered = {"num_envs": request.num_envs, "seed": seed, "device": request.device}
        return call_with_named(self._factory, offered, request.env_kwargs)

    def _first_observations(self, seed: int) -> Any:
        env = self._env
        if self._takes_seed:
            result = env.reset(seed=seed)
        else:  # MotrixLab's envs start through init_state
            result = env.init_state() if hasattr(env, "init_state") else env.reset()
        self._find_mask(result)
        if isinstance(result, tuple) and len(result) == 2 and _is_info(result[1]):
            return result[0]
        is_state = not isinstance(result, Mapping) or _named(result, _REWARDS)
        getter = _named(result, _OBSERVATIONS) if is_state else None
        return getter(result) if getter else result

    def _find_mask(self, result: Any) -> None:
        """It may be on the result, in its info, or on the env."""
        info = result[-1] if type(result) in (tuple, list) else getattr(result, "info", None)
        self.mask = None
        for holder in (result, info, self._env):
            if getter := _named(holder, _MASKS):
                mask = getter(holder)
                self.mask = (mask() if callable(mask) else mask) != 0
                return

    def reset(self, seed: int) -> Any:
        if not self._takes_seed:
            self.close()
            self._env = self._make(seed)
        return self._first_observations(seed)

    def _learn(self, result: Any) -> list[Any]:
        """Getters that give one value per env, and boolean flags; free where that is so already."""

        def column(getter: Getter, is_flag: bool) -> Getter:
            example = getter(result)
            if np.prod(np.shape(example)) != self.num_envs:
                raise ValueError(
                    f"step() must return one reward and end flag per env, not {example!r:.60}"
                )
            if library_of(example) != self.arrays.name or isinstance(example, list):
                return column(lambda result: self.arrays.convert(getter(result)), is_flag)
            if example.ndim != 1:
                return column(lambda result: getter(result).reshape(-1), is_flag)
            if is_flag and "bool" not in str(example.dtype):
                return lambda result: getter(result) != 0
            return getter

        observations, rewards, terminated, truncated = _getters(result)
        assert rewards
        assert terminated
        never = self.arrays.convert(np.zeros(self.num_envs, np.bool_))
        truncations = column(truncated, True) if truncated else lambda result: never
        return [observations, column(rewards, False), column(terminated, True), truncations]

    def step(self, actions: Any) -> Transition:
        result = self._env.step(actions)
        if self.mask is not None:
            self._find_mask(result)
        if self._getters is None:
            self._getters = self._learn(result)
        observations, rewards, terminated, truncated = self._getters
        return observations(result), rewards(result), terminated(result), truncated(result)

    def close(self) -> None:
        if hasattr(self._env, "close"):
            self._env.close()


make = BatchedEnv
