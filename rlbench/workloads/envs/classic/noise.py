"""A counter-based generator for resets: no state, so any env can be reset on any thread."""

from __future__ import annotations

from typing import Any

import numpy as np

_u = np.uint32
FIRST_FACTOR, SECOND_FACTOR, WEYL = _u(0x85EBCA6B), _u(0xC2B2AE35), _u(0x9E3779B9)
_8, _13, _16 = _u(8), _u(13), _u(16)
_UNIT = np.float32(2.0**-24)


def first_counter(seed: int) -> int:
    """The reset and each step add one to it."""
    return int(np.random.SeedSequence(seed).generate_state(1)[0])


def mix(uint32: Any, x: Any) -> Any:
    """MurmurHash3's finaliser. `uint32` narrows again, since numba widens every product."""
    x = uint32(uint32(x ^ (x >> _16)) * FIRST_FACTOR)
    x = uint32(uint32(x ^ (x >> _13)) * SECOND_FACTOR)
    return uint32(x ^ (x >> _16))


def uniform(uint32: Any, float32: Any, key: Any, index: Any) -> Any:
    """A number in [0, 1) for each index, under one step's mixed key."""
    return float32(mix(uint32, uint32(key ^ uint32(uint32(index) * WEYL))) >> _8) * _UNIT
