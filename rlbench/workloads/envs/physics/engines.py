"""The engines, behind one interface. They solve differently: never expect equal trajectories."""

from __future__ import annotations

import contextlib
from typing import Any, Protocol

import numpy as np

from rlbench.workloads.arrays import Array


class Engine(Protocol):
    control_ranges: Array  # a row of low and high per actuator; infinite without a limit
    positions: Array  # a row per env
    velocities: Array

    def start(self) -> None:
        """Forget all that earlier steps left in the solver."""

    def restart(self, envs: Array, velocities: Array) -> None:
        """Put the envs marked True in the model's first pose."""

    def step(self, controls: Array) -> None: ...

    def close(self) -> None: ...


def control_ranges(model: Any) -> Array:
    """Of MuJoCo's model."""
    limited = model.actuator_ctrllimited.astype(bool)[:, None]
    return np.where(limited, model.actuator_ctrlrange, [-np.inf, np.inf])


class Mujoco:
    def __init__(self, path: str, num_envs: int, substeps: int, threads: int) -> None:
        import mujoco
        from mujoco.rollout import Rollout

        # With no handler, a warning would go to a MUJOCO_LOG.TXT in the user's project.
        self._warnings: list[str] = []
        self._listen = mujoco.set_mju_user_warning
        self._listen(self._warnings.append)
        model, full = mujoco.MjModel.from_xml_path(path), mujoco.mjtState.mjSTATE_FULLPHYSICS
        self._pool = Rollout(nthread=threads if threads > 1 else 0)
        self._models, self._substeps = [model] * num_envs, substeps
        self._workspaces = [mujoco.MjData(model) for _ in range(threads)]
        self._first = np.empty(mujoco.mj_stateSize(model, full))
        mujoco.mj_getState(model, self._workspaces[0], self._first, full)
        self._state = np.tile(self._first, (num_envs, 1))  # time, positions, velocities, the rest
        self._controls = np.empty((num_envs, substeps, model.nu))
        self._path = np.empty((num_envs, substeps, len(self._first)))
        self._sensors = np.empty((num_envs, substeps, model.nsensordata))
        self.positions = self._state[:, 1 : 1 + model.nq]
        self.velocities = self._state[:, 1 + model.nq : 1 + model.nq + model.nv]
        self.control_ranges = control_ranges(model)

    def start(self) -> None:
        self._listen(self._warnings.append)  # a process has one handler
        self._warnings.clear()

    def restart(self, envs: Array, velocities: Array) -> None:
        self._state[envs] = self._first
        self.velocities[envs] = velocities

    def step(self, controls: Array) -> None:
        self._controls[:] = controls[:, None]
        self._pool.rollout(
            self._models,
            self._workspaces,
            self._state,
            self._controls,
            skip_checks=True,
            nstep=self._substeps,
            state=self._path,
            sensordata=self._sensors,
        )
        if self._warnings:  # after any, rollout skips the remaining sub-steps
            raise ValueError(f"MuJoCo gave up on a step: {self._warnings[0]}")
        self._state[:] = self._path[:, -1]

    def close(self) -> None:
        self._pool.close()


class Motrix:
    def __init__(self, path: str, num_envs: int, substeps: int, threads: int) -> None:
        import motrixsim

        with contextlib.suppress(RuntimeError):  # a process has one pool
            motrixsim.init_thread_pool(threads)
        self._model, self._substeps = motrixsim.load_model(path), substeps
        self._new_data = lambda: motrixsim.SceneData(self._model, batch=(num_envs,))
        self._first = self._model.compute_init_dof_pos()
        self.control_ranges = np.asarray(self._model.actuator_ctrl_limits).reshape(2, -1).T
        self.start()

    def _read(self) -> None:
        self.positions, self.velocities = self._data.dof_pos, self._data.dof_vel

    def start(self) -> None:
        self._data = self._new_data()
        self._read()

    def restart(self, envs: Array, velocities: Array) -> None:
        self._data[envs].reset(self._model, self._first, velocities)
        self._read()

    def step(self, controls: Array) -> None:
        if controls.size:
            self._data.actuator_ctrls = np.ascontiguousarray(controls, np.float32)
        self._model.step_n(self._data, self._substeps)
        self._read()

    def close(self) -> None:
        pass
