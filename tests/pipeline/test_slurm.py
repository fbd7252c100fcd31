"""One suite on a real Slurm: a run in which a job is cancelled, and the runs after it."""

import json
import os
import re
import shutil
import signal
import sys

import kills
import pytest
from harness import BIN, BRIEF, ROOT, by, by_param, measure, wait_until
from loopback_slurm import CPUS, running_slurm, why_unavailable
from precious import make_lab, state_of, variables_for
from scripts import LEARNER, PYTHON, WALK

pytestmark = pytest.mark.slow

WORKLOADS = """
import os, time
import numpy as np

class Seeded:
    @staticmethod
    def make_corpus(seed):
        return {"x": np.random.default_rng(seed).random(64)}
    def __init__(self, corpus, threads, way="sum"):
        self.x, self.way, self.threads = corpus["x"], way, threads
    def run(self):
        return np.sort(self.x) if self.way == "sum" else np.array(sorted(self.x))

class ByNode:
    "Its outputs differ from node to node, and a login node cannot make its corpus."
    @staticmethod
    def make_corpus():
        return {"x": np.array([len(os.environ["SLURMD_NODENAME"])])}
    def __init__(self, corpus):
        self.node = os.environ["SLURMD_NODENAME"]
    def run(self):
        return self.node
    def metrics(self, outputs):
        return {"node": self.node}

class Waits:
    def __init__(self):
        if not os.path.exists("go"):
            with open("waiting", "w") as file:
                file.write(os.environ["SLURM_JOB_ID"])
        while not os.path.exists("go"):
            time.sleep(0.1)
    def run(self):
        return 1
"""
# Takes the options that the generic profile gives to PBS.
QSUB = """
import argparse, os
parser = argparse.ArgumentParser()
parser.add_argument("-V", action="store_true")
for name in ("-j", "-o", "-q", "-A", "script"):
    parser.add_argument(name)
parser.add_argument("-l", action="append")
given = parser.parse_args()
select, place, time = (each.partition("=")[2] for each in given.l)
asked = dict(each.split("=") for each in select.split(":")[1:])
words = ["--parsable", f"--output={given.o}%j.log", f"--partition={given.q}", f"--time={time}"]
words += [f"--cpus-per-task={asked['ncpus']}", f"--mem={asked['mem'][:-1]}"]
os.execvp("sbatch", ["sbatch", *words, *["--exclusive"] * (place == "excl"), given.script])
"""
PAIR = {
    "name": "pair",
    "workload": "loads:Seeded",
    "compare": {"numpy": {}, "python": {"way": "sorted", "threads": "all"}},
}
BENCHMARKS = [
    {**PAIR, "resources": {"mem_mb": 1234, "runtime": 7, "constraint": "new"}},
    {"name": "nodes", "workload": "loads:ByNode", "sweep": {"target": ["first", "second"]}},
    {"name": "device", "workload": "loads:Seeded", "params": {"device": "cuda"}},
    {"name": "waits", "workload": "loads:Waits", "params": {"writable": "."}},
]
TARGETS = {"first": {"partition": "plain"}, "second": {"partition": "gpu", "gpu_model": "fake"}}
SOON = ["--slurm-init-seconds-before-status-checks", "1", "--seconds-between-status-checks", "1"]
OVERRIDE = ["--config", f"timing={json.dumps(BRIEF)}"]
ON_SLURM = ["--profile", "slurm", *SOON, *OVERRIDE]


@pytest.fixture(scope="module")
def slurm():
    if reason := why_unavailable():
        (pytest.fail if os.environ.get("RLBENCH_REQUIRE_SLURM") else pytest.skip)(reason)
    with running_slurm() as running:
        assert running.addresses() == {"127.0.0.1"}
        yield running


