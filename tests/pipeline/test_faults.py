"""Things that go wrong around a run. RLBENCH_KILLS=20 kills at that many moments."""

import os
import random
import re
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest
from harness import BIN, ONCE, measure, wait_until
from precious import shared_with_runs

from rlbench.measure.load import CpuCounters
from rlbench.model.records import Measurement
from rlbench.store.records import try_record

pytestmark = pytest.mark.slow

WORKLOAD = """
import os, subprocess, time
import numpy as np

class Work:
    @staticmethod
    def make_corpus(seed):
        return {"x": np.random.default_rng(seed).random(64)}
    def __init__(self, corpus, power=1, size=1):
        self.x, self.size = corpus["x"] ** power, size
        subprocess.Popen(["sleep", "600"], start_new_session=True)
    def run(self):
        if os.environ.get("HANG"):
            open(os.environ["HANG"], "w").close()
            time.sleep(600)
        return self.x, np.random.random(self.size)
"""
BENCHMARKS = [
    {"name": "lone", "workload": "work:Work", "params": {"power": 2}},
    {"name": "pair", "workload": "work:Work", "compare": {"a": {}, "b": {"args": {"power": 1}}}},
]
STAGES = ("measure", "report", "warmup", "aggregate", "corpus", "integrity", "planning")


@pytest.fixture(scope="module")
def finished(shared_project):
    shared_project.write("work.py", WORKLOAD)
    shared_project.configure(*BENCHMARKS, timing=ONCE)
    shared_project.run()
    return shared_project


@pytest.fixture
def copy(finished, project):
    shutil.copytree(finished.folder, project.folder, dirs_exist_ok=True)
    return project


@pytest.fixture
def hanging(tmp_path_factory, monkeypatch):
    """The file that the workload makes when it hangs."""
    signs = tmp_path_factory.mktemp("signs")
    monkeypatch.setenv(*shared_with_runs(signs).popitem())
    return signs / "hanging"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def measured(project):
    records = project.folder.glob("results/cache/work-*/*/measure.json")
    return {path: try_record(path, Measurement) for path in records}


@pytest.mark.parametrize("seed", range(int(os.environ.get("RLBENCH_KILLS", 3))))
def test_the_same_command_finishes_a_killed_run(finished, project, seed):
    shutil.copytree(
        finished.folder, project.folder, dirs_exist_ok=True, ignore=lambda *_: ["results"]
    )
    chance, stage = random.Random(seed), STAGES[seed % len(STAGES)]
    pattern = "Building DAG" if stage == "planning" else rf"Job \d+: {stage}"
    count = chance.choice([1, 2]) if stage in ("warmup", "measure", "integrity") else 1
    with project.started("--verbose") as run:
        log = project.folder / "run.log"
        wait_until(lambda: len(re.findall(pattern, log.read_text())) >= count)
        time.sleep(chance.uniform(0, 0.6 if stage == "report" else 0.3))
        (os.killpg if seed % 2 else os.kill)(run.pid, signal.SIGKILL)
        assert run.wait() == -signal.SIGKILL
    wait_until(lambda: not project.processes(), 10)
    done = measured(project)
    assert None not in done.values()
    assert len(project.run().timed) == len(BENCHMARKS) - len(done)
    assert done.items() <= measured(project).items()
    rows = (each.results().summary for each in (project, finished))
    assert all(mine["digest"] == theirs["digest"] for mine, theirs in zip(*rows, strict=True))


@pytest.mark.parametrize("send", [os.killpg, os.kill], ids=["from a terminal", "Snakemake alone"])
def test_ctrl_c_stops_the_run_and_keeps_the_last_report(copy, hanging, send):
    before = contents(copy.folder / "results/default")
    with copy.started("--fresh", env={**os.environ, "HANG": str(hanging)}) as run:
        wait_until(hanging.exists)
        send(run.pid, signal.SIGINT)
        assert run.wait(5) != 0
    assert copy.processes() == []
    assert contents(copy.folder / "results/default") == before


def test_a_workers_children_end_when_its_supervisor_is_killed(copy, hanging):
    with copy.started("--fresh", env={**os.environ, "HANG": str(hanging)}) as run:
        wait_until(hanging.exists)
        assert "sleep" in [process.name() for process in copy.processes()]
        (job,) = psutil.Process(run.pid).children()
        job.kill()
        wait_until(lambda: not copy.processes(), 30)


def in_own_mounts(project, script):
    command = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
    if not shutil.which("unshare") or project.call(*command, "mount -t tmpfs none /mnt").status:
        pytest.skip("needs a mount namespace")
    return project.call(*command, script)


def test_a_full_disk_is_named_and_spares_the_earlier_results(copy):
    before = contents(copy.folder / "results/default")
    large = {"name": "large", "workload": "work:Work", "params": {"size": 1_000_000}}
    copy.configure(*BENCHMARKS, large, timing=ONCE)
    run = in_own_mounts(
        copy,
        f"""mv results before; mkdir results; mount -t tmpfs -o size=2m none results
        cp -r before/. results; status=0; {BIN}/rlbench run || status=$?
        cp -r results after; exit $status""",
    )
    assert (run.status, "Traceback" in run.text) == (1, False), run.text
    assert re.search(r"rlbench: warmup stopped: results/cache/.*No space left on device", run.err)
    assert contents(copy.folder / "after/default") == before
    shutil.copytree(copy.folder / "after", copy.folder / "results", dirs_exist_ok=True)
    assert copy.run("-n").timed == ["work-1000000"]


