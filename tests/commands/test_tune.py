import json

import pytest
from scripts import PYTHON

import rlbench

pytestmark = pytest.mark.slow

LATENT = """
import time, numpy as np
from gymnasium import spaces

class Latent:
    "A call takes 2 ms for up to 32 envs, and longer in proportion beyond."
    single_action_space = spaces.Discrete(2)
    def __init__(self, num_envs):
        self.zeros = np.zeros(num_envs)
    def reset(self, seed):
        return self.zeros[:, None]
    def step(self, actions):
        time.sleep(0.002 * max(len(actions) / 32, 1) ** 1.2)
        return self.zeros[:, None], self.zeros, self.zeros > 0, self.zeros > 0
"""
VECTOR = """
import sys, gymnasium
envs = gymnasium.vector.SyncVectorEnv([lambda: gymnasium.make("CartPole-v1")] * int(sys.argv[1]))
envs.reset(seed=0)
for step in range(5):
    envs.step(envs.action_space.start)
"""


def test_a_sweep_ends_in_a_recommendation(project):
    project.write("mine.py", LATENT)
    timing = "--timing.processes", "1", "--timing.samples", "3", "--timing.warmup", "0"
    out = project.rlbench(
        "time", "mine:Latent", "--num-envs", "4,32,512", "--steps", "4", *timing
    ).out
    assert "Use num_envs=32. It is the smallest setting that reaches 90% of the best rate" in out
    assert " MiB." in out


def test_the_search_finds_a_size_that_its_climb_stepped_over(project):
    project.write("mine.py", LATENT)
    run = project.rlbench("time", "mine:Latent", "--tune", "--steps", "4", "--json")
    assert json.loads(run.out)["params"]["num_envs"] == 32, run.text


def test_the_code_that_it_prints_makes_the_env_that_it_recommends(project):
    run = project.rlbench("time", "CartPole-v1", "--tune", "--num-envs", "8")
    exec(run.out.rpartition("\n\n")[2], made := {})
    assert (made["envs"].num_envs, run.err.count("steps/s")) == (8, 3), run.text
    assert project.rlbench("time", "CartPole-v1", "--tune", "--threads", "1,2").status == 2


def test_the_trials_of_switches_keep_the_users_timing_and_a_command_keeps_its_switches(project):
    project.write("train.py", VECTOR)
    timing = {"resident": "one", "processes": 1, "samples": 1}
    outcome = rlbench.time(
        command=f"{PYTHON} train.py {{switches}}", switches=3, tune=True, timing=timing
    )
    assert "async-envs" in str(outcome)
    for case in outcome.manifest["cases"]:
        assert (case["status"], timing.items() <= case["timing"].items()) == ("ok", True)
