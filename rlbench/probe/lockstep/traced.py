"""The points of lockstep inside JAX's programs, where the host can put other values in place."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from rlbench.probe import jax_runtime
from rlbench.probe.lockstep import actions


def through_the_host(change: Callable[..., Any], values: list[Any], *others: Any) -> list[Any]:
    """Replace arrays by `change(device, values, *others)`. Each `vmap` adds an axis in front.

    The callback is a pure one, since JAX allows no other in a batched loop or branch. The calls
    of one env or tensor still come in order, as each depends on the result of the last.
    """
    jax = sys.modules["jax"]

    def on_the_host(*arrays: Any) -> Any:
        device, *rest = jax.tree.map(np.asarray, arrays)
        return change(int(device.min()), *rest)

    @jax.custom_jvp
    def replaced(values: list[Any], rest: Any) -> list[Any]:
        shapes = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in values]
        operands = rest[0], values, *rest[1:]
        return jax.pure_callback(on_the_host, shapes, *operands, vmap_method="broadcast_all")

    # A script may differentiate through its env or its update.
    replaced.defjvp(lambda primals, tangents: (replaced(*primals), tangents[0]))
    rest = jax.tree.map(jax.numpy.asarray, (jax_runtime.device_number(), *others))
    return replaced(list(map(jax.numpy.asarray, values)), rest)


def with_the_leaders_action(key: str, action: Any, given: Any, named: Any) -> tuple[Any, Any]:
    """Return the arguments of a traced env's step, with the action that it is to take."""
    jax = sys.modules["jax"]
    leaves, structure = jax.tree.flatten(action)
    if not leaves:
        return given, named
    # Random actions depend on nothing, so the env's state keeps the calls in order.
    states = [jax_runtime.some_number_of(each) for each in (*given, *named.values())]
    change = functools.partial(_action_on_the_host, key)
    theirs = jax.tree.unflatten(structure, through_the_host(change, leaves, states))
    return actions.with_argument(given, named, action, theirs)


def _action_on_the_host(key: str, device: int, leaves: list[Any], states: Any) -> list[Any]:
    return actions.in_step(f"{key}-{device}", leaves)
