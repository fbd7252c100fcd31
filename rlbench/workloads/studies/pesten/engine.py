"""A batch of games in plain Python, and what the rollout needs of any engine."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from rlbench.workloads.arrays import Array
from rlbench.workloads.studies.pesten.cards import EVERY_SEAT
from rlbench.workloads.studies.pesten.opponents import Opponent
from rlbench.workloads.studies.pesten.rules import Game
from rlbench.workloads.studies.streams import Stream


class Engine(Protocol):
    def deal(self, streams: Array, learners: Array) -> None:
        """Start a game for each stream. `learners` is the network's seat in each."""

    def settle(self, games: Array) -> Array:
        """Make opponents' moves and forced passes. Returns the games that await the network."""

    def observe(self, games: Array, out: Array) -> None:
        """Write what the player to move sees in each of these games."""

    def play(self, games: Array, actions: Array) -> None:
        """Make one move in each of these games."""

    def results(self) -> tuple[Array, Array]:
        """Each game's winner and turns."""


class PythonEngine:
    def __init__(self, players: int, opponent: Opponent) -> None:
        self._players, self._opponent = players, opponent

    def deal(self, streams: Array, learners: Array) -> None:
        self.games = [Game(Stream(state), self._players) for state in streams]
        self._learners = learners.tolist()

    def _settle(self, index: int) -> bool:
        game = self.games[index]
        while not game.is_over:
            legal = game.legal_actions()
            if len(legal) == 1:
                game.play(legal[0])
            elif self._learners[index] in (game.seat, EVERY_SEAT):
                return True
            else:
                next_cards = len(game.hands[game.seat_after(1)])
                game.play(self._opponent.choose(index, game.hand, legal, next_cards))
        return False

    def settle(self, games: Array) -> Array:
        return np.array([index for index in games.tolist() if self._settle(index)], np.int64)

    def observe(self, games: Array, out: Array) -> None:
        out[:] = [self.games[index].observation() for index in games.tolist()]

    def play(self, games: Array, actions: Array) -> None:
        for index, action in zip(games.tolist(), actions.tolist(), strict=True):
            self.games[index].play(action)

    def results(self) -> tuple[Array, Array]:
        return np.array([g.winner for g in self.games]), np.array([g.turns for g in self.games])
