"""What a traversal does, as plain numbers that numba can take."""

from __future__ import annotations

from typing import NamedTuple

# Networks 0 and 1 are the players' advantage networks.
STRATEGY, NETWORKS = 2, 3
NO_NETWORK = -1  # the heuristic opponent's; and what a finished traversal wants

MOST_DEPTH = 10_000  # players who draw from the piles for ever never end a game
STATISTICS = ("nodes", "terminals", "cutoffs", "end_depths", "deepest", "value")


class Options(NamedTuple):
    player: int
    opponent_network: int
    external: bool
    exploration: float
    value_clip: float
    negative_node_value: bool
    uniform_fallback: bool
    max_nodes: int
    max_depth: int
    rollouts: int  # 0: a cutoff takes the score difference
    rollout_steps: int
