"""Compiles a numba kernel that comes in a serial and a parallel version."""

from __future__ import annotations

from collections.abc import Callable

import numba


def compile_kernel(kernel: Callable[..., None], parallel: bool) -> Callable[..., None]:
    kernel.__qualname__ += f"_{parallel}"  # numba's cache key leaves its options out
    return numba.njit(kernel, cache=True, parallel=parallel, error_model="numpy")
