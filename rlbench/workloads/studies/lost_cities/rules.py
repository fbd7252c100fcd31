"""The rules in plain Python, under OpenSpiel's method names. The reference for numba's.

Two players hold 8 of 60 cards: five colours of 2 to 10 and three handshakes. A turn is two
decisions: play or discard a card, then draw from the deck or from a pile other than the one just
discarded to. Expeditions ascend, with handshakes first. The game ends with the deck. A started
expedition scores (sum - 20) * (1 + handshakes), plus 20 for 8 cards or more, and utility is the
difference of the scores.
"""

from __future__ import annotations

import bisect
import copy

from rlbench.workloads.studies.lost_cities.sizes import NO_COLOUR, STRIDE, Sizes
from rlbench.workloads.studies.streams import Stream


def top(expedition: list[int]) -> int:
    """An expedition's highest card, or 0 if it has no numbered one."""
    return max(expedition, default=0)


def can_play(expedition: list[int], value: int) -> bool:
    """Whether a card of this value may go on the expedition."""
    return value > top(expedition) or value == top(expedition) == 0


class Game:
    def __init__(self, sizes: Sizes, stream: Stream) -> None:
        self.sizes, self.deck, colours = sizes, sizes.deck, range(sizes.colours)
        stream.shuffle(self.deck)
        self.hands = [sorted(self.deck.pop() for _ in range(sizes.hand)) for _ in range(2)]
        self.expeditions: list[list[list[int]]] = [[[] for _ in colours] for _ in range(2)]
        self.piles: list[list[int]] = [[] for _ in colours]  # these two hold values, not cards
        self.player, self.drawing, self.just_discarded = 0, False, NO_COLOUR

    def clone(self) -> Game:
        """A copy that can be played on by itself."""
        return copy.deepcopy(self)

    def current_player(self) -> int:
        """Whose turn it is."""
        return self.player

    def is_terminal(self) -> bool:
        """Whether the deck has run out, which ends the game."""
        return not self.deck

    def legal_actions(self) -> list[int]:
        """What the player may do now: a card to play or discard, or a place to draw."""
        if self.drawing:
            from_deck = 2 * self.sizes.hand
            piles = [c for c, pile in enumerate(self.piles) if pile and c != self.just_discarded]
            return [from_deck, *(from_deck + 1 + colour for colour in piles)]
        legal = []
        for slot, card in enumerate(self.hands[self.player]):
            colour, value = divmod(card, STRIDE)
            legal += [2 * slot] if can_play(self.expeditions[self.player][colour], value) else []
            legal.append(2 * slot + 1)
        return legal

    def apply_action(self, action: int) -> None:
        """Make the move in this game."""
        hand = self.hands[self.player]
        if self.drawing:
            colour = action - 2 * self.sizes.hand - 1
            card = self.deck.pop() if colour < 0 else STRIDE * colour + self.piles[colour].pop()
            bisect.insort(hand, card)
            self.player, self.just_discarded = 1 - self.player, NO_COLOUR
        else:
            colour, value = divmod(hand.pop(action // 2), STRIDE)
            if action % 2:
                self.piles[colour].append(value)
                self.just_discarded = colour
            else:
                self.expeditions[self.player][colour].append(value)
        self.drawing = not self.drawing

    def child(self, action: int) -> Game:
        """The game after the move, with this one left as it is."""
        game = self.clone()
        game.apply_action(action)
        return game

    def worth(self, expedition: list[int]) -> int:
        """An expedition's points. One that was never begun costs nothing."""
        if not expedition:
            return 0
        bonus = self.sizes.bonus * (len(expedition) >= self.sizes.bonus_length)
        return (sum(expedition) - self.sizes.cost) * (1 + expedition.count(0)) + bonus

    def score(self, player: int) -> int:
        """The points of all a player's expeditions."""
        return sum(map(self.worth, self.expeditions[player]))

    def returns(self) -> list[int]:
        """Each player's lead, also before the end."""
        return [self.score(0) - self.score(1), self.score(1) - self.score(0)]
