"""`rlbench compare` and `time --command`, and scripts that were not written for them."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from harness import ROOT, measure, require_micromamba
from scripts import PYTHON, WALK, benchmark, pip_install, stable_baselines

slow = pytest.mark.slow

# Most of the probe is loaded only for a certain library, or in lockstep.
IMPORT_THE_PROBE = """
import importlib, pathlib, sys, types
root = pathlib.Path(sys.argv[1])
sys.modules["rlbench"] = package = types.ModuleType("rlbench")
package.__path__ = [str(root / "rlbench")]
for path in root.glob("rlbench/probe/**/[a-z]*.py"):
    if path.stem != "sitecustomize":
        importlib.import_module(".".join(path.relative_to(root).with_suffix("").parts))
"""
BRIEFLY = "--timing.processes", "1", "--timing.max-processes", "1", "--timing.samples", "1"

SB3 = """
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv
import sys

if __name__ == "__main__":
    kind = {"dummy": DummyVecEnv, "subprocess": SubprocVecEnv}[sys.argv[1]]
    envs = make_vec_env("CartPole-v1", 2, seed=1, vec_env_cls=kind)
    PPO("MlpPolicy", envs, n_steps=256, seed=1).learn(1024).save("agent")
"""
OLD_GYM = """
import gym
env, episodes = gym.make("CartPole-v1", max_episode_steps=15), 0
env.seed(0), env.action_space.seed(0), env.reset()
for _ in range(500):
    if env.step(env.action_space.sample())[2]:
        env.reset()
        episodes += 1
print("episodes", episodes)
"""


def test_one_line_compares_with_a_revision_and_its_report_has_the_suite(project, tmp_path_factory):
    project.write("walk.py", WALK)
    project.commit()
    project.edit("walk.py", "flip=-1", "flip=30")
    report = tmp_path_factory.mktemp("report")
    words = "--base", "main", f"{PYTHON} walk.py", "--max-steps", "200", "--report", report
    run = project.rlbench("compare", *words, *BRIEFLY)
    assert (run.status, len(run.out.splitlines()) <= 15) == (1, True)
    assert run.out.startswith(
        "Rejected: the outputs of work tree and main differ.\n  Where     at step 30 of env 2"
    )
    assert project.git("status", "--porcelain", "--ignored") == " M walk.py\n"
    assert ("Warming up" in run.err, "benchmarks:" in run.out) == (True, False)
    page = (report / "report.md").read_text().partition("compare.yaml`.")[2]
    (kept,) = yaml.safe_load(page.split("```")[1].removeprefix("text"))["benchmarks"]
    assert measure(kept).comparisons[0]["verdict"] == "mismatch"


@slow
def test_two_commands_with_a_gate_as_json(project):
    arguments = "sleep 0.05", "sleep 0.3", "--outputs", "ignore", "--require", "not-slower"
    run = project.rlbench("compare", *arguments, "--json")
    (row,) = json.loads(run.out)
    assert (run.status, row["verdict"], row["passed"], row["turns"]) == (1, "slower", False, "runs")


@slow
def test_every_case_of_a_suite_is_held_against_the_revision(project):
    project.write("work.py", "def total(size):\n    return min(size, 2)\n")
    project.configure(
        {"name": "lone", "workload": "work:total", "sweep": {"size": [1, 3]}},
        {"name": "arms", "workload": "work:total", "compare": {"a": {"size": 2}, "b": {"size": 4}}},
        {"name": "theirs", "workload": "steps", "params": {"env": "CartPole-v1"}},
    )
    project.commit()
    project.edit("work.py", "min(size, 2)", "size")
    run = project.rlbench("compare", "--base", "main", "config/config.yaml", "--json")
    found = {row["params"]["size"]: row["outputs"] for row in json.loads(run.out)}
    assert found == {1: "identical", 2: "identical", 3: "differ", 4: "differ"}
    assert "Leaving out theirs" in run.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["python", "ppo.py", "--base", "main"], "one command or config, in quotes; found 2"),
        (["python ppo.py"], "two commands"),
    ],
)
def test_bad_usage(project, arguments, message):
    run = project.rlbench("compare", *arguments)
    assert (run.status, message in run.err) == (2, True)


@slow
def test_the_example_computes_under_the_probe_what_it_does_alone(project):
    shutil.copy(ROOT / "examples/ppo.py", project.folder)
    command = f"{PYTHON} ppo.py --steps 2048"
    assert project.call("sh", "-c", f"{command} && mv model.pt alone.pt").status == 0
    checked = f"sh -c '{command} && cmp model.pt alone.pt'"
    run = project.rlbench("time", "--command", checked, "--result", "model.pt", "--json", *BRIEFLY)
    (row,) = json.loads(run.out)
    assert (row["status"], row["deterministic"]) == ("ok", True)
    assert row["counts"]["steps"] + row["counts"]["episodes"] == pytest.approx(2048, abs=4)
    assert set(row["metrics"]) == {
        "startup_seconds",
        "shutdown_seconds",
        "env_share",
        "final_return",
    }


@slow
@pytest.mark.usefixtures("quick_torch")
def test_stable_baselines_does_the_same_with_its_envs_in_children(project, tmp_path_factory):
    project.write("train.py", SB3)
    arms = {name: {"envs": name} for name in ("dummy", "subprocess")}
    params = {"environ": stable_baselines(tmp_path_factory)}
    results = measure(benchmark(f"{PYTHON} train.py {{envs}}", params, compare=arms))
    assert results.comparisons[0]["outputs"] == "identical"
    assert [json.loads(row["counts"])["steps"] for row in results.summary] == [1024, 1024]
    assert not Path("agent.zip").exists()


@slow
@pytest.mark.parametrize("version", ["ours", "3.8"])
def test_the_old_gym_under_an_interpreter_of_its_own(project, version):
    if version == "ours":
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", ".venv"], check=True)
        pip_install(".venv/bin/python", "gym==0.25.2", "numpy==1.24.4")
    else:
        require_micromamba()
        create = ["micromamba", "create", "-qy", "-p", Path(".venv").resolve(), "-c", "conda-forge"]
        subprocess.run([*create, f"python={version}", "pip"], check=True)
        subprocess.run([".venv/bin/pip", "install", "gym==0.25.2", "numpy==1.24.4"], check=True)
    project.write("old.py", OLD_GYM)
    episodes = int(project.call(".venv/bin/python", "old.py").out.split()[-1])
    results = measure(benchmark(".venv/bin/python old.py"))
    counts = {"steps": 500, "episodes": episodes, "training_steps": 500}
    assert json.loads(results.summary[0]["counts"]) == counts
    assert results.manifest["cases"][0]["libraries"]["numpy"] == "1.24.4"
    assert project.call(".venv/bin/python", "-B", "-c", IMPORT_THE_PROBE, ROOT).err == ""
