"""Notices a workload on the CPU that would have used the GPU, had it not been hidden."""

from __future__ import annotations

import importlib.util
import os
import sys
from types import FrameType
from typing import Any

from rlbench.processes import tree
from rlbench.worker.arrivals import when_imported
from rlbench.worker.following.interpose import unwatched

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
