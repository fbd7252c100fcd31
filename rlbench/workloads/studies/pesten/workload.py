"""The `pesten-rollout` workload: it picks one version of each part, as its switches say.

A run returns `observations`, `actions`, `log_probs` and `rewards`, with each episode's decisions
together; `episode_lengths`; and each game's `winners` and `turns`. The reward is 1 or -1 at the
end, and -0.1 for a chosen pass. Each game's deal and opponent have a random stream of their own.
Actions come from torch's seeded generator, so they depend on `batch_size` and the device.
"""

from __future__ import annotations

import math
from contextlib import nullcontext
from typing import Any

import numpy as np

from rlbench.workloads.arrays import Array
from rlbench.workloads.parameters import require_choice, require_count, require_number
from rlbench.workloads.studies.pesten.cards import EVERY_SEAT, MOST_PLAYERS, NOBODY
from rlbench.workloads.studies.pesten.engine import Engine, PythonEngine
from rlbench.workloads.studies.pesten.opponents import Opponent, PythonOpponent
from rlbench.workloads.studies.pesten.workspaces import FreshArrays, ReusedArrays
from rlbench.workloads.studies.streams import stream_states

SWITCHES = (
    *("native_engine", "native_opponent", "numpy_masks"),
    *("direct_sampling", "traced_actor", "reuse_workspaces"),
)


def make_opponent(name: str, native: bool) -> Opponent:
    """The named opponent, in numba if `native` and otherwise in Python."""
    if not native:
        return PythonOpponent(name == "smart")
    from rlbench.workloads.studies.pesten.native_opponents import NativeOpponent

    return NativeOpponent(name == "smart")


def make_engine(players: int, opponent: Opponent, native: bool) -> Engine:
    """The game engine, in numba if `native` and otherwise in Python."""
    if not native:
        return PythonEngine(players, opponent)
    from rlbench.workloads.studies.pesten.native_engine import NativeEngine

    return NativeEngine(players, opponent)


class PestenRollout:
    """Collects PPO rollouts in a card game, with six optimisations that can be switched off."""

    def __init__(
        self,
        seed: int,
        device: str,
        games: int = 512,
        batch_size: int = 256,
        temperature: float = 0.8,
        opponent: str = "smart",
        players: int = 2,
        hidden: int = 256,
        depth: int = 8,
        native_engine: bool = True,
        native_opponent: bool = True,
        numpy_masks: bool = True,
        direct_sampling: bool = True,
        traced_actor: bool = True,
        reuse_workspaces: bool = True,
    ) -> None:
        from rlbench.workloads.studies.pesten import actor, rollout, sampling

        network = actor.Actor(seed, hidden, depth).to(device)
        rival = make_opponent(opponent, native_opponent)
        self._collector = rollout.Collector(
            make_engine(players, rival, native_engine),
            rival,
            sampling.illegal_in_numpy if numpy_masks else sampling.illegal_in_torch,
            actor.traced(network) if traced_actor else network,
            sampling.sample_directly if direct_sampling else sampling.sample_from_distribution,
            ReusedArrays() if reuse_workspaces else FreshArrays(),
            players,
            temperature,
            batch_size,
            device,
        )
        self._streams = stream_states(seed, 2 * games).reshape(games, 2).T.copy()
        self._learners = np.arange(games) % players
        if opponent == "self":
            self._learners[:] = EVERY_SEAT

    @staticmethod
    def check_params(**params: Any) -> None:
        for name in ("games", "batch_size", "hidden", "depth"):
            require_count(name, params[name])
        require_number("temperature", params["temperature"], lambda t: 0 < t < math.inf, "above 0")
        require_choice("opponent", params["opponent"], ("smart", "random", "self"))
        require_count("players", params["players"])
        require_choice("players", params["players"], range(2, MOST_PLAYERS + 1))
        for name in SWITCHES:
            require_choice(name, params[name], (True, False))

    def run(self) -> dict[str, Array]:
        return self.profile(nullcontext)

    def profile(self, phase: Any) -> dict[str, Array]:
        return self._collector.collect(self._streams, self._learners, phase)

    def counts(self, outputs: dict[str, Array]) -> dict[str, int]:
        turns = outputs["turns"]
        return {"decisions": len(outputs["actions"]), "turns": turns.sum(), "games": len(turns)}

    def metrics(self, outputs: dict[str, Array]) -> dict[str, float]:
        counts = self.counts(outputs)
        return {
            "decisions_per_game": counts["decisions"] / counts["games"],
            "turns_per_game": counts["turns"] / counts["games"],
            "unfinished_games": (outputs["winners"] == NOBODY).sum(),
        }
