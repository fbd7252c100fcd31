"""What a backend of your own is written with. See docs/envs.md."""

from rlbench.workloads.arrays import arrays_for
from rlbench.workloads.envs.batched import BatchEnv, PureEnv
from rlbench.workloads.envs.steps.backend import Backend, Request

__all__ = ["Backend", "BatchEnv", "PureEnv", "Request", "arrays_for"]
