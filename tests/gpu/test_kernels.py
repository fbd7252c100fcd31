"""The cupy backend's very source, built for the CPU and by NVRTC; and graphs."""

import ctypes
import gc
from unittest import SkipTest

import numpy as np
import pytest
import torch
from stepping import build, play

from rlbench.workloads import cuda
from rlbench.workloads.arrays import arrays_for, to_numpy
from rlbench.workloads.envs.classic import noise, torch_noise
from rlbench.workloads.envs.classic.registry import TASKS
from rlbench.workloads.envs.steps.workload import Steps
from rlbench.workloads.envs.traced.tracing import Body
from rlbench.workloads.known.devices import Agreements

slow = pytest.mark.slow
on_the_host = pytest.mark.usefixtures("host_for_a_gpu")


def outputs_of(env, **params):
    counts, outputs, _ = play(build(env, **params))
    return counts, {name: to_numpy(values).copy() for name, values in outputs.items()}


def test_torch_draws_the_numbers_of_the_other_backends():
    counters, indices = np.uint32([0, 1, 2**31, 2**32 - 1]), np.uint32([0, 5, 2**24 + 3, 2**31 + 9])
    expected = noise.uniform(
        np.uint32, np.float32, noise.mix(np.uint32, counters)[:, None], indices
    )
    keys = torch_noise.mix(torch.tensor(counters.view(np.int32)))
    found = torch_noise.uniform(keys[:, None], torch_noise.spread(torch.tensor(np.int64(indices))))
    assert found.tolist() == expected.tolist()


@on_the_host
@pytest.mark.parametrize("backend", ["torch", "cupy"])
def test_one_seed_gives_the_episodes_that_numba_plays(backend):
    case = {"seed": 3, "num_envs": 130, "steps": 150, "burn_in": 7}
    (counts, found), (expected_counts, expected) = (
        outputs_of("CartPole-v1", backend=each, **case) for each in (backend, "numba")
    )
    assert counts == expected_counts
    assert counts["episodes"] > 500
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, atol=1e-3)


@on_the_host
def test_a_torch_policy_reads_the_kernels_own_buffer_and_a_short_batch_is_refused():
    env = build("Acrobot-v1", backend="cupy")._env
    seen = env.reset(0)
    before = seen.clone()
    assert env.step(torch.ones(4, dtype=torch.int32))[0].data_ptr() == seen.data_ptr()
    assert not torch.equal(seen, before)
    with pytest.raises(ValueError, match="action has 3 values, and needs 4"):
        env.step(torch.ones(3))


def test_an_equation_that_branches_is_refused():
    with pytest.raises(TypeError, match=r"use xp\.where"):
        max(Body(1).load("state", 0), 0.0)


@on_the_host
@pytest.mark.parametrize("backend", ["torch", "cupy"])
@pytest.mark.parametrize(
    ("env", "policy", "steps"),
    [("CartPole-v1", "random", 45), ("CartPole-v1", "mlp", 45), ("parkour", "controller", 20)],
)
def test_replays_draw_anew_and_count_as_eager_steps_do(backend, env, policy, steps, monkeypatch):
    for module in ("eager_loop", "graph_loop", "policies"):
        monkeypatch.setattr(f"rlbench.workloads.envs.steps.{module}.CYCLE", 8)
    case = {"backend": backend, "policy": policy, "steps": steps, "burn_in": 3}
    case["env_kwargs"] = {"max_episode_steps": 7}
    graph, eager = (build(env, graph=each, **case) for each in (True, False))
    counts, _, digest = play(eager)
    assert counts["episodes"] >= 12
    assert [play(graph)[::2] for _ in "12"] == [(counts, digest)] * 2
    assert len(graph._loop._graphs) == 3  # the burn-in, a whole cycle, and the rest


def sampling():
    return lambda seen: torch.distributions.Categorical(logits=seen[:, :2]).sample()


def counting():
    calls = iter(range(10**9))
    return lambda seen: torch.full((len(seen),), int(next(calls) % 7 < 3))


def peeking():
    return lambda seen: torch.full((len(seen),), int(seen[0, 2] > 0))


@on_the_host
def test_a_users_policy_may_sample_in_a_graph_but_not_rely_on_python(monkeypatch):
    from rlbench.workloads.envs.steps import user_policy

    monkeypatch.setattr(user_policy, "import_named", lambda name: globals()[name[5:]])
    digests = []
    for graph, seed in (False, 1), (True, 1), (True, 2):
        workload = build("CartPole-v1", backend="torch", policy="mine:sampling", graph=graph)
        torch.manual_seed(seed)
        digests.append(play(workload)[2])
    assert digests[0] == digests[1] != digests[2]
    for name, said in ("counting", "plays other actions"), ("peeking", "capturing it failed"):
        with pytest.raises(ValueError, match=said):
            build("CartPole-v1", backend="torch", policy=f"mine:{name}", graph=True)


