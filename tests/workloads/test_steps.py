"""Any environment and any policy, on the real libraries."""

import tracemalloc

import gymnax
import numpy as np
import pytest
from sample_envs import SPACES
from stepping import build, corpus, play, repeatable_counts

from rlbench.workloads.arrays import arrays_for, to_numpy
from rlbench.workloads.envs.steps import policies

LIBRARIES = ("numpy", "torch", "jax")


@pytest.mark.parametrize(
    ("backend", "vectorization", "steps", "episodes"),
    [
        *(
            (backend, None, 12, 4)
            for backend in ("numpy", "torch", "jax", "numba", "cupy", "gymnax")
        ),
        *(("gymnasium", mode, 9, 3) for mode in ("sync", "async", "vector_entry_point")),
        ("envpool", "sync", 9, 3),
    ],
)
@pytest.mark.usefixtures("host_for_a_gpu")
def test_a_call_that_only_resets_is_no_step(backend, vectorization, steps, episodes):
    params = {"backend": backend, "vectorization": vectorization, "num_envs": 2}
    workload = build("CartPole-v1", env_kwargs={"max_episode_steps": 3}, **params)
    counts, outputs, _ = play(workload)
    assert counts == {"steps": 2 * steps, "batch_steps": 12, "episodes": 2 * episodes}
    assert to_numpy(outputs["rewards"]).tolist() == [steps] * 2
    workload.close()


@pytest.mark.parametrize("burn_in", range(5))
@pytest.mark.parametrize("steps", range(1, 6))
def test_counts_hold_wherever_a_run_starts_and_ends(burn_in, steps):
    counts, outputs, _ = play(build("sample_envs:Strict-v0", burn_in=burn_in, steps=steps))
    assert counts["steps"] == outputs["rewards"].sum()


def test_asynchronous_envpool_counts_the_rows_that_came_back():
    workload = build(
        "CartPole-v1",
        backend="envpool",
        vectorization="async",
        num_envs=8,
        env_kwargs={"max_episode_steps": 3},
    )
    counts, outputs, _ = play(workload)
    assert 12 * 4 / 2 < counts["steps"] == outputs["rewards"].sum() < 12 * 4
    workload.close()


def test_total_steps_rounds_up_and_counts_what_ran():
    assert play(build("Pendulum-v1", steps=None, total_steps=10))[0]["steps"] == 12


@pytest.mark.parametrize("policy", policies.BUILT_IN)
@pytest.mark.parametrize("space", SPACES)
def test_every_policy_stays_inside_every_space(space, policy):
    workload = build("sample_envs:Strict", env_kwargs={"space": space}, policy=policy)
    assert repeatable_counts(workload)["steps"] == 36


def test_a_constant_action_must_be_in_the_space():
    outputs = play(build("sample_envs:Batched", policy="constant", action=2))[1]
    assert outputs["rewards"].tolist() == [24] * 4
    with pytest.raises(ValueError, match="not in the env's action space"):
        build("CartPole-v1", policy="constant", action=2)


def test_the_mlp_is_the_same_network_in_every_library():
    seen = np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32)
    actions = []
    for arrays in map(arrays_for, LIBRARIES):
        setting = policies.Setting(arrays, 5, None, SPACES["unbounded"], seen, None)
        policy = policies.mlp_policy(setting, corpus(0), 64, 2)
        actions.append(to_numpy(policy.act(policy.data, arrays.convert(seen), None, 0)))
    assert actions[0].std() > 0.05
    np.testing.assert_allclose(actions[1:], [actions[0]] * 2, atol=1e-5)


def test_wrappers_apply():
    counts, outputs, _ = play(build("sample_envs:wrapped"))
    assert outputs["rewards"].sum() == 2 * counts["steps"]


def test_atari_keeps_frames_apart_from_steps():
    counts = repeatable_counts(build("ALE/Pong-v5", num_envs=1, steps=5, policy="mlp", hidden=4))
    assert (counts["steps"], counts["frames"]) == (5, 20)


