"""The settings with which libraries trade exactness for speed on a GPU."""

from __future__ import annotations

import os
import sys
from typing import Any


def numerics() -> dict[str, bool]:
    """Of the libraries that are loaded, as they are now."""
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
