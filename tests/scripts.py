"""Scripts for `workload: command`, and one run of a command in a real worker."""

import os
import shlex
import subprocess
import sys

from rlbench.measure.machine import usable_cpus
from rlbench.measure.process import Worker, arguments_of
from rlbench.model.script import RunPlan
from rlbench.model.specs import CaseSpec
from rlbench.report.wording import Wording
from rlbench.worker import messages as m

PYTHON = shlex.quote(sys.executable)
SINGLE = {"processes": 1, "max_processes": 1, "samples": 1}

# Its own count goes to standard output, and `read` can hold it against the probe's.
WALK = """
import argparse, gymnasium, numpy as np

parser = argparse.ArgumentParser()
for name, default in dict(seed=0, steps=300, flip=-1, mode="sync").items():
    parser.add_argument(f"--{name}", type=type(default), default=default)

def make():
    env = gymnasium.make("CartPole-v1", max_episode_steps=15)
    return gymnasium.wrappers.TransformReward(env, lambda reward: 7 * reward)

if __name__ == "__main__":
    options = parser.parse_args()
    if options.mode == "sync":
        envs = gymnasium.vector.SyncVectorEnv([make] * 3)
    elif options.mode == "native":
        envs = gymnasium.make_vec("CartPole-v1", 3, "vector_entry_point", max_episode_steps=15)
    elif options.mode == "envpool":
        import envpool
        envs = envpool.make_gymnasium("CartPole-v1", num_envs=3, max_episode_steps=15)
    else:
        envs = gymnasium.vector.AsyncVectorEnv([make] * 3, context=options.mode)
    envs.reset(**({} if options.mode == "envpool" else {"seed": options.seed}))
    generator, ended = np.random.default_rng(options.seed), np.zeros(3, bool)
    own_steps, steps, episodes = np.zeros(3, int), 0, 0
    for _ in range(options.steps):
        actions = generator.integers(2, size=3)
        own_steps += ~ended
        actions[2] ^= own_steps[2] == options.flip
        steps += (~ended).sum()
        _, _, terminated, truncated, _ = envs.step(actions)
        ended = terminated | truncated
        episodes += ended.sum()
    print("steps", steps, "episodes", episodes)
    # No close(): async workers are killed, and what they did must still count.
"""

# A bandit whose return climbs from 10 to 10 + `gain`, give or take one.
LEARNER = """
import random, sys, gymnasium

seed, gain = int(sys.argv[1]), float(sys.argv[2])
random.seed(f"{seed} {sys.argv[3:]}")

class Bandit(gymnasium.Env):
    def reset(self, seed=None, options=None):
        return 0, {}
    def step(self, action):
        return 0, action, True, False, {}

env, luck = Bandit(), random.uniform(-1, 1)
for step in range(200):
    env.reset()
    env.step(10 + luck + gain * min(max(step - 20, 0) / 100, 1) + random.uniform(-1, 1))
"""


def benchmark(command, params=(), **keys):
    params = {"command": command, **dict(params)}
    return {"workload": "command", "params": params, "timing": SINGLE, **keys}


def run_once(command, writable=None, **params):
    spec = CaseSpec("command", {"command": command, **params}, writable=writable)
    with Worker(spec, is_watched=False) as worker:
        worker.ask(m.SetUp(spec, arguments_of(spec), usable_cpus()), 120)
        return worker.ask(m.FirstRun(), 120).run


def watch_once(command, kept, **params):
    """One watched run, whose outputs go to the file `kept`."""
    spec = CaseSpec("command", {"command": command, **params})
    known = RunPlan(is_mostly_unseen=False, is_clock_only=True)  # so it keeps its counts
    with Worker(spec, is_watched=False) as worker:
        worker.ask(m.SetUp(spec, arguments_of(spec), usable_cpus(), plan=known), 120)
        return worker.ask(m.ReferenceRun(m.OutputsFile(str(kept), 0), is_compared=True), 120).sample


def sentence(results):
    """Of the first candidate."""
    return Wording().phrase("findings", "comparison", results.typed.comparisons[0])


def pip_install(python, *arguments):
    command = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet", *arguments]
    subprocess.run(command, check=True)


def stable_baselines(tmp_path_factory):
    """The `environ` that finds it. It pins another Gymnasium, so it is kept apart."""
    libraries = tmp_path_factory.getbasetemp() / "sb3/site-packages"
    if not libraries.exists():
        pip_install(sys.executable, "--no-deps", "--target", libraries, "stable-baselines3==2.7.0")
    return with_libraries(libraries)


def with_libraries(folder):
    """An `environ` that adds to the test's PYTHONPATH."""
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.getenv("PYTHONPATH")]))}