@pytest.fixture(scope="module")
def runs(slurm, shared_project):
    """The Slurm jobs of the run with the cancelled job, and of the run that finished the suite."""
    project = shared_project
    project.write("loads.py", WORKLOADS)
    project.configure(*BENCHMARKS, targets=TARGETS)
    waiting, log = project.folder / "waiting", project.folder / "run.log"
    with project.started(*ON_SLURM, env=slurm.env) as run:
        wait_until(
            lambda: run.poll() is not None or (waiting.exists() and waiting.read_text()), 300
        )
        assert run.poll() is None, log.read_text()
        slurm.call("scancel", waiting.read_text())
        assert run.wait(150) == 1, log.read_text()
    first = slurm.jobs()
    project.write("go", "")
    project.run(*ON_SLURM, env=slurm.env)
    return first, slurm.jobs()[len(first) :]


def job_of(jobs, workload):
    return [job for job in jobs if f"_{workload}-" in job["Comment"]]


def test_each_case_or_comparison_is_one_exclusive_job_and_light_rules_are_none(runs):
    jobs = runs[0]
    assert len(jobs) == 5
    assert {job["Comment"].split("_")[1] for job in jobs} == {"measure"}
    assert {(job["OverSubscribe"], job["NumCPUs"]) for job in jobs} == {("NO", str(CPUS))}


def test_jobs_run_side_by_side_on_both_nodes(runs):
    one, two = ([job for job in runs[0] if job["NodeList"] == node] for node in ("one", "two"))
    assert any(
        a["StartTime"] < b["EndTime"] and b["StartTime"] < a["EndTime"] for a in one for b in two
    )


def test_resources_come_from_the_case_the_benchmark_and_the_target(runs, shared_project):
    keys = ("MinMemoryNode", "TimeLimit", "Features", "Partition")
    asked = [tuple(job[key] for key in keys) for job in job_of(runs[0], "seeded")]
    # The second is cut to what the partition allows.
    assert sorted(asked) == [
        ("1234M", "00:07:00", "new", "both"),
        ("3600M", "00:30:00", "(null)", "both"),
    ]
    gpus = {job["Partition"]: job.get("TresPerJob") for job in job_of(runs[0], "bynode")}
    assert gpus == {"plain": None, "gpu": "gres:gpu:fake:1"}
    assert by(shared_project.results().summary, "arm")["python"]["threads"] == CPUS


def test_the_node_decides_that_a_device_is_missing(runs, shared_project):
    (job,) = [job for job in job_of(runs[0], "seeded") if job["Features"] != "new"]
    assert (job["TresPerJob"], job["NodeList"]) == ("gres:gpu:1", "two")
    row = by(shared_project.results().summary, "benchmark")["device"]
    assert (row["status"], row["reason"]) == (
        "skipped",
        "no cuda device here: found 0 CUDA devices",
    )


def test_only_the_cancelled_job_is_redone(runs):
    first, second = runs
    assert [job["JobState"] for job in job_of(first, "waits")] == ["CANCELLED"]
    assert len(second) == len(job_of(second, "waits")) == 1


def test_a_further_run_submits_nothing_from_either_command(runs, slurm, shared_project):
    before = len(slurm.jobs())
    profile = ["--profile", ROOT / "workflow/profiles/slurm", *SOON, *OVERRIDE]
    run = shared_project.call(BIN / "snakemake", "-s", ROOT / "Snakefile", *profile, env=slurm.env)
    assert (run.status, run.timed, len(slurm.jobs())) == (0, [], before), run.text
    assert shared_project.run("-n", *ON_SLURM, env=slurm.env).timed == []


def test_digests_are_those_of_a_local_run(runs, shared_project, monkeypatch):
    monkeypatch.chdir(shared_project.folder)
    local, results = measure(PAIR, timing=BRIEF), shared_project.results()
    assert [row["digest"] for row in results.summary[:2]] == [r["digest"] for r in local.summary]
    assert results.comparisons[0]["outputs"] == "identical"


