"""Every adapter against a count made by hand, and training inside `jit`."""

import json
import shutil

import pytest
from harness import ROOT, measure
from scripts import PYTHON, SINGLE, benchmark, run_once, stable_baselines, watch_once
from stacks import JAX_ENVS, NAMED, PYTHON_ENVS, SCRIPTS, STAND_INS

from rlbench.runners.command.outputs import differences
from rlbench.runners.command.streams import Stored

slow = pytest.mark.slow

TABULAR = """
import sys, time, gymnasium
class Corridor(gymnasium.Env):
    def reset(self, seed=None, options=None):
        self.at = 0
        return 0, {}
    def step(self, action):
        self.at += action
        return self.at, -1.0, self.at >= 20, False, {}
env, until = Corridor(), time.time() + 0.3
env.reset()
for step in range(10**9 if sys.argv[1] == "deadline" else 80_000):
    if env.step(step & 1)[2]:
        env.reset()
        if sys.argv[1] == "deadline" and time.time() > until:
            break
"""

LOOPS = """
import os, sys
os.environ["XLA_FLAGS"] = f"--xla_force_host_platform_device_count={sys.argv[1]}"
import jax, jax.numpy as jnp

def move(state, action):
    return state + 1, 1.0 * action, state % 5 == 4

def one(state, _=None):
    return move(state, 1)[0], None

states = jnp.zeros(3, int)
scan = lambda state, length: jax.lax.scan(one, state, None, length)[0]
jax.jit(jax.vmap(lambda state: scan(state, 7)))(states)
jax.jit(lambda n: jax.lax.fori_loop(0, n, lambda _, state: one(state)[0], 0))(11)
jax.jit(lambda: jax.lax.while_loop(lambda state: state < 13, lambda state: one(state)[0], 0))()
jax.vmap(lambda end: jax.lax.while_loop(lambda at: at < end, lambda at: one(at)[0], 0))(states + 2)
jax.lax.map(lambda state: scan(state, 5), states)
jax.pmap(jax.vmap(lambda state: scan(state, 17)))(jnp.zeros((jax.device_count(), 3), int))
jax.grad(lambda action: move(0, action)[1])(1.0)
often = jax.jit(lambda state, flag: jax.lax.cond(flag, lambda: one(state)[0], lambda: state))
for call in range(40):
    often(0, call % 2 == 0)
jax.eval_shape(one, 0)
"""

# The first step of each eight has the slowest reward, so the others' values are ready sooner.
UNROLLED = """
import sys, jax, jax.numpy as jnp

def move(state, action):
    reward = jax.lax.fori_loop(0, 200 * (action % 8 == 0), lambda _, x: x + 1, 1.0 * state)
    return state + 1, reward, state % 5 == 4

play = lambda state, action: (move(state, action)[0], None)
train = lambda state: jax.lax.scan(play, state, jnp.arange(256), unroll=int(sys.argv[1]))
jax.block_until_ready(jax.jit(jax.vmap(train))(jnp.arange(512)))
"""

