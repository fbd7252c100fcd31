"""Turns any tree of outputs into a flat list of arrays, and that into one digest."""

from __future__ import annotations

import collections
import dataclasses
import datetime
import decimal
import enum
import fractions
import functools
import hashlib
import os
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlbench.worker.output_types import Composite, Labels, library_value


class Leaf(NamedTuple):
    """One array among a run's outputs, and the path that leads to it."""

    path: str
    kind: str  # a dtype, a Python type, or for a container its structure
    values: NDArray[Any]

    def digest(self) -> str:
        """A hash of its place, type, shape and values."""
        digest = hashlib.sha256(repr((self.path, self.kind, self.values.shape)).encode())
        digest.update(np.ascontiguousarray(self.values).reshape(-1).view(np.uint8).data)
        return digest.hexdigest()


UNCOVERED = "uncovered "  # starts the kind of a value whose content we cannot read in full
LABELS = "labels of "  # starts the kind of values that no tolerance applies to

_NOTHING = np.zeros(0, np.uint8)
_SCALAR_TYPES: dict[type, type] = {bool: np.bool_, int: np.int64, float: np.float64}
_PLAIN_KEYS = (str, bytes, int, float, bool, type(None))
_PLAIN_CONTAINERS = (dict, list, tuple, collections.OrderedDict)
_TOLD_BY_THEIR_REPR = (
    *(datetime.date, datetime.time, datetime.timedelta),
    *(decimal.Decimal, fractions.Fraction, uuid.UUID),
)
_COLD_READ_SECONDS = 1e-4  # any container may take this long to open with cold caches


def digest_of(leaves: Sequence[Leaf]) -> str:
    """One SHA-256 for all of a run's outputs."""
    return hashlib.sha256("".join(leaf.digest() for leaf in leaves).encode()).hexdigest()


def flatten(outputs: Any) -> list[Leaf]:
    """A tree of outputs as a flat list of arrays, each with its path."""
    return DigestedOutputs(outputs).leaves


class DigestedOutputs:
    """A run's outputs. The leaves may share memory with them: use those before the next run."""

    def __init__(self, outputs: Any, clock: Callable[[], float] = time.perf_counter) -> None:
        self._clock = clock
        self.lazy_seconds = 0.0  # in containers that compute their items when asked for them
        self.leaves = list(self._leaves(outputs, "outputs"))
        found = (leaf for leaf in self.leaves if leaf.kind.startswith(UNCOVERED))
        self.uncovered = next((f"{e.path} ({e.kind.removeprefix(UNCOVERED)})" for e in found), None)
        # No digest is better than one that is the same for different outputs.
        self.digest = None if outputs is None or self.uncovered else digest_of(self.leaves)

    def _leaves(self, node: Any, path: str) -> Iterator[Leaf]:
        found = self._opened(node)
        if isinstance(found, Composite):
            yield Leaf(path, found.kind, _NOTHING)
            for label, child in found.contents:
                yield from self._leaves(child, path + label)
        elif isinstance(found, Labels):
            for leaf in self._leaves(found.values, path):
                is_known = not leaf.kind.startswith(UNCOVERED)
                yield leaf._replace(kind=LABELS + leaf.kind) if is_known else leaf
        else:
            yield Leaf(path, *found)
        for name, value in _attributes(node):
            yield from self._leaves(value, f"{path}.{name}")

    def _opened(self, node: Any) -> Composite | Labels | tuple[str, NDArray[Any]]:
        if isinstance(node, Labels):
            return node
        if isinstance(node, enum.Enum):
            return Composite("enum", [(".name", node.name), (".value", Labels(node.value))])
        if found := library_value(node) or _scalars(node):
            return found
        if isinstance(node, Set):
            return _members(node)
        start = self._clock()
        container = children(node)
        if container and type(node) not in _PLAIN_CONTAINERS:
            cold = _COLD_READ_SECONDS + 2e-6 * len(container.contents)
            self.lazy_seconds += max(self._clock() - start - cold, 0.0)
        return container or _uncovered(node)


