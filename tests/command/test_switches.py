"""`--tune` for a command, and the switches that it tries."""

import json
import os
import subprocess
import sys

import pytest
from harness import measure
from scripts import PYTHON, WALK, benchmark, stable_baselines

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


# It uses each class as scripts do: in `isinstance`, in an annotation, and with its own arguments.
PASTED_INTO = """
import copy, gymnasium, torch
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv
from torch._dynamo.utils import counters

def make():
    return gymnasium.make("CartPole-v1")

def describe(envs: SubprocVecEnv | None):
    return isinstance(envs, SubprocVecEnv), isinstance(envs, DummyVecEnv)

net = torch.nn.Sequential(torch.nn.Linear(4, 2))
choices = {}, {"foreach": False}, {"fused": False}
kinds = torch.optim.Adam, torch.optim.AdamW
found = [
    [kind(net.parameters(), **each).defaults["fused"] for kind in kinds for each in choices],
    torch.get_num_threads(),
    torch.distributions.Normal(0, 1)._validate_args,
    describe(SubprocVecEnv([make], start_method="fork")),
    hasattr(gymnasium.vector.AsyncVectorEnv([make], context="fork"), "envs"),
]
with torch.compiler.set_stance(force_backend="eager"):
    first = net(torch.ones(4))
    torch.nn.init.zeros_((target := copy.deepcopy(net))[0].weight)
    found += bool((target(torch.ones(4)) != first).all()), counters["stats"]["unique_graphs"]
print(found)
"""


@pytest.mark.slow
def test_the_lines_of_each_switch_work_with_no_rlbench(project, tmp_path_factory):
    environ = os.environ | stable_baselines(tmp_path_factory) | {"OMP_NUM_THREADS": "2"}
    lines = [each.lines("") for name, each in SWITCHES.items() if name != "async-envs"]
    project.write("train.py", "\n".join([*lines, PASTED_INTO]))
    run = project.call(PYTHON, "train.py", env=environ)
    expected = [[True, None, False] * 2, 1, False, (True, True), True, True, 1]
    assert run.out.strip() == str(expected), run.text
    project.write("walk.py", SWITCHES["async-envs"].lines("") + WALK + "print(len(envs.processes))")
    assert project.call(PYTHON, "walk.py").out.split()[-1] == "3"


@pytest.mark.slow
def test_compile_is_not_offered_to_a_training_that_ends_before_it_pays_back(project):
    project.write(
        "train.py",
        """
        import time, torch
        torch.manual_seed(0)
        torch.compiler.set_stance(force_backend="eager")
        class Critic(torch.nn.Linear):
            def forward(self, seen):
                if not torch.compiler.is_compiling():
                    time.sleep(0.01)
                return super().forward(seen)
        critic = Critic(2, 1)
        optimiser = torch.optim.SGD(critic.parameters(), 0.01)
        for update in range(10):
            critic(torch.ones(2)).backward()
            optimiser.step()
        """,
    )
    words = "--command", f"{PYTHON} train.py", "--tune", "--timing.processes", "1", "--json"
    found = json.loads(project.rlbench("time", *words).out)
    (trial,) = found["tried"]
    assert (trial["name"], trial["finding"], found["code"]) == ("compile", "no-payback", None)
    assert (trial["outputs"], trial["speedup"] > 2) == ("identical", True)
