"""The five tasks on every backend, against Gymnasium."""

import os
import sys

import numpy as np
import pytest
from harness import ROOT
from stepping import build, play

from rlbench.workloads.envs.classic import polynomials
from rlbench.workloads.envs.classic.parity import check_trace, record_trace
from rlbench.workloads.envs.classic.registry import TASKS

OURS = ("numpy", "torch", "jax", "numba", "cupy")
pytestmark = pytest.mark.usefixtures("host_for_a_gpu")


def parity(env, backend, **params):
    trace = build(env, backend=backend, **params).trace()
    return check_trace(trace, env, params.get("env_kwargs"))


def quick_only_for(names, quick):
    """Each of the others has its own code to compile, so it waits for the slow tests."""
    return [pytest.param(name, marks=[pytest.mark.slow] * (name not in quick)) for name in names]


@pytest.mark.parametrize("backend", OURS)
@pytest.mark.parametrize("env", quick_only_for(TASKS, ["CartPole-v1", "Pendulum-v1"]))
def test_ours_agree_with_gymnasium_at_every_edge(env, backend):
    found = parity(env, backend)
    assert (found["status"], found["missed"]) == ("ok", [])
    assert found["largest_error"] <= (1e-4 if env == "Acrobot-v1" else 1e-5)
    assert "time limit" in found["reached"]


@pytest.mark.parametrize("env", quick_only_for(TASKS, ["MountainCarContinuous-v0"]))
def test_gymnax_differs_only_at_the_continuous_cars_left_wall(env):
    found = parity(env, "gymnax")
    if env == "MountainCarContinuous-v0":
        assert found["status"] == "differs"
        assert "Gymnasium gives [-1.2, 0]" in found["note"]
    else:
        assert found["status"] == "ok", found


@pytest.mark.parametrize("backend", ["gymnasium", "envpool"])
def test_backends_that_reset_a_step_later_are_checked_too(backend):
    found = parity("CartPole-v1", backend)
    assert (found["status"], found["missed"]) == ("ok", [])


@pytest.mark.parametrize(
    ("field", "kind"),
    [("after", "observation"), ("rewards", "reward"), ("terminated", "end flag")],
)
def test_one_wrong_value_is_found(field, kind):
    trace = build("Pendulum-v1", backend="numpy").trace()
    trace[field][7, 1] += True if field == "terminated" else 1e-3
    found = check_trace(trace, "Pendulum-v1", None)
    assert found["status"] == "differs"
    assert kind in found["disagreements"]


def test_env_kwargs_reach_both_sides():
    assert parity("Pendulum-v1", "numpy", env_kwargs={"g": 3})["status"] == "ok"
    trace = build("Pendulum-v1", backend="numpy", env_kwargs={"g": 3}).trace()
    assert check_trace(trace, "Pendulum-v1", None)["status"] == "differs"


@pytest.mark.parametrize("backend", [*OURS, "gymnasium", "gymnax", "envpool"])
def test_runs_repeat_and_another_seed_changes_them(backend):
    first, other = (build("CartPole-v1", seed, backend=backend, policy="zero") for seed in (0, 1))
    assert play(first)[2] == play(first)[2] != play(other)[2]


def test_numba_gives_one_digest_whatever_the_threads():
    sized = {"backend": "numba", "num_envs": 5000, "steps": 40}
    workloads = [build("CartPole-v1", threads=threads, **sized) for threads in (1, 2)]
    one, two = map(play, workloads)
    assert not workloads[1]._env._kernel.stats.cache_hits  # it would be the serial kernel
    assert one[2] == two[2]
    assert one[1]["episodes"].min() >= 0 < one[1]["episodes"][-900:].sum()


def test_numba_keeps_parity_in_every_block_of_a_large_batch():
    env = build("Pendulum-v1", backend="numba", num_envs=2500)._env
    assert (
        check_trace(record_trace(env, "Pendulum-v1", {}, 0), "Pendulum-v1", None)["status"] == "ok"
    )


@pytest.mark.slow
def test_a_second_process_loads_numbas_kernel_from_the_cache(project):
    script = (
        "from rlbench.worker.tracking.sources import compile_from_source; "
        "compile_from_source({}, None); "
        "from stepping import build; w = build('MountainCar-v0', backend='numba'); "
        "print(len(w._env._kernel.stats.cache_hits))"
    )
    env = {
        **os.environ,
        "NUMBA_CACHE_DIR": "cache",
        "PYTHONHASHSEED": "0",
        "PYTHONPATH": str(ROOT / "tests"),
    }
    assert [project.call(sys.executable, "-c", script, env=env).out for _ in "12"] == ["0\n", "1\n"]


def test_jax_steps_alike_with_and_without_a_scan():
    scan, each = (
        play(build("CartPole-v1", backend="jax", compile=compile, steps=40))
        for compile in (True, False)
    )
    assert scan[0] == each[0]
    np.testing.assert_allclose(scan[1]["observations"], each[1]["observations"], atol=1e-5)


@pytest.mark.parametrize("env", TASKS)
def test_a_torch_step_never_needs_a_value_on_the_host(env):
    """Meta tensors have no values, so `item`, a branch or a data-dependent shape would raise."""
    import torch

    from rlbench.workloads.envs.classic.torch_env import TorchEnv

    made = TorchEnv(TASKS[env], 4, "cpu", compile=False)
    with torch.device("meta"):
        state, counts = torch.empty(len(made._low), 4), torch.empty(4, dtype=torch.int32)
        *_, transition = made.advance(state, counts, (state[0], counts), state[0], state)
    assert [values.shape[0] for values in transition] == [4] * 4


@pytest.mark.slow
def test_compiled_torch_is_one_graph_and_keeps_parity():
    found = parity("MountainCar-v0", "torch", compile=True, num_envs=40)
    assert (found["status"], found["missed"]) == ("ok", [])


def test_the_polynomials_hold_over_their_stated_ranges():
    small, wide = (np.linspace(-end, end, 200_001, dtype=np.float32) for end in (0.3, 1000))
    for x, found in (
        (small, polynomials.small_sincos(small)),
        (wide, polynomials.sincos(np.rint, wide)),
    ):
        exact = np.sin(x.astype(float)), np.cos(x.astype(float))
        np.testing.assert_allclose(found, exact, atol=2e-7, rtol=0)
