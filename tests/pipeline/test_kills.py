"""SIGKILL on each path, in either kind of workspace. RLBENCH_KILLS=200 makes 200 kills."""

import json

import pytest
from kills import LEARNER, Trial, seeds_of_kills
from scripts import PYTHON

from rlbench.model.records import Measurement
from rlbench.store.records import try_record

pytestmark = pytest.mark.slow

PROGRAM = """
import numpy
import spoil

ANSWER = 1

def work():
    spoil.mark()
    sum(range(4_000_000))
    return ANSWER

class Work:
    def __init__(self):
        spoil.start()
    def run(self):
        return work()
    def metrics(self, outputs):
        return {"answer": outputs}

if __name__ == "__main__":
    Work()
    print("answer", work(), file=open("answer.txt", "w"))
    print("answer", ANSWER)
"""
# One switch applies to it, and that starts processes of its own.
TUNABLE = """
import gymnasium, spoil
spoil.start()
envs = gymnasium.vector.SyncVectorEnv([lambda: gymnasium.make("CartPole-v1")] * 2)
envs.reset(seed=0)
spoil.mark()
for step in range(2000):
    envs.step(envs.action_space.start)
"""
TIMING = {"processes": 2, "max_processes": 2, "samples": 2, "warmup": 0}
COMMAND = {
    "command": f"{PYTHON} work.py",
    "result": "answer.txt",
    "read": {"final_return": r"answer (\d)"},
}
PAIR = {"compare": {"a": {}, "b": {}}}
BENCHMARKS = {
    "whole runs": {"workload": "work:Work", **PAIR, "timing": {"turns": "runs"}},
    "slices": {"workload": "work:Work", **PAIR, "timing": {"turns": "slices"}},
    "commands": {"workload": "command", "params": COMMAND, **PAIR},
}
LONE = {"name": "lone", "workload": "work:Work"}


def measured(trial):
    records = trial.records("measure")
    assert all(try_record(path, Measurement) for path in records)
    return records


def kill_a_run(trial, path):
    project, only_the_watcher = trial.project, path == "the watcher"
    path = trial.chance.choice(["whole runs", "commands"]) if only_the_watcher else path
    if path == "slices" and trial.env["RLBENCH_WORKSPACE"] == "copy":
        trial.env["SPOILED"] = ""  # arms that really make files outside never take slices
    project.configure({"name": path, **BENCHMARKS[path]}, LONE, timing=TIMING)
    project.commit()
    within_runs = 1 if only_the_watcher else 12
    trial.kill(command="run", within_runs=within_runs, only_the_watcher=only_the_watcher)
    kept = measured(trial)

    answer = trial.chance.choice([1, 2])
    if answer == 2:
        project.edit("work.py", "ANSWER = 1", "ANSWER = 2")
    with trial.changing_nothing():
        run = project.run(env=trial.env)
    assert len(run.timed) == (2 if answer == 2 else 2 - len(kept))
    assert kept.items() <= measured(trial).items()
    results = project.results()
    metrics = [json.loads(row["metrics"]) for row in results.summary]
    assert [each.get("answer", each.get("final_return")) for each in metrics] == [answer] * 3
    assert [(row["processes"], row["deterministic"]) for row in results.summary] == [(2, True)] * 3
    assert results.comparisons[0]["outputs"] == "identical"
    assert path != "slices" or results.comparisons[0]["turns"] == "slices"


def kill_a_bisect(trial, path):
    project, changed = trial.project, trial.chance.randint(1, 4)
    for number in range(5):
        if number == changed:
            project.edit("work.py", "ANSWER = 1", "ANSWER = 2")
        project.edit("work.py", "import numpy", f"import numpy  # {number}")
        project.commit()
    words = "main~4..main", COMMAND["command"], "--find", "outputs", "--result", "answer.txt"
    trial.kill(*words, command="bisect", within_runs=12)
    kept = measured(trial)

    with trial.changing_nothing():
        run = project.rlbench("bisect", *words, "--json", env=trial.env)
    assert run.status == 0, run.text
    assert json.loads(run.out)["commit"] == project.git("rev-parse", f"main~{4 - changed}").strip()
    assert kept.items() <= measured(trial).items()


def kill_the_seeds(trial, path):
    project = trial.project
    project.write("learn.py", LEARNER)
    params = {"command": f"{PYTHON} learn.py {{seed}}", "read": {"final_return": r"score (\d+)"}}
    keys = {"workload": "command", "params": params, "outputs": "learning", "max_seeds": 8}
    project.configure({"name": path, **keys, **PAIR}, timing={})
    project.commit()
    trial.kill(command="run", within_runs=16)
    kept, score = trial.records("seed-[0-9]"), trial.chance.choice([100, 200])
    if score == 200:
        project.edit("learn.py", "100", "200")

    with trial.changing_nothing():
        project.run(env=trial.env)
    assert kept.items() <= trial.records("seed-[0-9]").items()
    assert len(trial.records("seed-[0-9]")) == 8 + len(kept) * (score == 200)
    scores = sorted((row["seed"], row["final_return"]) for row in project.results().samples)
    assert scores == [(seed, score + seed % 3) for seed in range(8) for _ in "ab"]


def kill_the_tuning(trial, path):
    trial.project.write("train.py", TUNABLE)
    trial.project.commit()
    trial.kill("--command", f"{PYTHON} train.py", "--tune", command="time", within_runs=5)
    assert not (trial.project.folder / "results").exists()


PATHS = {
    **dict.fromkeys([*BENCHMARKS, "the watcher"], kill_a_run),
    "bisect": kill_a_bisect,
    "seeds": kill_the_seeds,
    "tune": kill_the_tuning,
}


@pytest.mark.parametrize("seed", seeds_of_kills(in_ci=len(PATHS)))
def test_a_kill_leaves_nothing_lost_stale_changed_or_running(project, tmp_path_factory, seed):
    trial = Trial(project, tmp_path_factory.mktemp("outside"), seed)
    path, kill = list(PATHS.items())[seed % len(PATHS)]
    project.write("work.py", PROGRAM)
    kill(trial, path)
    assert trial.processes() == []
