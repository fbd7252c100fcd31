"""The table that opens the reference report, against its own summary."""

import pytest
from harness import ROOT

import rlbench
from rlbench.report.backends import backend_choice
from rlbench.report.layout import benchmarks_of
from rlbench.tables.results import read_results

REFERENCE = ROOT / "results/published/reference"


@pytest.fixture
def results():
    return read_results(REFERENCE)


def leaders(results):
    return {row[0]: row[1:3] for row in backend_choice(benchmarks_of(results)).table.rows}


def test_the_first_backend_named_has_the_highest_rate(results):
    summary = rlbench.load(REFERENCE).summary.query("benchmark == 'cartpole'")
    for size, rows in summary.groupby("num_envs"):
        named = leaders(results)[f"cartpole: num_envs={int(size):,}"][0].removeprefix("a tie: ")
        assert named.split(";")[0] == rows.backend[rows.per_second.idxmax()]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (
            {"verdict": "slower", "speedup": 0.5, "low": 0.45, "high": 0.55},
            ["motrixsim", "2.00× mujoco (paired)"],
        ),
        (
            {"verdict": "inconclusive", "speedup": 1.1, "low": 0.9, "high": 1.3},
            ["a tie: motrixsim; mujoco", "–"],
        ),
        ({"verdict": "mismatch"}, None),
    ],
)
def test_a_comparison_names_its_candidate_only_if_that_is_faster(results, change, expected):
    results.comparisons[0].update(change)
    assert leaders(results).get("physics: cartpole.xml, num_envs=256") == expected
