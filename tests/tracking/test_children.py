"""A workload's child processes count, and a function is workload enough."""

import inspect
import json
import os

import pytest
from harness import ONCE, by_param, measure

from rlbench.config.source import ConfigError
from rlbench.model.built_in import ENV_OPTIONS
from rlbench.worker.protocol import PROVIDED
from rlbench.workloads.envs.steps.workload import Steps

MIB = 2**20
CHILDREN = """
    import multiprocessing, os, time

    def hold():
        global own
        own = b"1" * 100 * 2**20

    both_hold_theirs = multiprocessing.get_context("fork").Barrier(2)

    def work(size):
        both_hold_theirs.wait()
        until = time.monotonic() + 1  # longer than the pause between two looks at their memory
        while time.monotonic() < until:
            found = sum(range(size))
        return found

    class Pooled:
        def __init__(self, lasting):
            self.shared = b"1" * 200 * 2**20
            self.pool = lasting and multiprocessing.get_context("fork").Pool(2, hold)

        def run(self):
            pool = self.pool or multiprocessing.get_context("fork").Pool(2, hold)
            found = pool.map(work, [1_000_000] * 2, 1)
            if not self.pool:
                pool.close()
                pool.join()
            return found

    def own_cpus(cpus):
        assert cpus in (64, [0, 1])

    def allowed():
        assert len(os.sched_getaffinity(0)) == 2
"""
two_cpus = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")


@pytest.mark.slow
def test_memory_and_cpu_time_cover_the_tree_and_waiting_is_warned_of(project):
    project.write("mine.py", CHILDREN)
    benchmark = {"workload": "mine:Pooled", "sweep": {"lasting": [True, False]}}
    for row in measure(benchmark, timing=ONCE | {"warmup": 2}).summary:
        assert 200 * MIB < row["peak_rss_bytes"] < 280 * MIB
        assert 400 * MIB < row["peak_memory_bytes"] < 500 * MIB  # the shared 200 count once
        assert row["cpu_per_wall"] > 0.3  # the parent alone takes next to none
        assert "too-few-cpus" in json.loads(row["warning_codes"])
        assert (
            "took turns on 1 CPU, so they look slower than they are. Raise `cpus`"
            in row["warnings"]
        )


@two_cpus
@pytest.mark.slow
def test_cpus_widens_the_tree_and_leaves_threads_alone(project):
    project.write("mine.py", CHILDREN)
    pooled = {"workload": "mine:Pooled", "params": {"lasting": True, "cpus": 2}}
    results = measure(pooled, {"workload": "mine:allowed", "sweep": {"cpus": [2, 4096]}})
    row, *others = results.summary
    assert (row["cpus"], row["threads"]) == (2, 1)
    assert not {"too-few-cpus", "cpu-above-threads"} & set(json.loads(row["warning_codes"]))
    assert results.manifest["cases"][0]["settings"]["OMP_NUM_THREADS"] == "1"
    assert by_param(others, "cpus")[2]["status"] == "ok"
    assert by_param(others, "cpus")[4096]["reason"].startswith("needs 4096 CPUs")


def test_a_cpus_of_the_workloads_own_goes_under_args(project):
    project.write("mine.py", CHILDREN)
    benchmark = {"workload": "mine:own_cpus", "sweep": {"args.cpus": [64, [0, 1]]}}
    assert [row["status"] for row in measure(benchmark, timing=ONCE).summary] == ["ok", "ok"]
    with pytest.raises(ConfigError, match="cpus: must be a valid integer"):
        measure({"workload": "mine:own_cpus", "params": {"cpus": [0, 1]}})


FUNCTIONS = """
    import gymnasium

    def rollout(seed, steps, width=2):
        return seed, steps, width

    def make_env():
        return gymnasium.make("CartPole-v1")

    async def serve():
        pass
"""


@pytest.mark.parametrize(
    ("words", "role", "workload"),
    [
        (["mine:rollout", "--steps", "5"], "a function to time", "mine:rollout"),
        (["mine:make_env"], "a function that makes an env", "steps"),
    ],
)
def test_time_says_what_it_took_a_function_for(project, words, role, workload):
    project.write("mine.py", FUNCTIONS)
    quick = [f"--timing.{key}={value}" for key, value in ONCE.items()]
    run = project.rlbench("time", *words, *quick, "--json")
    assert f"Taking {words[0]} for {role}." in run.err
    (row,) = json.loads(run.out)
    assert (row["workload"], row["deterministic"]) == (workload, True)


@pytest.mark.parametrize(
    ("name", "params", "message"),
    [
        ("rollout", {}, "needs the parameter 'steps'"),
        ("rollout", {"steps": 1, "widht": 3}, "did you mean 'width'"),
        ("serve", {}, "serve is async"),
    ],
)
def test_a_function_is_held_to_its_signature(project, name, params, message):
    project.write("mine.py", FUNCTIONS)
    with pytest.raises(ConfigError, match=message):
        measure({"workload": f"mine:{name}", "params": params})


def test_the_env_options_are_those_of_steps():
    assert {*ENV_OPTIONS, *PROVIDED, "env"} == set(inspect.signature(Steps).parameters)
