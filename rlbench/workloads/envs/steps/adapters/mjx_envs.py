"""An MJCF model on MJX, as the same env that physics_envs.py makes of it."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from gymnasium.spaces import Box
from mujoco import mjx

from rlbench.workloads.arrays import Array
from rlbench.workloads.envs.batched import PureEnv, Totals, Transition
from rlbench.workloads.envs.physics.engines import control_ranges
from rlbench.workloads.envs.physics.mjcf import read_model
from rlbench.workloads.envs.steps.adapters import physics_envs
from rlbench.workloads.envs.steps.backend import Request

_RESTARTED = ("time", "qpos", "qvel", "act", "qacc_warmstart")


class MjxEnv(PureEnv):
    def __init__(self, request: Request) -> None:
        options, self._file = (
            physics_envs.checked_options(request.env_kwargs),
            read_model(request.env),
        )
        self.frames_per_step, self._time_limit = options["substeps"], options["max_episode_steps"]
        model = mujoco.MjModel.from_xml_path(str(self._file.path))
        try:
            self._model, self._first = mjx.put_model(model), mjx.make_data(model)
        except NotImplementedError as error:
            raise ValueError(f"MJX cannot run {request.env}: {error}") from None
        self._limits = np.array(self._file.limits_for(model.nq))
        low, high = control_ranges(model).astype(np.float32).T
        observations = Box(-np.inf, np.inf, (model.nq + model.nv,))
        super().__init__(request.num_envs, observations, Box(low, high))

    def _starts(self, key: Array) -> Any:
        speed, shape = physics_envs.START_SPEED, (self.num_envs, self._model.nv)
        speeds = jax.random.uniform(key, shape, minval=-speed, maxval=speed)
        return jax.vmap(lambda qvel: self._first.replace(qvel=qvel))(speeds)

    def reset(self, key: Array) -> tuple[Any, Any]:
        key, own = jax.random.split(key)
        data = self._starts(own)
        return (data, jnp.zeros(self.num_envs, jnp.int32), key), jnp.hstack([data.qpos, data.qvel])

    def step(self, state: Any, actions: Any) -> tuple[Any, Transition]:
        data, elapsed, key = state
        advance = jax.vmap(lambda data: mjx.step(self._model, data))
        data = data.replace(ctrl=actions)
        data = jax.lax.fori_loop(0, self.frames_per_step, lambda _, data: advance(data), data)
        # MuJoCo's own bound. A restart would hide a divergence, so the reward keeps it.
        rewards = jnp.where((abs(data.qvel) < mujoco.mjMAXVAL).all(axis=1), 1.0, jnp.nan)
        terminated = (abs(data.qpos[:, : len(self._limits)]) > self._limits).any(axis=1)
        truncated = elapsed + 1 >= self._time_limit
        ended, (key, own) = terminated | truncated, jax.random.split(key)
        starts, pick = self._starts(own), jax.vmap(jnp.where)
        data = data.replace(
            **{name: pick(ended, getattr(starts, name), getattr(data, name)) for name in _RESTARTED}
        )
        transition = jnp.hstack([data.qpos, data.qvel]), rewards, terminated, truncated
        return (data, jnp.where(ended, 0, elapsed + 1), key), transition

    def verify(self, totals: Totals) -> None:
        physics_envs.require_finite(totals.rewards)

    def files(self) -> list[str]:
        return self._file.files
