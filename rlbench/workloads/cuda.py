"""The calls that only a GPU can run: launching a kernel, and capturing a graph."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any
from unittest import SkipTest

import numpy as np

# Takes the grid's and a block's size, the addresses of the kernel's arrays, and the step's number.
Launch = Callable[[int, int, Sequence[int], int], None]

KERNEL = "each_env"
OPTIONS = ("--fmad=false",)  # so that a GPU rounds every operation as a CPU does


def require_gpu(what: str, device: str) -> None:
    """Skip the case unless its device is a CUDA GPU."""
    if not device.startswith("cuda"):
        raise SkipTest(f"{what} cannot run on {device}")


def compiled(source: str) -> Launch:
    """It runs on torch's current stream: in order with a policy, and inside a graph."""
    import cupy
    import torch

    kernel = cupy.RawKernel(source, KERNEL, options=OPTIONS)

    @functools.cache
    def stream_at(address: int) -> Any:
        if not hasattr(cupy.cuda.Stream, "from_external"):  # before CuPy 14
            return cupy.cuda.ExternalStream(address)
        # torch's own streams have this method only in its later releases.
        return cupy.cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, address)))

    def launch(blocks: int, threads: int, addresses: Sequence[int], turn: int) -> None:
        with stream_at(torch.cuda.current_stream().cuda_stream):
            kernel((blocks,), (threads,), (*map(np.uint64, addresses), np.uint32(turn)))

    return launch


def captured(work: Callable[[], None]) -> Callable[[], None]:
    """The result repeats its launches on the same addresses, and none of its Python."""
    import torch

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    return graph.replay