def test_outputs_that_differ_by_node_are_no_mismatch_and_targets_are_kept_apart(
    runs, shared_project
):
    rows = by_param(
        [r for r in shared_project.results().summary if r["benchmark"] == "nodes"], "target"
    )
    nodes = {target: json.loads(row["metrics"])["node"] for target, row in rows.items()}
    assert nodes == {"first": "one", "second": "two"}
    assert [row["deterministic"] for row in rows.values()] == [True, True]
    assert rows["first"]["machine"] != rows["second"]["machine"]
    section = shared_project.report().split("\n## nodes\n")[1].split("\n## ")[0]
    assert "2 machines" in section


def test_the_login_node_does_not_take_the_clusters_timings_for_its_own(runs, shared_project):
    assert len(shared_project.run("-n", *OVERRIDE).timed) == 5


def test_a_job_outlives_its_snakemake_and_is_not_measured_twice(slurm, project):
    project.write("loads.py", WORKLOADS)
    project.configure(BENCHMARKS[-1])
    arguments = [*ON_SLURM, "--default-resources", "slurm_partition=plain"]
    with project.started(*arguments, env=slurm.env):
        wait_until((project.folder / "waiting").exists)
    assert slurm.jobs()[-1]["Partition"] == "plain"
    project.write("go", "")
    wait_until(lambda: slurm.jobs()[-1]["JobState"] == "COMPLETED")
    assert project.run(*arguments, env=slurm.env).timed == []
    assert project.results().summary[0]["status"] == "ok"


def test_a_command_is_held_against_a_revision_on_a_node(slurm, project):
    project.write("walk.py", WALK)
    project.commit()
    project.edit("walk.py", "flip=-1", "flip=30")
    arms = {"main": {"revision": "main"}, "mine": {}}
    params = {"command": f"{PYTHON} walk.py"}
    project.configure({"name": "walk", "workload": "command", "params": params, "compare": arms})
    before = len(slurm.jobs())
    project.rlbench("run", *ON_SLURM, env=slurm.env)
    results = project.results()
    assert len(slurm.jobs()) == before + 1
    assert [row["status"] for row in results.summary] == ["ok", "ok"]
    assert results.comparisons[0]["verdict"] == "mismatch"


def test_ctrl_c_cancels_the_jobs_without_waiting_for_the_next_poll(slurm, project):
    project.write("loads.py", WORKLOADS)
    project.configure(BENCHMARKS[-1])
    rarely = ["--slurm-init-seconds-before-status-checks", "100"]
    with project.started("--profile", "slurm", *rarely, env=slurm.env) as run:
        wait_until((project.folder / "waiting").exists)
        os.killpg(run.pid, signal.SIGINT)
        assert run.wait(5) != 0
    wait_until(lambda: slurm.jobs()[-1]["JobState"] == "CANCELLED", 60)


def test_the_config_holds_against_a_sites_profile(slurm, project):
    profile = """
        slurm-qos: normal
        default-resources:
          mem_mb_per_cpu: 50 * 2
          slurm_partition: "'gpu' if attempt == 1 else 'plain'"
    """
    project.write("site/config.yaml", profile)
    project.write("loads.py", WORKLOADS)
    # Without accounting Slurm forgets a job's QOS, so the calls are noted on their way to it.
    sbatch = f'#!/bin/sh\necho "$@" >> calls\nexec {shutil.which("sbatch")} "$@"\n'
    project.write("bin/sbatch", sbatch).chmod(0o755)
    env = {**slurm.env, "PATH": f"{project.folder}/bin:{slurm.env['PATH']}"}
    targets = {
        "keys": {"mem_mb": 700, "qos": "high", "gpu_model": "fake-80gb"},
        "extra": {"extra": "--qos=long --gres gpu:fake:1 --nodes=1 --nice=5"},
    }
    case = {"name": "a", "workload": "loads:ByNode", "sweep": {"target": list(targets)}}
    project.configure(case, targets=targets)
    before = len(slurm.jobs())
    project.run(*ON_SLURM, "--profile", "site", env=env)
    assert [row["status"] for row in project.results().summary] == ["ok", "ok"]
    keys, extra = sorted(slurm.jobs()[before:], key=lambda job: job["Nice"])
    assert (keys["MinMemoryNode"], keys["TresPerJob"]) == ("700M", "gres:gpu:fake-80gb:1")
    assert (extra["MinMemoryCPU"], extra["TresPerNode"]) == ("100M", "gres:gpu:fake:1")
    assert (keys["Partition"], extra["Partition"], extra["Nice"]) == ("gpu", "gpu", "5")
    calls = (project.folder / "calls").read_text()
    assert sorted(re.findall(r"--qos=normal .* -q (\w+)", calls)) == ["high", "long"]


