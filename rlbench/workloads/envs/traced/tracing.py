"""An `xp` namespace whose arithmetic writes lines of C."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np

from rlbench.workloads.cuda import KERNEL
from rlbench.workloads.envs.classic import polynomials

_C_TYPES = {
    "float32": "float",
    "int64": "long long",
    "int32": "int",
    "int8": "signed char",
    "bool": "bool",
}


def _in_c(value: Any) -> str:
    if isinstance(value, Value):
        return value.name
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, np.uint32):
        return f"{value}u"
    if isinstance(value, int):
        return f"({value})"
    return f"({np.float32(value):.9e}f)"  # nine digits name any float32 exactly


def _traced(template: str) -> Callable[..., Value]:
    def call(*parts: Any) -> Value:
        body = next(part.body for part in parts if isinstance(part, Value))
        return body.let(template, *parts)

    return call


def _operator(sign: str) -> tuple[Callable[..., Value], Callable[..., Value]]:
    """With a Value on its left, and on its right."""
    return _traced(f"{{0}} {sign} {{1}}"), _traced(f"{{1}} {sign} {{0}}")


class Value:
    """A number of one env."""

    __array_ufunc__ = None  # so that a NumPy constant on the left leaves the operation to us

    def __init__(self, body: Body, name: str) -> None:
        self.body, self.name = body, name

    def __bool__(self) -> NoReturn:
        raise TypeError("an equation cannot branch on an env's value; use xp.where")

    __add__, __radd__ = _operator("+")
    __sub__, __rsub__ = _operator("-")
    __mul__, __rmul__ = _operator("*")
    __truediv__, __rtruediv__ = _operator("/")
    __and__, __rand__ = _operator("&")
    __or__, __ror__ = _operator("|")
    __xor__, __rxor__ = _operator("^")
    __rshift__, __rrshift__ = _operator(">>")
    __lt__, __gt__ = _operator("<")
    __le__, __ge__ = _operator("<=")
    __neg__, __abs__ = _traced("-{}"), _traced("fabsf({})")


_rint = _traced("rintf({})")
# Polynomials, since each maths library rounds a sine in its own way.
_sincos = partial(polynomials.sincos, _rint)
XP = SimpleNamespace(
    sin=lambda x: _sincos(x)[0],
    cos=lambda x: _sincos(x)[1],
    sincos=_sincos,
    small_sincos=polynomials.small_sincos,
    wrap=partial(polynomials.wrap, _rint),
    sqrt=_traced("sqrtf({})"),
    where=_traced("{} ? {} : {}"),
    clip=_traced("{0} < {1} ? {1} : {0} > {2} ? {2} : {0}"),
    equal=_traced("{} == {}"),
    float32=_traced("(float){}"),
    uint32=_traced("(unsigned){}"),
)


class Body:
    """What the thread of one env does."""

    def __init__(self, num_envs: int) -> None:
        self.num_envs = num_envs
        self.env, self.turn = Value(self, "env"), Value(self, "turn")
        self.arrays: list[str] = []  # the names of those that it uses, in its parameters' order
        self._lines: list[str] = []
        self._written: set[str] = set()

    def let(self, template: str, *parts: Any) -> Value:
        """Add a line that names a C expression, and return its value."""
        value = Value(self, f"v{len(self._lines)}")
        self._lines.append(f"const auto {value.name} = {template.format(*map(_in_c, parts))};")
        return value

    def _element(self, array: str, index: Value | int) -> str:
        if array not in self.arrays:
            self.arrays.append(array)
        return f"{array}[{_in_c(index)}]"

    def load(self, array: str, index: Value | int) -> Value:
        """Read an element of an array."""
        return self.let(self._element(array, index))

    def store(self, array: str, index: Value, value: Any) -> None:
        """Write an element of an array."""
        self._written.add(array)
        self._lines.append(f"{self._element(array, index)} = {_in_c(value)};")

    def add(self, array: str, index: Value, value: Any, only_if: Any = True) -> None:
        """Add to an element of an array where the condition holds."""
        self._written.add(array)
        self._lines.append(
            f"if ({_in_c(only_if)}) {self._element(array, index)} += {_in_c(value)};"
        )

    def in_row(self, row: int) -> Value:
        """Envs are an array's last dimension, so neighbouring threads read neighbouring bytes."""
        return self.env + row * self.num_envs

    def source(self, dtypes: dict[str, str]) -> str:
        """The kernel in C, for arrays of these types."""
        parameters = "".join(
            f"{'' if name in self._written else 'const '}{_C_TYPES[dtypes[name]]}* "
            f"__restrict__ {name}, "
            for name in self.arrays
        )
        lines = [
            "const long long env = (long long)blockIdx.x * blockDim.x + threadIdx.x;",
            f"if (env >= {self.num_envs}) return;",
            *self._lines,
        ]
        head = f'extern "C" __global__ void {KERNEL}({parameters}unsigned turn) {{'
        return "\n    ".join([head, *lines]) + "\n}\n"