def children(node: Any) -> Composite | None:
    """A container's contents, in a fixed order. None for anything else."""
    if isinstance(node, Mapping):
        if not all(map(_is_covered, node)):
            return None
        items = [(f"[{_key(key)}]", value) for key, value in node.items()]
        if isinstance(node, collections.OrderedDict):  # its order is part of its value
            return Composite(f"ordered mapping of {len(items)}", items)
        return Composite(f"mapping of {len(items)}", sorted(items, key=_label))
    if dataclasses.is_dataclass(node) and not isinstance(node, type):
        fields = [(f".{f.name}", getattr(node, f.name)) for f in dataclasses.fields(node)]
        return Composite(f"dataclass of {len(fields)}", sorted(fields, key=_label))
    if isinstance(node, Sequence) and not isinstance(node, str | bytes | bytearray):
        # A struct sequence, such as torch.max returns, has its names in __match_args__ alone.
        names = getattr(node, "_fields", None) or getattr(node, "__match_args__", ())
        if isinstance(node, tuple) and names and len(names) == len(node):
            named = [(f".{name}", item) for name, item in zip(names, node, strict=True)]
            return Composite(f"named tuple of {len(named)}", named)
        items = [(f"[{index}]", item) for index, item in enumerate(node)]
        return Composite(f"sequence of {len(items)}", items)
    return None


def _label(child: tuple[str, Any]) -> str:
    return child[0]


def _is_plain(key: Any) -> bool:
    return type(key) in _PLAIN_KEYS or (type(key) is tuple and all(map(_is_plain, key)))


def _is_covered(key: Any) -> bool:
    return _is_plain(key) or not DigestedOutputs(key).uncovered


def _key(key: Any) -> str:
    """The repr of other types may leave something out, or hold an address."""
    key = key.item() if isinstance(key, np.generic) else key
    return repr(key) if _is_plain(key) else f"key {digest_of(flatten(key))[:16]}"


def _attributes(node: Any) -> list[tuple[str, Any]]:
    """The public ones that a subclass added to a container, a number or a string."""
    kind = type(node)
    is_data = isinstance(node, Mapping | Sequence | Set | int | float | np.ndarray)
    is_standard = kind.__module__.partition(".")[0] in ("builtins", "collections", "numpy")
    if (
        is_standard
        or isinstance(node, enum.Enum)
        or not (is_data or dataclasses.is_dataclass(node))
    ):
        return []
    read = set(getattr(node, "__dataclass_fields__", ()))
    if isinstance(node, collections.UserDict | collections.UserList):
        read.add("data")
    return [
        (name, value)
        for name, value in sorted(getattr(node, "__dict__", {}).items())
        if not (name.startswith("_") or name in read)
        if not (isinstance(node, Mapping) and name in node)
        if not isinstance(getattr(kind, name, None), functools.cached_property)
    ]


def _text(kind: str, text: str) -> tuple[str, NDArray[Any]]:
    return kind, np.array(f"{text}.")  # NumPy would drop trailing NULs


def _uncovered(node: Any) -> tuple[str, NDArray[Any]]:
    return UNCOVERED + type(node).__qualname__, _NOTHING


def _members(node: Set[Any]) -> tuple[str, NDArray[Any]]:
    if not all(map(_is_covered, node)):
        return _uncovered(node)
    return _text("set", " ".join(sorted(digest_of(flatten(item)) for item in node)))


def _scalars(node: Any) -> tuple[str, NDArray[Any]] | None:
    """A single value, or a list of numbers as one leaf rather than one each."""
    if node is None:
        return "None", _NOTHING
    if isinstance(node, int) and not -(2**63) <= node < 2**63:
        return _text("int", str(node))
    if isinstance(node, int | float | complex):
        values = np.asarray(node)
        return values.dtype.name, values
    if isinstance(node, str | os.PathLike):
        return _text("str" if isinstance(node, str) else "path", os.fsdecode(node))
    if isinstance(node, bytes | bytearray):
        return "bytes", np.frombuffer(node, np.uint8)
    if isinstance(node, _TOLD_BY_THEIR_REPR):
        return _text("value", repr(node))
    first = type(node[0]) if type(node) in (list, tuple) and node else None
    if first in _SCALAR_TYPES and len(set(map(type, node))) == 1:
        try:
            return f"sequence of {first.__name__}", np.array(node, _SCALAR_TYPES[first])
        except OverflowError:
            return None
    return None
