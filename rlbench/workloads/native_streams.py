"""`streams.Stream` for numba. A holder is a record with a `stream` field."""

from __future__ import annotations

from typing import Any

import numba

from rlbench.workloads.arrays import Array
from rlbench.workloads.streams import MODULUS, MULTIPLIER

# For code that allocates nothing: it then counts no references either.
compiled = numba.njit(cache=True, error_model="numpy", _nrt=False)
inlined = numba.njit(cache=True, error_model="numpy", _nrt=False, forceinline=True)


@compiled
def uniform(holder: Any) -> float:
    holder.stream = holder.stream * MULTIPLIER % MODULUS
    return holder.stream / MODULUS


@compiled
def below(holder: Any, limit: int) -> int:
    return int(uniform(holder) * limit)


@compiled
def shuffle(holder: Any, items: Array, count: int) -> None:
    for last in range(count - 1, 0, -1):
        other = below(holder, last + 1)
        items[last], items[other] = items[other], items[last]
