"""The `xp` namespace for numba: one env's float32 scalars, with no call that stops vectorising."""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.cpython.unsafe.tuple import tuple_setitem
from numba.extending import intrinsic, register_jitable

from rlbench.workloads.classic import acrobot, mountain_car, noise, polynomials

# No error on division by zero, since its branch would keep the loop scalar.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "_nrt": False}
inlined = register_jitable(forceinline=True, **_OPTIONS)
separate = register_jitable(**_OPTIONS)
# Use it through this module: named directly, its random id would enter a kernel's cache key.
with_item = tuple_setitem


@intrinsic
def vectorise_freely(typing_context: Any) -> Any:
    """Promise that the calling function's arrays do not overlap, and ask for the widest vectors."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function = builder.function
        for argument in function.args:
            if isinstance(argument.type, ir.PointerType):
                argument.add_attribute("noalias")
        function.attributes.add("noinline")
        # llvmlite knows no string attributes, but prints whatever its set holds.
        set.add(function.attributes, '"prefer-vector-width"="512"')
        return context.get_dummy_value()

    return types.none(), generate


for _function in (
    *(polynomials.sincos, polynomials.wrap, noise.mix, noise.uniform),
    *(acrobot.accelerations, acrobot.moved, mountain_car.drive),
):
    inlined(_function)

small_sincos = inlined(polynomials.small_sincos)


@inlined
def sincos(x: Any) -> tuple[Any, Any]:
    return polynomials.sincos(np.rint, x)


@inlined
def sin(x: Any) -> Any:
    return sincos(x)[0]


@inlined
def cos(x: Any) -> Any:
    return sincos(x)[1]


@inlined
def wrap(x: Any) -> Any:
    return polynomials.wrap(np.rint, x)


@inlined
def where(condition: Any, yes: Any, no: Any) -> Any:
    return yes if condition else no


@inlined
def clip(x: Any, low: Any, high: Any) -> Any:
    return where(x < low, low, where(x > high, high, x))
