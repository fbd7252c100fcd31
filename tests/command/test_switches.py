"""`--tune` for a command, and the switches that it tries."""

import json
import subprocess
import sys

import pytest
from harness import measure
from scripts import PYTHON, WALK, benchmark

from rlbench.config.source import ConfigError
from rlbench.oneoff.switching import Trial
from rlbench.probe.switches import SWITCHES

# Its time goes into the checks that one switch takes away, and it turns them on by itself.
CHECKED = """
import time, gymnasium, torch
from torch.distributions import Categorical, Distribution
Distribution.set_default_validate_args(True)
check = Distribution._validate_sample
Distribution._validate_sample = lambda *given: time.sleep(0.004) or check(*given)
torch.manual_seed(0)
env = gymnasium.make("CartPole-v1")
env.reset(seed=0)
for step in range(200):
    choice = Categorical(logits=torch.zeros(2))
    choice.log_prob(action := choice.sample())
    time.sleep(0.001)
    if env.step(int(action))[2]:
        env.reset()
"""
# It notices when its envs are no longer in its own process.
FRAGILE = """
import os, sys, time, gymnasium
home = os.getpid()
class Own(gymnasium.Wrapper):
    def step(self, action):
        if os.getpid() != home:
            assert sys.argv[1] != "crashes"
            time.sleep(99 * (sys.argv[1] == "hangs"))
            action = 1 - action
        return super().step(action)
envs = gymnasium.vector.SyncVectorEnv([lambda: Own(gymnasium.make("CartPole-v1"))] * 2)
envs.reset(seed=0)
for step in range(5):
    envs.step(envs.action_space.start)
"""


@pytest.mark.slow
def test_it_confirms_a_gain_and_its_lines_do_the_same_when_pasted(project):
    project.write("train.py", CHECKED)
    project.commit()
    run = project.rlbench("time", "--command", f"{PYTHON} train.py", "--tune", "--json")
    found = json.loads(run.out)
    assert (found["switches"], found["outputs"], found["low"] > 1) == (
        ["no-validation"],
        "identical",
        True,
    )
    assert [each["name"] for each in found["tried"]] == ["no-validation"]
    assert ("train.py:3" in found["code"], project.git("status", "--porcelain")) == (True, "")
    project.write("train.py", f"{found['code']}{CHECKED}print('checks', choice._validate_args)")
    assert project.call(PYTHON, "train.py").out.strip() == "checks False"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "finding"),
    [("changes", "changes-the-agent"), ("crashes", "crashes"), ("hangs", "hangs")],
)
def test_a_switch_that_goes_wrong_is_listed_as_such(project, fault, finding):
    project.write("train.py", FRAGILE)
    arms = {"a": {}, "b": {"switches": "async-envs"}}
    timing = {
        "processes": 1,
        "max_processes": 1,
        "samples": 1,
        "timeout": 6 if fault == "hangs" else 60,
    }
    results = measure(benchmark(f"{PYTHON} train.py {fault}", compare=arms, timing=timing)).typed
    assert list(results.cases[0].notes.switches) == ["async-envs"]
    assert Trial("async-envs", results.comparisons[0]).finding == finding


@pytest.mark.slow
def test_with_no_gain_there_is_nothing_to_paste(project):
    project.write("walk.py", WALK)
    out = project.rlbench("time", "--command", f"{PYTHON} walk.py", "--tune").out
    assert ("async-envs  no-gain  identical" in out, "nothing to paste" in out) == (True, True), out
    assert "No switch applies" in project.rlbench("time", "--command", "true", "--tune").out


@pytest.mark.slow
def test_a_switch_that_only_rounds_continuous_actions_is_close(project):
    project.write(
        "train.py",
        """
        import gymnasium, torch
        torch.manual_seed(0)
        actor, env = torch.nn.Linear(3, 64), gymnasium.make("Pendulum-v1")
        optimiser, seen = torch.optim.Adam(actor.parameters(), 0.01), env.reset(seed=0)[0]
        for step in range(100):
            action = actor(torch.as_tensor(seen)).mean(0, keepdim=True)
            seen = env.step(action.detach().numpy())[0]
            optimiser.zero_grad()
            actor(torch.as_tensor(seen)).square().sum().backward()
            optimiser.step()
        """,
    )
    arms = {"a": {}, "b": {"switches": ["fused-optimizer"]}}
    (found,) = measure(benchmark(f"{PYTHON} train.py", compare=arms)).typed.comparisons
    assert (found.outputs, Trial("", found).finding in ("faster", "no-gain")) == ("close", True)


def test_an_unknown_switch_is_refused_and_the_switches_load_no_library(project):
    with pytest.raises(ConfigError, match="did you mean 'threads'"):
        measure(benchmark("true", {"switches": ["thraeds"]}))
    for switch in SWITCHES.values():
        compile(switch.lines("train.py:3" * bool(switch.setter)), "", "exec")
    code = "import sys, rlbench.probe.switches; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
