"""The examples of "Suites of your own code", as the page has them."""

import json
import re
import shlex

import pytest
from harness import ONCE, ROOT

pytestmark = pytest.mark.slow

GUIDE = (ROOT / "docs/your-own-code.md").read_text()


@pytest.fixture(scope="module")
def guide(shared_project):
    for name, text in re.findall(r"```\w+\n# (\w+\.\w+)\n(.*?)```", GUIDE, re.DOTALL):
        shared_project.write(name, text)
    return shared_project


def briefly(guide, name, status=0):
    guide.run(f"{name}.yaml", "--config", f"timing={json.dumps(ONCE)}", status=status)
    results = guide.results(name)
    assert {row["status"] for row in results.summary} == {"ok"}
    return results


def test_the_env(guide):
    command = shlex.split(re.search(r"^rlbench (time .*)", GUIDE, re.MULTILINE)[1])
    run = guide.rlbench(*command, "--timing.warmup", "0", "--timing.samples", "1")
    assert (run.status, "steps/s" in run.out) == (0, True)
    assert [row["deterministic"] for row in briefly(guide, "env").summary] == [True, True]


def test_the_rollout(guide):
    (row,) = briefly(guide, "rollout").comparisons
    assert row["outputs"] in ("identical", "close")
    assert row["same_work"]


def test_the_ppo_update(guide):
    results = briefly(guide, "ppo")
    assert results.comparisons[0]["outputs"] in ("identical", "close")
    assert [row["deterministic"] for row in results.summary] == [True, True]
    # Eager's samples are as long as a compiled run, and not as long as the compilation.
    assert max(row["runs"] for row in results.samples) < 200


def test_the_gate_stops_a_branch_that_changes_the_results(guide):
    guide.write(".gitignore", "results/\n.snakemake/\n")
    guide.commit()
    guide.git("update-ref", "refs/remotes/origin/main", "HEAD")
    guide.edit("rollouts.py", "+ push", "- push")
    (row,) = briefly(guide, "gate", status=1).comparisons
    assert (row["verdict"], row["passed"]) == ("mismatch", False)
