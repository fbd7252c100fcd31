"""Comparisons through real workers. Nothing here depends on how long anything takes."""

from collections import Counter

import pytest
from harness import ONCE, QUICK, Stored, by, measure

from rlbench.publishing.derived import read_results
from rlbench.report.files import Report
from rlbench.store.folder import source_files

WORKLOADS = """
import contextlib, os, subprocess, time
import numpy as np

class Work:
    @staticmethod
    def make_corpus(seed, size):
        return {"x": np.random.default_rng(seed).random(size)}

    def __init__(self, corpus, size=8, error=0.0, how=None, unit="rows", rows=1):
        self.x, self.error, self.how, self.unit, self.rows = corpus["x"], error, how, unit, rows
        self.runs = 0

    def run(self):
        self.runs += 1
        out = self.x.copy()
        out[5] += self.error + float(os.environ.get("ERROR", 0))
        if self.how == "raises":
            raise ValueError("no good")
        out[2] += {"carries": self.runs, "unseeded": os.getpid()}.get(self.how, 0)
        return None if self.how == "silent" else {"x": out}

    def counts(self, outputs):
        return {self.unit: self.rows}

class Other:
    def __init__(self, corpus):
        self.x = corpus["x"]
    def run(self):
        return {"x": self.x}
    def counts(self, outputs):
        return {"rows": 1}

class Greedy:
    def __init__(self, seed):
        self.seed = seed
    def seeds_used(self):
        return range(self.seed, self.seed + 101)
    def run(self):
        open("ran", "w").close()

class Watcher:
    "Notes the state of the other arm's child, which would spin for ever."
    def __init__(self, name, other):
        child = subprocess.Popen(["sh", "-c", "while :; do :; done"])
        open(name, "w").write(str(child.pid))
        self.name, self.other = name, other
    def close(self):
        os.remove(self.name)
    def run(self):
        time.sleep(0.05)  # a signal takes a moment to arrive
        with contextlib.suppress(OSError):  # a warm-up has no other arm beside it
            state = open(f"/proc/{open(self.other).read()}/stat").read().split()[2]
            print(state, file=open("states", "a"))
        return 1

class Lodger:
    def __init__(self):
        open("lodger", "x").close()
    def run(self):
        return 1
    def close(self):
        os.remove("lodger")
"""
ARMS = {
    "base": {},
    "twin": {},
    "other class": {"workload": "work:Other"},
    "wrong": {"error": 1e-9},
    "variable": {"environ": {"ERROR": 1}},
    "carries": {"how": "carries"},
    "raises": {"how": "raises"},
    "silent": {"how": "silent"},
    "games": {"unit": "games"},
    "less work": {"rows": 0.5},
    "absent": {"device": "cuda:99"},
}


@pytest.fixture(scope="module")
def many(shared_project):
    shared_project.write("work.py", WORKLOADS)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(shared_project.folder)
        return measure({"workload": "work:Work", "compare": ARMS, "require": "not-slower"})


@pytest.fixture
def work(project):
    project.write("work.py", WORKLOADS)
    return project


def test_outputs_and_verdicts(many):
    rows = by(many.comparisons, "candidate")
    assert {name for name, row in rows.items() if row["outputs"] == "identical"} == {
        "twin",
        "other class",
        "less work",
    }
    for name in ("wrong", "variable", "carries"):
        assert (rows[name]["outputs"], rows[name]["verdict"]) == ("differ", "mismatch")
    for name in ("raises", "games", "absent"):
        assert rows[name]["verdict"] == "unmeasured"
    assert rows["silent"]["outputs"] == "unverified"
    for name in ("wrong", "raises", "silent", "absent"):
        assert (rows[name]["passed"], rows[name]["accepted"]) == (False, False)
    assert (rows["less work"]["same_work"], rows["twin"]["same_work"]) == (False, True)
    assert many.typed.exit_status == 1


def test_the_report_explains_each_decision(many):
    files = Report(many.typed).files(many.typed)
    report = files.pop("report.md").decode().replace("\\", "")
    assert "wrong and base differ.\n  - Where: outputs['x'] at index [5] is 0.91275" in report
    assert "the largest error is 1e-09" in report
    assert "carries differs from itself" in report
    assert "different amounts of work: 0.5 against 1 rows a run" in report
    assert "it counts 'games' but the baseline counts 'rows'" in report
    assert "ValueError: no good" in report
    assert sorted(n for n in files if n.endswith(".png")) == [
        "figures/b0-samples.png",
        "figures/b0-speedup.png",
    ]


