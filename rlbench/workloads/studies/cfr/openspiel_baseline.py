"""OpenSpiel's own torch Deep CFR traversal as a workload, to compare `traversal` with."""

from __future__ import annotations

from typing import Any

import numpy as np

from rlbench.workloads.parameters import require_count


class Traversal:
    """OpenSpiel's own torch Deep CFR traversal, as a baseline for `traversal`."""

    def __init__(self, seed: int, game: str, traversals: int, hidden: int, depth: int) -> None:
        from open_spiel.python.pytorch.deep_cfr import DeepCFRSolver

        from rlbench.workloads.studies.cfr.openspiel_games import load_game

        require_count("traversals", traversals)
        loaded, layers = load_game(game, None), [hidden] * depth
        self._solver = DeepCFRSolver(loaded, layers, layers, seed=seed)
        self._root, self._traversals = loaded.new_initial_state(), traversals
        self._seed, self._nodes = seed, 0

    def reset(self) -> None:
        for buffer in (*self._solver.advantage_buffers, self._solver.strategy_buffer):
            if buffer is not None:
                buffer.clear()

    def run(self) -> list[float]:
        traverse = self._solver._traverse_game_tree
        return [float(traverse(self._root, 0)) for _ in range(self._traversals)]

    def counts(self, outputs: list[float]) -> dict[str, int]:
        self._nodes = self._nodes or self._count_nodes(outputs)
        return {"nodes": self._nodes}

    def _count_nodes(self, expected: list[float]) -> int:
        """In an untimed replay, so that counting does not slow the baseline."""
        traverse, nodes = self._solver._traverse_game_tree, 0

        def counted(*arguments: Any) -> float:
            nonlocal nodes
            nodes += 1
            return traverse(*arguments)

        self._solver._traverse_game_tree = counted
        np.random.seed(self._seed)  # as the harness does before each run
        self.reset()
        replayed = self.run()
        del self._solver._traverse_game_tree
        if replayed != expected:
            raise RuntimeError("the replay took other paths, so its count would be wrong")
        return nodes
