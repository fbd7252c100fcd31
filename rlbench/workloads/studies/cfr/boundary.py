"""The `policy-boundary` workload: one part of a traversal's work at a node, over fixed states."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any
from unittest import SkipTest

import numpy as np

from rlbench.workloads.arrays import Array, aligned_zeros, to_numpy, tree_leaves
from rlbench.workloads.parameters import require_choice, require_count
from rlbench.workloads.studies.lost_cities.sizes import checked_sizes

Call = Callable[[], Any]


class PolicyBoundary:
    """Times encode, push-pop, forward or the whole boundary to the network, on Lost Cities."""

    @staticmethod
    def make_corpus(seed: int, states: int, game_kwargs: dict[str, Any] | None) -> dict[str, Array]:
        from rlbench.workloads.studies.cfr.boundary_states import random_states

        games, actions = random_states(checked_sizes(game_kwargs), seed, states)
        return {"games": games.view(np.uint8), "actions": actions}

    def __init__(
        self,
        seed: int,
        device: str,
        corpus: dict[str, Array],
        component: str = "boundary",
        batch_size: int = 1,
        states: int = 512,
        game_kwargs: dict[str, Any] | None = None,
        hidden: int = 512,
        depth: int = 3,
    ) -> None:
        from rlbench.workloads.kernels import specialised
        from rlbench.workloads.studies.lost_cities.native_information import encode
        from rlbench.workloads.studies.lost_cities.native_rules import GAME

        sizes, self._batch_size = checked_sizes(game_kwargs), batch_size
        self._games = games = corpus["games"].view(GAME)
        self._features = aligned_zeros((states, sizes.features), np.float32)
        self._legal = np.zeros((states, sizes.actions), bool)
        entry = specialised(encode, games, 0, self._features[0], self._legal[0])
        self._calls: list[Call] = [
            partial(entry, games, index, self._features[index], self._legal[index])
            for index in range(states)
        ]
        self._written = {"features": self._features, "legal": self._legal}
        if component in ("encode", "push-pop"):
            if device != "cpu":
                raise SkipTest(f"{component} has no work for {device}")
            if component == "push-pop":
                self._push_and_pop(corpus["actions"].tolist())
            return
        from rlbench.workloads.studies.cfr.networks import Network

        network = Network(seed, 0, [sizes.features, *[hidden] * depth, sizes.actions], device)
        if component == "forward":
            self._forward(network, device)
        else:
            self._boundary(network)

    def _push_and_pop(self, actions: list[int]) -> None:
        from rlbench.workloads.kernels import specialised
        from rlbench.workloads.studies.cfr.boundary_states import pop, push

        push, pop = (specialised(kernel, self._games, 0, 0) for kernel in (push, pop))

        def call(games: Array, index: int, action: int) -> int:
            move = push(games, index, action)
            pop(games, index, move)
            return move

        self._calls = [partial(call, self._games, *pair) for pair in enumerate(actions)]
        self._written = {"games": self._games.view(np.uint8)}

    def _forward(self, network: Any, device: str) -> None:
        import torch

        self.run()
        batches = torch.tensor(self._features, device=device).split(self._batch_size)
        self._calls = [partial(network.forward, b) for b in batches if len(b) == self._batch_size]
        self._written = {}

    def _boundary(self, network: Any) -> None:
        from rlbench.workloads.studies.cfr.policies import match_regrets

        def call(encode: Call, features: Array, legal: Array, policy: Array) -> None:
            encode()
            match_regrets(network(features), legal, False, policy)

        policies = np.zeros(self._legal.shape)
        rows = (values[:, None] for values in (self._features, self._legal, policies))
        self._calls = [partial(call, *row) for row in zip(self._calls, *rows, strict=True)]
        self._written = {"policies": policies}

    @staticmethod
    def check_params(**params: Any) -> None:
        component, batch_size, states = (params[k] for k in ("component", "batch_size", "states"))
        require_choice("component", component, ("encode", "push-pop", "boundary", "forward"))
        for name in ("batch_size", "states", "hidden"):
            require_count(name, params[name])
        require_count("depth", params["depth"], least=0)
        checked_sizes(params["game_kwargs"])
        if batch_size > states:
            raise ValueError(
                f"batch_size {batch_size} is larger than the corpus of {states} states"
            )
        if batch_size > 1 and component != "forward":
            raise ValueError(f"batch_size applies to forward alone; {component} takes one state")

    def calls(self) -> list[Call]:
        return self._calls

    def run(self) -> dict[str, Any]:
        results = [call() for call in self._calls]
        return self._written if results[0] is None else {**self._written, "results": results}

    def counts(self, outputs: Any) -> dict[str, int]:
        return {"states": len(self._calls) * self._batch_size}

    def metrics(self, outputs: dict[str, Any]) -> dict[str, float]:
        """Weighted by place, since every policy sums to 1."""
        values = np.concatenate([to_numpy(leaf).ravel() for leaf in tree_leaves(outputs)])
        return {"checksum": float(values @ (np.arange(len(values)) % 97 / 97))}
