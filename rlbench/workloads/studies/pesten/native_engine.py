"""A batch of games in numba: one call per batch, with a numba opponent's moves inside it."""

from __future__ import annotations

import numpy as np

from rlbench.workloads.arrays import Array
from rlbench.workloads.kernels import compiled
from rlbench.workloads.studies.pesten import native_rules as rules
from rlbench.workloads.studies.pesten.cards import ACTIONS, CARD_TYPES, EVERY_SEAT
from rlbench.workloads.studies.pesten.native_opponents import MIND, NativeOpponent, choose
from rlbench.workloads.studies.pesten.opponents import Opponent

_NO_MINDS = np.zeros(0, MIND)


@compiled
def _settle(
    games: Array, learners: Array, minds: Array, indices: Array, waiting: Array, legal: Array
) -> int:
    """Lists the games that wait. Without `minds`, they wait for the opponent too."""
    found = 0
    for index in indices:
        game = games[index]
        while not rules.is_over(game):
            count = rules.legal_actions(game, legal)
            if count == 1:
                rules.play(game, legal[0])
            elif learners[index] == game.seat or learners[index] == EVERY_SEAT or not len(minds):
                waiting[found] = index
                found += 1
                break
            else:
                next_cards = game.hand_sizes[rules.seat_after(game, 1)]
                hand = game.hands[game.seat]
                rules.play(game, choose(minds[index], hand, legal, count, next_cards))
    return found


@compiled
def _view(games: Array, index: int, hand: Array, legal: Array) -> tuple[int, int, int]:
    """Lists the cards in hand and the legal actions; returns how many, and the next hand's size."""
    game, held = games[index], 0
    for card in range(CARD_TYPES):
        for _ in range(game.hands[game.seat, card]):
            hand[held] = card
            held += 1
    return held, rules.legal_actions(game, legal), game.hand_sizes[rules.seat_after(game, 1)]


@compiled
def _observe(games: Array, indices: Array, out: Array) -> None:
    for row in range(len(indices)):
        rules.observe(games[indices[row]], out[row])


@compiled
def _play(games: Array, indices: Array, actions: Array) -> None:
    for row in range(len(indices)):
        rules.play(games[indices[row]], actions[row])


class NativeEngine:
    def __init__(self, players: int, opponent: Opponent) -> None:
        self._players, self._opponent = players, opponent
        self._hand, self._legal = np.empty((2, ACTIONS), np.int64)

    def deal(self, streams: Array, learners: Array) -> None:
        self.games, self._learners = np.zeros(len(streams), rules.GAME), learners
        rules.deal(self.games, streams, self._players)

    def _waiting(self, games: Array, minds: Array) -> Array:
        waiting = np.empty_like(games)
        return waiting[: _settle(self.games, self._learners, minds, games, waiting, self._legal)]

    def settle(self, games: Array) -> Array:
        if isinstance(self._opponent, NativeOpponent):
            return self._waiting(games, self._opponent.minds)
        while True:
            games = self._waiting(games, _NO_MINDS)
            learners = self._learners[games]
            theirs = games[(learners != self.games["seat"][games]) & (learners != EVERY_SEAT)]
            if not len(theirs):
                return games
            self.play(theirs, np.array([self._ask_opponent(index) for index in theirs.tolist()]))

    def _ask_opponent(self, index: int) -> int:
        held, count, next_cards = _view(self.games, index, self._hand, self._legal)
        hand, legal = self._hand[:held].tolist(), self._legal[:count].tolist()
        return self._opponent.choose(index, hand, legal, next_cards)

    def observe(self, games: Array, out: Array) -> None:
        _observe(self.games, games, out)

    def play(self, games: Array, actions: Array) -> None:
        _play(self.games, games, actions)

    def results(self) -> tuple[Array, Array]:
        return self.games["winner"], self.games["turns"]
