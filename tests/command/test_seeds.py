"""Under `outputs: learning`, each seed is measured once."""

import json
from collections import Counter

import pytest
from harness import carry_out, plan_here
from scripts import PYTHON, benchmark, sentence

from rlbench.measure.seeds import LearningSeeds
from rlbench.model.codes import Stage
from rlbench.oneoff.direct import results_of, run_tasks
from rlbench.stages import run_stage

# Without Gymnasium, which would take most of the time.
SCORED = """
import os, sys
seed, arm = sys.argv[1:]
with open("trainings", "a") as log:
    print(arm, seed, file=log)
if seed == "2" and os.path.exists("broken"):
    sys.exit(1)
print("score 0")
print("score", 100 + 3 * (int(seed) % 3) * (arm == "new"))
"""


@pytest.fixture
def lab(project):
    project.write("train.py", SCORED)
    project.write("trainings", "")
    return project


def planned(**keys):
    params = {"read": {"final_return": r"score (\d+)"}, "writable": "trainings"}
    arms = {name: {"arm": name} for name in ("old", "new")}
    keys = {"compare": arms, "outputs": "learning", "timing": {}, **keys}
    return plan_here(benchmark(f"{PYTHON} train.py {{seed}} {{arm}}", params, **keys), timing={})


def trainings(lab):
    """Since the last call, by seed."""
    lines = (lab.folder / "trainings").read_text().splitlines()
    lab.write("trainings", "")
    return dict(Counter(int(line.split()[1]) for line in lines))


@pytest.mark.slow
def test_more_seeds_add_only_the_new_ones_and_a_margin_measures_nothing(lab):
    assert carry_out(planned(max_seeds=2)).comparisons[0]["processes"] == 2
    first = trainings(lab)
    assert first == {0: first[0], 1: 2}  # the first has the warm-ups too
    (row,) = carry_out(planned(max_seeds=3)).comparisons
    assert (trainings(lab), json.loads(row["learning"])["seeds"]) == ({2: 2}, 3)
    judged_otherwise = {"learning_margin": 0.5, "require": "not-slower", "margin": 2}
    (row,) = carry_out(planned(max_seeds=2, **judged_otherwise)).comparisons
    assert (trainings(lab), json.loads(row["learning"])["margin"]) == ({}, 50)
    lab.edit("train.py", "100", "101")
    carry_out(planned(max_seeds=2))
    assert trainings(lab) == first


@pytest.mark.slow
def test_only_a_seed_that_was_lost_or_failed_is_measured_again(lab):
    broken = lab.write("broken", "")
    assert carry_out(planned(max_seeds=4)).comparisons[0]["verdict"] == "unmeasured"
    broken.unlink()
    next(lab.folder.glob("results/cache/*/1/seed-0.json")).write_text("{")
    trainings(lab)
    assert carry_out(planned(max_seeds=4)).comparisons[0]["processes"] == 4
    assert trainings(lab) == {0: 2, 2: 2, 3: 2}


@pytest.mark.slow
def test_the_verdict_does_not_depend_on_which_seeds_came_first_or_beside(lab):
    plan = planned(max_seeds=20, threshold=5)
    plan.write_instructions()
    run_tasks(plan, [Stage.WARMUP])
    (instructions,) = plan.unfinished.values()
    waves = []
    for number in (15, 13, 7):
        run_stage(Stage.SEED, LearningSeeds(instructions).kept.seed(number))
    while wave := LearningSeeds(instructions).next_wave():
        waves.append(wave)
        for number in reversed(wave):
            run_stage(Stage.SEED, LearningSeeds(instructions).kept.seed(number))
    trainings(lab)
    run_tasks(plan, [Stage.MEASURE, Stage.INTEGRITY])
    (found,) = results_of(plan).comparisons
    assert (waves, trainings(lab)) == ([[0, 1, 2, 3, 4, 5, 6, 8, 9, 10, 11]], {})
    assert found.outputs == "learns-alike"
    assert [process.seed for process in found.candidate.processes] == list(range(12))


@pytest.mark.slow
def test_max_seconds_ends_the_seeds_only_if_it_is_set(lab):
    results = carry_out(planned(max_seeds=20, timing={"max_seconds": 0.01}))
    (row,) = results.comparisons
    assert (row["processes"], row["stopped"]) == (1, "max_seconds")
    assert "timing.max_seconds ran out" in sentence(results)
    config = carry_out(planned(max_seeds=1)).manifest["config"]
    assert "max_seconds" not in config["timing"] | config["benchmarks"][0]["timing"]
