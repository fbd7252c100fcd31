"""The game's sizes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from rlbench.workloads.parameters import require_choice, require_count

STRIDE = 16  # between the colours' cards
NO_COLOUR = -1
PER_COLOUR, PER_SLOT = 18, 13  # derived values in the information state
MOST_COLOURS, MOST_HANDSHAKES, MOST_HAND = 8, 4, 16
MOST_ACTIONS = 2 * MOST_HAND + 1 + MOST_COLOURS


class Sizes(NamedTuple):
    colours: int = 5
    top_value: int = 10  # numbers run from 2
    handshakes: int = 3
    hand: int = 8
    cost: int = 20
    bonus: int = 20
    bonus_length: int = 8

    @property
    def deck(self) -> list[int]:
        """Every card, unshuffled."""
        values = [0] * self.handshakes + list(range(2, self.top_value + 1))
        return [STRIDE * colour + value for colour in range(self.colours) for value in values]

    @property
    def actions(self) -> int:
        """Play or discard for each card held, and draw from the deck or a pile."""
        return 2 * self.hand + 1 + self.colours

    @property
    def features(self) -> int:
        """The length of an encoded state."""
        basic = 10 + 3 * self.hand + (13 + self.top_value) * self.colours + self.actions
        return basic + PER_COLOUR * self.colours + PER_SLOT * self.hand


_RANGES = {
    "colours": (1, MOST_COLOURS),
    "top_value": (2, STRIDE - 1),
    "handshakes": (0, MOST_HANDSHAKES),
    "hand": (1, MOST_HAND),
}


def checked_sizes(game_kwargs: Mapping[str, Any] | None) -> Sizes:
    """The game's sizes from `game_kwargs`. A bad one raises a ValueError."""
    for name, value in (game_kwargs or {}).items():
        require_choice("game_kwargs", name, Sizes._fields)
        least, most = _RANGES.get(name, (0, 1000))
        require_count(f"game_kwargs: {name}", value, least)
        if value > most:
            raise ValueError(f"game_kwargs: {name} can be {most} at most, not {value}")
    sizes = Sizes(**game_kwargs or {})
    if len(sizes.deck) <= 2 * sizes.hand:
        raise ValueError(f"game_kwargs: {len(sizes.deck)} cards leave no deck after the deal")
    return sizes
