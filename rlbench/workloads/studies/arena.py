"""Rows that are appended during a run, in memory that is kept for the next one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from rlbench.workloads.arrays import Array, aligned_zeros

Columns = Mapping[str, tuple[tuple[int, ...], Any]]  # by name, a row's shape and its dtype


class Arena:
    def __init__(self, columns: Columns) -> None:
        self.columns = {n: aligned_zeros((0, *shape), kind) for n, (shape, kind) in columns.items()}
        self.size = self._capacity = 0

    def clear(self) -> None:
        """Forget the rows and keep the memory."""
        self.size = 0

    def extend(self, count: int) -> slice:
        """The place of `count` more rows. Growing replaces the arrays in `columns`."""
        rows = slice(self.size, self.size + count)
        if rows.stop > self._capacity:
            self._capacity = 2 * rows.stop
            for name, old in self.columns.items():
                self.columns[name] = aligned_zeros((self._capacity, *old.shape[1:]), old.dtype)
                self.columns[name][: self.size] = old[: self.size]
        self.size = rows.stop
        return rows

    def __getitem__(self, name: str) -> Array:
        return self.columns[name][: self.size]

    def gather(self, source: Mapping[str, Array], rows: Array) -> dict[str, Array]:
        """Become these rows of `source`."""
        self.clear()
        self.extend(len(rows))
        # With the default mode, NumPy would copy through a buffer.
        return {n: np.take(source[n], rows, 0, self[n], mode="clip") for n in self.columns}