@pytest.mark.parametrize("env", [e for e in gymnax.registered_envs if e != "MNISTBandit-bsuite"])
@pytest.mark.slow
def test_every_gymnax_env_that_needs_no_download(env):
    assert repeatable_counts(build(env, backend="gymnax"))["steps"] == 48


@pytest.mark.parametrize("policy", ["random", "zero", "mlp"])
def test_board_games_are_played_with_legal_moves(policy):
    counts, outputs, _ = play(build("tic_tac_toe", num_envs=16, steps=90, policy=policy))
    assert 5 <= counts["steps"] / counts["episodes"] <= 10
    assert outputs["rewards"].min() >= 0  # whoever makes an illegal move loses by it


def test_a_gymnasium_mask_is_obeyed():
    import gymnasium

    taxi = next(name for name in gymnasium.registry if name.startswith("Taxi"))
    assert play(build(taxi, steps=50))[1]["rewards"].tolist() == [-50] * 4  # never the -10 fine


@pytest.mark.parametrize("result", ["tuple", "object", "old"])
@pytest.mark.parametrize("library", LIBRARIES)
def test_the_users_batched_env(library, result):
    options = {"library": library, "result": result, "masked": result == "object"}
    counts = repeatable_counts(build("sample_envs:Batched", env_kwargs=options, policy="mlp"))
    assert counts == {"steps": 48, "batch_steps": 12, "episodes": 16}


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("backend", LIBRARIES)
def test_the_users_policy_in_any_library_on_any_backend(backend, library):
    own = {"policy": "sample_envs:always", "policy_kwargs": {"library": library}}
    found, expected = (
        play(build("CartPole-v1", backend=backend, **policy))
        for policy in (own, {"policy": "constant", "action": 1})
    )
    assert found[0] == expected[0]
    np.testing.assert_allclose(found[1]["observations"], expected[1]["observations"], atol=1e-5)


def test_a_policy_with_a_generator_is_rebuilt_for_each_run_and_never_frozen_in_a_scan():
    workload = build("CartPole-v1", backend="jax", policy="sample_envs:sampling")
    assert workload.metrics(play(workload)[1])["scan"] is False
    assert repeatable_counts(workload)["steps"] == 48


def test_a_scan_computes_the_observations_of_every_step():
    import jax

    from rlbench.workloads.envs.batched import PureEnv
    from rlbench.workloads.envs.steps.jax_loop import JaxLoop

    computed = []

    def observe(state):
        computed.append(int(state))
        return np.zeros(1, np.float32)

    class Watched(PureEnv):
        def reset(self, key):
            return 0, jax.numpy.zeros(1)

        def step(self, state, actions):
            # A pure callback is dropped if nothing uses its result.
            seen = jax.pure_callback(observe, jax.ShapeDtypeStruct((1,), np.float32), state)
            never = jax.numpy.zeros(1, bool)
            return state + 1, (seen, jax.numpy.ones(1), never, never)

    loop = JaxLoop(Watched(1, None, None), policies.Policy((), lambda *_: 0), scan=True)
    loop.reset(0, 0)
    jax.block_until_ready(loop.run(5))
    assert computed == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("backend", ["numpy", "gymnasium"])
@pytest.mark.slow
def test_memory_does_not_grow_with_the_steps(backend):
    def peak(steps):
        tracemalloc.start()
        play(build("CartPole-v1", backend=backend, num_envs=64, steps=steps))
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    peak(1)  # the first use imports the backend, which takes memory once
    assert peak(4400) < 1.1 * peak(1100)


def test_a_gymnax_class_takes_its_params_as_env_kwargs():
    workload = build("gymnax.environments:CartPole", env_kwargs={"max_episode_steps": 3})
    assert play(workload)[0]["episodes"] == 16


def test_an_unknown_env_gets_a_suggestion():
    with pytest.raises(ValueError, match="did you mean 'CartPole-v1'"):
        build("Cartpole-v1")
