"""Traversals of any turn-based game, in plain Python. The numba ones are tested against these.

`Walker.visit` is the algorithm. It is a generator, so that a traversal can wait while others fill
the batch: it yields a child's visit to get its value, or a request to get a policy.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rlbench.workloads.arrays import Array
from rlbench.workloads.studies.arena import Arena
from rlbench.workloads.studies.cfr.options import NO_NETWORK, STATISTICS, Options
from rlbench.workloads.studies.streams import Stream

State = Any  # with OpenSpiel's methods
Visit = Generator[Any, Any, float]

_CHANCE = -1


@dataclass(frozen=True)
class Game:
    start: Callable[[Stream], State]
    encode: Callable[[State], Sequence[float]]


class Request(NamedTuple):
    network: int
    state: State
    legal: list[int]


class Walker:
    def __init__(self, game: Game, stream: Stream, options: Options, ledger: Arena) -> None:
        self._stream, self._options, self._ledger = stream, options, ledger
        self.nodes = self.terminals = self.cutoffs = self.end_depths = self.deepest = 0
        self.value = self._log_reach = 0.0
        self._visits = [self.visit(game.start(stream), 0)]

    def resume(self, answer: Any) -> int:
        """Go on until the next request. Returns the network that it is for."""
        visits = self._visits
        while visits:
            try:
                asked = visits[-1].send(answer)
            except StopIteration as finished:
                visits.pop()
                answer = finished.value
                continue
            if type(asked) is Request:
                self.request = asked
                return asked.network
            visits.append(asked)
            answer = None
        self.value = float(answer)
        return NO_NETWORK

    def _sample(self, chances: Iterable[tuple[int, float]]) -> int:
        left = self._stream.uniform()
        for action, chance in chances:
            if chance > 0:
                chosen, left = action, left - chance
                if left < 0:
                    break
        return chosen

    def visit(self, state: State, depth: int) -> Visit:
        """The sampled value of `state` to the traverser."""
        options = self._options
        self.nodes += 1
        is_terminal = state.is_terminal()
        if is_terminal or self.nodes >= options.max_nodes or depth >= options.max_depth:
            return self._end(state, depth, is_terminal)
        player = state.current_player()
        if player == _CHANCE:
            return (yield self.visit(state.child(self._sample(state.chance_outcomes())), depth + 1))
        legal = state.legal_actions()
        if player != options.player:
            _, policy = yield Request(options.opponent_network, state, legal)
            return (yield self.visit(state.child(self._sample(enumerate(policy))), depth + 1))

        row, policy = yield Request(player, state, legal)
        self._ledger.columns["log_reach"][row] = self._log_reach
        regrets, value = [0.0] * len(policy), 0.0
        if options.external:
            for action in legal:
                regrets[action] = yield self.visit(state.child(action), depth + 1)
                value += policy[action] * regrets[action]
        else:
            spread, kept = options.exploration / len(legal), 1 - options.exploration
            chances = {action: spread + kept * policy[action] for action in legal}
            action = self._sample(chances.items())
            self._log_reach += math.log(chances[action])
            estimate = (yield self.visit(state.child(action), depth + 1)) / chances[action]
            regrets[action] = min(max(estimate, -options.value_clip), options.value_clip)
            value += policy[action] * regrets[action]
            legal = legal if options.negative_node_value else [action]
        for action in legal:
            regrets[action] -= value
        self._ledger.columns["regrets"][row] = regrets
        return value

    def _end(self, state: State, depth: int, is_terminal: bool) -> float:
        self.terminals += is_terminal
        self.cutoffs += not is_terminal
        self.end_depths, self.deepest = self.end_depths + depth, max(self.deepest, depth)
        rollouts = self._options.rollouts
        if is_terminal or not rollouts:
            return state.returns()[self._options.player]
        return sum(self._roll_out(state.clone()) for _ in range(rollouts)) / rollouts

    def _roll_out(self, state: State) -> float:
        for _ in range(self._options.rollout_steps):
            if state.is_terminal():
                break
            if state.current_player() == _CHANCE:
                state.apply_action(self._sample(state.chance_outcomes()))
            else:
                legal = state.legal_actions()
                state.apply_action(legal[self._stream.below(len(legal))])
        return state.returns()[self._options.player]


class PythonWalkers:
    def __init__(self, game: Game, options: Options, ledger: Arena) -> None:
        self._game, self._options, self._ledger = game, options, ledger

    def start(self, streams: Array) -> None:
        self._walkers = [
            Walker(self._game, Stream(state), self._options, self._ledger) for state in streams
        ]
        self.wanted = np.array([walker.resume(None) for walker in self._walkers])

    def observe(self, slots: Array, features: Array, legal: Array) -> None:
        requests = [self._walkers[slot].request for slot in slots.tolist()]
        features[:] = [self._game.encode(request.state) for request in requests]
        width = legal.shape[1]
        legal[:] = False
        legal.put([row * width + a for row, r in enumerate(requests) for a in r.legal], True)

    def resume(self, slots: Array, rows: slice) -> None:
        answers = enumerate(self._ledger.columns["policy"][rows].tolist(), rows.start)
        self.wanted[slots] = [
            self._walkers[slot].resume(answer)
            for slot, answer in zip(slots.tolist(), answers, strict=True)
        ]

    def statistics(self) -> dict[str, Array]:
        return {name: np.array([getattr(w, name) for w in self._walkers]) for name in STATISTICS}
