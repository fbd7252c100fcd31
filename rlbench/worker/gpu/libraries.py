"""What a workload's libraries are set to do on a GPU, and whether they looked for one."""

from __future__ import annotations

import importlib.util
import os
import sys
from types import FrameType
from typing import Any

from rlbench.processes import tree
from rlbench.worker.arrivals import when_imported
from rlbench.worker.tracking.interpose import unwatched

_JAX_PLUGINS = ("jax_cuda12_plugin", "jax_cuda13_plugin")


class GpuWish:
    def __init__(self) -> None:
        self._asked_torch = False
        when_imported("torch", self._listen)

    def _listen(self, torch: Any) -> None:
        # is_available() and device_count() both call this. torch.compile must recognise those two.
        is_compiled = torch.cuda._is_compiled

        def listening() -> bool:
            self._asked_torch |= _calling_package(sys._getframe(1)) not in ("torch", "rlbench")
            return is_compiled()

        torch.cuda._is_compiled = listening

    def was_seen(self) -> bool:
        """Whether the code shows signs that it would have used a GPU."""
        with unwatched():
            if "jax" in sys.modules and any(map(importlib.util.find_spec, _JAX_PLUGINS)):
                return True  # it takes the GPU without being told to
            if "torch" in sys.modules:  # which loads the driver for questions of its own
                return self._asked_torch
            return "/libcuda.so" in tree.read_proc(os.getpid(), "maps")


def _calling_package(frame: FrameType) -> str:
    """The package of the first caller outside torch's device modules."""
    while frame.f_back and frame.f_globals.get("__name__") in ("torch.cuda", "torch.accelerator"):
        frame = frame.f_back
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def numerics() -> dict[str, bool]:
    """Read the numerical settings of the libraries that are loaded, as they are now."""
    found: dict[str, bool] = {}
    may_use_tf32 = os.environ.get("NVIDIA_TF32_OVERRIDE") != "0"
    if torch := sys.modules.get("torch"):
        cudnn = torch.backends.cudnn
        found |= {
            "torch_tf32": may_use_tf32 and _allows_tf32(torch.backends.cuda.matmul),
            "torch_deterministic": torch.are_deterministic_algorithms_enabled(),
            "cudnn_tf32": may_use_tf32 and _allows_tf32(getattr(cudnn, "conv", cudnn)),
            "cudnn_deterministic": cudnn.deterministic,
            "cudnn_benchmark": cudnn.benchmark,
        }
    if jax := sys.modules.get("jax"):
        is_exact = jax.config.jax_default_matmul_precision in ("highest", "float32", "F32_F32_F32")
        flags = os.environ.get("XLA_FLAGS", "").replace("=true", "").split()
        orderly = {"--xla_gpu_deterministic_ops", "--xla_gpu_exclude_nondeterministic_ops"}
        found |= {
            "jax_tf32": may_use_tf32 and not is_exact,
            "jax_deterministic": not orderly.isdisjoint(flags),
        }
    return found


def _allows_tf32(backend: Any) -> bool:
    """torch 2.9 brought another setting. Once that is used, reading the old one raises."""
    if hasattr(backend, "fp32_precision"):
        return backend.fp32_precision == "tf32"
    return backend.allow_tf32
