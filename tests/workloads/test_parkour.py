import re

import numpy as np
import pytest
import torch
from harness import ONCE, ROOT, measure, require_micromamba
from stepping import build, corpus, play, repeatable_counts

from rlbench.config.source import ConfigError
from rlbench.workloads.arrays import to_numpy, tree_map
from rlbench.workloads.envs.parkour import task
from rlbench.workloads.envs.parkour.follower import Follower
from rlbench.workloads.envs.parkour.maps import Maps, make_maps
from rlbench.workloads.envs.parkour.numba_env import NumbaParkour
from rlbench.workloads.envs.parkour.torch_env import TorchParkour
from rlbench.workloads.envs.traced.env import KernelEnv
from rlbench.workloads.envs.traced.worlds import Parkour

SETTINGS = task.Settings()
MAPS = make_maps(SETTINGS, corpus(0)["uniform"])
BACKENDS = ("numba", "torch", "cupy")
pytestmark = pytest.mark.usefixtures("host_for_a_gpu")


def holding(count, controls=(0, 0, 0), buttons=(0, 0)):
    return {"controls": np.float32([controls] * count), "buttons": np.int8([buttons] * count)}


def placed(backend, maps, states, settings=SETTINGS):
    """An env whose agents are in these states, and what they see."""
    settings, states = settings._replace(maps=len(maps.boxes)), np.float32(states)
    if backend == "numba":
        env = NumbaParkour(settings, maps, len(states), 1)
        env.reset(0)
        env.states[:] = states
        return env, env.observe()
    if backend == "cupy":  # its kernel observes only after a reset or a step
        world = Parkour(settings, maps)
        world.start = lambda body: tuple(map(float, states[0]))
        env = KernelEnv(world, len(states), "cpu")
        seen = env.reset(0).numpy()
        env.state[:] = torch.tensor(states.T)
        return env, seen
    env = TorchParkour(settings, maps, len(states), "cpu", False)
    env.reset(0)
    env.held[0][:] = torch.tensor(states.T)
    return env, env.observe(env.held[0], *env.world[:2]).numpy()


def states_of(env):
    if isinstance(env, NumbaParkour):
        return env.states
    return (env.state if isinstance(env, KernelEnv) else env.held[0]).T.numpy()


def first_episodes(act):
    """On 1,000 maps: whether each reached the beacon."""
    env, arrived = NumbaParkour(SETTINGS, MAPS, 1000, 1), np.zeros(1000, bool)
    env.reset(0)
    playing = ~arrived
    while playing.any():
        _, reward, terminated, truncated = env.step(act(env))
        arrived |= playing & terminated & (reward > 5)
        playing &= ~(terminated | truncated)
    return arrived


def test_the_follower_completes_every_route_and_holding_forward_does_not():
    follower = Follower(MAPS, SETTINGS.route_jumps, 1000)
    assert first_episodes(lambda env: follower.act(env.states, env.progress[:, 0])).all()
    for buttons in ((0, 0), (1, 1)):
        assert first_episodes(lambda env: holding(1000, (1, 0, 0), buttons)).mean() < 0.01  # noqa: B023


@pytest.mark.parametrize("backend", ["torch", "cupy"])
def test_the_others_agree_with_numba_step_by_step(backend):
    settings, random = SETTINGS._replace(max_episode_steps=200), np.random.default_rng(0)
    ours, theirs = (
        NumbaParkour(settings, MAPS, 300, 2),
        TorchParkour(settings, MAPS, 300, "cpu", False)
        if backend == "torch"
        else KernelEnv(Parkour(settings, MAPS), 300, "cpu"),
    )
    np.testing.assert_allclose(ours.reset(5), theirs.reset(5), atol=1e-4)
    follower, ends = Follower(MAPS, settings.route_jumps, 300), np.zeros(3)
    for _ in range(230):
        actions = follower.act(ours.states, ours.progress[:, 0])
        actions["controls"][100:250] = random.uniform(-1.2, 1.2, (150, 3))
        actions["buttons"][100:250] = random.integers(2, size=(150, 2))
        actions["controls"][250:] = 0
        found, expected = ours.step(actions), theirs.step(tree_map(torch.tensor, actions))
        for one, other in zip(found, expected, strict=True):
            np.testing.assert_allclose(one, to_numpy(other), atol=1e-4)
        ends += [(found[1] > 5).sum(), (found[2] & (found[1] < 5)).sum(), found[3].sum()]
    assert ends.min() > 10  # beacons, falls and time limits


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("platforms", "topk"), [(15, 16), (20, 4)])
def test_the_sensor_against_a_brute_force_sort(backend, platforms, topk):
    random = np.random.default_rng(0)
    tops = random.integers(-4, 5, (50, 3, platforms)) * 2.0  # on a grid, so that many tie
    halves = random.integers(1, 9, (50, 3, platforms)) / 8
    boxes = np.concatenate([tops - halves, tops + halves * [[1], [1], [0]]], axis=1)
    maps = Maps(np.float32(boxes), np.zeros((50, 6), np.float32))
    facing_y = [[0, 0, 0, 0, 0, 0, 0, 1, 0]] * 50
    _, seen = placed(backend, maps, facing_y, SETTINGS._replace(sensor_topk=topk))
    ties = 0
    for top, half, tokens in zip(tops, halves, seen[:, task.OWN :], strict=True):
        distances = np.linalg.norm(top, axis=0)
        order = [i for i in sorted(range(platforms), key=distances.item) if distances[i] <= 9.5]
        expected = [[top[1, i], -top[0, i], top[2, i], *half[:2, i], 1] for i in order[:topk]]
        assert tokens.reshape(topk, -1).tolist() == expected + [[0] * 6] * (topk - len(expected))
        ties += len(set(distances[order[:topk]])) < len(expected)
    assert ties > 5


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("axis", "speed"), [(0, 9.2), (0, -9.2), (1, 9.2), (2, -20), (2, 8)])
def test_nothing_tunnels_through_a_thin_wall_at_top_speed(backend, axis, speed):
    box = np.float32([-50, -50, -50, 50, 50, 50])
    box[[axis, 3 + axis]] = -0.01, 0.01
    maps = Maps(box.reshape(1, 6, 1), np.float32([[99, 99, 99, -99, 1, 0]]))
    states = np.tile(np.float32([0, 0, 0, 0, 0, 0, 1, 0, 0]), (40, 1))
    states[:, axis], states[:, 3 + axis] = -np.sign(speed) * np.linspace(0.01, 0.3, 40), speed
    env, _ = placed(backend, maps, states)
    env.step(tree_map(env.arrays.convert, holding(40)))
    after = states_of(env)
    assert (after[:, axis] == np.float32(-0.01 * np.sign(speed))).all()
    assert (after[:, 3 + axis] == 0).all()
    assert (after[:, 8] == (speed == -20)).all()


