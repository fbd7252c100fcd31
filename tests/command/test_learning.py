"""`outputs: learning`: its error rates on simulated seeds, and a suite from run to publication."""

import json
from collections import Counter

import numpy as np
import pytest
from scripts import LEARNER, PYTHON, benchmark

import rlbench
from rlbench.analysis.curves import arrival
from rlbench.model.observations import Episodes, Process, Sample
from rlbench.model.results import CaseResult
from rlbench.model.specs import LearningRule
from rlbench.stats import learning

RULE, GAIN, MARGIN = LearningRule(), 100.0, 10.0
STEPS = np.arange(10, 1001, 10)


def normal(generator):
    return generator.normal(GAIN, MARGIN)


def bimodal(generator):
    return generator.normal(GAIN + generator.choice([-3, 3]) * MARGIN, MARGIN / 3)


def run_with(gain, generator):
    curve = 20 + gain * np.clip(STEPS / 500 - 0.2, 0, 1) + generator.normal(0, 2, len(STEPS))
    first, final = curve[:10].mean(), curve[-10:].mean()
    return Process(0, [Sample(0, first_return=first, final_return=final)])


def verdicts(old, new, trials, rule=RULE):
    """With seeds added as the supervisor adds them."""
    generator, found = np.random.default_rng(1), Counter()
    for _ in range(trials):
        arms = [], []
        while not arms[0] or (len(arms[0]) < rule.max_seeds and learning.is_open(*arms, rule, 1)):
            for arm, draw in zip(arms, (old, new), strict=True):
                arm.append(run_with(draw(generator), generator))
        found[learning.judge(*arms, rule).outputs] += 1 / trials
    return found


@pytest.mark.slow
def test_a_loss_of_the_margin_seldom_passes_and_an_equal_candidate_mostly_does():
    trials = 500
    for draw in (normal, bimodal):
        assert verdicts(draw, lambda g, draw=draw: draw(g) - MARGIN, trials)["learns-alike"] <= 0.05
    equal = verdicts(normal, normal, trials)
    assert equal["learns-alike"] >= 0.7
    assert equal["differ"] <= 0.03


@pytest.mark.slow
@pytest.mark.parametrize("spread", [1.0, MARGIN])
def test_a_collapse_in_one_seed_of_five_seldom_passes(spread):
    def steady(generator):
        return generator.normal(GAIN, spread)

    def fragile(generator):
        return 0.0 if generator.random() < 0.2 else steady(generator)

    assert verdicts(steady, fragile, 500)["learns-alike"] <= 0.1


def test_a_collapsed_seed_is_named_until_the_baseline_has_as_many():
    def arm(*collapsed):
        finals = (9 if seed in collapsed else 480 + seed for seed in range(20))
        return [
            Process(seed, [Sample(0, first_return=20, final_return=final)])
            for seed, final in enumerate(finals)
        ]

    found = learning.judge(arm(), arm(5, 18), RULE)
    assert (found.outputs, found.collapsed) == ("unverified", [5, 18])
    assert learning.judge(arm(3), arm(5), RULE).outputs == "learns-alike"
    assert learning.judge(arm(), arm(5), RULE, version=1).outputs == "learns-alike"


def test_a_clear_loss_differs_and_a_baseline_that_learned_nothing_verifies_nothing():
    def nothing(generator):
        return generator.normal(0, 3)

    assert verdicts(normal, lambda g: normal(g) - 4 * MARGIN, 20)["differ"] > 0.99
    assert verdicts(nothing, nothing, 40)["unverified"] >= 0.94
    assert verdicts(normal, normal, 5, LearningRule(max_seeds=4))["unverified"] > 0.99


def test_a_run_that_never_reaches_the_target_counts_against_its_arm():
    def arm(*ends):
        curves = ([0.0] * 10 + [end] * 20 for end in ends)
        places = {"steps": list(range(1, 31)), "seconds": [step / 10 for step in range(1, 31)]}
        runs = [Process(0, [], episodes=Episodes(**places, returns=each)) for each in curves]
        return arrival(CaseResult(None, runs), 5)

    assert (arm(10, 10, 10, 1).steps, arm(10, 10, 10, 1).reached) == (15, 3)
    assert arm(10, 10, 1, 1).seconds is None


@pytest.mark.slow
def test_a_suite_is_judged_drawn_cached_and_published(project):
    project.write("learn.py", LEARNER)
    arms = {"old": {}, "alike": {"salt": "b"}, "worse": {"gain": 50}}
    keys = {"compare": arms, "outputs": "learning", "target_return": 90, "timing": {}}
    command = f"{PYTHON} learn.py {{seed}} {{gain}} {{salt}}"
    lone = benchmark(f"{PYTHON} learn.py 0 10", name="lone")
    project.configure(
        benchmark(command, {"gain": 100, "salt": "a"}, name="learning", max_seeds=10, **keys),
        lone,
        timing={},
    )
    project.run(status=1)
    alike, worse = project.results().comparisons
    assert (alike["outputs"], worse["outputs"], worse["verdict"]) == (
        "learns-alike",
        "differ",
        "mismatch",
    )
    assert json.loads(worse["learning"])["difference"]["value"] == pytest.approx(-50, abs=1)
    target = json.loads(worse["target"])
    assert (target["baseline"]["reached"], target["candidate"]["seconds"]) == (10, None)
    assert "![Learning curves of learning]" in project.report()
    assert project.run(status=1).timed == []

    assert project.rlbench("publish", "default", "v1").status == 0
    published = project.folder / "results/published/v1"
    assert project.rlbench("verify", published).status == 0
    assert "byte for byte" in project.rlbench("regenerate", published).out
    episodes = rlbench.load(published).episodes.query("arm == 'worse'")
    assert (len(episodes), set(episodes.seed)) == (2000, set(range(10)))
    exported = project.rlbench("export", published, "--table", "episodes").out
    assert exported.startswith("case,process,seed,env,step,seconds,return,length")
    assert project.rlbench("run", published / "config.yaml", "-n").status == 0
