import json
from collections import defaultdict
from functools import partial

import numpy as np
import pyspiel
import pytest
from harness import ONCE, measure

from rlbench.config.source import ConfigError
from rlbench.model.specs import Tolerance
from rlbench.runners.callable import reference
from rlbench.worker.digest import digest_of, flatten
from rlbench.workloads.studies.cfr.boundary import PolicyBoundary
from rlbench.workloads.studies.cfr.policies import masked_softmax, match_regrets
from rlbench.workloads.studies.cfr.walkers import Game, PythonWalkers
from rlbench.workloads.studies.cfr.workload import Traversal
from rlbench.workloads.studies.lost_cities import rules
from rlbench.workloads.studies.lost_cities.information import information_state
from rlbench.workloads.studies.lost_cities.sizes import Sizes

SMALL = {"colours": 2, "top_value": 5, "handshakes": 1, "hand": 2, "cost": 4}


def build(exact=True, **params):
    """An exact network has so few bits that no order of summing can round."""
    workload = Traversal(0, "cpu", **{"traversals": 5, "hidden": 8, "depth": 1, **params})
    for network in workload.networks if exact else []:
        network.layers = [
            [(values * 64).round() / 16 for values in pair] for pair in network.layers
        ]
    return workload


def digest(workload):
    return digest_of(flatten(workload.run()))


def test_policies():
    outputs = np.float32([[3, -1, 1, 9], [-3, -1, 5e-5, 9], [-3, -1, -2, 9]])
    legal, policy = np.array([[True, True, True, False]] * 3), np.empty((3, 4))
    match_regrets(outputs, legal, False, policy)
    assert policy.tolist() == [[0.75, 0, 0.25, 0], [0, 0, 1, 0], [0, 1, 0, 0]]
    match_regrets(outputs, legal, True, policy)
    assert policy[1] == pytest.approx([1 / 3, 1 / 3, 1 / 3, 0])
    masked_softmax(outputs, legal, policy)
    assert policy[0] == pytest.approx([*np.exp([3, -1, 1]) / np.exp([3, -1, 1]).sum(), 0])


def exact_regrets(workload, state, others_reach, regrets):
    """The traverser's value, by walking the whole tree; adds up the counterfactual regrets."""
    me = workload.options.player
    if state.is_terminal():
        return state.returns()[me]
    if state.is_chance_node():
        chances = dict(state.chance_outcomes())
    else:
        seen, legal = np.float32([state.information_state_tensor()]), state.legal_actions()
        weights = np.maximum(workload.networks[state.current_player()](seen)[0, legal], 0)
        weights = weights if weights.sum() >= 1e-4 else np.ones(len(legal))
        chances = dict(zip(legal, weights / weights.sum(), strict=True))
    is_mine = state.current_player() == me
    values = {
        a: exact_regrets(workload, state.child(a), others_reach * (1 if is_mine else p), regrets)
        for a, p in chances.items()
    }
    value = sum(chances[a] * values[a] for a in values)
    if is_mine:
        regrets[seen.tobytes()] += others_reach * (np.array(list(values.values())) - value)
    return value


@pytest.mark.parametrize(
    ("player", "sampling", "unsampled", "is_unbiased"),
    [
        (0, "external", "zero", True),
        (1, "external", "zero", True),
        (0, "outcome", "negative_node_value", True),
        (1, "outcome", "negative_node_value", True),
        (0, "outcome", "zero", False),
    ],
)
def test_mean_sampled_regrets_converge_to_the_exact_ones(player, sampling, unsampled, is_unbiased):
    count = 40_000
    options = {"sampling": sampling, "unsampled_regret": unsampled, "player": player}
    options |= {"opponent": "network", "fallback": "uniform", "value_clip": None}
    workload = build(game="kuhn_poker", engine="interleaved", traversals=count, **options)
    exact = defaultdict(lambda: np.zeros(2))
    exact_regrets(workload, pyspiel.load_game("kuhn_poker").new_initial_state(), 1.0, exact)
    samples, errors = workload.run()["advantages"], []
    weighted = samples["regrets"] * np.exp(-samples["log_reach"])[:, None]
    for seen, expected in exact.items():
        own = weighted[(samples["features"] == np.frombuffer(seen, np.float32)).all(1)]
        mean = own.sum(0) / count
        noise = np.sqrt((np.square(own).sum(0) / count - mean**2) / count)
        assert noise.max() < 0.03
        errors += list(abs(mean - expected) / (noise + 1e-6))
    assert len(exact) == 6
    assert np.abs(list(exact.values())).max() > 0.2
    assert (max(errors) < 4) == is_unbiased


