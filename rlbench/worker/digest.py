"""Turns any tree of outputs into a flat list of arrays, and that into one digest."""

from __future__ import annotations

import dataclasses
import enum
import hashlib
import os
import sys
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Leaf(NamedTuple):
    path: str
    kind: str  # a dtype, a Python type, or for a container its structure
    values: NDArray[Any]

    def digest(self) -> str:
        digest = hashlib.sha256(repr((self.path, self.kind, self.values.shape)).encode())
        digest.update(np.ascontiguousarray(self.values).reshape(-1).view(np.uint8).data)
        return digest.hexdigest()


_NOTHING = np.zeros(0, np.uint8)
_SCALAR_TYPES: dict[type, type] = {bool: np.bool_, int: np.int64, float: np.float64}


def digest_of(leaves: Sequence[Leaf]) -> str:
    return hashlib.sha256("".join(leaf.digest() for leaf in leaves).encode()).hexdigest()


def flatten(outputs: Any) -> list[Leaf]:
    """The leaves may share memory with `outputs`: use them before the next run."""
    return list(_leaves(outputs, "outputs"))


def children(node: Any) -> tuple[str, list[tuple[str, Any]]] | None:
    """A container's kind and its labelled contents, in a fixed order. None for a leaf."""
    if isinstance(node, Mapping):
        return "mapping", sorted(((f"[{_key(k)}]", v) for k, v in node.items()), key=_label)
    if dataclasses.is_dataclass(node) and not isinstance(node, type):
        fields = [(f".{f.name}", getattr(node, f.name)) for f in dataclasses.fields(node)]
        return "dataclass", sorted(fields, key=_label)
    if isinstance(node, Sequence) and not isinstance(node, str | bytes | bytearray):
        return "sequence", [(f"[{index}]", item) for index, item in enumerate(node)]
    return None


def _label(child: tuple[str, Any]) -> str:
    return child[0]


def _key(key: Any) -> str:
    return repr(key.item() if isinstance(key, np.generic) else key)


def _text(path: str, kind: str, text: str) -> Leaf:
    return Leaf(path, kind, np.array(f"{text}."))  # NumPy would drop trailing NULs


def _leaves(node: Any, path: str) -> Iterator[Leaf]:
    array = _as_array(node)
    if array is not None:
        kind, values = array
        if values.dtype.hasobject:
            yield from _leaves(values.tolist(), path)
        elif values.dtype.names:  # padding between fields holds arbitrary bytes
            yield from _leaves({name: values[name] for name in values.dtype.names}, path)
        else:
            yield Leaf(path, kind, values)
    elif node is None:
        yield Leaf(path, "None", _NOTHING)
    elif isinstance(node, enum.Enum):
        yield _text(path, "enum", node.name)
    elif isinstance(node, int):
        yield _text(path, "int", str(node))  # too large for int64
    elif isinstance(node, str | os.PathLike):
        yield _text(path, "str", os.fspath(node))
    elif isinstance(node, bytes | bytearray):
        yield Leaf(path, "bytes", np.frombuffer(node, np.uint8))
    elif isinstance(node, Set):
        yield _text(path, "set", " ".join(sorted(digest_of(flatten(item)) for item in node)))
    elif (container := children(node)) is not None:
        kind, contents = container
        yield Leaf(path, f"{kind} of {len(contents)}", _NOTHING)
        for label, child in contents:
            yield from _leaves(child, path + label)
    else:
        raise TypeError(
            f"{path} is a {type(node).__name__}, which cannot be hashed; return arrays, tensors, "
            "scalars, strings, sequences, mappings or dataclasses from run()"
        )


def _as_array(node: Any) -> tuple[str, NDArray[Any]] | None:
    torch, jax = sys.modules.get("torch"), sys.modules.get("jax")
    if type(node) in (list, tuple) and node and type(node[0]) in _SCALAR_TYPES:
        return _scalar_sequence(node)
    if torch and isinstance(node, torch.Tensor):
        tensor = node.detach().cpu().to_dense().resolve_conj().resolve_neg()
        kind = str(tensor.dtype).removeprefix("torch.")
        return kind, (tensor.float() if kind.startswith(("bfloat", "float8")) else tensor).numpy()
    if (
        jax
        and isinstance(node, jax.Array)
        and jax.dtypes.issubdtype(node.dtype, jax.dtypes.prng_key)
    ):
        return str(node.dtype), np.asarray(jax.random.key_data(node))
    if isinstance(node, int) and not -(2**63) <= node < 2**63:
        return None
    if not (isinstance(node, int | float | complex) or hasattr(node, "__array__")):
        return None
    values = np.asarray(node)
    kind = values.dtype.name
    if kind.startswith(("bfloat", "float8")):  # exact in float32, which .npz can store
        return kind, values.astype(np.float32)
    return kind, values if values.dtype.isnative else values.astype(values.dtype.newbyteorder("="))


def _scalar_sequence(items: Sequence[Any]) -> tuple[str, NDArray[Any]] | None:
    """A long list of numbers as one leaf, not one leaf each."""
    first = type(items[0])
    if len(set(map(type, items))) > 1:
        return None
    try:
        return f"sequence of {first.__name__}", np.array(items, _SCALAR_TYPES[first])
    except OverflowError:
        return None