ON_A_DEVICE = """
import gymnasium, torch

class OnDevice(torch.Tensor):
    is_cuda = True
    def cpu(self):
        raise SystemExit("it waited for the device")
    def to(self, device, non_blocking):
        return self.as_subclass(torch.Tensor)

class Event:
    record = synchronize = query = lambda self: True

class Robots(gymnasium.Env):
    num_envs, age = 64, 0
    def step(self, actions):
        self.age += 1
        found = torch.ones(64), torch.full((64,), self.age % 20 == 0), torch.zeros(64, dtype=bool)
        return None, *(each.as_subclass(OnDevice) for each in found), {}

torch.cuda.Event, env = Event, Robots()
for _ in range(1500):
    env.step(torch.zeros(64, 2).as_subclass(OnDevice))
"""


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[slow] * (name not in PYTHON_ENVS)) for name in SCRIPTS]
)
def test_conformance(project, tmp_path_factory, monkeypatch, quick_jax, name):
    for path, text in (STAND_INS | {"play.py": SCRIPTS[name]}).items():
        project.write(path, text)
    if name == "stable-baselines3":
        monkeypatch.setenv("PYTHONPATH", stable_baselines(tmp_path_factory)["PYTHONPATH"])
    alone = project.call(PYTHON, "play.py", -1)
    assert alone.status == 0, alone.text
    own = (project.folder / "totals").read_text()
    steps, episodes, returns, _ = map(float, own.split())
    kept, params = tmp_path_factory.mktemp("kept"), {"probe": {"env": NAMED.get(name, [])}}

    counts = watch_once(f"{PYTHON} play.py -1", kept / "old", result="totals", **params).counts
    assert (counts["steps"], counts["episodes"]) == (steps, episodes)
    assert episodes > 0
    with (kept / "old").open("rb") as file:
        index = Stored(file).index
    assert index.files["totals"].text == own
    assert sum(index.counted[1]["returns"]) == pytest.approx(returns)

    cut = watch_once(f"{PYTHON} play.py 4", kept / "new", max_steps=int(steps) // 2, **params)
    found = differences.compare(kept / "old", kept / "new", None)
    assert (found.outputs, found.path, found.step in (4, 5)) == ("differ", "action", True)
    assert cut.training.is_cut
    assert steps // 2 <= cut.count <= (steps if name in JAX_ENVS else steps // 2 + 2)


@slow
@pytest.mark.parametrize("devices", [1, 2])
def test_counts_are_exact_in_every_kind_of_loop(project, tmp_path_factory, quick_jax, devices):
    project.write("play.py", LOOPS)
    kept, command = tmp_path_factory.mktemp("kept") / "run", f"{PYTHON} play.py {devices}"
    for max_steps in (None, 10**6):
        run = watch_once(command, kept, probe={"env": "play:move"}, max_steps=max_steps)
        assert run.total == 3 * 7 + 11 + 13 + 3 * 2 + 3 * 5 + devices * 3 * 17 + 1 + 20


@slow
def test_unrolled_steps_are_recorded_in_their_order(project, tmp_path_factory):
    project.write("play.py", UNROLLED)
    kept = tmp_path_factory.mktemp("kept")
    for unroll in "18":
        watch_once(f"{PYTHON} play.py {unroll}", kept / unroll, probe={"env": "play:move"})
    assert differences.compare(kept / "1", kept / "8", None).outputs == "identical"


@slow
def test_a_training_that_is_one_compiled_call_is_cut_timed_and_told_apart(project):
    shutil.copy(ROOT / "examples/jax_ppo.py", project.folder)
    command = f"{PYTHON} jax_ppo.py --num-envs 16 --steps 100000000 --seed {{key}}"
    arms = {"old": {"key": 0}, "other": {"key": 1}}
    timing = {"processes": 1, "max_processes": 1, "samples": 2}
    results = measure(benchmark(command, {"max_steps": 10_000}, compare=arms, timing=timing))
    counts, metrics = (json.loads(results.summary[0][key]) for key in ("counts", "metrics"))
    assert (counts["steps"], counts["updates"]) == (5 * 2048, 4 * 16)
    assert metrics["compile_seconds"] > results.summary[0]["seconds_median"]
    assert json.loads(results.samples[0]["of_the_timeline"])["steady"]["steps"] == 3 * 2048
    assert results.comparisons[0]["verdict"] == "mismatch"
    first, second = results.typed.cases[0].processes[0].samples
    assert second.training.compile_seconds < 0.7 * first.training.compile_seconds
    assert metrics["compile_seconds"] == pytest.approx(first.training.compile_seconds, rel=0.01)


@slow
def test_the_clock_waits_for_a_compiled_training_whose_result_is_dropped(project):
    project.write(
        "play.py",
        """
        import sys, jax, jax.numpy as jnp
        def move(state, action):
            return jax.lax.fori_loop(0, 400, lambda _, x: jnp.sin(x), state), action, action > 1
        def train():
            play = lambda state, _: (move(state, jnp.ones(()))[0], 0)
            return jax.lax.scan(play, jnp.ones(4096), None, 64)
        jax.block_until_ready(jax.jit(train)()) if sys.argv[1] == "waits" else jax.jit(train)()
        """,
    )
    params, arms = {"probe": {"env": "play:move"}}, {"a": {"way": "waits"}, "b": {"way": "drops"}}
    waits, drops = measure(benchmark(f"{PYTHON} play.py {{way}}", params, compare=arms)).summary
    assert drops["seconds_median"] > waits["seconds_median"] / 3


@pytest.mark.parametrize(
    ("way", "max_steps"), [("fixed", None), ("fixed", 60_000), ("deadline", None)]
)
def test_a_cheap_env_is_timed_without_the_probe_if_it_repeats_itself(project, way, max_steps):
    project.write("grid.py", TABULAR)
    results = measure(benchmark(f"{PYTHON} grid.py {way}", {"max_steps": max_steps}))
    (case,), (row,) = results.manifest["cases"], results.summary
    assert case.get("is_bare", False) == (way == "fixed")
    if way == "fixed":
        steps = max_steps or 80_000
        assert json.loads(row["counts"]) == {
            "steps": steps,
            "episodes": steps // 40,
            "training_steps": steps,
        }
        assert (row["deterministic"], case["integrity"]["runs_checked"]) == (True, 1)


def test_the_classes_that_were_stepped_are_offered_and_none_is_guessed(project):
    project.write("play.py", SCRIPTS["an own class"] + "class Unused:\n    def step(self): ...")
    (row,) = measure(benchmark(f"{PYTHON} play.py -1")).summary
    assert (row["unit"], "name it: --probe.env play:Course" in row["warnings"]) == ("runs", True)
    assert "Unused" not in row["warnings"]


def test_a_launch_script_that_sets_pythonpath_does_not_lose_the_probe(project):
    project.write("play.py", SCRIPTS["mjlab"])
    project.write("lib/mjlab/envs/manager_based_rl_env.py", next(iter(STAND_INS.values())))
    project.write("launch.sh", "export PYTHONPATH=lib\npython play.py -1")
    (row,) = measure(benchmark("sh launch.sh", timing=SINGLE)).summary
    assert json.loads(row["counts"])["steps"] == 360


@slow
def test_a_timed_run_never_waits_for_the_device(project):
    project.write("play.py", ON_A_DEVICE)
    run = run_once(f"{PYTHON} play.py")
    assert (run.sample.count, run.episodes.returns) == (1500 * 64, [20.0] * 75 * 64)
    assert run_once(f"{PYTHON} play.py", max_steps=6400).sample.count == 6400