def test_what_the_executor_would_refuse_is_refused_before_any_job(slurm, project):
    project.write("loads.py", WORKLOADS)
    config = """
        benchmarks:
          - {name: a, workload: "loads:ByNode"}
          - name: b
            workload: loads:Waits
            resources: {extra: --nodes=2}
    """
    project.write("config/config.yaml", config)
    before = len(slurm.jobs())
    run = project.run(*ON_SLURM, status=2, env=slurm.env)
    assert "config.yaml:5: benchmarks[b].resources.extra: a case runs on one node" in run.err
    assert len(slurm.jobs()) == before


def test_the_generic_profile_as_it_is_and_with_the_manuals_submit_command(slurm, project):
    manual = (ROOT / "docs/clusters.md").read_text()
    profile = (ROOT / "workflow/profiles/generic/config.yaml").read_text()
    commands = re.search(r"```yaml\n(cluster-generic-submit-cmd.*?)```", manual, re.DOTALL)[1]
    project.write("site/config.yaml", profile.partition("cluster-generic-submit-cmd")[0] + commands)
    project.write("bin/qsub", f"#!{sys.executable}\n{QSUB}").chmod(0o755)
    env = {**slurm.env, "PATH": f"{project.folder}/bin:{slurm.env['PATH']}"}
    project.write("loads.py", WORKLOADS)
    resources = {"partition": "plain", "mem_mb": 500}
    project.configure({"name": "a", "workload": "loads:ByNode"}, resources=resources, timing=BRIEF)
    for name in ("site", "generic"):
        before = len(slurm.jobs())
        project.run("--fresh", "--profile", name, "--seconds-between-status-checks", "1", env=env)
        assert json.loads(project.results().summary[0]["metrics"]) == {"node": "one"}
        (job,) = slurm.jobs()[before:]
        assert (job["OverSubscribe"], job["MinMemoryNode"]) == ("NO", "500M")


@pytest.fixture
def site(project):
    """Our profile, but polling often. Returns the flags that name it."""
    profile = (ROOT / "workflow/profiles/slurm/config.yaml").read_text()
    often = profile.replace("checks: 10", "checks: 1") + "seconds-between-status-checks: 1\n"
    project.write("site/config.yaml", often)
    return "--cluster", "site"


def test_each_seed_is_a_job_and_after_ctrl_c_the_same_command_goes_on(slurm, project, site):
    project.write("learn.py", LEARNER)
    project.commit()
    project.edit("learn.py", "{seed} {", "{seed}, {")
    words = "--base", "main", f"{PYTHON} learn.py {{seed}} 100", "--outputs", "learning", *site
    words, before = (*words, "--max-seeds", "5"), len(slurm.jobs())

    def seeds(state):
        jobs = (job for job in slurm.jobs()[before:] if job["JobState"] == state)
        return sorted(job["Comment"].rpartition("_")[2] for job in jobs)

    with project.started(*words, command="compare", env=slurm.env) as run:
        wait_until(lambda: run.poll() is not None or len(seeds("COMPLETED")) > 1, 200)
        os.killpg(run.pid, signal.SIGINT)
        assert run.wait(30) == 130, (project.folder / "run.log").read_text()
    wait_until(lambda: not slurm.call("squeue", "--noheader"), 60)
    assert seeds("CANCELLED")
    run = project.rlbench("compare", *words, "--json", env=slurm.env)
    assert json.loads(run.out)[0]["outputs"] == "learns-alike", run.text
    done = seeds("COMPLETED")
    assert (len(set(done)), "warmup" in done, len(done) >= 4) == (len(done), True, True)
    assert {job["NodeList"] for job in slurm.jobs()[before:]} >= {"one", "two"}
    before = len(slurm.jobs())
    run = project.rlbench("compare", *words, "--margin", "2", env=slurm.env)
    assert ("learns alike" in run.out, seeds("COMPLETED")) == (True, []), run.text
    assert "results/" not in project.git("status", "--porcelain")


