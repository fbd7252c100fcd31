"""The `traversal` workload class. docs/studies.md describes its parameters.

A run returns `advantages` (`features`, `legal`, `regrets`, `log_reach`, `traversal`), `strategies`
(`features`, `legal`, `policy`, `traversal`), and each traversal's statistics. Each traversal has
its own random stream, so both engines take the same paths unless a rounding tips an action.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from operator import methodcaller
from typing import Any

from rlbench.workloads.arrays import Array
from rlbench.workloads.parameters import require_choice, require_count, require_number
from rlbench.workloads.studies.cfr.options import (
    MOST_DEPTH,
    NETWORKS,
    NO_NETWORK,
    STRATEGY,
    Options,
)
from rlbench.workloads.studies.cfr.walkers import Game, PythonWalkers
from rlbench.workloads.studies.lost_cities.sizes import checked_sizes
from rlbench.workloads.studies.streams import stream_states

_BUILT_IN_GAME = "lost_cities"
_CHOICES = {
    "engine": ("sequential", "interleaved"),
    "player": (0, 1),
    "sampling": ("outcome", "external"),
    "unsampled_regret": ("zero", "negative_node_value"),
    "fallback": ("argmax", "uniform"),
    "opponent": ("average_strategy", "network", "heuristic"),
    "cutoff": ("score_diff", "rollouts"),
    "strategy_samples": ("traverser", "opponent", "both"),
}


class Traversal:
    """Collects Deep CFR's advantage and strategy samples, on Lost Cities or an OpenSpiel game."""

    def __init__(
        self,
        seed: int,
        device: str,
        game: str = "lost_cities",
        game_kwargs: dict[str, Any] | None = None,
        traversals: int = 32,
        engine: str = "sequential",
        player: int = 0,
        hidden: int = 512,
        depth: int = 3,
        sampling: str = "outcome",
        exploration: float = 0.2,
        value_clip: float | None = 500.0,
        unsampled_regret: str = "zero",
        fallback: str = "argmax",
        opponent: str = "average_strategy",
        max_nodes: int = 1000,
        max_depth: int | None = None,
        cutoff: str = "score_diff",
        rollouts: int = 1,
        rollout_steps: int = 1000,
        strategy_samples: str = "traverser",
        strategy_every: int = 1,
    ) -> None:
        from rlbench.workloads.studies.cfr.engine import Engine, Walkers
        from rlbench.workloads.studies.cfr.networks import Network

        rivals = {"average_strategy": STRATEGY, "network": 1 - player, "heuristic": NO_NETWORK}
        self.options = options = Options(
            player=int(player),
            opponent_network=rivals[opponent],
            external=sampling == "external",
            exploration=float(exploration),
            value_clip=float(value_clip or math.inf),
            negative_node_value=unsampled_regret == "negative_node_value",
            uniform_fallback=fallback == "uniform",
            max_nodes=max_nodes,
            max_depth=max_depth or MOST_DEPTH,
            rollouts=rollouts if cutoff == "rollouts" else 0,
            rollout_steps=rollout_steps,
        )
        together = traversals if engine == "interleaved" else 1
        self._groups = stream_states(seed, traversals).reshape(-1, together)
        self._selection = strategy_samples, strategy_every
        self.walkers: Walkers
        if game == _BUILT_IN_GAME:
            from rlbench.workloads.studies.cfr.native_walkers import NativeWalkers

            sizes = checked_sizes(game_kwargs)
            features, actions = sizes.features, sizes.actions
            self.engine = Engine(features, actions, options)
            self.walkers = NativeWalkers(sizes, together, options, self.engine.ledger)
        else:
            from rlbench.workloads.studies.cfr.openspiel_games import load_game

            loaded = load_game(game, game_kwargs)
            features, actions = (
                loaded.information_state_tensor_size(),
                loaded.num_distinct_actions(),
            )
            self.engine = Engine(features, actions, options)
            encode = methodcaller("information_state_tensor")
            rules = Game(lambda stream: loaded.new_initial_state(), encode)
            self.walkers = PythonWalkers(rules, options, self.engine.ledger)
        widths = [features, *[hidden] * depth, actions]
        self.networks: list[Callable[[Array], Array]] = [
            Network(seed, index, widths, device) for index in range(NETWORKS)
        ]

    @staticmethod
    def check_params(**params: Any) -> None:
        for name, choices in _CHOICES.items():
            require_choice(name, params[name], choices)
        for name in ("traversals", "hidden", "max_nodes", "rollouts", "rollout_steps"):
            require_count(name, params[name])
        require_count("strategy_every", params["strategy_every"])
        require_count("depth", params["depth"], least=0)
        require_number("exploration", params["exploration"], lambda x: 0 <= x <= 1, "from 0 to 1")
        if params["max_depth"] is not None:
            require_count("max_depth", params["max_depth"])
        if params["value_clip"] is not None:
            require_number("value_clip", params["value_clip"], lambda x: x > 0, "above 0, or null")
        if not isinstance(params["game_kwargs"] or {}, dict):
            raise ValueError(f"game_kwargs must be a mapping, not {params['game_kwargs']!r}")
        if params["game"] == _BUILT_IN_GAME:
            checked_sizes(params["game_kwargs"])
        elif params["opponent"] == "heuristic":
            raise ValueError(f"opponent cannot be 'heuristic': only {_BUILT_IN_GAME} has one")
        else:
            with contextlib.suppress(ModuleNotFoundError):  # the case will be skipped for it
                from rlbench.workloads.studies.cfr.openspiel_games import load_game

                load_game(params["game"], params["game_kwargs"])

    def run(self) -> dict[str, dict[str, Array]]:
        statistics = self.engine.traverse(self.walkers, self.networks, self._groups)
        return {**self.engine.samples(*self._selection), "traversals": statistics}

    def counts(self, outputs: dict[str, Any]) -> dict[str, int]:
        nodes = outputs["traversals"]["nodes"]
        calls = self.engine.ledger.size
        return {"nodes": nodes.sum(), "policy_calls": calls, "traversals": len(nodes)}

    def metrics(self, outputs: dict[str, Any]) -> dict[str, float]:
        totals = {name: values.sum() for name, values in outputs["traversals"].items()}
        return {
            "terminals": totals["terminals"],
            "cutoffs": totals["cutoffs"],
            "advantage_samples": len(outputs["advantages"]["traversal"]),
            "strategy_samples": len(outputs["strategies"]["traversal"]),
            "mean_end_depth": totals["end_depths"] / (totals["terminals"] + totals["cutoffs"]),
            "max_end_depth": outputs["traversals"]["deepest"].max(),
        }