def test_a_read_only_results_folder_is_named(copy):
    mount = "mount --bind results results; mount -o remount,ro,bind results"
    run = in_own_mounts(copy, f"{mount}; {BIN}/rlbench run --fresh")
    assert (run.status, "Traceback" in run.text) == (1, False)
    assert "rlbench: results/cache/lock: Read-only file system" in run.err


def test_another_host_measures_for_itself_and_both_keep_their_results(copy):
    elsewhere = ["unshare", "--map-root-user", "--uts", "sh", "-c"]
    if not shutil.which("unshare") or copy.call(*elsewhere, "hostname other").status:
        pytest.skip("needs a UTS namespace")
    here = copy.results().summary
    run = copy.call(*elsewhere, f"hostname other && {BIN}/rlbench run")
    assert (run.status, len(run.timed)) == (0, 2)
    assert {row["machine"] for row in copy.results().summary}.isdisjoint(r["machine"] for r in here)
    assert copy.rlbench("clean").status == 0
    assert copy.run().timed == []
    assert copy.results().summary == here


EDITS_ITSELF = """
import os, subprocess
import helper

class Edited:
    "An editor saves the file during the only timed process."
    def __init__(self):
        self.level = open("level.txt").read()
        if os.system("test -e warmed || ! touch warmed") == 0:
            subprocess.run(os.environ["EDIT"], shell=True)
    def run(self):
        return 1
"""


@pytest.mark.parametrize("name", ["helper.py", "level.txt"])
def test_a_file_edited_during_timing_gives_no_figure(project, monkeypatch, name):
    for file, text in {"edited.py": EDITS_ITSELF, "helper.py": "", "level.txt": "1"}.items():
        project.write(file, text)
    monkeypatch.setenv("EDIT", f"echo 2 >> {name}")
    (row,) = measure(
        {"workload": "edited:Edited", "params": {"writable": "."}}, timing=ONCE
    ).summary
    assert (row["status"], row["per_second"]) == ("failed", None)
    assert row["reason"] == f"{name} changed while the case was being measured; run again"


def test_after_such_an_edit_the_commit_is_marked_and_the_new_content_is_measured(project):
    for file, text in {"edited.py": EDITS_ITSELF, "helper.py": "", "level.txt": "1"}.items():
        project.write(file, text)
    project.write(".gitignore", "warmed")
    project.configure(
        {"name": "a", "workload": "edited:Edited", "params": {"writable": "."}}, timing=ONCE
    )
    project.commit()
    project.run(status=1, env={**os.environ, "EDIT": "echo 2 >> helper.py"})
    assert project.results().manifest["git"]["dirty"]
    assert project.run("-n").timed == ["edited"]


def test_a_competing_program_earns_a_warning(project):
    spin = "import os; os.sched_setaffinity(0, [{}])\nwhile True: pass"
    planted = {
        "workload": "rlbench.workloads.planted:Planted",
        "params": {"size": 500, "passes": 50},
    }
    project.configure({"name": "a", **planted}, timing={"processes": 1, "seconds": 1, "warmup": 1})
    cpus = os.sched_getaffinity(0)
    rivals = [subprocess.Popen([sys.executable, "-c", spin.format(cpu)]) for cpu in cpus]
    try:
        project.run()
    finally:
        for rival in rivals:
            rival.kill()
            rival.wait()
    assert "Another program loaded the CPU" in project.results().summary[0]["warnings"]


def test_a_workloads_own_processes_are_not_a_competing_program():
    start = CpuCounters.now()
    subprocess.run([sys.executable, "-c", "import time\nwhile time.process_time() < 0.5: pass"])
    assert CpuCounters.now().own - start.own >= 0.45


def test_clean_drops_what_no_suite_uses_and_nothing_else(copy):
    cache, published = copy.folder / "results/cache", copy.write("results/published/a/b", "kept")
    (cache / "link").symlink_to(published.parent)
    copy.configure(BENCHMARKS[0], timing=ONCE)
    copy.run("--fresh")
    attempts = sorted(cache.glob("work-*/*"))
    assert len(attempts) == 3
    assert "results/cache/work-" in copy.rlbench("clean", "--dry-run").out
    assert sorted(cache.glob("work-*/*")) == attempts
    assert copy.rlbench("clean").status == 0
    assert [path.name for path in cache.glob("work-*/*")] == ["2"]
    assert len(list(cache.glob("corpus/*/*/corpus.npz"))) == 1
    assert copy.run().jobs == {"summary": 1}
    (copy.folder / "config/config.yaml").unlink()
    copy.rlbench("clean")
    assert (list(cache.glob("work-*")), published.read_text()) == ([], "kept")
    assert (cache / "link").is_symlink()
    assert copy.report()
