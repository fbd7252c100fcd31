import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlbench.workloads.kernels import compiled
from rlbench.workloads.studies.lost_cities import native_rules as native
from rlbench.workloads.studies.lost_cities.information import information_state
from rlbench.workloads.studies.lost_cities.native_information import encode
from rlbench.workloads.studies.lost_cities.players import (
    HOLDER_FIELDS,
    heuristic_action,
    random_action,
)
from rlbench.workloads.studies.lost_cities.rules import Game
from rlbench.workloads.studies.lost_cities.sizes import Sizes, checked_sizes
from rlbench.workloads.studies.streams import Stream, stream_states

SIZES = [Sizes(), Sizes(2, 4, 1, 2, 3, 7, 3), Sizes(8, 15, 4, 16), Sizes(1, 9, 0, 1)]


def undealt(sizes, seed, count):
    holders = np.zeros(count, HOLDER_FIELDS)
    holders["stream"] = stream_states(seed, count)
    return native.undealt(sizes, count), holders


def encoded(games, sizes):
    features, legal = np.full(sizes.features, np.nan, np.float32), np.ones(sizes.actions, bool)
    encode(games, 0, features, legal)
    return features.tolist(), legal.nonzero()[0].tolist()


def test_the_default_sizes():
    assert (len(Sizes().deck), Sizes().actions, Sizes().features) == (60, 22, 365)


@pytest.mark.parametrize(
    ("expedition", "worth"),
    [([], 0), ([0], -40), ([0, 0, 5, 10], -15), ([0, 2, 3, 4, 5, 6, 7, 8], 50)],
)
def test_scoring(expedition, worth):
    assert Game(Sizes(), Stream(1)).worth(expedition) == worth


@given(st.integers(0, 2**32), st.sampled_from(SIZES))
def test_numba_follows_the_reference_undoes_exactly_and_hides_what_is_hidden(seed, sizes):
    (games, holders), random = undealt(sizes, seed, 1), np.random.default_rng(seed)
    game, reference = games[0], Game(sizes, Stream(holders["stream"][0]))
    native.deal(game, holders[0])
    history = []
    while not reference.is_terminal() and len(history) < 400:
        seen = encoded(games, sizes)
        assert seen == (information_state(reference), reference.legal_actions())

        other = games.copy()
        hand, deck = other["hands"][0, 1 - reference.player], other["deck"][0]
        hidden = random.permutation([*hand[: sizes.hand], *deck[: len(reference.deck)]])
        hand[: sizes.hand], deck[: len(reference.deck)] = np.split(hidden, [sizes.hand])
        assert encoded(other, sizes) == seen

        action = int(random.choice(reference.legal_actions()))
        history.append((games.tobytes(), native.push(game, action)))
        reference.apply_action(action)
        assert native.lead(game, 0) == reference.returns()[0]
        assert game["deck_size"] == len(reference.deck)
    for before, move in reversed(history):
        native.pop(game, move)
        assert games.tobytes() == before


@compiled
def play_out(games, holders, heuristic_seat, found):
    for index in range(len(games)):
        game, holder = games[index], holders[index]
        native.deal(game, holder)
        while game.deck_size:
            found[index, 0] += 1
            found[index, 1] += native.legal_actions(game, holder.choices)
            is_heuristic = game.player == heuristic_seat
            native.push(
                game, heuristic_action(game) if is_heuristic else random_action(game, holder)
            )
        found[index, 2], found[index, 3] = native.score(game, 0), native.score(game, 1)


def test_random_play_gives_the_figures_of_an_independent_engine():
    found = np.zeros((20_000, 4))
    play_out(*undealt(Sizes(), 0, len(found)), -1, found)
    decisions, scores = found[:, 0], found[:, 2:]
    # Each within about three standard errors of the difference between two such studies.
    assert (decisions.mean(), decisions.std()) == pytest.approx((285.7, 40.2), abs=1.2)
    assert (scores.mean(), scores.std()) == pytest.approx((-35.2, 20.4), abs=0.5)
    assert found[:, 1].sum() / decisions.sum() == pytest.approx(6.96, abs=0.02)


def test_the_heuristic_beats_random_play():
    found = np.zeros((500, 4))
    play_out(*undealt(Sizes(), 0, len(found)), 1, found)
    assert (found[:, 3] > found[:, 2]).mean() > 0.9


@pytest.mark.parametrize(
    ("sizes", "message"),
    [({"colors": 2}, "'colours'"), ({"hand": 17}, "16 at most"), ({"colours": 1}, "no deck")],
)
def test_bad_sizes(sizes, message):
    with pytest.raises(ValueError, match=message):
        checked_sizes(sizes)
