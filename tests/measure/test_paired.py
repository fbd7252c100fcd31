"""`paired: true`: cases with no baseline that are timed in turns."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
from harness import ONCE, QUICK, measure, plan_here

from rlbench.analysis.summarise import summarise
from rlbench.config.source import ConfigError
from rlbench.model.observations import Sample
from rlbench.report.overview import Overview
from rlbench.report.terminal import Terminal

WORKLOAD = """
import numpy as np

class Work:
    @staticmethod
    def make_corpus(size):
        return {"x": np.arange(size)}
    def __init__(self, corpus, size=4, backend="a", num_envs=1):
        self.x, self.backend = corpus["x"], backend
    def run(self):
        assert self.backend != "broken"
        return self.x
    def counts(self, outputs):
        return {"rows": len(outputs)}
"""


@pytest.fixture(autouse=True)
def work(project):
    project.write("work.py", WORKLOAD)


def paired(**sweep):
    return {"workload": "work:Work", "sweep": sweep, "paired": True}


def test_only_cases_that_may_be_ranked_share_an_experiment_whatever_their_order():
    plan = plan_here(paired(backend=["a", "b"], num_envs=[1, 2]))
    assert [len(each.experiment.arms) for each in plan.unfinished.values()] == [2, 2]
    assert plan_here(paired(num_envs=[2, 1], backend=["b", "a"])).progress.keys() == set(
        plan.progress
    )
    assert len(plan_here({**paired(backend=["a", "b"]), "paired": False}).unfinished) == 2


def test_each_has_its_own_corpus_and_outputs_and_fails_alone():
    results = measure(paired(backend=["broken", "a"], size=[3, 5]), timing=ONCE).typed
    assert results.comparisons == []
    assert [case.status for case in results.cases] == ["failed", "failed", "ok", "ok"]
    assert [case.counts for case in results.cases[2:]] == [{"rows": 3}, {"rows": 5}]
    assert len({case.notes.measure_span[0] for case in results.cases}) == 1


@pytest.mark.slow
def test_each_runs_its_own_revision(project):
    project.write("size.py", "SIZE = 1")
    project.edit("work.py", "len(outputs)", "__import__('size').SIZE")
    project.commit()
    project.write("size.py", "SIZE = 2")
    project.commit()
    results = measure(paired(revision=["HEAD~1", "HEAD"]), timing=ONCE).typed
    assert [case.counts["rows"] for case in results.cases] == [1, 2]
    assert len({case.notes.measure_span[0] for case in results.cases}) == 1


@pytest.mark.slow
def test_a_small_lead_shows_through_drift_only_when_paired():
    results = measure(
        paired(backend=["a", "b"]), timing={**QUICK, "processes": 3, "max_processes": 3}
    ).typed

    def drifting(case, seconds):
        counts = {"rows": 4}
        return [
            replace(process, samples=[Sample(0, 1, seconds * drift, 1, 1, counts=counts)] * 2)
            for process, drift in zip(case.processes, (1, 2, 1.5), strict=True)
        ]

    slow, fast = results.cases
    samples = {slow.id: drifting(slow, 1.04), fast.id: drifting(fast, 1)}
    apart = replace(results.manifest, cases=[replace(c.notes, peers=None) for c in results.cases])
    overviews = [Overview(summarise(each, samples)) for each in (results.manifest, apart)]
    said = [Terminal().after_run(overview, Path("results")) for overview in overviews]
    assert re.search(r"b is fastest.* 1\.040*× a \(paired\)", said[0])
    assert re.search(r"a tie.*\(unpaired\)", said[1])


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ({"compare": {"a": {}, "b": {}}}, "arms take turns already"),
        ({"timing": {"turns": "slices", "resident": "one"}}, "slices need all arms in memory"),
        ({"timing": {"turns": "slice"}}, "turns"),
    ],
)
def test_settings_that_cannot_work_together_are_refused(extra, message):
    with pytest.raises(ConfigError, match=message):
        plan_here({**paired(backend=["a", "b"]), **extra})
