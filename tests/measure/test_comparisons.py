"""Comparisons through real workers. Nothing here depends on how long anything takes."""

import json
from collections import Counter

import pytest
from harness import ONCE, QUICK, by, measure

from rlbench.report.markdown import render
from rlbench.tables.summarise import exit_status, summarise

WORKLOADS = """
import os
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
    assert exit_status(many) == 1


def test_the_report_explains_each_decision(many):
    header = {"title": "t", "command": "c", "git": None, "pipeline": {"rlbench": "0"}}
    files = render(summarise(many.manifest | header, many.samples))
    report = files.pop("report.md").decode().replace("\\", "")
    assert "the outputs of wrong and base differ; outputs['x'] at index [5] is 0.91275" in report
    assert "the largest error is 1e-09" in report
    assert "carries differs from itself" in report
    assert "different amounts of work: 0.5 against 1 rows a run" in report
    assert "it counts 'games' but the baseline counts 'rows'" in report
    assert "ValueError: no good" in report
    assert sorted(files) == ["figures/b0-samples.png", "figures/b0-speedup.png"]


def test_the_tables_follow_from_the_samples_and_the_manifest(many):
    stored = json.loads(json.dumps(many.manifest))
    assert summarise(stored, many.samples).comparisons == many.comparisons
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
    assert exit_status(results) == 0


@pytest.mark.parametrize(("resident", "failures"), [("one", 0), ("all", 1)])
def test_resident_one_never_holds_two_arms(work, resident, failures):
    benchmark = {"workload": "work:Lodger", "compare": {"a": {}, "b": {}}}
    results = measure(benchmark, timing={**QUICK, "resident": resident})
    assert sum(row["status"] == "failed" for row in results.summary) == failures


def test_reserved_seeds_are_refused_before_anything_runs(work):
    (row,) = measure({"workload": "work:Greedy"}, seed_limit=100).summary
    assert row["status"] == "failed"
    assert "seeds 0 to 100" in row["reason"]
    assert not (work.folder / "ran").exists()
