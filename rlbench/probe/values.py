"""Actions and rewards as numbers, whatever holds them."""

from __future__ import annotations

import dataclasses
import enum
import functools
import struct
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

# An ARRAY_STEP's payload has the dtype and size of one action and of one reward, and then rows.
LAYOUT = struct.Struct("=cIcI")
_SINGLE_HEAD = struct.Struct(f"{LAYOUT.format}Ib")  # with the place and the end of its only row
NUMBERS = frozenset([int, float, bool, *(np.dtype(code).type for code in "?bhilqBHILQefd")])


class TracedError(Exception):
    """JAX is tracing the env, so no transition takes place."""


def as_array(value: Any) -> Any:
    """Any library's array as NumPy's. One that JAX is tracing raises TracedError."""
    if type(value) is np.ndarray:
        return value
    if type(value).__name__.endswith("Tracer"):
        raise TracedError
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = value.float() if "bfloat" in str(value.dtype) else value  # NumPy has none
    return np.asarray(value)


def fields_of(value: Any) -> Mapping[Any, Any] | None:
    """The named parts of a mapping, a named tuple or a dataclass."""
    if isinstance(value, Mapping):
        return value
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return value._asdict()
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return None


def mapped(change: Callable[[Any], Any], value: Any) -> Any:
    """The value with each of its arrays changed, in plain dicts, lists and tuples."""
    if isinstance(value, Mapping):
        return {key: mapped(change, item) for key, item in value.items()}
    if isinstance(value, (tuple, list)):
        items = [mapped(change, item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return change(value) if hasattr(value, "shape") else value


def copied(value: Any) -> Any:
    """Copy a value into NumPy's arrays, since an env may change its action in place."""
    if type(value) is np.ndarray:
        return value.copy()
    return mapped(lambda array: as_array(array).copy(), value)


def rows_of(value: Any) -> int | None:
    """The length of an array, or of the first in a mapping. It never waits for a device."""
    if isinstance(value, Mapping):
        return rows_of(next(iter(value.values()), None))
    shape: Any = (len(value),) if isinstance(value, list) else getattr(value, "shape", ())
    return int(shape[0]) if len(shape) else None


def is_set(flag: Any) -> bool:
    """An env with several agents has a flag for each."""
    if type(flag) in NUMBERS:
        return bool(flag)
    if isinstance(flag, Mapping):
        return bool(flag.get("__all__", all(flag.values())))
    return bool(as_array(flag).all())


def flags_by_env(flag: Any, count: int) -> Any:
    """Whether it is set for all agents of each env in a batch."""
    if type(flag) in NUMBERS:
        return np.full(count, bool(flag))
    return by_env(flag, count).all(axis=1)


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping):
        for key in sorted(value, key=str):
            yield from _leaves(value[key])
    elif isinstance(value, (tuple, list)):
        for item in value:
            yield from _leaves(item)
    elif isinstance(value, str):
        yield np.array([*map(ord, value), -1])
    elif isinstance(value, enum.Enum):
        yield from _leaves(value.value)
    elif value is not None:
        yield _numeric(value)


def _numeric(value: Any) -> Any:
    array = as_array(value)
    if array.dtype.kind not in "biuf":
        raise TypeError(array.dtype)
    return array


def flat(value: Any) -> bytes:
    """Encode numbers as doubles, so that the same numbers in another type are the same."""
    if type(value) is np.ndarray:
        return _numeric(value).astype(np.float64).tobytes()
    return b"".join([leaf.astype(np.float64).tobytes() for leaf in _leaves(value)])


def by_env(value: Any, count: int) -> Any:
    """A copy of a batch's values, with a row for each env."""
    if isinstance(value, Mapping):
        parts = [by_env(value[key], count) for key in sorted(value, key=str)]
    elif isinstance(value, tuple) and all(np.shape(part)[:1] == (count,) for part in value):
        parts = [by_env(part, count) for part in value]
    else:
        return np.array(_numeric(value)).reshape(count, -1)
    return np.concatenate(parts, axis=1)


@functools.lru_cache(256)
def row_type(layout: bytes) -> Any:
    """Return the dtype of a payload's rows. It is no pickle: the reader may have another NumPy."""
    action, actions, reward, rewards = LAYOUT.unpack(layout)
    values = [("action", action.decode(), (actions,)), ("reward", reward.decode(), (rewards,))]
    return np.dtype([("place", "u4"), ("end", "i1"), *values])


def single_payload(action: Any, reward: Any, end: int) -> bytes:
    """Encode the step of one env."""
    action, reward = flat(action), flat(reward)
    return (
        _SINGLE_HEAD.pack(b"d", len(action) // 8, b"d", len(reward) // 8, 0, end) + action + reward
    )


def batch_payload(places: Any, ends: Any, actions: Any, rewards: Any) -> bytes:
    """Encode the step of a batch. The actions and the rewards have two dimensions."""
    codes = actions.dtype.char.encode(), rewards.dtype.char.encode()
    layout = LAYOUT.pack(codes[0], actions.shape[1], codes[1], rewards.shape[1])
    rows = np.empty(len(ends), row_type(layout))
    rows["place"], rows["end"], rows["action"], rows["reward"] = places, ends, actions, rewards
    return layout + rows.tobytes()
