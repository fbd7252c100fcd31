"""The findings of the reference report's samples, and of edited ones."""

import re
from dataclasses import replace

import pytest
from edited_results import MANY_CASES, edited

import rlbench
from rlbench.analysis.benchmarks import benchmarks_of
from rlbench.analysis.rankings import rankings
from rlbench.model.codes import Gate, Outputs, Verdict, WarningCode
from rlbench.model.estimates import Speedup
from rlbench.model.health import Leak
from rlbench.model.results import Finding
from rlbench.publishing.derived import read_results
from rlbench.report.files import Report
from rlbench.report.overview import Overview
from rlbench.report.wording import Wording


@pytest.fixture(scope="module")
def reference():
    results = read_results(MANY_CASES)
    return results, Report(results).files(results)["report.md"].decode()


@pytest.fixture
def findings(reference):
    return "## " + reference[1].split("\n## ")[1]


def test_the_findings_fit_in_40_lines_and_name_every_benchmark(findings, reference):
    assert len(findings.splitlines()) <= 40
    assert all(case.notes.benchmark in findings for case in reference[0].cases)


def test_the_first_backend_named_has_the_highest_rate(findings):
    summary = rlbench.load(MANY_CASES).summary.query("benchmark == 'cartpole'")
    for size, rows in summary.groupby("num_envs"):
        named = re.search(rf"\| cartpole \(num_envs={int(size):,}\) \| (?:a tie: )?(\w+)", findings)
        assert named[1] == rows.backend[rows.per_second.idxmax()]
    assert (
        "Of 11 settings with several backends, numba is fastest in 8, jax in 1, and 2" in findings
    )


def test_parts_of_one_call_are_not_ranked_and_none_is_said_to_outlast_its_whole(findings):
    (parts,) = re.findall(r"\*\*traversal-components\*\*.*", findings)
    (ratio,) = re.findall(r"\*\*Bottleneck.*", findings)
    assert ("fastest" in parts, parts.count("states/s"), "×" in ratio) == (False, 4, False)


def test_tables_are_folded_away_below_the_findings(reference):
    shown = re.sub(r"<details>.*?</details>", "", reference[1], flags=re.DOTALL)
    assert "\n|" not in shown.split("\n## ", 2)[2]


@pytest.mark.parametrize(
    ("change", "opening"),
    [
        ({}, "mujoco is 3.2× as fast as motrixsim (2.4–4.4×). Result: the outputs were not"),
        ({"verdict": Verdict.SLOWER, "speedup": Speedup(0.5, 0.45, 0.55)}, "mujoco is 0.50×"),
        ({"speedup": Speedup(30, 2, 450)}, "mujoco is 30× as fast as motrixsim (at least 2×; too"),
        (
            {"speedup": Speedup(3, 2e-21, 4e20), "verdict": Verdict.INCONCLUSIVE},
            "Inconclusive: mujoco is 3× as fast as motrixsim (too few runs to tell).",
        ),
        ({"outputs": Outputs.IDENTICAL, "passed": False}, "Failed a gate: mujoco is 3.2×"),
        ({"verdict": Verdict.INCONCLUSIVE}, "Inconclusive: mujoco"),
        ({"outputs": Outputs.IDENTICAL}, "Accepted: mujoco"),
        ({"outputs": Outputs.UNVERIFIED}, "Faster, but not accepted: mujoco"),
        ({"outputs": Outputs.CLOSE, "verdict": Verdict.SLOWER}, "Rejected as slower: mujoco"),
    ],
)
def test_arms_are_accepted_or_rejected_only_if_their_outputs_count(reference, change, opening):
    comparison = replace(reference[0].comparisons[0], **change)
    assert Wording().phrase("findings", "comparison", comparison).startswith(opening)


def test_a_gate_comes_before_other_verdicts(reference):
    *others, last = reference[0].comparisons
    notes = replace(last.notes, rules=replace(last.notes.rules, require=Gate.FASTER))
    gated = replace(last, notes=notes, passed=True)
    assert (
        Overview(replace(reference[0], comparisons=[*others, gated])).headlines[0].subject is gated
    )


@pytest.mark.parametrize(
    ("first", "second", "same_outputs", "ranked"),
    [
        ({"backend": "a"}, {"backend": "b"}, False, True),
        ({"mine": "a"}, {"mine": "b"}, True, True),
        ({"mine": "a", "linked": 1}, {"mine": "b", "linked": 2}, True, True),
        ({"mine": "a"}, {"mine": "b"}, False, False),
        ({"seed": 1}, {"seed": 2}, True, False),
        ({"backend": "a", "env": "x"}, {"backend": "b", "env": "y"}, True, False),
    ],
)
def test_only_ways_to_do_one_job_are_ranked(first, second, same_outputs, ranked):
    results = edited(notes={0: {"params": first}, 1: {"params": second}, 2: {"params": first}})
    one, two = results.cases[:2]
    if same_outputs:
        results.cases[1] = replace(two, integrity=one.integrity, counts=one.counts)
    assert bool(rankings(benchmarks_of(results)[0])) is ranked


def test_a_case_whose_task_differs_is_not_ranked():
    notes = {n: {"params": {"backend": name}} for n, name in enumerate("abc")}
    notes[1]["parity"] = {"status": "differs"}
    assert rankings(benchmarks_of(edited(notes=notes))[0]) == []


@pytest.mark.parametrize(
    ("change", "code", "words"),
    [
        (lambda s, n: replace(s, seconds=s.seconds * (2 if n >= 3 else 1)), "drift", "took 2× as"),
        (lambda s, n: replace(s, compiles=n == 4), "compiled", "compiled during timing"),
        (
            lambda s, n: replace(s, cpu_seconds=1.5 * s.cpu_wall_seconds),
            "cpu-above-threads",
            "CPU/wall is 1.50, above the 1 asked for",
        ),
    ],
)
def test_warnings_follow_from_the_samples(change, code, words):
    assert edited().cases[0].findings == []
    (warning,) = edited(sample=change).cases[0].findings
    assert (warning.code, words in Wording().warning(warning)) == (code, True)


def test_every_warning_has_a_sentence_of_its_own():
    sentences = {
        Wording().warning(Finding(code, 2.0, 1, "a b c", Leak(9, 2, 1, 9))) for code in WarningCode
    }
    assert len(sentences - {""}) == len(WarningCode)
