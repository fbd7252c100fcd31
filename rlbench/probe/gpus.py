"""Waits for the GPUs that a process used, and reports which they were and its memory on them."""

from __future__ import annotations

import contextlib
import json
import os
import posix
import sys
from typing import Any, NamedTuple

from rlbench.probe import state
from rlbench.worker.tracking.interpose import unwatched

SUFFIX = ".gpus"


class GpuReport(NamedTuple):
    waited_seconds: float  # for the kernels that were still queued
    peak_bytes: dict[int, int]  # by the GPU's number among those that the process sees


def wait_and_report() -> None:
    """Call it at the script's end or at its cut. It starts no GPU that was not in use."""
    start, peaks = state.clock(), _peaks_of_torch()
    waited = state.clock() - start
    for number, size in _peaks_of_jax().items():
        peaks[number] = peaks.get(number, 0) + size
    if peaks:
        path = os.path.join(state.settings.folder, str(os.getpid()))
        with unwatched():
            with open(path, "w") as file:
                json.dump(GpuReport(waited, peaks), file)
            posix.replace(path, path + SUFFIX)


def _peaks_of_torch() -> dict[int, int]:
    """A GPU on which torch never reserved memory has run none of its kernels."""
    cuda: Any = getattr(sys.modules.get("torch"), "cuda", None)
    peaks = {}
    with contextlib.suppress(Exception):  # a GPU that has failed is the script's to report
        for number in range(cuda.device_count() if cuda.is_initialized() else 0):
            if cuda.max_memory_reserved(number):
                cuda.synchronize(number)
                peaks[number] = cuda.max_memory_allocated(number)
    return peaks


def _peaks_of_jax() -> dict[int, int]:
    """jax_runtime.py waits for JAX's devices."""
    bridge: Any = sys.modules.get("jax._src.xla_bridge")
    peaks = {}
    with contextlib.suppress(Exception):
        for device in bridge.local_devices() if bridge.backends_are_initialized() else ():
            if device.platform == "gpu" and (size := device.memory_stats()["peak_bytes_in_use"]):
                peaks[device.local_hardware_id] = size
    return peaks
