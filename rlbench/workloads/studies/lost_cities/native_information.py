"""The information state in numba. information.py says what each value is."""

from __future__ import annotations

from typing import Any

import numpy as np

from rlbench.workloads.arrays import Array
from rlbench.workloads.kernels import compiled, count_bits, inlined, vectorise_freely
from rlbench.workloads.studies.lost_cities.native_rules import can_play, mark_legal, score, worth
from rlbench.workloads.studies.lost_cities.sizes import NO_COLOUR, PER_COLOUR, PER_SLOT, STRIDE

# 1 × a boolean is a float64 too: a tuple must be of one type to be looped over.
_1, _4, _8, _16, _64 = 1.0, 1 / 4, 1 / 8, 1 / 16, 1 / 64


@inlined
def _put(out: Array, at: int, values: tuple[float, ...]) -> int:
    for index in range(len(values)):
        out[np.uint64(at + index)] = values[index]  # unsigned: no test for wrapping around
    return at + len(values)


@inlined
def _basic(game: Any, out: Array, legal: Array) -> int:
    me, drawing, held = game.player, game.drawing, game.hand - game.drawing
    at = _put(out, 0, (1 - _1 * drawing, _1 * drawing, 1 - _1 * me, _1 * me))
    at = _put(out, at, (_64 * game.deck_size, _8 * held))
    for slot in range(game.hand):  # an empty slot holds 0
        card = game.hands[me, slot]
        at = _put(out, at, (_1 * (slot < held), _4 * (card // STRIDE), _16 * (card % STRIDE)))
    for c in range(game.colours):
        for p in (me + 0, 1 - me):
            at = _put(out, at, (_8 * game.length[p, c], _16 * game.top[p, c]))
            at = _put(out, at, (_4 * game.shaken[p, c], _64 * game.total[p, c]))
        size = game.pile_sizes[c]
        first = game.piles[c, max(size - 1, 0)]
        second = game.piles[c, max(size - 2, 0)] * (size > 1)
        at = _put(out, at, (_1 * (size > 0), _8 * size, _16 * first, _16 * second))
        at = _put(out, at, (_1 * game.public[STRIDE * c],))
        for value in range(2, game.top_value + 1):
            at = _put(out, at, (_1 * game.public[STRIDE * c + value],))
    mine, theirs = score(game, me), score(game, 1 - me)
    at = _put(out, at, (_64 * mine, _64 * theirs, _64 * (mine - theirs)))
    for colour in range(NO_COLOUR, game.colours):
        at = _put(out, at, (_1 * (game.just_discarded == colour),))
    mark_legal(game, legal)
    for action in range(len(legal)):
        _put(out, at + action, (_1 * legal[action],))
    return at + len(legal)


@inlined
def _if_played(game: Any, p: int, c: int, value: int) -> tuple[float, float, float]:
    length, shaken, total = game.length[p, c], game.shaken[p, c], game.total[p, c]
    after = worth(game, length + 1, shaken + (value == 0), total + value)
    fits, gain = can_play(game.top[p, c], value), after - worth(game, length, shaken, total)
    return _1 * fits, _8 * (fits * (value - game.top[p, c])), _64 * (fits * gain)


@inlined
def _colour(game: Any, c: int, first: int, out: Array, at: int, slots_at: int) -> int:
    """The colour's cards in hand start at slot `first`. Returns where they end."""
    me, them, end = game.player, 1 - game.player, first
    top, length = game.top[me, c], game.length[me, c]
    shaken, total = game.shaken[me, c], game.total[me, c]
    in_hand = playable = held_shakes = added = 0  # the first two are sets of values, as bits
    while end < game.hand - game.drawing and game.hands[me, end] // STRIDE == c:
        value = game.hands[me, end] % STRIDE
        in_hand |= 1 << value
        playable |= (value > top) << value
        held_shakes += value == 0
        added += value * (value > top)
        end += 1
    hoped_for = hoped_sum = their_sum = 0
    for value in range(2, game.top_value + 1):
        unseen = (game.public[STRIDE * c + value] | in_hand >> value & 1) == 0
        hoped_for |= (unseen & (value > top)) << value
        hoped_sum += value * (unseen & (value > top))
        their_sum += value * (unseen & (value > game.top[them, c]))
    held, numbers, shakes = end - first, count_bits(playable), held_shakes * (top == 0)
    planned = worth(game, length + numbers + shakes, shaken + shakes, total + added)
    theirs = worth(game, game.length[them, c], game.shaken[them, c], game.total[them, c])
    gap = (count_bits((playable & -playable) - 1 & 0xFFFF) - top) * (numbers > 0)
    has_pile, on_pile = game.pile_sizes[c] > 0, game.piles[c, max(game.pile_sizes[c] - 1, 0)]

    mine = worth(game, length, shaken, total)
    at = _put(out, at, (_1 * (length > 0), _64 * mine, _64 * theirs))
    at = _put(out, at, (_8 * held, _4 * held_shakes, _8 * numbers, _64 * added, _4 * shakes))
    at = _put(out, at, (_8 * (held - numbers - shakes), _8 * gap))
    at = _put(out, at, (_64 * (total + added - game.cost), _64 * planned))
    at = _put(out, at, (_8 * max(game.bonus_length - length - numbers - shakes, 0),))
    at = _put(out, at, (_8 * count_bits(hoped_for), _64 * hoped_sum, _64 * their_sum))
    out[at] = has_pile & can_play(top, on_pile)
    out[at + 1] = has_pile & can_play(game.top[them, c], on_pile)

    for slot in range(first, end):
        value, at = game.hands[me, slot] % STRIDE, slots_at + PER_SLOT * slot
        fits, lower = can_play(top, value), (1 << value) - 1
        shut_out = count_bits(playable & lower) + shakes * (value > 0)
        at = _put(out, at, (_1 * (value == 0), _16 * value, _8 * held, _64 * planned))
        at = _put(out, at, (_1 * (fits & (length == 0)), _8 * (fits * shut_out)))
        at = _put(out, at, (_8 * (fits * count_bits(hoped_for & lower)),))
        _put(out, _put(out, at, _if_played(game, me, c, value)), _if_played(game, them, c, value))
    return end


@compiled
def encode(games: Array, index: int, out: Array, legal: Array) -> None:
    """Writes one game's information state and its mask of legal actions."""
    vectorise_freely()
    game = games[index]
    at, slot = _basic(game, out, legal), np.int64(0)  # a literal would compile _colour twice
    slots_at = at + PER_COLOUR * game.colours
    for colour in range(game.colours):
        slot = _colour(game, colour, slot, out, at + PER_COLOUR * colour, slots_at)
    for place in range(slots_at + PER_SLOT * slot, len(out)):
        out[place] = 0
