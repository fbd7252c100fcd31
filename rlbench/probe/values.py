"""Actions and rewards as numbers, whatever holds them."""

from __future__ import annotations

import dataclasses
import enum
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

_ARRAY = struct.Struct("<4sII")  # its dtype, rows and columns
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


def packed(arrays: Sequence[Any]) -> bytes:
    """Encode arrays of two dimensions. It is no pickle: the reader may have another NumPy."""
    heads = (_ARRAY.pack(array.dtype.str.encode(), *array.shape) for array in arrays)
    return b"".join([part for array in arrays for part in (next(heads), array.tobytes())])


def unpacked(payload: bytes) -> Iterator[Any]:
    """The arrays that a record's payload holds."""
    at = 0
    while at < len(payload):
        dtype, rows, columns = _ARRAY.unpack_from(payload, at)
        at += _ARRAY.size
        array = np.frombuffer(payload, dtype.rstrip(b"\0").decode(), rows * columns, at)
        at += array.nbytes
        yield array.reshape(rows, columns)
