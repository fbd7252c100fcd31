"""Gymnasium's vector envs: sync, async, or an env's own vector entry point."""

from __future__ import annotations

import contextlib
import importlib
import inspect
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from rlbench.workloads.arrays import arrays_for
from rlbench.workloads.envs.batched import BatchEnv, Transition
from rlbench.workloads.envs.steps.adapters import Request
from rlbench.workloads.parameters import call_with_named, import_named

# Packages that register their ids only when imported.
_NAMESPACES = {"ALE": "ale_py"}


def resets_next_step(env: Any) -> bool | None:
    """What a vector env says of itself; None if it does not say."""
    metadata = getattr(env, "metadata", None)
    mode = metadata.get("autoreset_mode") if isinstance(metadata, dict) else None
    name = str(getattr(mode, "value", mode))
    if name == "Disabled":
        raise ValueError("the env has autoreset disabled; `steps` needs one that resets itself")
    return None if mode is None else name == "NextStep"


def is_registered(env: str) -> bool:
    module, _, name = env.rpartition(":")
    if module:
        import_named(env)
    elif package := _NAMESPACES.get(name.partition("/")[0]):
        importlib.import_module(package)
    return name in gymnasium.registry


def _single(env: str, env_kwargs: dict[str, Any]) -> Any:
    """Also runs in the processes of an async env, which have imported nothing yet."""
    if not is_registered(env) and ":" in env and callable(factory := import_named(env)):
        return factory(**env_kwargs)
    return gymnasium.make(env, **env_kwargs)


def _vectorise(request: Request) -> Any:
    env, options, count = request.env, request.env_kwargs, request.num_envs
    mode, name = request.vectorization, env.rpartition(":")[2]
    if is_registered(env):
        spec = gymnasium.registry[name]
        if mode == "vector_entry_point" or (mode is None and spec.vector_entry_point):
            if not spec.vector_entry_point:
                raise ValueError(
                    f"{env} has no vector_entry_point; use vectorization sync or async"
                )
            return gymnasium.make_vec(name, count, "vector_entry_point", **options)
    elif ":" in env and callable(factory := import_named(env)):
        if "num_envs" in inspect.signature(factory).parameters:
            return call_with_named(factory, {"num_envs": count}, options)
        if mode == "vector_entry_point":
            raise ValueError(f"{env} takes no num_envs; use vectorization sync or async")
    makers = [partial(_single, env, options)] * count
    # Forking a process in which JAX or torch has started threads hangs now and then.
    return AsyncVectorEnv(makers, context="spawn") if mode == "async" else SyncVectorEnv(makers)


class GymnasiumEnv(BatchEnv):
    def __init__(self, request: Request) -> None:
        self._env: VectorEnv[Any, Any, Any] = _vectorise(request)
        env, kinds = self._env, {SyncVectorEnv: "sync", AsyncVectorEnv: "async"}
        spaces = env.single_observation_space, env.single_action_space
        super().__init__(arrays_for("numpy"), env.num_envs, *spaces)
        self.vectorization = kinds.get(type(env), "vector_entry_point")
        said = resets_next_step(env)
        self.resets_next_step = int(gymnasium.__version__[0]) >= 1 if said is None else said
        with contextlib.suppress(KeyError):
            registered = gymnasium.registry[request.env.rpartition(":")[2]].kwargs
            skip = {**registered, **request.env_kwargs}["frameskip"]
            self.frames_per_step = skip if isinstance(skip, int) else 1

    def reset(self, seed: int) -> Any:
        observations, info = self._env.reset(seed=seed)
        has_mask = (
            isinstance(self.action_space, gymnasium.spaces.Discrete) and "action_mask" in info
        )
        self.mask = np.asarray(info["action_mask"], np.bool_) if has_mask else None
        return observations

    def step(self, actions: Any) -> Transition:
        observations, reward, terminated, truncated, info = self._env.step(actions)
        if self.mask is not None:
            self.mask = legal_or_any(info["action_mask"])
        return observations, reward, terminated, truncated

    def close(self) -> None:
        self._env.close()


def legal_or_any(mask: Any) -> Any:
    """A finished episode may have no legal action; the call that resets it ignores the choice."""
    mask = np.asarray(mask, np.bool_)
    return mask | ~mask.any(axis=1, keepdims=True)


make = GymnasiumEnv
