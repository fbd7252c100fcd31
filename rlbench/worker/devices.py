"""Checks that a device is there, waits for it, and reads its name and memory.

Nothing is imported here: the libraries are those that the workload loaded.
"""

from __future__ import annotations

import ctypes
import functools
import os
import sys
import time
from collections.abc import Callable
from typing import Any

from rlbench.worker.digest import children

_EMPTY_QUEUE_SECONDS = 1e-4  # for a trivial computation to come back from a device


class UnavailableError(Exception):
    """This machine lacks what the case asks for."""


def _cuda_device_count() -> int | None:
    """None where only the library can tell (ROCm also goes by the name `cuda`)."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None if os.path.exists("/dev/kfd") else 0
    count = ctypes.c_int(0)
    failed = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    return 0 if failed else count.value


class Device:
    def __init__(self, name: str) -> None:
        self.name = name
        self.kind, _, index = name.partition(":")
        self.index = int(index or 0)
        self._outputs_tell = False  # whether awaiting the outputs awaits all of a run's work
        self._fence: Callable[[], Any] | None = None
        self._drops_results = False

    def require_hardware(self) -> None:
        """Before any import, so that a machine without the device skips the case at once."""
        if self.kind == "mps" and sys.platform != "darwin":
            raise UnavailableError("no mps device here: it needs macOS")
        count = _cuda_device_count() if self.kind == "cuda" else None
        if count is not None and self.index >= count:
            raise UnavailableError(f"no {self.name} device here: found {count} CUDA devices")

    def select(self) -> None:
        """Make this the default device of the loaded libraries, if one of them can drive it."""
        torch, jax = sys.modules.get("torch"), sys.modules.get("jax")
        if self.kind == "cpu" or not (torch or jax):
            return
        if self._in_torch() and torch and self.kind == "cuda":
            torch.cuda.set_device(self.index)
        if (device := self._in_jax()) is not None and jax:
            jax.config.update("jax_default_device", device)
        if not self._in_torch() and device is None:
            builds = " and ".join(f"{m.__name__} {m.__version__}" for m in (torch, jax) if m)
            raise UnavailableError(f"{builds} cannot use {self.name} here")

    def _in_torch(self) -> bool:
        torch = sys.modules.get("torch")
        if torch is None or self.kind == "cpu":
            return False
        if self.kind == "mps":
            return torch.backends.mps.is_available()
        return torch.cuda.is_available() and self.index < torch.cuda.device_count()

    def _in_jax(self) -> Any:
        if "jax" not in sys.modules or self.kind != "cuda":
            return None
        try:
            return sys.modules["jax"].devices("gpu")[self.index]
        except (RuntimeError, IndexError):
            return None

    def require_use(self) -> None:
        """A run that never touched the device must not be filed under its name."""
        if self.kind != "cpu" and not self.peak_bytes():
            raise RuntimeError(
                f"the case asks for {self.name}, but neither torch nor JAX allocated anything "
                "there; take `device` in the constructor and place the work on it"
            )

    def _torch_synchronize(self) -> Callable[[], None] | None:
        if not self._in_torch():
            return None
        torch, index = sys.modules["torch"], self.index
        return (
            torch.mps.synchronize if self.kind == "mps" else lambda: torch.cuda.synchronize(index)
        )

    def drain(self, outputs: Any = None) -> None:
        """Wait for all work in flight, whether or not a run returned it."""
        if synchronize := self._torch_synchronize():
            synchronize()
        for array in _live_jax_arrays():
            array.block_until_ready()
        if self._fence and self._drops_results:
            self._fence().block_until_ready()

    def compile_fence(self) -> None:
        """JAX works in order, so a trivial computation also waits for those that nobody holds."""
        if jax := sys.modules.get("jax"):
            self._fence = functools.partial(jax.jit(lambda x: x + 1), jax.device_put(0))
            self._fence().block_until_ready()

    def learn(self, outputs: Any) -> None:
        """Awaiting every live JAX array costs 1 µs each, so prefer a run's own outputs."""
        self._outputs_tell = "jax" in sys.modules and bool(_jax_arrays(outputs))

    def waiter(self) -> Callable[[Any], None] | None:
        """What to call on a run's outputs before the clock stops; None if nothing can lag."""
        synchronize = self._torch_synchronize()
        if "jax" not in sys.modules:
            return synchronize and (lambda outputs: synchronize())
        if not self._outputs_tell:
            return self.drain

        def wait(outputs: Any) -> None:
            if synchronize:
                synchronize()
            for array in _jax_arrays(outputs):
                array.block_until_ready()

        return wait

    def await_result(self, result: Any) -> None:
        """Wait for what one call returned; for everything, if that holds no JAX array."""
        arrays = _jax_arrays(result) if "jax" in sys.modules and not self._in_torch() else []
        for array in arrays:
            array.block_until_ready()
        if not arrays:
            self.drain()

    def left_work_behind(self) -> bool:
        """Whether JAX is still busy after the outputs were awaited. If so, always await all."""
        if self._outputs_tell and not all(array.is_ready() for array in _live_jax_arrays()):
            self._outputs_tell = False
            return True
        if self._fence and not self._drops_results and not (fence := self._fence()).is_ready():
            start = time.perf_counter()
            fence.block_until_ready()
            if time.perf_counter() - start > _EMPTY_QUEUE_SECONDS:
                self._outputs_tell, self._drops_results = False, True
                return True
        return False

    def model(self) -> str | None:
        if self._in_torch():
            cuda = sys.modules["torch"].cuda
            return "Apple GPU (mps)" if self.kind == "mps" else cuda.get_device_name(self.index)
        device = self._in_jax()
        return None if device is None else device.device_kind

    def peak_bytes(self) -> int | None:
        if self.kind == "cpu":
            return None
        peak = 0
        if self._in_torch():
            torch = sys.modules["torch"]
            if self.kind == "mps":  # keeps no peak; its pool does not shrink unless asked to
                peak += torch.mps.driver_allocated_memory()
            else:
                peak += torch.cuda.max_memory_allocated(self.index)
        if (device := self._in_jax()) is not None:
            peak += (device.memory_stats() or {}).get("peak_bytes_in_use", 0)
        return peak


def _live_jax_arrays() -> list[Any]:
    jax = sys.modules.get("jax")
    return [array for array in jax.live_arrays() if not array.is_deleted()] if jax else []


def _jax_arrays(tree: Any) -> list[Any]:
    """Also looks inside plain dataclasses, which `jax.block_until_ready` takes for leaves."""
    jax, found = sys.modules["jax"], []
    for leaf in jax.tree_util.tree_leaves(tree):
        if isinstance(leaf, jax.Array):
            found.append(leaf)
        elif (container := children(leaf)) is not None:
            found += _jax_arrays([child for _, child in container.contents])
    return found
