"""SIGKILL amid whole runs, slices, commands and a bisect. RLBENCH_KILLS=100 makes 100."""

import contextlib
import json
import os
import random
import signal
import time

import psutil
import pytest
from harness import wait_until
from scripts import PYTHON

from rlbench.model.records import Measurement
from rlbench.store.records import try_record

pytestmark = pytest.mark.slow

# Each run adds a byte to a file outside the project, so that a kill can be aimed at a run.
PROGRAM = """
import os, subprocess
import numpy

ANSWER = 1

def work():
    subprocess.call(["sh", "-c", 'printf . >> "$RUNS_FILE"'])
    sum(range(4_000_000))
    return ANSWER

class Work:
    def __init__(self):
        subprocess.Popen(["sleep", "600"], start_new_session=True)
    def run(self):
        return work()
    def metrics(self, outputs):
        return {"answer": outputs}

if __name__ == "__main__":
    Work()
    print("answer", work(), file=open("answer.txt", "w"))
    print("answer", ANSWER)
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
PATHS = (*BENCHMARKS, "bisect")
SEEDS = range(int(os.environ.get("RLBENCH_KILLS", len(PATHS))))


class Trial:
    """One command that is killed at a seeded moment, and all that it started."""

    def __init__(self, project, outside, seed):
        self.project, self.chance = project, random.Random(seed)
        self.runs, self.temporary = outside / "runs", outside / "tmp"
        self.runs.touch()
        self.temporary.mkdir()
        self.env = {**os.environ, "RUNS_FILE": str(self.runs), "TMPDIR": str(self.temporary)}

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("RUNS_FILE") == str(self.runs):
                    found.append(process)
        return found

    def kill(self, *arguments, command, within_runs):
        runs = self.chance.randint(1, within_runs)
        with self.project.started(*arguments, command=command, env=self.env) as process:
            wait_until(lambda: self.runs.stat().st_size >= runs)
            time.sleep(self.chance.uniform(0, 0.3))
            assert len(self.processes()) > 0
            self.chance.choice([os.kill, os.killpg])(process.pid, signal.SIGKILL)
            assert process.wait() == -signal.SIGKILL
        wait_until(lambda: not self.processes(), 20)
        assert list(self.temporary.glob("rlbench-*")) == []

    def measured(self):
        records = self.project.folder.glob("results/cache/*/*/measure.json")
        return {path: try_record(path, Measurement) for path in records}


def kill_a_run(trial, path):
    project = trial.project
    project.configure({"name": path, **BENCHMARKS[path]}, LONE, timing=TIMING)
    trial.kill(command="run", within_runs=12)
    kept = trial.measured()
    assert None not in kept.values()

    answer = trial.chance.choice([1, 2])
    project.edit("work.py", "ANSWER = 1", f"ANSWER = {answer}")
    run = project.run(env=trial.env)
    assert len(run.timed) == (2 if answer == 2 else 2 - len(kept))
    assert kept.items() <= trial.measured().items()
    results = project.results()
    metrics = [json.loads(row["metrics"]) for row in results.summary]
    assert [each.get("answer", each.get("final_return")) for each in metrics] == [answer] * 3
    assert [(row["processes"], row["deterministic"]) for row in results.summary] == [(2, True)] * 3
    assert results.comparisons[0]["outputs"] == "identical"
    assert path != "slices" or results.comparisons[0]["turns"] == "slices"


def kill_a_bisect(trial):
    project, changed = trial.project, trial.chance.randint(1, 4)
    project.write(".gitignore", "run.log")
    for number in range(5):
        if number == changed:
            project.edit("work.py", "ANSWER = 1", "ANSWER = 2")
        project.edit("work.py", "import numpy", f"import numpy  # {number}")
        project.commit()
    words = "main~4..main", COMMAND["command"], "--find", "outputs", "--result", "answer.txt"
    trial.kill(*words, command="bisect", within_runs=12)
    kept = trial.measured()
    assert None not in kept.values()

    run = project.rlbench("bisect", *words, "--json", env=trial.env)
    assert run.status == 0, run.text
    assert json.loads(run.out)["commit"] == project.git("rev-parse", f"main~{4 - changed}").strip()
    assert kept.items() <= trial.measured().items()
    assert project.git("status", "--porcelain") == ""


@pytest.mark.parametrize("seed", SEEDS)
def test_a_kill_leaves_nothing_lost_stale_or_running(project, tmp_path_factory, seed):
    trial, path = Trial(project, tmp_path_factory.mktemp("outside"), seed), PATHS[seed % len(PATHS)]
    project.write("work.py", PROGRAM)
    if path == "bisect":
        kill_a_bisect(trial)
    else:
        kill_a_run(trial, path)
    assert trial.processes() == []
