"""The rules in plain Python. The numba engine is tested against this.

- There are 54 cards and hands of 7. A card must match the suit or the rank, and jacks and jokers
  always match. The first card turned up that is not special starts the game.
- A jack names the suit, an ace reverses, a 7 plays again and an 8 skips. A 2 adds two penalty cards
  and a joker five; only the same rank passes a penalty on. After a joker the suit stays as it was.
- Passing takes the penalty, or else draws one card, which may be played at once.
- Going out on a special card costs two cards. The discards are reshuffled when the deck runs out.
- Every move is a turn, and a game stops undecided at 500.
"""

from __future__ import annotations

from rlbench.workloads.studies.pesten import cards
from rlbench.workloads.studies.pesten.cards import (
    FIRST_SUIT,
    IS_SPECIAL,
    PASS,
    RANK_OF,
    SUIT_OF,
    WILD,
)
from rlbench.workloads.studies.streams import Stream


class Game:
    def __init__(self, stream: Stream, players: int) -> None:
        self.stream, self.deck = stream, list(cards.DECK)
        stream.shuffle(self.deck)
        self.hands = [[self.deck.pop() for _ in range(cards.HAND_SIZE)] for _ in range(players)]
        self.discards = [self.deck.pop()]
        while IS_SPECIAL[self.discards[-1]]:
            self.discards.append(self.deck.pop())
        self.suit, self.rank = SUIT_OF[self.discards[-1]], RANK_OF[self.discards[-1]]
        self.seat, self.direction, self.turns, self.winner = 0, 1, 0, cards.NOBODY
        self.penalty = 0  # cards owed by whoever cannot pass them on
        self.choosing = False  # a jack was played, and its suit is still to be named
        self.drawn = cards.NO_CARD  # just drawn, and may be played at once

    @property
    def is_over(self) -> bool:
        """Whether somebody has won, or the turns have run out."""
        return self.winner != cards.NOBODY or self.turns >= cards.MOST_TURNS

    @property
    def hand(self) -> list[int]:
        """The cards of the player to move."""
        return self.hands[self.seat]

    def seat_after(self, steps: int) -> int:
        """Who sits so many places on, in the direction of play."""
        return (self.seat + steps * self.direction) % len(self.hands)

    def _matches(self, card: int) -> bool:
        if self.penalty:
            return RANK_OF[card] == self.rank
        return SUIT_OF[card] in (self.suit, WILD) or RANK_OF[card] == self.rank

    def playable(self) -> list[int]:
        """The cards that may be played now."""
        if self.choosing:
            return []
        if self.drawn != cards.NO_CARD:
            return [self.drawn]
        return [card for card in self.hand if self._matches(card)]

    def legal_actions(self) -> list[int]:
        """The suits while one is to be chosen, or else the playable cards and a pass."""
        if self.choosing:
            return list(range(FIRST_SUIT, PASS))
        return [*sorted(set(self.playable())), PASS]

    def observation(self) -> list[int]:
        """What the player to move can know, as numbers."""
        seen = [0] * cards.OBSERVATIONS
        for card in self.hand:
            seen[cards.HAND + card] += 1
            seen[cards.TALLIES + SUIT_OF[card]] += 1
        for card in self.playable():
            seen[cards.PLAYABLE + card] += 1
        for place in range(len(self.hands)):
            seen[cards.HAND_SIZES + place] = len(self.hands[(self.seat + place) % len(self.hands)])
        seen[cards.CHOOSING] = int(self.choosing)
        seen[cards.SEAT], seen[cards.DIRECTION] = self.seat, self.direction
        return seen

    def play(self, action: int) -> None:
        """Make the move, and pass the turn on as it requires."""
        self.turns += 1
        if action == PASS:
            steps = self._pass()
        elif action >= FIRST_SUIT:
            self.suit, self.choosing, steps = action - FIRST_SUIT, False, 1
        else:
            steps = self._lay(action)
        self.seat = self.seat_after(steps)

    def _draw(self, count: int) -> int:
        """Returns the last card drawn. There may be none left anywhere."""
        card = cards.NO_CARD
        for _ in range(count):
            if not self.deck:
                self.deck, self.discards = self.discards[:-1], self.discards[-1:]
                self.stream.shuffle(self.deck)
            if self.deck:
                card = self.deck.pop()
                self.hand.append(card)
        return card

    def _pass(self) -> int:
        """Returns how many seats the turn moves on, as `_lay` does."""
        if self.drawn != cards.NO_CARD:
            self.drawn = cards.NO_CARD
        elif self.penalty:
            self._draw(self.penalty)
            self.penalty = 0
        elif (card := self._draw(1)) != cards.NO_CARD and self._matches(card):
            self.drawn = card
            return 0
        return 1

    def _lay(self, card: int) -> int:
        self.hand.remove(card)
        self.discards.append(card)
        self.drawn, self.rank = cards.NO_CARD, RANK_OF[card]
        if SUIT_OF[card] != WILD:
            self.suit = SUIT_OF[card]
        if not self.hand and IS_SPECIAL[card]:
            self._draw(cards.SPECIAL_EXIT_PENALTY)
        elif not self.hand:
            self.winner = self.seat

        if self.rank == cards.ACE:
            self.direction = -self.direction
        elif self.rank == cards.TWO:
            self.penalty += cards.TWO_PENALTY
        elif self.rank == cards.JOKER_RANK:
            self.penalty += cards.JOKER_PENALTY
        self.choosing = card == cards.JACK
        if self.choosing or self.rank == cards.SEVEN:
            return 0
        return 2 if self.rank == cards.EIGHT else 1
