"""A batch of observations that single envs write into, one row at a time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from rlbench.workloads.envs.steps.spaces import has_fixed_size

Write = Callable[[int, Any], None]


def rows_for(space: Any, count: int) -> tuple[Any, Write]:
    """The batch, nested as the space is, and the function that writes an env's row."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        is_dict = isinstance(space, spaces.Dict)
        keys = list(space.spaces) if is_dict else list(range(len(space)))
        parts = {key: rows_for(space[key], count) for key in keys}  # type: ignore[index]
        writers = [(key, write) for key, (_, write) in parts.items()]

        def write_each(row: int, value: Any) -> None:
            for key, write in writers:
                write(row, value[key])

        batch = {key: rows for key, (rows, _) in parts.items()}
        return batch if is_dict else tuple(batch.values()), write_each
    rows: Any = (
        np.zeros((count, *space.shape), space.dtype) if has_fixed_size(space) else [None] * count
    )
    return rows, rows.__setitem__


def row_reader(space: Any) -> Callable[[Any, int], Any]:
    """The function that takes one env's action out of a batch."""
    if isinstance(space, spaces.Dict):
        readers = {key: row_reader(inner) for key, inner in space.spaces.items()}
        return lambda batch, row: {key: read(batch[key], row) for key, read in readers.items()}
    if isinstance(space, spaces.Tuple):
        parts = list(map(row_reader, space.spaces))
        return lambda batch, row: tuple(read(x, row) for read, x in zip(parts, batch, strict=True))
    return lambda batch, row: batch[row]