def test_what_needs_a_decision_comes_first_and_the_short_form_keeps_it(many):
    files = Report(many.typed).files(many.typed)
    findings = files["report.md"].decode().split("\n## ")[1].splitlines()
    rows = [line for line in findings if line.startswith("| ")][2:]
    assert ["| rejected |" in row for row in rows] == [True] * 3 + [False] * 7
    gates = ["FAILED" in row for row in rows]
    assert gates == sorted(gates, reverse=True)
    short = files["summary.md"].decode().splitlines()
    assert ["Failed:" in line for line in short[2:12]] == [True] * 2 + [False] * 8
    assert (len(short), ["Rejected: " in line for line in short[4:8]]) == (15, [1, 1, 1, 0])
    assert "2 more findings" in short[12]
    assert "![" not in "".join(short)


def test_a_waiting_arm_is_really_stopped(work):
    compare = {"a": {"name": "a", "other": "b"}, "b": {"name": "b", "other": "a"}}
    measure(
        {"workload": "work:Watcher", "params": {"writable": "."}, "compare": compare},
        timing={**ONCE, "samples": 4},
    )
    states = (work.folder / "states").read_text().split()
    assert (len(states), set(states)) == (10, {"T"})  # first runs too


def test_the_tables_follow_from_the_samples_and_the_manifest(many, tmp_path):
    for name, content in source_files(many.typed.manifest, many.typed.samples).items():
        (tmp_path / name).write_bytes(content)
    again = Stored.of(read_results(tmp_path))
    assert (again.summary, again.comparisons) == (many.summary, many.comparisons)
    assert by(many.comparisons, "candidate")["twin"]["alpha"] == pytest.approx(0.05 / 10)


def test_arms_take_turns_in_balanced_order_with_the_same_seeds(work):
    timing = {**QUICK, "samples": 4, "seeds": 2}
    compare = {"a": {}, "b": {"error": 1e-9}}
    tolerance = {"atol": 1e-6}
    results = measure(
        {"workload": "work:Work", "compare": compare, "outputs": tolerance}, timing=timing, seed=7
    )
    assert results.comparisons[0]["outputs"] == "close"
    samples = sorted(results.samples, key=lambda sample: sample["started"])
    assert [(s["process"], s["seed"], s["round"], s["position"]) for s in samples] == [
        (p, 7 + p, r, position) for p in range(2) for r in range(4) for position in range(2)
    ]
    assert set(Counter((s["case"], s["position"]) for s in samples).values()) == {4}
    assert len({s["digest"] for s in samples}) == 4
    assert results.manifest["seeds"]["highest_used"] == 8
    assert results.manifest["seeds"]["reserved_seeds_used"] is False


def test_state_that_carries_forward_is_compared_on_first_runs(work):
    params = {"how": "carries", "repeatable": False}
    compare = {"a": {}, "b": {}, "c": {"error": 1}}
    results = measure({"workload": "work:Work", "params": params, "compare": compare})
    assert [row["outputs"] for row in results.comparisons] == ["identical", "differ"]


def test_ignored_outputs_are_never_accepted(work):
    compare = {"a": {}, "b": {"error": 1, "rows": 1e12}}
    benchmark = {"workload": "work:Work", "compare": compare, "outputs": "ignore"}
    (row,) = measure(benchmark, timing={**QUICK, "processes": 3, "max_processes": 6}).comparisons
    assert (row["verdict"], row["outputs"], row["accepted"]) == ("faster", "ignored", False)


def test_a_lone_case_that_does_not_repeat_gets_a_warning_with_the_likely_cause(work):
    results = measure(
        {"workload": "work:Work", "sweep": {"how": ["carries", "unseeded"]}}, timing=ONCE
    )
    carries, unseeded = results.summary
    assert carries["deterministic"] is unseeded["deterministic"] is False
    assert "state carries over" in carries["warnings"]
    assert "unseeded generator" in unseeded["warnings"]
    assert results.typed.exit_status == 0


@pytest.mark.parametrize(("resident", "failures"), [("one", 0), ("all", 1)])
def test_resident_one_never_holds_two_arms(work, resident, failures):
    benchmark = {
        "workload": "work:Lodger",
        "params": {"writable": "."},
        "compare": {"a": {}, "b": {}},
    }
    results = measure(benchmark, timing={**QUICK, "resident": resident})
    assert sum(row["status"] == "failed" for row in results.summary) == failures


def test_reserved_seeds_are_refused_before_anything_runs(work):
    (row,) = measure({"workload": "work:Greedy"}, seed_limit=100).summary
    assert row["status"] == "failed"
    assert "seeds 0 to 100" in row["reason"]
    assert not (work.folder / "ran").exists()
