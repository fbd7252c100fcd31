"""Where a rollout's decisions are written: new arrays for every step, or the same ones again."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from rlbench.workloads.arrays import Array
from rlbench.workloads.studies.arena import Arena, Columns
from rlbench.workloads.studies.pesten.cards import OBSERVATIONS

_COLUMNS: Columns = {
    "observations": ((OBSERVATIONS,), np.float32),
    "actions": ((), np.int64),
    "log_probs": ((), np.float32),
    "episodes": ((), np.int64),
}


class Workspace(Protocol):
    def clear(self) -> None:
        """Forget the steps of the last rollout."""

    def add(self, count: int) -> dict[str, Array]:
        """Room for one step's decisions."""

    def by_episode(self) -> dict[str, Array]:
        """All decisions, each episode's together and in order."""


class FreshArrays:
    def clear(self) -> None:
        self._steps: list[dict[str, Array]] = []

    def add(self, count: int) -> dict[str, Array]:
        step = {name: np.empty((count, *shape), kind) for name, (shape, kind) in _COLUMNS.items()}
        self._steps.append(step)
        return step

    def by_episode(self) -> dict[str, Array]:
        steps = self._steps or [self.add(0)]
        joined = {name: np.concatenate([step[name] for step in steps]) for name in _COLUMNS}
        order = joined["episodes"].argsort(kind="stable")
        return {name: values[order] for name, values in joined.items()}


class ReusedArrays:
    def __init__(self) -> None:
        self._steps, self._sorted = Arena(_COLUMNS), Arena(_COLUMNS)

    def clear(self) -> None:
        self._steps.clear()

    def add(self, count: int) -> dict[str, Array]:
        rows = self._steps.extend(count)
        return {name: values[rows] for name, values in self._steps.columns.items()}

    def by_episode(self) -> dict[str, Array]:
        order = self._steps["episodes"].argsort(kind="stable")
        return self._sorted.gather(self._steps.columns, order)
