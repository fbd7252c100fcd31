"""Traversals of Lost Cities in numba: `walkers.Walker.visit`, unrolled onto a stack of moves."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from rlbench.workloads.arrays import Array
from rlbench.workloads.kernels import compiled
from rlbench.workloads.studies.arena import Arena
from rlbench.workloads.studies.cfr.options import NO_NETWORK, STATISTICS, Options
from rlbench.workloads.studies.lost_cities import native_rules as rules
from rlbench.workloads.studies.lost_cities.native_information import encode
from rlbench.workloads.studies.lost_cities.players import (
    HOLDER_FIELDS,
    heuristic_action,
    random_action,
)
from rlbench.workloads.studies.lost_cities.sizes import Sizes
from rlbench.workloads.studies.native_streams import uniform

_COUNTS = ("depth", "nodes", "terminals", "cutoffs", "end_depths", "deepest")
_WALKER = np.dtype(
    [*HOLDER_FIELDS, *((n, np.int64) for n in _COUNTS), ("value", float), ("log_reach", float)]
)
_FRAME = np.dtype([("move", np.int64), ("action", np.int64), ("row", np.int64), ("chance", float)])
_NO_ROW = -1  # in the frame of an opponent's move


class Columns(NamedTuple):
    legal: Array
    policy: Array
    regrets: Array
    log_reach: Array


@compiled
def _enter(walker: Any, game: Any, stack: Array, action: int, row: int, chance: float) -> None:
    frame = stack[walker.depth]
    frame.move, frame.action, frame.row, frame.chance = (
        rules.push(game, action),
        action,
        row,
        chance,
    )
    walker.depth += 1


@compiled
def _next_legal(legal: Array, after: int) -> int:
    for action in range(after + 1, len(legal)):
        if legal[action]:
            return action
    return -1


@compiled
def _back_up(walker: Any, game: Any, stack: Array, columns: Any, o: Any, value: float) -> bool:
    """Carry a value towards the root. Returns whether it met, and entered, an unvisited action."""
    while walker.depth:
        walker.depth -= 1
        frame = stack[walker.depth]
        rules.pop(game, frame.move)
        if frame.row == _NO_ROW:
            continue
        legal, policy = columns.legal[frame.row], columns.policy[frame.row]
        regrets = columns.regrets[frame.row]
        if o.external:
            regrets[frame.action], following = value, _next_legal(legal, frame.action)
            if following >= 0:
                _enter(walker, game, stack, following, frame.row, 1.0)
                return True
        else:
            regrets[frame.action] = min(max(value / frame.chance, -o.value_clip), o.value_clip)
        value = 0.0
        for action in range(len(legal)):
            value += policy[action] * regrets[action]
        for action in range(len(legal)):
            if legal[action] and (o.external or o.negative_node_value or action == frame.action):
                regrets[action] -= value
    walker.value = value
    return False


@compiled
def _end(walker: Any, game: Any, spare: Array, o: Any) -> float:
    is_terminal = game.deck_size == 0
    walker.terminals += is_terminal
    walker.cutoffs += not is_terminal
    walker.end_depths += walker.depth
    walker.deepest = max(walker.deepest, walker.depth)
    if is_terminal or not o.rollouts:
        return rules.lead(game, o.player)
    total = 0
    for _ in range(o.rollouts):
        spare[0] = game
        for _ in range(o.rollout_steps):
            if not spare[0].deck_size:
                break
            rules.push(spare[0], random_action(spare[0], walker))
        total += rules.lead(spare[0], o.player)
    return total / o.rollouts


@compiled
def _walk(walker: Any, game: Any, stack: Array, spare: Array, columns: Any, o: Any) -> int:
    """From a node just entered to the next that needs a network. Returns that network."""
    while True:
        walker.nodes += 1
        if not game.deck_size or walker.nodes >= o.max_nodes or walker.depth >= o.max_depth:
            if not _back_up(walker, game, stack, columns, o, _end(walker, game, spare, o)):
                return NO_NETWORK
        elif game.player == o.player:
            return o.player
        elif o.opponent_network != NO_NETWORK:
            return o.opponent_network
        else:
            _enter(walker, game, stack, heuristic_action(game), _NO_ROW, 1.0)


@compiled
def _sample(walker: Any, policy: Array, legal: Array, exploration: float) -> tuple[int, float]:
    count = 0
    for is_legal in legal:
        count += is_legal
    left, chosen, its_chance = uniform(walker), -1, 0.0
    for action in range(len(legal)):
        chance = legal[action] * (exploration / count + (1 - exploration) * policy[action])
        if chance > 0:
            left, chosen, its_chance = left - chance, action, chance
            if left < 0:
                break
    return chosen, its_chance


@compiled
def _choose(walker: Any, game: Any, stack: Array, columns: Any, o: Any, row: int) -> None:
    legal, policy = columns.legal[row], columns.policy[row]
    if game.player != o.player:
        _enter(walker, game, stack, _sample(walker, policy, legal, 0.0)[0], _NO_ROW, 1.0)
        return
    columns.log_reach[row] = walker.log_reach
    for action in range(len(legal)):
        columns.regrets[row, action] = 0.0
    if o.external:
        action, chance = _next_legal(legal, -1), 1.0
    else:
        action, chance = _sample(walker, policy, legal, o.exploration)
    walker.log_reach += math.log(chance)
    _enter(walker, game, stack, action, row, chance)


@compiled
def _resume(held: tuple[Array, ...], columns: Any, o: Any, slots: Array, first_row: int) -> None:
    """With `_NO_ROW`, deal instead."""
    walkers, games, stacks, spare, wanted = held
    for place in range(len(slots)):
        slot = slots[place]
        walker, game, stack = walkers[slot], games[slot], stacks[slot]
        if first_row == _NO_ROW:
            rules.deal(game, walker)
        else:
            _choose(walker, game, stack, columns, o, first_row + place)
        wanted[slot] = _walk(walker, game, stack, spare, columns, o)


@compiled
def _observe(games: Array, slots: Array, features: Array, legal: Array) -> None:
    for row in range(len(slots)):
        encode(games, slots[row], features[row], legal[row])


class NativeWalkers:
    def __init__(self, sizes: Sizes, most: int, options: Options, ledger: Arena) -> None:
        self._undealt, self._options, self._ledger = rules.undealt(sizes, most), options, ledger
        self._stacks = np.zeros((most, min(options.max_nodes, options.max_depth)), _FRAME)

    def start(self, streams: Array) -> None:
        count = len(streams)
        self._walkers, self._games = np.zeros(count, _WALKER), self._undealt[:count].copy()
        self._walkers["stream"], self.wanted = streams, np.empty(count, np.int64)
        self._held = self._walkers, self._games, self._stacks, self._games[:1].copy(), self.wanted
        self.resume(np.arange(count), slice(_NO_ROW, None))

    def observe(self, slots: Array, features: Array, legal: Array) -> None:
        _observe(self._games, slots, features, legal)

    def resume(self, slots: Array, rows: slice) -> None:
        columns = Columns(*map(self._ledger.columns.get, Columns._fields))
        _resume(self._held, columns, self._options, slots, rows.start)

    def statistics(self) -> dict[str, Array]:
        return {name: self._walkers[name] for name in STATISTICS}
