"""Keeps a run's outputs on disk, and explains how other outputs differ from them."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlbench.model.codes import Obstacle, Outputs
from rlbench.model.observations import Difference
from rlbench.model.specs import Tolerance
from rlbench.worker.digest import LABELS, UNCOVERED, Leaf

FORMAT_VERSION = 1


class KeptLeaf(NamedTuple):
    path: str
    kind: str
    shape: list[int]
    digest: str
    values: NDArray[Any] | None  # None beyond the size cap


def keep(leaves: Sequence[Leaf], cap_bytes: float = float("inf")) -> list[KeptLeaf]:
    """The digest of every leaf, and the values of those that fit under the cap."""
    kept = []
    for leaf in leaves:
        fits = leaf.values.nbytes <= cap_bytes
        cap_bytes -= leaf.values.nbytes if fits else 0
        values = leaf.values if fits else None
        kept.append(KeptLeaf(leaf.path, leaf.kind, list(leaf.values.shape), leaf.digest(), values))
    return kept


def save(path: str, kept: Sequence[KeptLeaf]) -> None:
    """Write kept leaves to a file, with no pickle."""
    # One blob: an .npz member for each of 100,000 small leaves would take minutes.
    index = [[*leaf[:4], None if leaf.values is None else leaf.values.dtype.str] for leaf in kept]
    blob = b"".join(leaf.values.tobytes() for leaf in kept if leaf.values is not None)
    with open(path, "wb") as file:
        np.savez(
            file,
            format_version=FORMAT_VERSION,
            index=np.frombuffer(json.dumps(index).encode(), np.uint8),
            blob=np.frombuffer(blob, np.uint8),
        )


def load(path: str | os.PathLike[str]) -> list[KeptLeaf]:
    """Read the leaves that `save` wrote."""
    with np.load(path, allow_pickle=False) as stored:
        index, blob = json.loads(stored["index"].tobytes()), stored["blob"]
    kept, offset = [], 0
    for name, kind, shape, digest, dtype in index:
        values = None
        if dtype is not None:
            values = np.frombuffer(blob, dtype, int(np.prod(shape)), offset).reshape(shape)
            offset += values.nbytes
        kept.append(KeptLeaf(name, kind, shape, digest, values))
    return kept


def compare(
    expected: Sequence[KeptLeaf], actual: Sequence[KeptLeaf], tolerance: Tolerance | None
) -> Difference:
    """Where two runs' outputs first differ, and the largest error among them."""
    first: Difference | None = None
    too_large = uncovered = None
    errors = []
    for old, new in zip_longest(expected, actual):
        if old and new and any(leaf.kind.startswith(UNCOVERED) for leaf in (old, new)):
            uncovered = uncovered or old.path
            if old[:3] != new[:3]:  # the leaves that follow no longer line up
                break
        elif old is None or new is None or old[:3] != new[:3]:
            first = first or _structural_difference(old, new)
            break
        if old.digest == new.digest:
            continue
        if old.values is None or new.values is None:
            too_large = too_large or old.path
            continue
        allowed = None if old.kind.startswith(LABELS) else tolerance
        wrong, error = _wrong_elements(old.values, new.values, allowed)
        errors += [] if error is None or old.kind.startswith(LABELS) else [error]
        if first is None and wrong.any():
            index = np.unravel_index(int(wrong.argmax()), wrong.shape)
            first = Difference(
                Outputs.DIFFER,
                old.path,
                index=[int(i) for i in index],
                expected=_show(old.values[index]),
                actual=_show(new.values[index]),
                elements=int(wrong.sum()),
                of=int(wrong.size),
            )
    largest = max(errors, default=None)
    if first is not None:
        return replace(first, largest_error=largest)
    if too_large is not None:
        outputs = Outputs.UNVERIFIED if tolerance else Outputs.DIFFER
        return Difference(outputs, too_large, note=Obstacle.TOO_LARGE)
    if uncovered is not None:
        return Difference(Outputs.UNVERIFIED, uncovered, note=Obstacle.UNCOVERED)
    return Difference(Outputs.CLOSE if errors else Outputs.IDENTICAL, largest_error=largest)


def covering_atol(
    expected: Sequence[KeptLeaf], actual: Sequence[KeptLeaf], found: Difference
) -> float | None:
    """A power of ten with room to spare. None if more than floats differs."""
    if not found.largest_error or math.isinf(2 * found.largest_error):
        return None
    atol = float(f"1e{math.ceil(math.log10(2 * found.largest_error))}")
    return (
        atol if compare(expected, actual, Tolerance(atol=atol)).outputs == Outputs.CLOSE else None
    )


def _structural_difference(old: KeptLeaf | None, new: KeptLeaf | None) -> Difference:
    def describe(leaf: KeptLeaf | None) -> str:
        if leaf is None:
            return "nothing"
        shape = "" if leaf.shape in ([], [0]) else f" {tuple(leaf.shape)}"
        return f"{leaf.kind}{shape}"

    path = next(leaf.path for leaf in (old, new) if leaf is not None)
    if old and new and old.path != new.path:
        return Difference(Outputs.DIFFER, path, expected="there", actual=f"replaced by {new.path}")
    return Difference(Outputs.DIFFER, path, expected=describe(old), actual=describe(new))


def _wrong_elements(
    old: NDArray[Any], new: NDArray[Any], tolerance: Tolerance | None
) -> tuple[NDArray[np.bool_], float | None]:
    if old.dtype.kind in "mM":  # as numbers, since NaT differs from itself
        return np.asarray(old.astype(np.int64) != new.astype(np.int64)), None
    if old.dtype.kind not in "biufc":
        return np.asarray(old != new), None
    wide = np.complex128 if old.dtype.kind == "c" else np.float64
    with np.errstate(all="ignore"):
        equal = (old == new) | ((old != old) & (new != new))
        gap = np.abs(old.astype(wide) - new.astype(wide))
        error = float(np.where(equal, 0.0, np.where(np.isnan(gap), np.inf, gap)).max())
    # A tolerance is for rounding. An action or a count that is off by one is wrong.
    if tolerance and old.dtype.kind in "fc":
        close = np.isclose(new, old, tolerance.rtol, tolerance.atol, equal_nan=True)
        return np.asarray(~close), error
    as_bytes = [np.frombuffer(a.tobytes(), np.uint8).reshape(a.size, -1) for a in (old, new)]
    return np.reshape(np.not_equal(*as_bytes).any(axis=1), old.shape), error


def _show(value: Any) -> str:
    return repr(str(value)[:-1][:80]) if isinstance(value, str) else str(value)
