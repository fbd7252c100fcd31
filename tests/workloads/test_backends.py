"""One conformance test for every backend, ours or a plugin's, and what is particular to some."""

import json
import os
import subprocess
import sys
from functools import partial

import numpy as np
import plain_loops as plain
import pytest
import tomllib
from harness import ROOT
from stepping import build, play

from rlbench.worker.devices import Device
from rlbench.workloads.arrays import to_numpy
from rlbench.workloads.envs.steps.backend import Request
from rlbench.workloads.envs.steps.backends import backend_named, default_backend
from rlbench.workloads.envs.steps.shipped_backends import SHIPPED

slow = pytest.mark.slow
CALLS, THREE_STEPS = 41, {"max_episode_steps": 3}
CARTPOLE = partial(plain.gymnasium_env, "CartPole-v1", 0, **THREE_STEPS)
OURS = "CartPole-v1", THREE_STEPS, partial(CARTPOLE, resets_take_a_call=False)
PHYSICS = "cartpole.xml", THREE_STEPS, partial(plain.mujoco_model, limit=3)
# By backend: an env, its options, and the library's own loop over it with the action zero.
CASES = {
    **dict.fromkeys(("numpy", "numba", "torch", "jax", "cupy"), OURS),
    **dict.fromkeys(("mujoco", "motrixsim", "mjx"), PHYSICS),
    "gymnasium": ("CartPole-v1", THREE_STEPS, CARTPOLE),
    "gymnax": ("CartPole-v1", THREE_STEPS, plain.gymnax_cartpole),
    "envpool": (
        "CartPole-v1",
        THREE_STEPS,
        partial(plain.envpool_env, "CartPole-v1", 0, **THREE_STEPS),
    ),
    "pgx": ("tic_tac_toe", {}, plain.pgx_tic_tac_toe),
    "batched": ("sample_envs:Batched", {}, lambda calls: (calls, calls // 3, 0)),
    "pettingzoo": ("classic/connect_four-v3", {}, plain.pettingzoo_connect_four),
    "jumanji": ("RubiksCube-v0", THREE_STEPS, plain.jumanji_rubiks_cube),
    "craftax": ("Craftax-Classic-Symbolic-v1", THREE_STEPS, plain.craftax_classic),
    "dm_env": ("cartpole/balance", {"time_limit": 0.03}, plain.dm_control_cartpole),
    "brax": ("inverted_pendulum", {**THREE_STEPS, "backend": "mjx"}, plain.brax_pendulum),
    "torchrl": ("library_envs:torchrl_batch", {}, plain.torchrl_cartpole),
    "corridors": ("Corridor-v0", {}, lambda calls: (calls, 0, 0)),
}
EXTRAS = ("mjx", "pettingzoo", "jumanji", "craftax", "dm_env", "brax", "torchrl", "corridors")
WITHOUT_CHANCE = ("pgx", "batched", "pettingzoo")  # in these games


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-build-isolation"]
    subprocess.run([*install, "--target", folder, ROOT / "tests/plugin"], check=True)
    return folder


def test_ours_are_declared_as_anyones_and_all_are_held_to_the_test_below():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
    ours = {name: f"{each.__module__}:{each.__name__}" for name, each in SHIPPED.items()}
    assert declared["rlbench.backends"] == ours
    assert set(CASES) == {*ours, "corridors"}


@pytest.mark.usefixtures("host_for_a_gpu")
@pytest.mark.parametrize("name", [pytest.param(n, marks=[slow] * (n in EXTRAS)) for n in CASES])
def test_conformance(name, request, monkeypatch):
    if name == "corridors":
        monkeypatch.syspath_prepend(request.getfixturevalue("plugin"))
    env, options, own_loop = CASES[name]
    case = {"backend": name, "env_kwargs": options, "policy": "zero", "steps": CALLS}
    workload = build(env, num_envs=3, **case)
    counts, outputs, digest = play(workload)
    steps, episodes, reward = own_loop(CALLS)
    assert (counts["steps"], counts["batch_steps"]) == (3 * steps, CALLS)
    assert to_numpy(outputs["episodes"])[0] == episodes
    assert to_numpy(outputs["rewards"])[0] == pytest.approx(reward, abs=1e-3)
    assert counts["episodes"] == to_numpy(outputs["episodes"]).sum()

    # Once a run's outputs have been awaited, nothing is left to do.
    workload.reset()
    (device := Device("cpu")).compile_fence()
    outputs = workload.run()
    device.learn(outputs)
    (device.waiter() or id)(outputs)
    assert all(array.is_ready() for array in getattr(sys.modules.get("jax"), "live_arrays", list)())
    before = np.copy(to_numpy(outputs["rewards"]))
    device.drain()
    assert before.tolist() == to_numpy(outputs["rewards"]).tolist()

    assert play(workload)[2] == digest
    workload._request = type(workload._request)(**{**vars(workload._request), "seed": 1})
    assert (play(workload)[2] == digest) == (name in WITHOUT_CHANCE)
    workload.close()


@slow
def test_an_installed_plugin_is_listed_and_found_by_its_envs_name(plugin, project):
    env = {**os.environ, "PYTHONPATH": str(plugin)}
    assert "corridors 1.0" in project.rlbench("list", env=env).out
    (row,) = json.loads(project.rlbench("time", "Corridor-v0", "--json", env=env).out)
    assert (row["metrics"]["backend"], row["counts"]["steps"]) == ("corridors", 256)


@slow
@pytest.mark.parametrize(
    ("env", "backend"),
    [
        ("classic/tictactoe_v3", "pettingzoo"),
        ("pettingzoo.classic.tictactoe_v3:env", "pettingzoo"),
        ("sisl/pursuit-v6", "pettingzoo"),
        ("walker/walk", "dm_env"),
        ("library_envs:dm_cartpole", "dm_env"),
        ("library_envs:jumanji_snake", "jumanji"),
        ("library_envs:brax_fast", "brax"),
        *((f"library_envs:torchrl_{n}", "torchrl") for n in ("cartpole", "pendulum", "tictactoe")),
    ],
)
@pytest.mark.parametrize("policy", ["random", "mlp"])
def test_the_library_is_told_from_the_name_or_the_object(env, backend, policy):
    workload = build(env, policy=policy, num_envs=2)
    counts, outputs, digest = play(workload)
    assert (workload.metrics(outputs)["backend"], play(workload)[2]) == (backend, digest)
    assert counts["steps"] == (18 if env.endswith("dm_cartpole") else 24)
    assert counts.get("frames") == (240 if env == "walker/walk" else None)
    workload.close()


@slow
@pytest.mark.parametrize("policy", ["random", "zero", "mlp"])
def test_pettingzoo_counts_the_agents_that_are_left_and_obeys_each_ones_mask(policy):
    for name, steps, per_episode in ("leaving", 12, 3), ("leaving_in_turns", 24, 6):
        counts, outputs, _ = play(build(f"library_envs:{name}", steps=steps, policy=policy))
        assert (counts["steps"], counts["episodes"]) == (4 * steps, 4 * steps / per_episode)
        assert counts["agent_steps"] == outputs["rewards"].sum() == 96


@slow
@pytest.mark.parametrize(
    ("env", "shortest"), [("Tetris-v0", 5), ("TSP-v1", 20), ("Sudoku-very-easy-v0", 3)]
)
def test_jumanji_is_one_scan_and_an_illegal_move_never_ends_an_episode(env, shortest):
    workload = build(env, backend="jumanji", steps=60)
    counts, outputs, _ = play(workload)
    assert workload.metrics(outputs)["scan"] is workload.metrics(outputs)["masked"] is True
    assert counts["steps"] / counts["episodes"] >= shortest


@slow
def test_craftax_gives_each_env_that_ends_a_world_of_its_own():
    case = {"backend": "craftax", "env_kwargs": THREE_STEPS, "num_envs": 20, "steps": 3}
    counts, outputs, _ = play(build("Craftax-Classic-Symbolic-v1", policy="zero", **case))
    assert (counts["episodes"], len(np.unique(outputs["observations"], axis=0))) == (20, 20)
    case = {"env": "library_envs:craftax_with_resets", "backend": "gymnax", "steps": 7}
    assert play(build(**case))[0]["episodes"] == 8


@slow
@pytest.mark.parametrize(
    ("env", "backend", "mode"),
    [
        *(("CartPole-v1", "gymnasium", mode) for mode in ("sync", "vector_entry_point")),
        ("ALE/Pong-v5", "gymnasium", None),
        ("sample_envs:wrapped", "gymnasium", "sync"),
        ("CartPole-v1", "envpool", "async"),
        *(
            (CASES[name][0], name, None)
            for name in ("gymnax", "pgx", "pettingzoo", "dm_env", "brax")
        ),
        ("Snake-v1", "jumanji", None),
        ("library_envs:torchrl_cartpole", "torchrl", None),
    ],
)
def test_the_code_for_a_setting_runs(env, backend, mode):
    exec(backend_named(backend).code(Request(env, {}, mode, num_envs=6)), made := {})
    batch = made.get("envs", made.get("keys"))
    size = getattr(batch, "batch_size", None) if backend in ("brax", "torchrl") else None
    assert np.prod(size or (batch.num_envs if backend == "gymnasium" else len(batch))) == 6


def test_our_engines_take_what_they_can_do():
    asked = {}, {"compile": False}, {"device": "cuda"}, {"vectorization": "sync"}
    found = [default_backend(Request("CartPole-v1", {}, **each)) for each in asked]
    assert found == ["numpy", "torch", "torch", "gymnasium"]
    assert default_backend(Request("parkour", {})) == "numba"
    assert default_backend(Request("cartpole.xml", {}, device="cuda")) == "mjx"
