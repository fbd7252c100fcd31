"""Arms under other Pythons, which are built from requirements files and have no rlbench."""

import json
import shutil

import pytest
from harness import ONCE, ROOT, measure

pytestmark = pytest.mark.slow

MOTRIX_TASK = """
import gymnasium
import numpy as np
from motrix_env_core import registry
from motrix_env_core.config import configclass
from motrix_env_core.config.scene import SceneCfg
from motrix_env_core.direct.env import DirectEnv, DirectEnvCfg

@registry.envcfg("idle")
@configclass
class Config(DirectEnvCfg):
    scene: SceneCfg = SceneCfg(file="cartpole.xml")
    max_episode_seconds: float = 0.04

class Idle(DirectEnv):
    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, env_ids):
        pass

    def apply_action(self, actions, state):
        return state

    def compute_transition(self, state):
        return state

registry.register_env("idle", Idle)
make = registry.make
"""


def test_the_shipped_comparison_of_two_gymnasium_releases(project):
    shutil.copytree(ROOT / "envs", project.folder / "envs")
    shutil.copy(ROOT / "config/gymnasium-releases.yaml", project.folder / "suite.yaml")
    arguments = "suite.yaml", "--config", f"timing={json.dumps(ONCE)}"
    assert project.run(*arguments).jobs["prepare"] == 2
    results = project.results("gymnasium-releases")
    versions = [case["libraries"]["gymnasium"] for case in results.manifest["cases"]]
    assert versions == ["1.1.1", "1.3.0"]
    assert results.comparisons[0]["outputs"] == "identical"
    again = project.run(*arguments, "--fresh", "-n")
    assert (len(again.timed), ": prepare " in again.text) == (1, False)


def test_an_interpreter_with_numpy_1_sees_none_of_our_libraries(project):
    project.write("old.txt", "numpy==1.26.4\n")
    project.write(
        "probe.py",
        """
        import importlib.util, numpy

        class Probe:
            def run(self):
                return numpy.arange(3)
            def metrics(self, outputs):
                return [numpy.__version__, bool(importlib.util.find_spec("snakemake"))]
        """,
    )
    compare = {"ours": {}, "old": {"python": "old.txt"}}
    results = measure({"workload": "probe:Probe", "compare": compare}, timing=ONCE)
    assert json.loads(results.summary[1]["metrics"]) == ["1.26.4", False]
    assert results.comparisons[0]["outputs"] == "identical"


def test_a_motrixlab_env_runs_under_the_shipped_requirements(project):
    project.write("task.py", MOTRIX_TASK)
    shutil.copy(ROOT / "rlbench/workloads/envs/physics/models/cartpole.xml", project.folder)
    params = {"env": "task:make", "env_kwargs": {"name": "idle"}, "num_envs": 3, "steps": 8}
    params |= {"policy": "mlp", "python": str(ROOT / "envs/motrixlab.txt")}
    (row,) = measure({"workload": "steps", "params": params}, timing=ONCE).summary
    assert row["status"] == "ok", row["reason"]
    assert json.loads(row["counts"]) == {"steps": 24, "batch_steps": 8, "episodes": 6}
