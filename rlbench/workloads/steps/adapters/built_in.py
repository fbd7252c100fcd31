"""The classic-control tasks on NumPy, torch, JAX and numba."""

from __future__ import annotations

from rlbench.workloads.classic.registry import configured_task
from rlbench.workloads.envs import BatchEnv, PureEnv
from rlbench.workloads.steps.adapters import Request


def make(request: Request) -> BatchEnv | PureEnv:
    task, count = configured_task(request.env, request.env_kwargs), request.num_envs
    if request.backend == "torch":
        from rlbench.workloads.classic.torch_env import TorchEnv

        return TorchEnv(task, count, request.device, bool(request.compile))
    if request.backend == "jax":
        from rlbench.workloads.classic.jax_env import JaxEnv

        return JaxEnv(task, count)
    if request.backend == "numba":
        from rlbench.workloads.classic.numba_env import NumbaEnv

        return NumbaEnv(task, count, request.threads)
    from rlbench.workloads.classic.numpy_env import NumpyEnv

    return NumpyEnv(task, count)
