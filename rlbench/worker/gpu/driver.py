"""The CUDA driver's own library, on which every other one rests.

CUDA is unusable in a child that is forked after `cuInit`. So only the workload starts the driver in
a worker, and what we need to know before that comes from this file, run as a helper process.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import json
import subprocess
import sys
from collections.abc import Iterator
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint, c_ulonglong, c_void_p
from typing import Any, NamedTuple

# The arguments of each function, as cuda.h declares them. All return a status.
SIGNATURES: dict[str, list[Any]] = {
    "cuInit": [c_uint],
    "cuGetErrorName": [c_int, POINTER(c_char_p)],
    "cuDeviceGetCount": [POINTER(c_int)],
    "cuDeviceGet": [POINTER(c_int), c_int],
    "cuDeviceGetName": [c_char_p, c_int, c_int],
    "cuDeviceGetPCIBusId": [c_char_p, c_int, c_int],
    "cuDevicePrimaryCtxGetState": [c_int, POINTER(c_uint), POINTER(c_int)],
    "cuDevicePrimaryCtxRetain": [POINTER(c_void_p), c_int],
    "cuDevicePrimaryCtxRelease_v2": [c_int],
    "cuCtxGetCurrent": [POINTER(c_void_p)],
    "cuCtxGetDevice": [POINTER(c_int)],
    "cuCtxPushCurrent_v2": [c_void_p],
    "cuCtxPopCurrent_v2": [POINTER(c_void_p)],
    "cuCtxSynchronize": [],
    "cuMemGetInfo_v2": [POINTER(c_size_t), POINTER(c_size_t)],
    "cuMemcpyDtoH_v2": [c_void_p, c_ulonglong, c_size_t],
}


@functools.cache
def cuda_driver() -> Driver | None:
    """None on a machine without one."""
    try:
        return Driver(ctypes.CDLL("libcuda.so.1"))
    except OSError:
        return None


class Gpu(NamedTuple):
    """What the helper process has seen of one GPU."""

    model: str
    bus_id: str
    free_bytes: int | None


def visible_gpus(with_memory_of: int | None = None) -> list[Gpu]:
    """List the GPUs. Reading free memory takes a context, so that is done for one at most."""
    if not cuda_driver():
        return []
    helper = [sys.executable, "-I", "-S", __file__, json.dumps(with_memory_of)]
    answer = subprocess.run(helper, capture_output=True, text=True)
    if answer.returncode:
        raise RuntimeError(answer.stderr.strip().rpartition("\n")[2])
    return [Gpu(*each) for each in json.loads(answer.stdout)]


class Driver:
    """GPUs are named by their index among those that this process may see."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library
        self._contexts: dict[int, int] = {}  # the primary ones that some library has started
        self._count = 0

    @property
    def count(self) -> int:
        """The number of GPUs is 0 until something in this process has started the driver."""
        if not self._count and not self._library.cuDeviceGetCount(byref(found := c_int())):
            self._count = found.value
        return self._count

    def survey(self, with_memory_of: int | None) -> list[Gpu]:
        """Start the driver, and describe each GPU. NVML finds one by its bus id."""
        self._library.cuInit(0)
        return [
            Gpu(
                self._text("cuDeviceGetName", index),
                self._text("cuDeviceGetPCIBusId", index),
                self.free_bytes(index) if index == with_memory_of else None,
            )
            for index in range(self.count)
        ]

    def _call(self, name: str, *arguments: Any) -> None:
        function = getattr(self._library, name)
        if function.argtypes is None:
            function.argtypes = SIGNATURES[name]
        if (status := function(*arguments)) and name != "cuGetErrorName":
            error = c_char_p(b"error %d" % status)
            self._call("cuGetErrorName", status, byref(error))
            raise RuntimeError(f"{name} failed with {(error.value or b'an error').decode()}")

    def _value(self, name: str, kind: Any, *arguments: Any) -> Any:
        """Of a function that returns it through its first argument."""
        result = kind()
        self._call(name, byref(result), *arguments)
        return result.value

    def _handle(self, index: int) -> int:
        return self._value("cuDeviceGet", c_int, index)

    def _text(self, name: str, index: int) -> str:
        text = ctypes.create_string_buffer(256)
        self._call(name, text, len(text), self._handle(index))
        return text.value.decode()

    @contextlib.contextmanager
    def _entered(self, context: int) -> Iterator[None]:
        self._call("cuCtxPushCurrent_v2", context)
        try:
            yield
        finally:
            self._value("cuCtxPopCurrent_v2", c_void_p)

    @contextlib.contextmanager
    def _on(self, index: int) -> Iterator[None]:
        """A context that this has to start ends with it, and is not taken for the workload's."""
        gpu = self._handle(index)
        context = self._value("cuDevicePrimaryCtxRetain", c_void_p, gpu)
        try:
            with self._entered(context):
                yield
        finally:
            self._call("cuDevicePrimaryCtxRelease_v2", gpu)

    def find_contexts(self) -> None:
        """Note the GPUs that this process has begun to use."""
        for index in set(range(self.count)) - self._contexts.keys():
            gpu, is_active = self._handle(index), c_int()
            self._call("cuDevicePrimaryCtxGetState", gpu, byref(c_uint()), byref(is_active))
            if is_active.value:
                self._contexts[index] = self._value("cuDevicePrimaryCtxRetain", c_void_p, gpu)

    def has_context(self, index: int) -> bool:
        """Whether this process uses the GPU."""
        self.find_contexts()
        if index in self._contexts or not self.count:
            return index in self._contexts
        has_its_own = self._value("cuCtxGetCurrent", c_void_p)  # as PyCUDA makes one
        return bool(has_its_own) and self._value("cuCtxGetDevice", c_int) == self._handle(index)

    def wait(self) -> None:
        """For every stream of this thread's context, and of those that have been found."""
        if not self.count:
            return
        if current := self._value("cuCtxGetCurrent", c_void_p):
            self._call("cuCtxSynchronize")
        for context in self._contexts.values():
            if context != current:
                with self._entered(context):
                    self._call("cuCtxSynchronize")

    def free_bytes(self, index: int) -> int:
        """The GPU's free memory, which other processes affect too."""
        with self._on(index):
            return self._value("cuMemGetInfo_v2", c_size_t, byref(c_size_t()))

    def read(self, address: int, size: int) -> bytearray:
        """Addresses are unique across GPUs, so any context can copy from any of them."""
        self.find_contexts()
        self.wait()
        copy, has_one = bytearray(size), self._value("cuCtxGetCurrent", c_void_p)
        with contextlib.nullcontext() if has_one else self._on(next(iter(self._contexts), 0)):
            self._call("cuMemcpyDtoH_v2", (ctypes.c_char * size).from_buffer(copy), address, size)
        return copy


if __name__ == "__main__" and (driver := cuda_driver()):
    print(json.dumps(driver.survey(json.loads(sys.argv[1]))))
