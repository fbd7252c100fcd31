"""Sine and cosine in plain float32 arithmetic, which compilers can vectorise and fuse.

Taylor series; the error is below 2e-7 over each function's stated range.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

_f = np.float32
_S3, _S5, _S7, _S9, _S11 = (_f((-1) ** k / math.factorial(2 * k + 1)) for k in range(1, 6))
_C0, _C2, _C4, _C6, _C8, _C10, _C12 = (_f((-1) ** k / math.factorial(2 * k)) for k in range(7))
_HALF, _TWO = _f(0.5), _f(2)
_INVERSE_PI, _INVERSE_TWO_PI = _f(1 / math.pi), _f(0.5 / math.pi)
# π in two parts. The first has so few bits that its multiples are exact.
_PI_HIGH, _PI_LOW = _f(3.140625), _f(math.pi - 3.140625)


def small_sincos(x: Any) -> tuple[Any, Any]:
    """For |x| up to 0.3."""
    x2 = x * x
    return x + x * x2 * (_S3 + x2 * _S5), _C0 + x2 * (_C2 + x2 * (_C4 + x2 * _C6))


def sincos(rint: Any, x: Any) -> tuple[Any, Any]:
    """For |x| up to 1,000."""
    half_turns = rint(x * _INVERSE_PI)
    x = x - half_turns * _PI_HIGH - half_turns * _PI_LOW
    sign = _C0 - _TWO * abs(half_turns - _TWO * rint(half_turns * _HALF))
    x2 = x * x
    sin = x + x * x2 * (_S3 + x2 * (_S5 + x2 * (_S7 + x2 * (_S9 + x2 * _S11))))
    cos = _C0 + x2 * (_C2 + x2 * (_C4 + x2 * (_C6 + x2 * (_C8 + x2 * (_C10 + x2 * _C12)))))
    return sign * sin, sign * cos


def wrap(rint: Any, x: Any) -> Any:
    """The same angle within ±π."""
    half_turns = _TWO * rint(x * _INVERSE_TWO_PI)
    return x - half_turns * _PI_HIGH - half_turns * _PI_LOW
