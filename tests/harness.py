"""A user's project in a temporary folder, and the real commands run in it."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest
import yaml

from rlbench.config.expand import expand
from rlbench.config.source import Source
from rlbench.model.results import Results
from rlbench.oneoff import direct
from rlbench.plan.planner import make_plan
from rlbench.report.wording import Wording
from rlbench.store.codec import to_plain
from rlbench.store.folder import read_plain_manifest, read_rows
from rlbench.store.rows import derived_rows, sample_rows

ROOT = Path(__file__).resolve().parent.parent
BIN = Path(sys.executable).parent
QUICK = {"processes": 2, "max_processes": 2, "samples": 2, "warmup": 1}
ONCE = {"processes": 1, "max_processes": 1, "samples": 2, "warmup": 0}
# For a test that reads no time. At 0.1 s or less, many cases would share one job.
BRIEF = {**ONCE, "seconds": 0.12}


@dataclass
class Run:
    status: int
    out: str
    err: str
    log: str = ""  # Snakemake's, from the file that the run named

    @property
    def text(self):
        return self.out + self.err

    @property
    def jobs(self):
        return Counter(re.findall(r"Finished jobid: \d+ \(Rule: (\w+)\)", self.log or self.text))

    @property
    def timed(self):
        """The workload and arguments of each measure job."""
        return sorted(re.findall(r": measure ([a-z0-9-]+)-[0-9a-f]{16}", self.log or self.text))


@dataclass
class Stored:
    """Results as a user's program reads them: by the documented columns and keys."""

    manifest: dict
    samples: list
    summary: list
    comparisons: list
    typed: Results | None = None

    @staticmethod
    def read(folder):
        tables = (read_rows(folder, name) for name in ("samples", "summary", "comparisons"))
        return Stored(read_plain_manifest(folder), *tables)

    @staticmethod
    def of(results):
        tables = derived_rows(results, Wording().warning)
        tables.pop("metrics", None)
        samples = list(sample_rows(results.manifest, results.samples))
        return Stored(to_plain(results.manifest), samples, **to_plain(tables), typed=results)


@dataclass
class Project:
    folder: Path

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    def edit(self, name, old, new):
        path = self.folder / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def configure(self, *benchmarks, **suite):
        config = {"timing": QUICK, **suite, "benchmarks": list(benchmarks)}
        self.write("config/config.yaml", yaml.safe_dump(config, sort_keys=False))

    def call(self, *command, env=None):
        done = subprocess.run(
            list(map(str, command)),
            cwd=self.folder,
            env=env,
            capture_output=True,
            text=True,
            timeout=600,
        )
        named = re.search(r"^Log: (.*)", done.stderr, re.MULTILINE)
        log = (self.folder / named[1]).read_text() if named else ""
        return Run(done.returncode, done.stdout, done.stderr, log)

    def rlbench(self, *arguments, env=None):
        return self.call(BIN / "rlbench", *arguments, env=env)

    def run(self, *arguments, status=0, env=None):
        run = self.rlbench("run", *arguments, env=env)
        assert run.status == status, run.text
        return run

    @contextlib.contextmanager
    def started(self, *arguments, env=None, command="run"):
        """A command of rlbench in a process group of its own, as a shell would start it."""
        with (self.folder / "run.log").open("w") as log:
            process = subprocess.Popen(
                ["env", "--default-signal=INT", BIN / "rlbench", command, *arguments],
                cwd=self.folder,
                env=env,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            yield process
        finally:
            process.kill()
            process.wait()

    def git(self, *arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        run = self.call("git", *identity, *arguments)
        assert run.status == 0, run.text
        return run.out

    def commit(self):
        self.git("init", "--quiet", "--initial-branch=main")
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message=work")

    def results(self, suite="default"):
        return Stored.read(self.folder / "results" / suite)

    def report(self, suite="default"):
        return (self.folder / "results" / suite / "report.md").read_text()

    def processes(self):
        """Those that are alive in this folder or its workspace, but for the test itself."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.cwd().endswith(str(self.folder)) and process != psutil.Process():
                    found.append(process)
        return found


def require_micromamba():
    """It installs old Pythons and old builds of torch. In CI, these tests may not skip."""
    if not shutil.which("micromamba"):
        stop = pytest.fail if os.environ.get("RLBENCH_REQUIRE_MICROMAMBA") else pytest.skip
        stop("needs micromamba on PATH")


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def measure(*benchmarks, **suite):
    """The real stages and workers in the working directory, without Snakemake's seconds."""
    named = [{"name": f"b{index}", **benchmark} for index, benchmark in enumerate(benchmarks)]
    return Stored.of(direct.measure({"timing": QUICK, **suite, "benchmarks": named}, "test"))


def plan_here(*benchmarks, **suite):
    """With the project's own cache, which lasts from one call to the next."""
    named = [{"name": f"b{index}", **benchmark} for index, benchmark in enumerate(benchmarks)]
    config = {"timing": BRIEF, **suite, "benchmarks": named}
    return make_plan(expand(Source(config, {(): "test"}, names_places=False)))


def carry_out(plan):
    plan.write_instructions()
    direct.run_tasks(plan)
    return Stored.of(direct.results_of(plan))


def by(rows, column):
    return {row[column]: row for row in rows}


def by_param(rows, name):
    return {json.loads(row["params"])[name]: row for row in rows}
