"""Makes a policy's actions obey a mask, in any of the three array libraries."""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from gymnasium.spaces import Space

from rlbench.workloads.arrays import Array, Arrays, tree_leaves, tree_map
from rlbench.workloads.envs.steps import spaces
from rlbench.workloads.envs.steps.masks import has_choices


def _sizes(leaves: list[spaces.Range]) -> list[int]:
    return [int(size) for leaf in leaves for size in np.ravel(leaf.high - leaf.low + 1)]


def _choosing(ranges: Any) -> list[spaces.Range]:
    """A Box of whole numbers is a choice only in a space that has no other, as in EnvPool."""
    leaves = tree_leaves(ranges)
    declared = [leaf for leaf in leaves if leaf.is_a_choice]
    return declared or [leaf for leaf in leaves if leaf.dtype.kind in "iu"]


def flag_count(space: Space[Any]) -> int:
    """Of a mask with a flag for each choice."""
    return sum(_sizes(_choosing(spaces.ranges_of(space)))) if has_choices(space) else 0


class Choices:
    """A mask has each whole number's choices in a row, or one flag for each combination of them."""

    def __init__(self, arrays: Arrays, space: Space[Any], mask: Array) -> None:
        self._arrays, self._ranges = arrays, spaces.ranges_of(space)
        self._leaves = _choosing(self._ranges)
        self._sizes = _sizes(self._leaves)
        self._lows = [int(low) for leaf in self._leaves for low in np.ravel(leaf.low)]
        flags = math.prod(mask.shape[1:])
        self._is_joint = flags != sum(self._sizes)
        if self._is_joint and flags != math.prod(self._sizes):
            raise ValueError(
                f"the env's legal mask has the shape {tuple(mask.shape[1:])}, which does not fit "
                f"{space}; it needs a flag for each choice, or for each combination of choices"
            )
        ends = [0, flags] if self._is_joint else accumulate(self._sizes, initial=0)
        self.groups = [slice(*pair) for pair in pairwise(ends)]
        self._strides = [math.prod(self._sizes[index + 1 :]) for index in range(len(self._sizes))]
        self._counting = arrays.convert(np.arange(flags, dtype=np.int32))

    def _nth_legal(self, flags: Array, unit: Array) -> Array:
        """The one a share `unit` of the way through a row's legal ones, or else the first."""
        legal_so_far = self._arrays.cast(flags, np.float32).cumsum(1)
        return (legal_so_far <= (unit * legal_so_far[:, -1])[:, None]).sum(1) % flags.shape[1]

    def drawn(self, actions: Any, mask: Array, units: Array) -> Any:
        """With each choice replaced by a legal one. `units` has a column for each group."""
        flat = mask.reshape(len(mask), -1)
        picks = [self._nth_legal(flat[:, g], units[:, i]) for i, g in enumerate(self.groups)]
        return self._with(actions, picks)

    def corrected(self, actions: Any, mask: Array, unit_of: Callable[[Array], Any]) -> Any:
        """Legal choices stay. `unit_of` is given how far through its range an illegal one lies."""
        flat, cast, picks = mask.reshape(len(mask), -1), self._arrays.cast, []
        for group, wanted in zip(self.groups, self._indices(actions), strict=True):
            flags, size = flat[:, group], group.stop - group.start
            is_legal = (flags & (self._counting[:size] == wanted[:, None])).any(1)
            other = self._nth_legal(flags, unit_of(cast(wanted, np.float32) / size))
            picks.append(self._arrays.module.where(is_legal, wanted, other))
        return self._with(actions, picks)

    def _by_leaf(self, actions: Any) -> dict[spaces.Range, Array]:
        return dict(zip(tree_leaves(self._ranges), tree_leaves(actions), strict=True))

    def _indices(self, actions: Any) -> list[Array]:
        given = self._by_leaf(actions)
        tables = (
            self._arrays.cast(given[leaf], np.int32).reshape(-1, leaf.size) for leaf in self._leaves
        )
        columns = (table[:, index] for table in tables for index in range(table.shape[1]))
        indices = [column - low for column, low in zip(columns, self._lows, strict=True)]
        if self._is_joint:
            return [sum(index * step for index, step in zip(indices, self._strides, strict=True))]
        return indices

    def _with(self, actions: Any, picks: list[Array]) -> Any:
        if self._is_joint:
            pairs = zip(self._strides, self._sizes, strict=True)
            picks = [picks[0] // step % size for step, size in pairs]
        columns = [pick + low if low else pick for pick, low in zip(picks, self._lows, strict=True)]
        made = {}
        for leaf in self._leaves:
            own, columns = columns[: leaf.size], columns[leaf.size :]
            values = (
                self._arrays.module.stack(own, 1).reshape(-1, *leaf.shape) if leaf.shape else own[0]
            )
            made[leaf] = self._arrays.cast(values, leaf.dtype)
        if isinstance(self._ranges, spaces.Range):
            return made[self._ranges]
        return tree_map((self._by_leaf(actions) | made).__getitem__, self._ranges)
