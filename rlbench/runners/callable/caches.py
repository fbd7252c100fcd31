"""The `functools` caches of a workload's own functions."""

from __future__ import annotations

import functools
import gc
from typing import Any

from rlbench.worker.places import PACKAGE, is_library, is_stdlib, is_within

_CACHED = type(functools.cache(print))


def own_caches() -> list[tuple[str, Any]]:
    """Return the user's cached functions, each with a name that is the same in every process."""
    found = []
    for cached in (each for each in gc.get_objects() if type(each) is _CACHED):
        code = getattr(cached.__wrapped__, "__code__", None)
        file = code.co_filename if code else PACKAGE
        if not (is_library(file) or is_stdlib(file) or is_within(file, PACKAGE)):
            found.append((f"{cached.__module__}.{cached.__qualname__}", cached))
    return found


def cache_sizes() -> dict[str, int]:
    """Return how many answers each cached function remembers."""
    return {name: cached.cache_info().currsize for name, cached in own_caches()}
