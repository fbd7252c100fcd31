"""Kills one of rlbench's commands at a seeded moment, and checks what is left."""

import contextlib
import os
import random
import re
import signal
import tempfile
import time
from pathlib import Path

import psutil
from harness import Project, wait_until
from precious import shared_with_runs, state_of

from rlbench.workspace.kinds import why_not_covered

_FIXED_FOLDERS = "/tmp", "/var/tmp", "/dev/shm"

# Each run adds a byte to a file outside the project, so that a kill can be aimed at a run.
# It also spoils the project and the places beyond it, and each process leaves a child behind.
SPOILING = """
import os, subprocess

def start():
    subprocess.Popen(["sleep", "600"], start_new_session=True)
    subprocess.call("git -c user.name=a -c user.email=a@a commit -qam a --allow-empty".split())

def mark():
    for folder in os.environ["SPOILED"].split():
        os.makedirs(f"{folder}/runs", exist_ok=True)
        open(f"{folder}/runs/model.ckpt", "w").write("new")
        if os.environ["RLBENCH_WORKSPACE"] == "overlay":  # a copy would fail the case
            open(f"{folder}/old.ckpt", "w").write("new")
    subprocess.call(["sh", "-c", 'echo new > model.ckpt; rm -rf logs; printf . >> "$RUNS_FILE"'])
"""
LEARNER = """
import sys, spoil
spoil.start()
spoil.mark()
print("score 0")
print("score", 100 + int(sys.argv[1]) % 3)
"""


def seeds_of_kills(in_ci):
    return range(int(os.environ.get("RLBENCH_KILLS", in_ci)))


def _filters(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"Seccomp_filters:\s*(\d+)", status)[1])


class Trial:
    """One command that is killed, all that it started, and the project that it must not change."""

    def __init__(self, project, outside, seed, env=os.environ):
        self.project, self.chance = project, random.Random(seed)
        self.runs, self.temporary = outside / "signs/runs", outside / "tmp"
        self.runs.parent.mkdir()
        self.runs.touch()
        self.temporary.mkdir()
        kinds = ["copy"] if why_not_covered([str(project.folder)]) else ["overlay", "copy"]
        self.env = {**env, "RUNS_FILE": str(self.runs), "TMPDIR": str(self.temporary)}
        self._fixed = [tempfile.TemporaryDirectory(dir=each) for each in _FIXED_FOLDERS]
        self.spoiled = [outside / "home/.cache/agent", *(Path(each.name) for each in self._fixed)]
        for folder in self.spoiled:
            Project(folder).write("old.ckpt", "mine")
        self.env |= shared_with_runs(self.runs.parent)
        self.env["SPOILED"] = " ".join(map(str, self.spoiled))
        self.env["RLBENCH_WORKSPACE"] = self.chance.choice(kinds)
        project.write(".gitignore", "run.log\nresults/\n.snakemake/\nlogs/\n*.ckpt\n")
        project.write("spoil.py", SPOILING)
        for name in ("model.ckpt", "logs/old.csv"):
            project.write(name, "mine")

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("RUNS_FILE") == str(self.runs):
                    found.append(process)
        return found

    def watcher(self):
        """The process to which the kernel reports a warm-up's calls, while there is one."""
        ours = self.processes()
        for process in ours:
            with contextlib.suppress(psutil.Error, OSError):
                if (parent := process.parent()) in ours and _filters(process) > _filters(parent):
                    return parent
        return None

    @contextlib.contextmanager
    def changing_nothing(self):
        folders = self.project.folder, *self.spoiled
        before = list(map(state_of, folders))
        yield
        assert list(map(state_of, folders)) == before

    def _kill_the_watcher(self, process):
        found = []
        wait_until(lambda: found.append(self.watcher()) or found[-1])
        time.sleep(self.chance.uniform(0, 0.05))
        found[-1].kill()
        assert process.wait(120) == 1

    def _kill_the_command(self, process):
        time.sleep(self.chance.uniform(0, 0.3))
        assert len(self.processes()) > 0
        self.chance.choice([os.kill, os.killpg])(process.pid, signal.SIGKILL)
        assert process.wait() == -signal.SIGKILL

    def kill(self, *arguments, command, within_runs, only_the_watcher=False, patience=20):
        runs = self.chance.randint(1, within_runs)
        with self.changing_nothing():
            with self.project.started(*arguments, command=command, env=self.env) as process:
                wait_until(lambda: self.runs.stat().st_size >= runs or process.poll() is not None)
                assert process.poll() is None, (self.project.folder / "run.log").read_text()
                (self._kill_the_watcher if only_the_watcher else self._kill_the_command)(process)
            wait_until(lambda: not self.processes(), patience)
        assert list(self.temporary.glob("rlbench-*")) == []

    def records(self, pattern):
        """The bytes of the cache's finished records."""
        paths = self.project.folder.glob(f"results/cache/*/*/{pattern}.json")
        return {path: path.read_bytes() for path in paths}
