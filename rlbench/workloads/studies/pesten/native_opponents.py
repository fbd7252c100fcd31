"""The opponents in numba. They make the same choices as those in Python."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from rlbench.workloads.arrays import Array
from rlbench.workloads.kernels import compiled
from rlbench.workloads.studies.native_streams import below
from rlbench.workloads.studies.pesten import cards, opponents
from rlbench.workloads.studies.pesten.cards import CARD_TYPES, FIRST_SUIT, WILD
from rlbench.workloads.studies.pesten.native_rules import IS_SPECIAL, RANK_OF, SUIT_OF

MIND = np.dtype([("stream", np.int64), ("is_smart", np.int64), ("lengths", np.int64, (WILD + 1,))])


@compiled
def choose(mind: Any, hand: Array, legal: Array, count: int, next_cards: int) -> int:
    """`hand` counts each card; the first `count` of `legal` are the choices."""
    if not mind.is_smart:
        return legal[below(mind, count)]
    plain_cards = 0
    for suit in range(WILD + 1):
        mind.lengths[suit] = 0
    for card in range(CARD_TYPES):
        mind.lengths[SUIT_OF[card]] += hand[card]
        plain_cards += hand[card] * (not IS_SPECIAL[card])
    best, best_worth = cards.PASS, -1000
    for index in range(count):
        action = legal[index]
        if action == cards.PASS:
            continue
        if action >= FIRST_SUIT:
            worth = mind.lengths[action - FIRST_SUIT]
        else:
            rank, length = RANK_OF[action], mind.lengths[SUIT_OF[action]]
            worth = opponents.KEEP_WILD if SUIT_OF[action] == WILD else length
            if rank in (cards.SEVEN, cards.EIGHT) and length > 1:
                worth += opponents.FOLLOW_UP
            if rank in (cards.TWO, cards.JOKER_RANK) and next_cards <= opponents.NEARLY_OUT:
                worth += opponents.ATTACK
            if IS_SPECIAL[action] and plain_cards <= 1:
                worth += opponents.SHED_SPECIAL
        if worth > best_worth:
            best, best_worth = action, worth
    return best


@compiled
def _choose_for(minds: Array, game: int, hand: Array, legal: Array, next_cards: int) -> int:
    return choose(minds[game], hand, legal, len(legal), next_cards)


class NativeOpponent:
    def __init__(self, is_smart: bool) -> None:
        self._is_smart = is_smart

    def start(self, streams: Array) -> None:
        self.minds = np.zeros(len(streams), MIND)
        self.minds["stream"], self.minds["is_smart"] = streams, self._is_smart

    def choose(self, game: int, hand: Sequence[int], legal: Sequence[int], next_cards: int) -> int:
        """For the Python engine. The numba engine calls the kernel itself."""
        counts = np.bincount(hand, minlength=CARD_TYPES)
        return _choose_for(self.minds, game, counts, np.array(legal), next_cards)