@pytest.mark.parametrize("seed", kills.seeds_of_kills(in_ci=1))
def test_a_kill_amid_seeds_as_jobs_loses_none(slurm, project, site, tmp_path_factory, seed):
    trial = kills.Trial(project, tmp_path_factory.mktemp("outside"), seed, slurm.env)
    project.write("learn.py", kills.LEARNER)
    project.commit()
    words = *[f"{PYTHON} learn.py {{seed}}"] * 2, "--read.final_return", r"score (\d+)"
    words = *words, "--outputs", "learning", "--max-seeds", "5", *site
    trial.kill(*words, command="compare", within_runs=8, patience=120)  # submitted jobs go on
    wait_until(lambda: not slurm.call("squeue", "--noheader"))
    kept = trial.records("seed-[0-9]")
    with trial.changing_nothing():
        run = project.rlbench("compare", *words, "--json", env=trial.env)
    assert json.loads(run.out)[0]["outputs"] == "learns-alike", run.text
    assert kept.items() <= trial.records("seed-[0-9]").items()
    assert (len(trial.records("seed-[0-9]")), trial.processes()) == (5, [])


def test_history_sends_its_commits_out_together(slurm, project, site):
    for text in ("a", "b", "c"):
        project.write("nap.sh", f"sleep 0.05 # {text}")
        project.commit()
    before = len(slurm.jobs())
    words = (
        "main",
        "sh nap.sh",
        "--timing.processes",
        "2",
        "--timing.samples",
        "1",
        "--threshold",
        "5",
        "--json",
        *site,
    )
    run = project.rlbench("history", *words, env=slurm.env)
    assert [row["status"] for row in json.loads(run.out)] == ["ok"] * 3, run.text
    _, second, third = slurm.jobs()[before:][:3]
    assert third["SubmitTime"] < second["EndTime"]


def test_a_dry_run_gives_the_bill_with_no_slurm(project):
    project.write("loads.py", WORKLOADS)
    arms = {"a": {}, "b": {"device": "cuda"}}
    learning = {"name": "ppo", "workload": "command", "compare": arms, "outputs": "learning"}
    learning["params"] = {"command": "python ppo.py {seed}", "cpus": 4, "threads": 4}
    project.configure(BENCHMARKS[0], learning, timing={"timeout": 3600})
    (project.folder / "bin").mkdir()
    for name in ("git", "bash", "which"):
        (project.folder / "bin" / name).symlink_to(shutil.which(name))
    laptop = os.environ | {"PATH": f"{project.folder}/bin"}
    out = project.run("--profile", "slurm", "-n", env=laptop).out
    lines = {" ".join(line.split()) for line in out.splitlines()}
    assert "pair 1 all 0 1,234 MB 7 min" in lines
    assert {f"ppo, {jobs} 4 1 16,000 MB 245 min" for jobs in ("warm-up 1", "seeds 20")} <= lines
    assert "at most 22 jobs, whose time limits come to 85.9 node-hours, 85.8 GPU-hours" in out


def test_a_job_changes_none_of_the_users_files(slurm, tmp_path, kind):
    lab = make_lab(tmp_path)
    command = {"name": "a", "workload": "command", "params": {"command": f"{PYTHON} train.py"}}
    lab.configure(command, timing=BRIEF)
    before = state_of(tmp_path)
    lab.run(*ON_SLURM, env=slurm.env | variables_for(lab) | {"RLBENCH_WORKSPACE": kind})
    assert lab.results().summary[0]["reason"] is None
    assert state_of(tmp_path) == before
