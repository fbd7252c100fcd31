"""`profile`, `calls` and `ratios` with a user's class, through the pipeline."""

import json

import pytest
from harness import ONCE

from rlbench.config.expand import expand
from rlbench.config.ratios import resolved_ratios
from rlbench.config.source import ConfigError, Source

WORKLOAD = """
class Work:
    def __init__(self, rows, device):
        self.rows = rows
    def run(self):
        return sum(range(1000))
    def counts(self, outputs):
        return {"rows": self.rows, "policy_calls": 4 * self.rows}
    def metrics(self, outputs):
        return {"checksum": outputs}
    def calls(self):
        yield self.run
    def profile(self, phase):
        with phase("actor"):
            self.run()
"""
BENCHMARK = {"name": "work", "workload": "work:Work", "sweep": {"rows": [1, 10**6]}}
FEW, MANY = ({"benchmark": "work", "params": {"rows": rows}} for rows in (1, 10**6))


@pytest.mark.slow
def test_the_report_shows_phases_calls_and_ratios(project):
    project.write("work.py", WORKLOAD)
    benchmark = {**BENCHMARK, "cases": [{"device": "cpu"}, {"device": "cuda:99"}]}
    ratios = {
        "Per call": {"time_of": {**FEW, "per": "policy_calls"}, "over": FEW, "by": "device"},
        "Largest": {"time_of": {"benchmark": "work"}, "over": FEW, "by": "device"},
        "Misspelt": {"time_of": {**FEW, "per": "calls"}, "over": FEW, "by": "device"},
    }
    project.configure(benchmark, timing=ONCE, ratios=ratios)
    project.run()
    row, report = project.results().summary[0], project.report()
    assert list(json.loads(row["phases"])) == ["actor"]
    assert 0 < row["call_seconds_median"] <= row["call_seconds_p95"]
    assert "per policy call, 0.25× the time of work (cpu, rows=1) (unpaired" in report
    assert "The largest of 2 is work (cpu, rows=1)," in report
    assert "Per call (cuda:99): work (cuda:99, rows=1) is skipped" in report
    assert "counts no calls" in report
    assert all(text in report for text in ("| median call |", "499,500", "work-phases.png"))
    assert (project.folder / "results/default/figures/work-phases.png").exists()


@pytest.mark.parametrize(
    ("ratio", "message"),
    [
        ({"time_of": {"benchmark": "wrk"}, "over": FEW}, "did you mean 'work'"),
        ({"time_of": {**FEW, "params": {"rows": 3}}, "over": FEW}, "time_of: matches no case"),
        ({"time_of": FEW, "over": {"benchmark": "work"}}, "over: matches several cases"),
        ({"time_of": FEW, "over": MANY, "by": "rows"}, "has no case with"),
        ({"time_of": FEW, "ovr": FEW}, "did you mean 'over'"),
        ({"time_of": FEW, "over": {**FEW, "parms": {}}}, "did you mean 'params'"),
    ],
)
def test_a_bad_ratio_is_refused(ratio, message):
    with pytest.raises(ConfigError, match=message):
        list(resolved_ratios(expand(Source({"benchmarks": [BENCHMARK], "ratios": {"r": ratio}}))))
