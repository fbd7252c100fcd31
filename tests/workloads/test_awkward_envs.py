import json

import awkward_envs
import numpy as np
import pytest
from harness import ONCE
from stepping import build, play

from rlbench.workloads.arrays import arrays_for, to_numpy
from rlbench.workloads.envs.steps.legal import Choices

slow = pytest.mark.slow


def totals(name, **params):
    """Steps, episodes and reward of two envs, which two runs must agree on."""
    workload = build(f"awkward_envs:{name}", num_envs=2, **params)
    (counts, outputs, digest), again = play(workload), play(workload)
    workload.close()
    assert digest == again[2]
    return counts["steps"], counts["episodes"], to_numpy(outputs["rewards"]).sum()


@pytest.mark.parametrize("policy", ["random", "zero", "constant", "mlp"])
@pytest.mark.parametrize("name", awkward_envs.MASKED)
def test_every_policy_obeys_every_form_of_mask(name, policy):
    assert totals(name, policy=policy) == (18, 6, 18)


def test_an_illegal_move_would_show():
    assert totals("Plain")[2] < 0


def test_the_users_policy_gets_the_mask_or_reads_it():
    assert totals("InObservation", policy="awkward_envs:reads_the_mask") == (18, 6, 18)
    assert totals("AsList", policy="awkward_envs:is_given_the_mask") == (18, 6, 18)
    with pytest.raises(ValueError, match=r"must take \(observations, mask\)"):
        totals("AsList", policy="awkward_envs:column")


@pytest.mark.parametrize("library", ["numpy", "torch", "jax"])
def test_draws_are_even_among_legal_combinations_and_stay_in_the_space_without_any(library):
    arrays, space = arrays_for(library), awkward_envs.Joint.action_space
    mask = np.tile([[True, False, False, True], [False, True, False, False]], (301, 1, 1))
    mask[-1] = False
    choices, units = Choices(arrays, space, mask), np.linspace(0, 0.999, 301, dtype=np.float32)
    actions = to_numpy(choices.drawn(None, arrays.convert(mask), arrays.convert(units[:, None])))
    found, counts = np.unique(actions[:-1], axis=0, return_counts=True)
    assert (found.tolist(), abs(counts - 100).max() <= 1) == ([[0, 0], [0, 3], [1, 1]], True)
    assert space.contains(actions[-1])


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("ScalesItsAction", {}),
        ("ScalesItsAction", {"policy": "constant", "action": 0.5}),
        ("OldApi", {}),
        ("TwoObjectives", {}),
        ("WithText", {"policy": "mlp"}),
        ("Free", {"policy": "awkward_envs:column"}),
        *(
            (name, {"backend": each})
            for name in ("in_torch", "beside_another")
            for each in (None, "gymnasium")
        ),
        *(
            pytest.param(name, {"vectorization": "async"}, marks=slow)
            for name in ("WithText", "behind_a_wrapper", "OldApi")
        ),
    ],
)
def test_the_true_totals(name, params):
    assert totals(name, **params) == (18, 6, 18)


@pytest.mark.parametrize("backend", ["numba", "jax", "gymnasium", "envpool"])
def test_a_column_of_choices_plays_alike_everywhere(backend):
    own, constant = {"policy": "awkward_envs:column"}, {"policy": "constant", "action": 1}
    found, expected = (
        play(build("CartPole-v1", backend=backend, **each)) for each in (own, constant)
    )
    assert found[0] == expected[0]


def test_gymnasiums_envs_in_jax():
    case = {"num_envs": 2, "env_kwargs": {"max_episode_steps": 3}}
    workload = build("phys2d/CartPole-v1", steps=11, **case)
    counts, outputs, digest = play(workload)
    assert (counts["steps"], counts["episodes"], digest) == (18, 6, play(workload)[2])
    assert outputs["rewards"].sum() >= 18


def test_a_lost_life_costs_envpool_a_call():
    case = {"backend": "envpool", "env_kwargs": {"episodic_life": True}, "num_envs": 1}
    counts = play(build("Breakout-v5", policy="constant", action=1, steps=160, **case))[0]
    assert counts["steps"] == 160 - counts["episodes"] <= 155


@pytest.mark.parametrize(
    ("name", "message"),
    [("Misfit", r"shape \(3,\), which does not fit"), ("no_env", "gave a str, which is no env")],
)
def test_what_cannot_be_played_is_explained(name, message):
    with pytest.raises(ValueError, match=message):
        totals(name)


@slow
def test_what_is_said_about_libraries_masks_and_unlike_work(project):
    def steps(name, env, **keys):
        return {"name": name, "workload": "steps", "params": {"env": env, "steps": 8}, **keys}

    limited = {"env_kwargs.max_episode_steps": [3]}
    project.configure(
        steps(
            "pong",
            "ALE/Pong-v5",
            sweep={"vectorization": ["sync", "vector_entry_point"], **limited},
        ),
        *(steps(env, env) for env in ("PongNoFrameskip-v4", "LunarLander-v3", "Snake-v1")),
        {
            **steps("grid", "MiniGrid-Empty-8x8-v0"),
            "cases": [{}, {"backend": "gymnasium", "policy": "mlp"}],
        },
        timing=ONCE,
    )
    out = project.run().out
    assert [row["status"] for row in project.results().summary] == [
        *["ok"] * 3,
        "skipped",
        *["ok"] * 3,
    ]
    assert json.loads(project.results().summary[1]["counts"])["episodes"] >= 1
    for text in out, project.report():
        assert "observations of 28,224 or 100,800 numbers" in text
        assert "is fastest" not in text
        assert "Snake-v1 ran on envpool" in text
        assert "Snake-v1 has a mask of legal actions" in text
        assert all(f"backend: {name}" in text for name in ("jumanji", "gymnasium"))
