"""Gains that are artefacts of the measurement, and the faults that looked like verdicts."""

import json

import pytest
from harness import ONCE, by, measure

from rlbench.config.source import ConfigError

ARMS = {"old": {"new": False}, "new": {"new": True}}
DECIDES = {"processes": 3, "max_processes": 8, "samples": 6, "warmup": 1}
KNOWN = "rlbench.workloads.known.false_gains:"

SEEDED = """
    import functools

    def total(size):
        return sum(range(size))

    class Seeded:
        def __init__(self, new, varies=True, cached=False, wrong_from=10**9):
            self.varies, self.wrong_from = varies, wrong_from if new else 10**9
            fast = functools.cache(total) if cached else lambda n: n * (n - 1) // 2
            self.total = fast if new else total

        def reset(self, seed):
            self.seed = seed

        def run(self):
            size = 200_000 + self.varies * self.seed
            return self.total(size) + (self.seed >= self.wrong_from)
"""


def comparison(workload, timing=DECIDES, **keys):
    benchmark = {"workload": workload, "compare": ARMS, "timing": timing, **keys}
    return measure(benchmark).comparisons[0]


def test_a_doubt_fails_the_gate_until_the_config_waives_it(project):
    gated = {"workload": KNOWN + "WorkInReset", "compare": ARMS, "require": "not-slower"}
    doubted, waived = measure(gated, gated | {"allow": "untimed-work"}, timing=DECIDES).comparisons
    columns = ("verdict", "accepted", "passed", "doubts", "waived")
    assert [doubted[c] for c in columns] == ["faster", False, False, '["untimed-work"]', "[]"]
    assert [waived[c] for c in columns] == ["faster", True, True, "[]", '["untimed-work"]']


@pytest.mark.parametrize(("varies", "doubts"), [(True, []), (False, ["remembered"])])
@pytest.mark.slow
def test_fresh_inputs_settle_a_remembered_answer_only_if_outputs_follow_the_seed(
    project, varies, doubts
):
    project.write("mine.py", SEEDED)
    timing = DECIDES | {"fresh_inputs": True, "max_processes": 3}
    row = comparison("mine:Seeded", timing, params={"cached": True, "varies": varies})
    assert (json.loads(row["doubts"]), row["outputs"]) == (doubts, "identical")
    assert (row["speedup"] < 3) == varies


@pytest.mark.parametrize("resident", ["all", "one"])
def test_fresh_inputs_are_compared_seed_by_seed(project, resident):
    project.write("mine.py", SEEDED)
    timing = ONCE | {"fresh_inputs": True, "resident": resident}
    benchmark = {"workload": "mine:Seeded", "compare": ARMS, "params": {"wrong_from": 1}}
    stored = measure(benchmark, timing=timing)
    (row,) = stored.comparisons
    old, new = (
        [sample["run_seed"] for sample in stored.samples if sample["case"] == row[side]]
        for side in ("baseline_case", "candidate_case")
    )
    assert old == new == sorted(set(old))
    assert (row["verdict"], json.loads(row["difference"])["seed"]) == ("mismatch", old[0])


def test_fresh_seeds_stay_below_the_limit(project):
    project.write("mine.py", SEEDED)
    timing = ONCE | {"fresh_inputs": True, "samples": 50}
    benchmark = {"workload": "mine:Seeded", "params": {"new": False}}
    (row,) = measure(benchmark, timing=timing, seed_limit=20).summary
    assert (row["status"], "seed_limit" in row["reason"]) == ("failed", True)


@pytest.mark.slow
def test_a_library_that_arrives_late_is_seeded(project):
    project.write(
        "mine.py",
        """
        class Late:
            def __init__(self):
                import torch

                self.weights = torch.randn(4)

            def run(self):
                return self.weights
        """,
    )
    assert measure({"workload": "mine:Late"}, timing=ONCE).summary[0]["deterministic"]


@pytest.mark.slow
def test_an_arm_that_times_out_while_it_waits_is_told_so(project):
    project.write(
        "mine.py",
        """
        import time

        class Impatient:
            def __init__(self, new):
                self.new, self.last = new, None

            def run(self):
                if self.new and self.last and time.monotonic() - self.last > 0.5:
                    raise TimeoutError
                time.sleep(0.001 if self.new else 0.6)
                self.last = time.monotonic()
                return 1
        """,
    )
    benchmark = {"workload": "mine:Impatient", "compare": ARMS}
    reason = by(measure(benchmark, timing=ONCE).summary, "arm")["new"]["reason"]
    assert reason.startswith("TimeoutError (it passed its warm-up, and was then kept waiting")
    assert "`resident: one`" in reason
    assert comparison("mine:Impatient", ONCE | {"resident": "one"})["outputs"] == "identical"


@pytest.mark.parametrize(
    ("statement", "status", "text"),
    [
        ("import my_evns", "failed", "did you mean 'my_envs'?"),
        ("from My_Envs import size", "failed", "did you mean 'my_envs'?"),
        ("import agents.polcy", "failed", "did you mean 'agents.policy'?"),
        ("import hidden", "failed", "src has 'hidden', but that folder is not in `source`"),
        ("import some_absent_library", "skipped", "is not installed here"),
    ],
)
def test_a_mistyped_import_is_no_skip(project, statement, status, text):
    for name in ("my_envs.py", "agents/policy.py", "src/hidden.py"):
        project.write(name, "size = 1")
    project.write("mine.py", f"{statement}\nclass Step:\n    def run(self): return 1\n")
    (row,) = measure({"workload": "mine:Step"}).summary
    assert (row["status"], text in row["reason"]) == (status, True)


def test_an_unknown_doubt_cannot_be_waived(project):
    with pytest.raises(ConfigError, match="remembered"):
        comparison(KNOWN + "Memoised", allow=["remember"])
