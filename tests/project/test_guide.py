"""The examples of "Suites of your own code", as the page has them."""

import json
import re
import shlex

import pytest
from harness import ONCE, ROOT

pytestmark = pytest.mark.slow

GUIDE = (ROOT / "docs/your-own-code.md").read_text()

# The page only describes these.
CORRIDOR = """
import gymnasium
import numpy as np


class Corridor(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-100, 100, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, length=5):
        self.length = length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return np.float32([self.place]), {}

    def step(self, action):
        self.place += 2 * int(action) - 1
        return np.float32([self.place]), -1.0, abs(self.place) == self.length, False, {}
"""
ENV_SUITE = """
name: env
benchmarks:
  - name: corridor
    workload: steps
    params: {env: "corridor:Corridor", env_kwargs: {length: 8}}
    sweep:
      num_envs: [1, 16]
"""
UPDATE = """
import copy

import torch


class Update:
    def __init__(self, device, batch=1024, compile=False):  # torch is already seeded
        layers = torch.nn.Linear(16, 64), torch.nn.Tanh(), torch.nn.Linear(64, 5)
        self.network = torch.nn.Sequential(*layers).to(device)
        self.first_weights = copy.deepcopy(self.network.state_dict())
        self.observations = torch.randn(batch, 16).to(device)
        self.actions = torch.randint(4, (batch, 1)).to(device)
        self.advantages, self.returns = torch.randn(2, batch).to(device)
        self.old_log_probs = self.evaluate()[0].detach()
        self.loss = torch.compile(self.ppo_loss) if compile else self.ppo_loss

    def evaluate(self):
        logits, values = self.network(self.observations).split([4, 1], dim=1)
        return logits.log_softmax(1).gather(1, self.actions)[:, 0], values[:, 0]

    def ppo_loss(self):
        log_probs, values = self.evaluate()
        ratio = (log_probs - self.old_log_probs).exp()
        gain = torch.min(ratio * self.advantages, ratio.clamp(0.8, 1.2) * self.advantages)
        return (0.5 * (values - self.returns) ** 2 - gain).mean()

    def reset(self):
        self.network.load_state_dict(self.first_weights)
        self.optimiser = torch.optim.Adam(self.network.parameters(), lr=3e-4)

    def run(self):
        for _ in range(4):  # epochs
            self.optimiser.zero_grad()
            self.loss().backward()
            self.optimiser.step()
        return self.network.state_dict()

    def counts(self, outputs):
        return {"samples": 4 * len(self.actions)}
"""
UPDATE_SUITE = """
name: ppo
benchmarks:
  - name: update
    workload: bench_ppo:Update
    compare:
      eager: {}
      compiled: {compile: true}
    outputs: {rtol: 1e-4, atol: 1e-5}   # fused kernels round differently
"""


@pytest.fixture(scope="module")
def guide(shared_project):
    for name, text in re.findall(r"```\w+\n# (\w+\.\w+)\n(.*?)```", GUIDE, re.DOTALL):
        shared_project.write(name, text)
    return shared_project


def briefly(guide, name, status=0):
    guide.run(f"{name}.yaml", "--config", f"timing={json.dumps(ONCE)}", status=status)
    results = guide.results(name)
    assert {row["status"] for row in results.summary} == {"ok"}
    return results


def test_the_env(guide):
    guide.write("corridor.py", CORRIDOR)
    command = shlex.split(re.search(r"^rlbench (time .*)", GUIDE, re.MULTILINE)[1])
    run = guide.rlbench(*command, "--timing.warmup", "0", "--timing.samples", "1")
    assert (run.status, "steps/s" in run.out) == (0, True)
    guide.write("env.yaml", ENV_SUITE)
    assert [row["deterministic"] for row in briefly(guide, "env").summary] == [True, True]


def test_the_rollout(guide):
    (row,) = briefly(guide, "rollout").comparisons
    assert row["outputs"] in ("identical", "close")
    assert row["same_work"]


def test_an_update_whose_reset_restores_the_weights_is_compared_with_a_compiled_one(guide):
    guide.write("bench_ppo.py", UPDATE)
    guide.write("ppo.yaml", UPDATE_SUITE)
    results = briefly(guide, "ppo")
    assert results.comparisons[0]["outputs"] in ("identical", "close")
    assert [row["deterministic"] for row in results.summary] == [True, True]
    # Eager's samples are as long as a compiled run, and not as long as the compilation.
    assert max(row["runs"] for row in results.samples) < 200


def test_the_gate_stops_a_branch_that_changes_the_results(guide):
    guide.write(".gitignore", "results/\n.snakemake/\n")
    guide.commit()
    guide.git("update-ref", "refs/remotes/origin/main", "HEAD")
    guide.edit("rollouts.py", "+ push", "- push")
    (row,) = briefly(guide, "gate", status=1).comparisons
    assert (row["verdict"], row["passed"]) == ("mismatch", False)
