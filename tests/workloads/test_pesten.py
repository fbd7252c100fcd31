from collections import Counter
from itertools import product

import numpy as np
import pytest
import torch
from harness import measure
from hypothesis import given
from hypothesis import strategies as st

from rlbench.config.source import ConfigError
from rlbench.worker.digest import digest_of, flatten
from rlbench.workloads.studies.pesten import cards
from rlbench.workloads.studies.pesten.actor import Actor
from rlbench.workloads.studies.pesten.cards import FIRST_SUIT, JACK, JOKER, PASS
from rlbench.workloads.studies.pesten.opponents import smart
from rlbench.workloads.studies.pesten.rules import Game
from rlbench.workloads.studies.pesten.sampling import illegal_in_torch
from rlbench.workloads.studies.pesten.workload import (
    SWITCHES,
    PestenRollout,
    make_engine,
    make_opponent,
)
from rlbench.workloads.studies.streams import Stream, stream_states

RANKS = ["A", "2", "3", "4", "5", "6", "7", "8", "9", "10", "Q", "K"]


def card(name):
    return {"J": JACK, "*": JOKER}.get(name) or "cdhs".index(name[-1]) * 12 + RANKS.index(name[:-1])


def table(*hands, top="5c", deck="Kd Qd 9d 10d 3d 4d 6d Kh Qh 9h 10h"):
    game = Game(Stream(1), len(hands))
    game.hands = [list(map(card, hand.split())) for hand in hands]
    game.deck, game.discards = list(map(card, deck.split())), list(map(card, top.split()))
    game.suit, game.rank = cards.SUIT_OF[game.discards[-1]], cards.RANK_OF[game.discards[-1]]
    return game


def test_a_card_matches_by_suit_or_rank_and_wilds_always():
    game = table("9c 5h 9h J *", "3s")
    assert game.legal_actions() == [card("9c"), card("5h"), JACK, JOKER, PASS]


@pytest.mark.parametrize(
    ("name", "seat", "direction", "penalty"),
    [
        ("9c", 1, 1, 0),
        ("Ac", 3, -1, 0),
        ("2c", 1, 1, 2),
        ("7c", 0, 1, 0),
        ("8c", 2, 1, 0),
        ("*", 1, 1, 5),
    ],
)
def test_special_cards(name, seat, direction, penalty):
    game = table(f"{name} 3s", "4s", "6s", "9s")
    game.play(card(name))
    assert (game.seat, game.direction, game.penalty) == (seat, direction, penalty)


def test_a_jack_chooses_the_suit():
    game = table("J 3s", "4c 4h")
    game.play(JACK)
    assert (game.seat, game.legal_actions()) == (0, [50, 51, 52, 53])
    game.play(FIRST_SUIT + 2)
    assert game.legal_actions() == [card("4h"), PASS]


@pytest.mark.parametrize(("first", "second", "owed"), [("2c", "2h", 4), ("*", "*", 10)])
def test_penalties_stack_on_the_same_rank_alone(first, second, owed):
    game = table(f"{first} 3s", "2h * J 9c")
    game.play(card(first))
    assert game.legal_actions() == [card(second), PASS]
    game.play(card(second))
    game.play(PASS)
    assert (len(game.hands[0]), game.penalty, game.seat) == (1 + owed, 0, 1)


def test_a_drawn_card_may_be_played_at_once_if_it_matches():
    game = table("9c", "3s", deck="Kd Kc")
    game.play(PASS)
    assert (game.seat, game.legal_actions()) == (0, [card("Kc"), PASS])
    game.play(PASS)
    game.play(PASS)
    assert (game.seat, [len(hand) for hand in game.hands]) == (0, [2, 2])


@pytest.mark.parametrize("name", ["Ac", "2c", "7c", "8c", "J", "*", "9c"])
def test_going_out_on_a_special_card_costs_two(name):
    game = table(name, "3s")
    game.play(card(name))
    assert (game.winner, len(game.hands[0])) == ((0, 0) if name == "9c" else (cards.NOBODY, 2))


def test_the_discards_but_the_top_are_reshuffled():
    game = table("3s", "4s", top="Kd Qd 5c", deck="")
    game.play(PASS)
    assert game.discards == [card("5c")]
    assert sorted(game.deck + game.hands[0][1:]) == [card("Qd"), card("Kd")]


@pytest.mark.parametrize("native", [False, True])
def test_a_game_in_which_nobody_plays_stops_at_500_turns(native):
    opponent = make_opponent("self", native)
    engine, games = make_engine(2, opponent, native), np.arange(1)
    engine.deal(np.array([1]), np.array([cards.EVERY_SEAT]))
    opponent.start(np.array([1]))
    while len(engine.settle(games)):
        engine.play(games, np.array([PASS]))
    assert np.ravel(engine.results()).tolist() == [cards.NOBODY, 500]