@on_the_host
def test_no_garbage_is_collected_during_a_capture_and_all_is_as_before_after_it(monkeypatch):
    monkeypatch.setattr(torch.distributions.Distribution, "_validate_args", True)
    collects, capture = [], cuda.captured
    monkeypatch.setattr(cuda, "captured", lambda w: collects.append(gc.isenabled()) or capture(w))
    play(build("CartPole-v1", backend="torch", graph=True))
    assert set(collects) == {False}
    assert gc.isenabled()
    assert torch.distributions.Distribution._validate_args


def test_without_a_gpu_both_are_skipped():
    for case in {"backend": "cupy"}, {"backend": "cupy", "policy": "mlp"}, {"graph": True}:
        with pytest.raises(SkipTest, match="cannot run on cpu"):
            build("CartPole-v1", **case)


def test_a_network_on_another_device_than_its_envs_plays_the_same(monkeypatch):
    asked = []
    monkeypatch.setattr(
        "rlbench.workloads.envs.steps.workload.arrays_for",
        lambda library, device: asked.append((library, device)) or arrays_for(library),
    )
    case = {"env": "Taxi-v4", "backend": "gymnasium", "policy": "mlp", "num_envs": 3, "steps": 9}
    corpus = Steps.make_corpus(0)
    apart, together = (play(Steps(0, device, 1, corpus, **case)) for device in ("cuda", "cpu"))
    assert (apart[2], asked) == (together[2], [("torch", "cuda")])


def test_networks_have_one_precision_in_torch_and_jax():
    import jax

    from rlbench.worker.gpu.libraries import numerics

    for given, is_tf32 in ("tf32", True), (None, False):
        workload = build("CartPole-v1", backend="jax", policy="mlp", precision=given)
        assert workload.metrics(play(workload)[1])["precision"] == (given or "float32")
        assert (numerics()["torch_tf32"], numerics()["jax_tf32"]) == (is_tf32, is_tf32)
    jax.config.update("jax_default_matmul_precision", None)
    assert numerics()["jax_tf32"]


@slow
@on_the_host
def test_the_self_check_passes_and_notices_a_graph_that_draws_nothing_new(monkeypatch):
    checks = dict(Agreements("cpu")._checks())
    del checks[
        "compiled torch replays CartPole-v1 as it steps it"
    ]  # its kernels cannot be recorded
    assert {name: check() for name, check in checks.items()} == dict.fromkeys(checks, True)
    monkeypatch.setattr(torch_noise.StepCounter, "settle", lambda self: setattr(self, "since", 0))
    assert not checks["cupy replays CartPole-v1 as it steps it"]()


@slow
@on_the_host
@pytest.mark.parametrize("env", [*TASKS, "parkour"])
def test_nvrtc_compiles_every_kernel(nvidia, monkeypatch, env):
    sources = []
    monkeypatch.setattr(cuda, "compiled", sources.append)
    monkeypatch.setattr(
        "rlbench.workloads.envs.batched.BatchEnv.examples", lambda *_, **__: (0, None)
    )
    build(env, backend="cupy", num_envs=65536)
    folder = nvidia / "cuda_nvrtc/lib"
    ctypes.CDLL(folder / "libnvrtc-builtins.so.12.9")
    nvrtc = ctypes.CDLL(folder / "libnvrtc.so.12")
    assert len(sources) == 2
    for source in sources:
        program, size = ctypes.c_void_p(), ctypes.c_size_t()
        nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"env.cu", 0, None, None)
        options = [option.encode() for option in (*cuda.OPTIONS, "-arch=sm_90")]
        status = nvrtc.nvrtcCompileProgram(program, 2, (ctypes.c_char_p * 2)(*options))
        nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
        nvrtc.nvrtcGetProgramLog(program, log := ctypes.create_string_buffer(size.value))
        assert status == 0, log.value.decode()
        nvrtc.nvrtcGetPTXSize(program, ctypes.byref(size))
        nvrtc.nvrtcGetPTX(program, ptx := ctypes.create_string_buffer(size.value))
        assert b".entry " + cuda.KERNEL.encode() in ptx.value
        assert b".f64" not in ptx.value  # a double would be slow, and round in another way
