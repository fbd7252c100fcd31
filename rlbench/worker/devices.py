"""Checks that a device is there, waits for it, and reads its name and memory.

Nothing is imported here: the libraries are those that the workload loaded. On CUDA, the driver
answers for all the others.
"""

from __future__ import annotations

import functools
import os
import sys
import time
from collections.abc import Callable
from typing import Any

from rlbench.processes import tree
from rlbench.worker.arrivals import when_imported
from rlbench.worker.digest import children
from rlbench.worker.gpu.driver import cuda_driver, visible_gpus
from rlbench.worker.tracking.interpose import unwatched

_EMPTY_QUEUE_SECONDS = 1e-4  # for a trivial computation to come back from a device
_WITH_CUDA = {"torch": "a CUDA build of torch", "jax": "jax[cuda12] or jax[cuda13]"}


class UnavailableError(Exception):
    """This machine lacks what the case asks for."""


class Device:
    """The CPU or GPU that a case runs on."""

    def __init__(self, name: str, watches_memory: bool = False) -> None:
        """A warm-up may watch the memory, since it has the GPU to itself."""
        self.name = name
        self.kind, _, index = name.partition(":")
        self.index = int(index or 0)
        self._driver = cuda_driver() if self.kind == "cuda" else None
        with unwatched():
            memory_of = self.index if watches_memory else None
            self._gpus = visible_gpus(memory_of) if self._driver else []
        self._gpu = self._gpus[self.index] if self.index < len(self._gpus) else None
        self._outputs_tell = False  # whether awaiting the outputs awaits all of a run's work
        self._fence: Callable[[], Any] | None = None
        self._drops_results = False
        self._taken_bytes = 0

    def require_hardware(self) -> None:
        """Before any import, so that a machine without the device skips the case at once."""
        if self.kind == "mps" and sys.platform != "darwin":
            raise UnavailableError("no mps device here: it needs macOS")
        # ROCm also goes by the name `cuda`, and only its library can count those.
        is_rocm = not self._driver and os.path.exists("/dev/kfd")
        if self.kind == "cuda" and not (self._gpu or is_rocm):
            count = len(self._gpus)
            raise UnavailableError(f"no {self.name} device here: found {count} CUDA devices")

    def bus_id(self) -> str | None:
        """The GPU's PCI address, or None if there is no such GPU."""
        return self._gpu.bus_id if self._gpu else None

    def select(self) -> None:
        """Make this the default GPU of each library, before it can place anything on GPU 0."""
        if self.index:
            when_imported("torch", self._select_in_torch)
            when_imported("jax", self._select_in_jax)
            when_imported("cupy", lambda cupy: cupy.cuda.Device(self.index).use())

    def _select_in_torch(self, torch: Any) -> None:
        if self._in_torch():
            torch.cuda.set_device(self.index)

    def _select_in_jax(self, jax: Any) -> None:
        jax.config.update("jax_default_device", self._in_jax())

    def _in_torch(self) -> bool:
        torch = sys.modules.get("torch")
        if torch is None or self.kind == "cpu":
            return False
        if self.kind == "mps":
            return torch.backends.mps.is_available()
        return torch.cuda.is_available() and self.index < torch.cuda.device_count()

    def _torch_has_started(self) -> bool:
        """Asking torch more than this would start CUDA, which the workload's forks cannot use."""
        is_on_cuda = self.kind == "cuda" and "torch" in sys.modules
        if is_on_cuda and not sys.modules["torch"].cuda.is_initialized():
            return False
        return self._in_torch()

    def _in_jax(self) -> Any:
        if "jax" not in sys.modules or self.kind != "cuda":
            return None
        try:
            return sys.modules["jax"].devices("gpu")[self.index]
        except (RuntimeError, IndexError):
            return None

    def _was_used(self) -> bool:
        if self.kind == "cpu" or self._allocator_peak():
            return True
        if not self._has_context():
            return any(map(tree.uses_a_gpu, tree.descendants_of(os.getpid())))
        self.read_memory()
        # With torch or JAX, our own questions start a context, so only its memory tells.
        is_ours = self._in_torch() or self._in_jax() is not None
        return self._taken_bytes > 0 or not is_ours

    def _has_context(self) -> bool:
        return bool(self._driver and self._driver.has_context(self.index))

    def require_able_libraries(self) -> None:
        """After an error, or where nothing reached the device: a CPU-only build explains either."""
        if self._was_used() or "cupy" in sys.modules:
            return
        is_able = {"torch": self._in_torch(), "jax": self._in_jax() is not None}
        for name, package in _WITH_CUDA.items():
            if name in sys.modules and not is_able[name] and not any(is_able.values()):
                advice = f"; install {package}" if self.kind == "cuda" else ""
                version = sys.modules[name].__version__
                raise UnavailableError(f"{name} {version} cannot use {self.name} here{advice}")

    def require_use(self) -> None:
        """A run that never touched the device must not be filed under its name."""
        self.require_able_libraries()
        if not self._was_used():
            raise RuntimeError(
                f"the case asks for {self.name}, but nothing was placed there; take `device` in "
                "the constructor and place the work on it"
            )

    def _queue_waits(self) -> list[Callable[[], None]]:
        """They come after JAX's own wait, since it may not have handed its work over yet."""
        waits = [self._driver.wait] if self._driver else []
        if self._torch_has_started():
            torch = sys.modules["torch"]
            on_cuda = functools.partial(torch.cuda.synchronize, self.index)
            waits.insert(0, torch.mps.synchronize if self.kind == "mps" else on_cuda)
        return waits

    def drain(self, outputs: Any = None) -> None:
        """Wait for all work in flight, whether or not a run returned it."""
        for array in _live_jax_arrays():
            array.block_until_ready()
        if self._fence and self._drops_results:
            self._fence().block_until_ready()
        if self._driver:
            self._driver.find_contexts()
        for wait in self._queue_waits():
            wait()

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
        queue_waits, has_jax = self._queue_waits(), "jax" in sys.modules
        if has_jax and not self._outputs_tell:
            return self.drain

        def wait(outputs: Any) -> None:
            for array in _jax_arrays(outputs) if has_jax else ():
                array.block_until_ready()
            for queue_wait in queue_waits:
                queue_wait()

        return wait if has_jax or queue_waits else None

    def await_result(self, result: Any) -> None:
        """Wait for what one call returned; for everything, if that holds no JAX array."""
        arrays = _jax_arrays(result) if "jax" in sys.modules and self.kind == "cpu" else []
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
        """The name of the hardware."""
        if self._gpu:
            return self._gpu.model
        if self._in_torch():
            cuda = sys.modules["torch"].cuda
            return "Apple GPU (mps)" if self.kind == "mps" else cuda.get_device_name(self.index)
        device = self._in_jax()
        return None if device is None else device.device_kind

    def read_memory(self) -> None:
        """Note how much of the GPU's memory has been taken since the start."""
        free_at_first = self._gpu.free_bytes if self._gpu else None
        if self._driver and free_at_first is not None and self._has_context():
            taken = free_at_first - self._driver.free_bytes(self.index)
            self._taken_bytes = max(self._taken_bytes, taken)

    def peak_bytes(self) -> int | None:
        """The most device memory used: by the allocator's count, or else the GPU's."""
        return None if self.kind == "cpu" else self._allocator_peak() or self._taken_bytes

    def _allocator_peak(self) -> int:
        peak = 0
        if self._torch_has_started():
            torch = sys.modules["torch"]
            if self.kind == "mps":  # keeps no peak; its pool does not shrink unless asked to
                peak += torch.mps.driver_allocated_memory()
            else:
                peak += torch.cuda.max_memory_allocated(self.index)
        if (device := self._in_jax()) is not None:
            peak += (device.memory_stats() or {}).get("peak_bytes_in_use", 0)
        if (cupy := sys.modules.get("cupy")) and self._has_context():
            peak += cupy.get_default_memory_pool().total_bytes()  # nor does this one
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