def test_a_torch_step_is_one_graph_that_needs_no_value_on_the_host():
    env, graphs = TorchParkour(SETTINGS, MAPS, 8, "cpu", False), []
    env.reset(0)
    actions = tree_map(torch.tensor, holding(8, (1, 0, 0)))
    step = torch.compile(
        env.advance, fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph.forward
    )
    held, ended = env.held, 0
    for _ in range(60):
        held, transition = step(held, env.world, actions)
        ended += transition[2].sum()
    assert (len(graphs), ended >= 8) == (1, True)

    on_meta = TorchParkour(SETTINGS, MAPS, 8, "meta", False)  # such tensors have no values
    on_meta.reset(0)
    seen = on_meta.step(tree_map(lambda values: values.to("meta"), actions))[0]
    assert seen.shape == (8, 106)


@pytest.mark.slow
def test_it_compiles_on_the_oldest_torch_that_we_allow(project):
    require_micromamba()
    oldest = re.search(r'"torch>=([\d.]+)"', (ROOT / "pyproject.toml").read_text())[1]
    packages = "python=3.11", f"pytorch={oldest}=cpu_generic*", "gymnasium", "setuptools"
    create = "micromamba", "create", "-qy", "-p", project.folder / "old", "-c", "conda-forge"
    assert project.call(*create, *packages).status == 0
    params = {"backend": "torch", "num_envs": 16, "steps": 30, "python": "old/bin/python"}
    benchmark = {
        "workload": "steps",
        "params": params,
        "sweep": {"env": ["parkour", "CartPole-v1"]},
    }
    arms = {"eager": {}, "compiled": {"compile": True}}
    results = measure({**benchmark, "compare": arms, "outputs": {"atol": 1e-3}}, timing=ONCE)
    assert [row["reason"] for row in results.summary] == [None] * 4
    assert {row["outputs"] for row in results.comparisons} <= {"identical", "close"}
    assert results.manifest["libraries"]["torch"].startswith(oldest)


@pytest.mark.parametrize("backend", BACKENDS)
def test_as_an_env_of_steps(backend):
    forward = play(build("parkour", backend=backend, policy="constant", steps=5))[1]
    assert to_numpy(forward["observations"])[:, 0] == pytest.approx(4, abs=0.2)
    best, sampled = (
        build("parkour", backend=backend, policy="controller", policy_kwargs={"sample": sample})
        for sample in (False, True)
    )
    assert play(best)[2] != play(sampled)[2]
    assert repeatable_counts(sampled)["steps"] == 48


@pytest.mark.slow
def test_a_batch_that_cannot_fit_is_a_failed_row_and_the_others_finish(project):
    sweep = {"backend": ["numba", "torch"], "num_envs": [10**14]}
    huge = {"workload": "steps", "params": {"env": "parkour"}, "sweep": sweep}
    small = {"workload": "steps", "params": {"env": "parkour", "backend": "torch", "steps": 2}}
    rows = measure(huge, small, timing=ONCE).summary
    assert [row["status"] for row in rows] == ["failed", "failed", "ok"]
    assert all(row["reason"].startswith("out of memory") for row in rows[:2])


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"backend": "jax"}, "expected one of: torch, numba"),
        ({"backend": "torch", "env_kwargs": {"route_jumps": 0}}, "route_jumps must be"),
        ({"env_kwargs": {"distractors": 99}}, "64 is the most"),
        ({"policy": "controller", "policy_kwargs": {"sampel": True}}, "did you mean 'sample'"),
    ],
)
def test_bad_parameters(project, params, message):
    with pytest.raises(ConfigError, match=message):
        measure({"workload": "steps", "params": {"env": "parkour", **params}})