@given(st.integers(0, 2**32), st.integers(2, 4), st.sampled_from(["smart", "random"]))
def test_engines_and_opponents_agree_move_for_move_and_conserve_the_cards(seed, players, name):
    engines, random = [], np.random.default_rng(seed)
    for native_engine, native_opponent in product([False, True], repeat=2):
        opponent = make_opponent(name, native_opponent)
        opponent.start(stream_states(seed + 1, 3))
        engines.append(make_engine(players, opponent, native_engine))
        engines[-1].deal(stream_states(seed, 3), np.arange(3) % players)
    games = np.arange(3)
    while True:
        games, *others = (engine.settle(games) for engine in engines)
        assert all(np.array_equal(games, other) for other in others)
        for game, record in zip(engines[0].games, engines[-1].games, strict=True):
            assert Counter(sum(game.hands, game.deck + game.discards)) == Counter(cards.DECK)
            assert game.deck == record["deck"][: record["deck_size"]].tolist()
        if not len(games):
            break
        seen = np.full((4, len(games), cards.OBSERVATIONS), np.nan, np.float32)
        for engine, out in zip(engines, seen, strict=True):
            engine.observe(games, out)
        assert (seen == seen[0]).all()
        legal = [engines[0].games[index].legal_actions() for index in games]
        masks = ~illegal_in_torch(seen[0], torch.tensor(seen[0])).numpy()
        assert [mask.nonzero()[0].tolist() for mask in masks] == legal
        actions = np.array([random.choice(choices) for choices in legal])
        for engine in engines:
            engine.play(games, actions)
    assert len({np.array(engine.results()).tobytes() for engine in engines}) == 1


@pytest.mark.parametrize(("passes_by_choice", "least"), [(True, 0.85), (False, 0.55)])
def test_smart_clearly_beats_random_play(passes_by_choice, least):
    wins, random = 0, Stream(5)
    for index, state in enumerate(stream_states(0, 2000)):
        game = Game(Stream(state), 2)
        while not game.is_over:
            legal = game.legal_actions()
            if game.seat == index % 2 and len(legal) > 1:
                game.play(smart(game.hand, legal, len(game.hands[1 - game.seat])))
            else:
                legal = legal if passes_by_choice else [a for a in legal if a != PASS] or legal
                game.play(legal[random.below(len(legal))])
        wins += game.winner == index % 2
    assert wins / 2000 > least


def collect(seed=0, **params):
    workload = PestenRollout(
        seed, "cpu", **{"games": 7, "batch_size": 4, "hidden": 16, "depth": 2, **params}
    )
    for _ in range(2):  # the second run reuses the first one's memory
        torch.manual_seed(seed)
        outputs = workload.run()
    return outputs


@pytest.mark.slow
def test_every_combination_of_exact_switches_gives_one_digest():
    exact = [name for name in SWITCHES if name != "traced_actor"]
    digests = {
        digest_of(flatten(collect(**dict(zip(exact, values, strict=True)))))
        for values in product([False, True], repeat=len(exact))
    }
    assert digests == {digest_of(flatten(collect()))} != {digest_of(flatten(collect(seed=1)))}


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize(("opponent", "episodes"), [("smart", 7), ("random", 7), ("self", 14)])
def test_a_rollout_holds_what_ppo_needs(opponent, episodes, traced):
    batch = collect(opponent=opponent, traced_actor=traced)
    seen, actions = torch.tensor(batch["observations"]), torch.tensor(batch["actions"])[:, None]
    illegal = illegal_in_torch(None, seen)
    assert not illegal.gather(1, actions).any()
    assert (~illegal).sum(1).min() > 1  # a forced pass is no decision
    logits = (Actor(0, 16, 2)(seen) / 0.8).masked_fill(illegal, -torch.inf)
    expected = logits.log_softmax(1).gather(1, actions)[:, 0]
    np.testing.assert_allclose(batch["log_probs"], expected, atol=1e-5)

    ends = batch["episode_lengths"].cumsum() - 1
    assert (len(ends), ends[-1] + 1) == (episodes, len(actions))
    outcomes = batch["rewards"] + 0.1 * (batch["actions"] == PASS)
    winners = batch["winners"].repeat(episodes // 7)
    won = np.where(batch["observations"][ends, cards.SEAT] == winners, 1, -1) * (winners >= 0)
    np.testing.assert_allclose(outcomes[ends], won, atol=1e-6)
    np.testing.assert_allclose(np.delete(outcomes, ends), 0, atol=1e-6)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"games": 0}, "games must be a whole number of 1 or more"),
        ({"temperature": 0}, "temperature must be a number above 0"),
        ({"opponent": "smrt"}, "did you mean 'smart'"),
        ({"numpy_masks": "no way"}, "numpy_masks cannot be"),
    ],
)
def test_bad_parameters(project, params, message):
    with pytest.raises(ConfigError, match=message):
        measure({"workload": "pesten-rollout", "params": params})