OPTIONS = [
    {},
    {"unsampled_regret": "negative_node_value", "value_clip": 3, "player": 1},
    {"sampling": "external", "max_nodes": 150, "opponent": "network", "fallback": "uniform"},
    {
        "sampling": "external",
        "max_depth": 5,
        "cutoff": "rollouts",
        "rollouts": 2,
        "rollout_steps": 9,
    },
    {"strategy_samples": "both", "strategy_every": 3, "exploration": 1, "max_nodes": 20},
]


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.slow
def test_both_engines_in_numba_and_in_python_give_the_very_same_samples(options):
    digests = set()
    for engine in ("sequential", "interleaved"):
        workload = build(game_kwargs=SMALL, engine=engine, **options)
        digests |= {digest(workload), digest(workload)}
        game = Game(partial(rules.Game, Sizes(**SMALL)), information_state)
        workload.walkers = PythonWalkers(game, workload.options, workload.engine.ledger)
        outputs = workload.run()
        digests.add(digest_of(flatten(outputs)))
    assert len(digests) == 1
    assert abs(outputs["advantages"]["regrets"]).max() > 0


@pytest.mark.parametrize("game", ["lost_cities", "leduc_poker"])
def test_with_rounding_networks_the_engines_agree_within_a_tolerance(game):
    one, other = (
        reference.keep(flatten(build(False, game=game, engine=engine, hidden=64).run()))
        for engine in ("sequential", "interleaved")
    )
    found = reference.compare(one, other, Tolerance(1e-3, 1e-3))
    assert found.outputs in ("close", "identical")


def test_counts_limits_and_the_choice_of_strategy_samples():
    def played(**options):
        workload = build(max_nodes=41, **options)
        outputs = workload.run()
        return {**workload.counts(outputs), **workload.metrics(outputs)}

    found = played()
    assert (found["nodes"], found["policy_calls"], found["advantage_samples"]) == (205, 200, 100)
    assert (found["terminals"], found["cutoffs"], found["mean_end_depth"]) == (0, 5, 40)
    assert played(opponent="heuristic")["policy_calls"] == 100
    assert played(max_depth=6, strategy_samples="opponent")["strategy_samples"] == 10
    assert played(strategy_samples="both", strategy_every=7)["strategy_samples"] == 30


def test_the_boundarys_components_agree_with_each_other():
    corpus = PolicyBoundary.make_corpus(0, 10, None)
    before = corpus["games"].copy()

    def run(component, **params):
        workload = PolicyBoundary(0, "cpu", corpus, component, states=10, hidden=8, **params)
        return workload.run()

    legal, batches = run("encode")["legal"], run("forward", batch_size=4)["results"]
    expected = np.empty((8, 22))
    match_regrets(np.concatenate([batch.numpy() for batch in batches]), legal[:8], False, expected)
    np.testing.assert_allclose(run("boundary")["policies"][:8], expected, atol=1e-4)
    assert len(set(run("push-pop")["results"])) > 5
    assert (corpus["games"] == before).all()


@pytest.mark.slow
def test_the_boundary_gives_times_per_call_and_a_checksum(project):
    params = {"component": "encode", "states": 10}
    (row,) = measure({"workload": "policy-boundary", "params": params}, timing=ONCE).summary
    assert (row["unit"], json.loads(row["counts"])) == ("states", {"states": 10})
    assert 0 < row["call_seconds_median"] <= row["call_seconds_p95"]
    assert json.loads(row["metrics"])["checksum"] != 0


@pytest.mark.parametrize(
    ("workload", "params", "message"),
    [
        ("policy-boundary", {"component": "forward", "batch_size": 513}, "larger than the corpus"),
        ("traversal", {"sampling": "outcom"}, "did you mean 'outcome'"),
        ("traversal", {"game": "leduk_poker"}, "did you mean 'leduc_poker'"),
        ("traversal", {"game": "matrix_rps"}, "it lacks turns"),
        ("traversal", {"game": "kuhn_poker", "game_kwargs": {"players": 3}}, "lacks two players"),
    ],
)
def test_bad_parameters(project, workload, params, message):
    with pytest.raises(ConfigError, match=message):
        measure({"workload": workload, "params": params})
