"""Stand-ins for rlbench/workloads/cuda.py: kernels built for the CPU, and graphs."""

import ctypes
import functools
import subprocess
import tempfile

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from rlbench.workloads import cuda
from rlbench.workloads.envs.steps.shipped_backends import Cupy

GRID = """
#include <math.h>
#define __global__
static struct {{ unsigned x; }} blockIdx, blockDim, threadIdx;
struct Address {{ void* at; template <class T> operator T*() {{ return (T*)at; }} }};
{source}
extern "C" void launch(unsigned blocks, unsigned threads, Address* arrays, unsigned turn) {{
    blockDim.x = threads;
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++)
        for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++) {kernel}({arrays}turn);
}}
"""
_capturing = []


@functools.cache
def compiled(source):
    arrays = "".join(f"arrays[{index}], " for index in range(source.count("__restrict__")))
    text = GRID.format(source=source, kernel=cuda.KERNEL, arrays=arrays)
    with tempfile.NamedTemporaryFile(suffix=".so") as file:
        build = [
            "g++",
            "-O0",
            "-ffp-contract=off",
            "-shared",
            "-fPIC",
            "-xc++",
            "-",
            "-o",
            file.name,
        ]
        subprocess.run(build, input=text, text=True, check=True)
        function = ctypes.CDLL(file.name).launch

    def launch(blocks, threads, addresses, turn):
        addresses = (ctypes.c_void_p * len(addresses))(*addresses)
        call = functools.partial(function, blocks, threads, addresses, turn)
        call()
        for graph in _capturing:
            graph.calls.append(call)

    return launch


class Graph(TorchDispatchMode):
    """As a CUDA graph does, it repeats operations on the same memory, and none of their Python."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        if operation is torch.ops.aten._local_scalar_dense.default:
            raise RuntimeError("operation not permitted when stream is capturing")
        call = functools.partial(operation, *arguments, **keywords or {})
        results = call()

        def again():
            for old, new in zip(tree_leaves(results), tree_leaves(call()), strict=True):
                if old.data_ptr() != new.data_ptr():
                    old.copy_(new)

        if not operation.is_view:
            self.calls.append(again)
        return results

    def replay(self):
        for call in self.calls:
            call()


def captured(work):
    _capturing.append(graph := Graph())
    try:
        with graph:
            work()
    finally:
        _capturing.pop()
    return graph.replay


def install(monkeypatch):
    monkeypatch.setattr(cuda, "compiled", compiled)
    monkeypatch.setattr(cuda, "captured", captured)
    monkeypatch.setattr(cuda, "require_gpu", lambda what, device: None)
    monkeypatch.setattr(Cupy, "devices", ("cpu",))
