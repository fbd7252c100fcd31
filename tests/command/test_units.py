"""What makes a training's rate: its own work, in its own unit, over its own time."""

import sys

import pytest
from harness import measure
from scripts import PYTHON, benchmark, pip_install, run_once
from simulation import SimulatedRun

from rlbench.model import metrics
from rlbench.report.wording import Wording

# The limit lies in a wrapper, and the vector env above that may ignore the env's own ends.
LAYERS = """
import sys, gymnasium, numpy as np
mode, returns = sys.argv[1], []

class Robots(gymnasium.Env):
    num_envs, ages = 4, np.zeros(4)
    def reset(self, seed=None, options=None, env_ids=None):
        self.ages[(options or {}).get("env_idx", ... if env_ids is None else env_ids)] = 0
        return self.ages.copy(), {}
    def step(self, action):
        self.ages += 1
        has_won = (self.ages >= 20) & (np.arange(4) == 0)
        return self.ages.copy(), np.ones(4), has_won, np.zeros(4, bool), {}

class Limit(gymnasium.Wrapper):
    def step(self, action):
        seen, reward, has_won, _, info = self.env.step(action)
        return seen, reward, has_won & (mode != "ignores"), seen >= 50, info

envs, so_far = Limit(Robots()), np.zeros(4)
envs.reset()
for step in range(200):
    _, reward, has_won, is_cut, _ = envs.step(np.zeros((4, 1)))
    so_far += reward
    if len(ended := np.flatnonzero(has_won | is_cut)):
        so_far[ended] = 0
        if mode == "env_ids":
            envs.unwrapped.reset(env_ids=ended)
        else:
            envs.reset(options={"env_idx": ended})
"""
WALK = """
import atexit, os, sys, time, gymnasium
mode = sys.argv[1]
env = gymnasium.make("CartPole-v1")
env.reset(seed=0)
if mode == "moves":
    atexit.register(time.sleep, 1.5)
for step in range(300):
    time.sleep(0.004 * (mode == "works"))
    if env.step(step % 2)[2]:
        env.reset()
if mode == "leaves":
    os._exit(0)
"""
OFFLINE = """
import sys, time
def learn():
    time.sleep(0.002)
time.sleep(0.5)
for update in range(int(sys.argv[1])):
    learn()
"""
JAX = """
import functools, sys, jax, jax.numpy as jnp, optax
from jax import lax

def move(state, action):
    return state + 1, 1.0 * action, state % 100 == 99

@jax.jit
def logged(state, total):
    state, reward, _ = move(state, 1)
    return state, total + reward

def cycle(carry, _):
    steps = lambda carry, _: (jax.vmap(logged)(*carry), None)
    envs = lax.scan(steps, carry[0], None, 64)[0]
    return (envs, optax.apply_updates(carry[1], 1e-3 * envs[1][:2])), None

def evaluate(start):
    def body(carry):
        state, _, is_done = move(carry[0], 1)
        return state, is_done
    return lax.while_loop(lambda carry: ~carry[1], body, (start, False))[0]

def train():
    envs = jnp.zeros(4, int), jnp.zeros(4, int).astype(float)
    carry = lax.scan(cycle, (envs, jnp.zeros(2)), None, int(sys.argv[1]))[0]
    return carry, jax.vmap(evaluate)(jnp.array([90, 70]))

jax.block_until_ready(jax.jit(train)())
"""


@pytest.mark.parametrize(
    ("mode", "returns"),
    [("some", {20: 10, 50: 12}), ("env_ids", {20: 10, 50: 12}), ("ignores", {50: 16})],
)
def test_a_batchs_episodes_are_those_that_its_wrappers_end(project, mode, returns):
    project.write("train.py", LAYERS)
    found = list(run_once(f"{PYTHON} train.py {mode}").episodes.returns)
    assert {each: found.count(each) for each in found} == returns


def test_evaluation_is_counted_but_makes_no_rate(tmp_path):
    run = SimulatedRun(tmp_path).on_policy(8, evaluates=lambda cycle: cycle % 2)
    sample = run.figures().summary.sample
    assert (sample.count, sample.counts["steps"]) == (8 * 256, 8 * 256 + 4 * 3 * 37)


def test_exit_hooks_are_off_the_loop_clock_and_leaving_without_them_loses_nothing(project):
    project.write("train.py", WALK)
    hooked, left = (run_once(f"{PYTHON} train.py {each}") for each in ("moves", "leaves"))
    assert hooked.sample.seconds < 1.5 <= hooked.readings[metrics.SHUTDOWN]
    assert hooked.sample.counts == left.sample.counts
    assert hooked.sample.digest == left.sample.digest


@pytest.mark.slow
def test_work_that_moves_to_an_exit_hook_is_in_doubt(project):
    project.write("train.py", WALK)
    arms = {each: {"command": f"{PYTHON} train.py {each}"} for each in ("works", "moves")}
    timing = {"processes": 4, "max_processes": 4, "samples": 1}
    results = measure(benchmark("true", compare=arms, timing=timing)).typed
    (found,) = results.comparisons
    assert (found.doubts, found.accepted) == (["shutdown-work"], False)
    assert "takes longer to exit" in Wording().phrase("findings", "comparison", found)


@pytest.mark.slow
def test_a_learner_with_no_env_has_a_steady_rate_in_updates(project):
    project.write("train.py", OFFLINE)
    params = {"probe": {"update": "train:learn"}, "max_steps": "auto"}
    (case,) = measure(benchmark(f"{PYTHON} train.py 1000000", params)).typed.cases
    (sample,) = case.processes[0].samples
    assert (case.unit, case.notes.clock, sample.count) == ("updates", "loop", case.notes.cut_at)
    assert (sample.untimed_seconds > 0.5, 0 < case.rate.value < 500) == (True, True)


@pytest.fixture(scope="module", params=["installed", "0.4.38"])
def jax_environ(request, tmp_path_factory):
    if request.param == "installed":
        return {}
    folder = tmp_path_factory.mktemp("jax") / "site-packages"
    pins = f"jax=={request.param}", f"jaxlib=={request.param}", "optax==0.2.4", "chex==0.1.88"
    pip_install(sys.executable, "--no-deps", "--no-compile", "--target", folder, *pins)
    return {"PYTHONPATH": str(folder)}


@pytest.mark.slow
def test_jax_is_counted_and_cut_and_finished_lanes_make_no_episodes(project, jax_environ):
    project.write("train.py", JAX)
    params = {"probe": {"env": "train:move"}, "environ": jax_environ}
    whole, cut = measure(
        benchmark(f"{PYTHON} train.py 5", params),
        benchmark(f"{PYTHON} train.py 10000000", params | {"max_steps": 2000}),
    ).typed.cases
    assert whole.status == cut.status == "ok", (whole.notes.reason, cut.notes.reason)
    assert (whole.count, whole.counts["updates"], whole.counts["steps"]) == (1280, 5, 1280 + 60)
    assert (whole.notes.metrics["eval_return"], cut.count) == (20, 2048)


@pytest.mark.slow
def test_a_jax_that_is_too_old_is_named(project):
    project.write("old/jax.py", '__version__, __version_info__ = "0.4.30", (0, 4, 30)')
    project.write("old/train.py", "import jax")
    (case,) = measure(benchmark(f"{PYTHON} old/train.py")).typed.cases
    said = " ".join(Wording().phrase("warnings", "sentence", each) for each in case.findings)
    assert ("cannot watch JAX 0.4.30" in said, "saw no env" in said) == (True, False)
