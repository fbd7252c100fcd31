"""The training's envs, cycles, cuts and returns, as functions of run records.

Most records are simulated. Those in fixtures/records are of real scripts: see record_runs.py there.
"""

from dataclasses import replace

import numpy as np
import pytest
from harness import ROOT
from simulation import EPISODE, STEP, SimulatedRun

from rlbench.model import metrics
from rlbench.model.cut import Cut
from rlbench.model.observations import Process
from rlbench.model.specs import LearningRule
from rlbench.probe.log import EventKind, Origin
from rlbench.runners.command import clock_only
from rlbench.runners.command.cutting import enough_steps
from rlbench.runners.command.figures import RunFigures
from rlbench.runners.command.timelines import timeline_of
from rlbench.runners.record import SPAN, RunRecord, SpanKind
from rlbench.stats import learning
from rlbench.stats.training import cycle_ends, same_training, steady_part

SEEDS = pytest.mark.parametrize("seed", range(5))
LEARNERS = pytest.mark.parametrize("has_optimiser", [True, False])


def pace(timeline):
    steady = steady_part(timeline)
    return steady.seconds / steady.steps


def sites(figures):
    return sorted(figures.record.groups[group].site for group in figures.training)


def stored(name):
    return RunFigures(RunRecord.load(ROOT / f"tests/fixtures/records/{name}.zip"))


@SEEDS
@LEARNERS
def test_the_steady_pace_does_not_depend_on_where_the_cut_falls(tmp_path, seed, has_optimiser):
    run = SimulatedRun(tmp_path, seed, has_optimiser).on_policy(10)
    for cut in 2048, 2049, 2303:
        assert pace(run.figures(cut).timeline) == pytest.approx(STEP + 0.05 / 256, rel=0.07)


@SEEDS
@LEARNERS
def test_a_compile_is_a_one_off_cost_and_no_part_of_the_pace(tmp_path, seed, has_optimiser):
    run = SimulatedRun(tmp_path, seed, has_optimiser).on_policy(16, compile_seconds=2.0)
    timeline = run.figures(4000).timeline
    assert pace(timeline) == pytest.approx(STEP + 0.05 / 256, rel=0.07)
    assert steady_part(timeline).one_off_seconds == pytest.approx(2.0, abs=0.06)


@SEEDS
def test_a_cost_that_comes_again_is_no_one_off(tmp_path, seed):
    run = SimulatedRun(tmp_path, seed)
    for cycle in range(21):
        run.on_policy(1, length=64)
        run.now += 0.5 * (cycle % 5 == 1)
    assert pace(run.figures(21 * 64).timeline) == pytest.approx(STEP + (0.05 + 0.1) / 64, rel=0.07)


@SEEDS
def test_filling_a_buffer_and_evaluating_are_not_the_off_policy_training(tmp_path, seed):
    run = SimulatedRun(tmp_path, seed)
    run.evaluate(1)
    run.step(0, 3000)
    for step in range(2000):
        run.step(0)
        if step % 500 == 499:
            run.evaluate(1)
        run.update(0.001 if step else 1.0)
    found = run.figures()
    assert (sites(found), found.is_sure, found.timeline.end.steps) == ([0], True, 5000)
    assert pace(found.timeline) == pytest.approx(0.001 + STEP * (1 + 111 / 500), rel=0.03)
    assert 0.6 < steady_part(found.timeline).one_off_seconds < 1.4


@LEARNERS
@pytest.mark.parametrize("every", [1, 4])
def test_evaluation_a_smoke_test_and_copies_are_no_training(tmp_path, has_optimiser, every):
    run = SimulatedRun(tmp_path, 0, has_optimiser)
    run.step(2, 10)
    run.on_policy(8, evaluates=lambda cycle: cycle % every == 0)
    for copy in range(10, 1500):
        run.step(copy, 3, site=3, origin=Origin.NEVER_RESET)
    found = run.figures()
    assert (found.timeline.end.steps, sites(found), found.is_sure) == (2048, [0], True)


def test_where_both_envs_play_whole_episodes_the_choice_is_not_sure(tmp_path):
    run = SimulatedRun(tmp_path)
    for _ in range(5):
        run.evaluate(1)
        run.evaluate(0)
        run.update(0.01)
    assert (sites(found := run.figures()), found.is_sure) == ([0], False)


def test_an_env_that_an_offline_learner_is_scored_on_is_no_training(tmp_path):
    run = SimulatedRun(tmp_path)
    for _ in range(5):
        run.update(0.1, 50)
        run.evaluate(1)
    found = run.figures()
    assert (found.training, found.unit, found.summary.sample.count) == ([], "updates", 250)


@SEEDS
@pytest.mark.parametrize(("has_optimiser", "cycles"), [(True, []), (False, None)])
def test_only_a_script_with_an_optimiser_must_show_cycles(tmp_path, seed, has_optimiser, cycles):
    (run := SimulatedRun(tmp_path, seed, has_optimiser)).step(0, 400)
    assert cycle_ends(run.figures(400).timeline) == cycles


def test_a_timeline_stays_small_and_keeps_the_last_cycle():
    def blocks():
        for block in range(40):
            spans = np.zeros(50_000, SPAN)
            spans["start"] = np.arange(block * 50_000, (block + 1) * 50_000) * 1e-3
            spans["end"], spans["count"], spans["group"][1::2] = spans["start"] + 1e-4, 1, -1
            spans["kind"][::2], spans["kind"][1::2] = SpanKind.STEP, SpanKind.UPDATE
            yield spans

    timeline = timeline_of(blocks(), [0], 2000.0)
    assert len(timeline.along + timeline.after_updates + timeline.after_gaps) < 1000
    assert (cycle_ends(timeline)[-1][0], pace(timeline)) == (999_999, pytest.approx(2e-3))


def test_auto_cuts_at_a_cycles_end_once_learning_has_been_steady_for_a_second(tmp_path):
    run = SimulatedRun(tmp_path)
    run.step(0, 40_000)
    assert enough_steps(run.figures()) is None  # a buffer is still filling
    assert enough_steps(run.on_policy(8).figures()) is None
    run.on_policy(12).step(0, 100)
    assert enough_steps(run.figures()) == 40_000 + 20 * 256 + 1


def test_auto_cuts_a_loop_with_no_learner_and_no_cycles_after_three_seconds(tmp_path):
    run = SimulatedRun(tmp_path, has_optimiser=False, stall=0)
    run.step(0, 25_000)
    assert enough_steps(run.figures()) is None
    run.step(0, 10_000)
    assert 34_000 < enough_steps(run.figures()) <= 35_000


@pytest.mark.parametrize(("pause", "is_clock_only"), [(0.0, True), (0.04, True), (0.6, False)])
def test_a_cut_run_keeps_the_probe_only_for_a_pause_that_costs_more(tmp_path, pause, is_clock_only):
    (run := SimulatedRun(tmp_path, has_optimiser=False)).step(0)
    for step in range(70_000):
        run.now += 3e-6 + pause * (step == 30_000)
        run.log.write(EventKind.STEP, 0, run.now, 1e-6)
    run.log.write(EventKind.HEARTBEAT, 0, run.now, run.now - 1, run.now - 1 - pause, pause)
    run.step(0)
    assert clock_only.is_called_for(run.figures(70_002)) == is_clock_only


def test_a_training_that_slows_down_is_told_from_one_that_does_not(tmp_path):
    for growth in 0, 4e-6:
        run = SimulatedRun(tmp_path / str(growth), has_optimiser=False)
        for step in range(2000):
            run.step(0)
            run.spend(5e-4 + growth * step / 4)
        assert bool(run.figures().summary.health.slowing) == bool(growth)


def test_work_in_another_unit_has_a_clock_a_cut_and_cycles_and_gives_way_to_steps(tmp_path):
    run = SimulatedRun(tmp_path)
    for _ in range(10):
        run.step(0, 256, unit="tokens")
        run.update(0.05)
    found = run.figures(2049)
    assert next(iter(found.summary.sample.counts.items())) == ("tokens", 2049)
    assert (found.clock.kind, found.summary.sample.training.cycles) == ("loop", 8)
    assert pace(found.timeline) == pytest.approx(STEP + 0.05 / 256, rel=0.15)
    for _ in range(5):
        run.step(1, 20)
        run.update(0.05)
    counts = run.figures().summary.sample.counts
    assert list(counts.items())[:2] == [("steps", 100), ("tokens", 2560)]


def judged(folder, train):
    """How `outputs: learning` judges each change against "old", over five seeds."""

    def arm(change):
        runs = [SimulatedRun(folder / f"{change}{seed}", seed, False) for seed in range(5)]
        samples = [RunFigures(train(run, change)).summary.sample for run in runs]
        return [Process(seed, [sample]) for seed, sample in enumerate(samples)]

    old = arm("old")
    return lambda change: (
        learning.judge(old, new := arm(change), LearningRule(max_seeds=5)),
        old,
        new,
    )


@pytest.mark.parametrize("is_printed", [False, True])
def test_a_final_policy_that_scores_less_does_not_learn_alike(tmp_path, is_printed):
    def train(run, change):
        for step in range(300):
            run.step(0, reward=min(step, 100) + run.random.normal(), ends=lambda _: True)
        score = 9 if change == "broken" else 100
        if is_printed:
            record = run.record()
            return replace(record, readings=record.readings | {metrics.PRINTED_FINAL_RETURN: score})
        run.step(1, reward=score, ends=lambda _: True)
        return run.record()

    judge = judged(tmp_path, train)
    assert [judge(change)[0].outputs for change in ("same", "broken")] == ["learns-alike", "differ"]


def test_under_learning_a_longer_training_is_slower_and_many_envs_learn_no_less(tmp_path):
    def train(run, change):
        envs, steps = 128 if change == "many" else 2, 16_000 if change == "longer" else 8_000
        for step in range(steps):
            falls = run.random.random() < 0.2 * (1 - 1.5 * step / steps)
            run.step(step % envs, site=0, ends=lambda age, falls=falls: falls or age >= 100)
        return run.record()

    judge = judged(tmp_path, train)
    found, old, longer = judge("longer")
    samples = [old[0].samples[0], longer[0].samples[0]]
    (work, seconds), (its_work, its_seconds) = same_training(samples, False, is_of_learning=True)
    assert (found.outputs, its_work, its_seconds > 1.5 * seconds) == ("learns-alike", work, True)
    found = judge("many")[0]
    assert (found.outputs, found.is_lagging) == ("unverified", True)


def test_the_last_evaluation_is_all_episodes_since_the_last_other_work(tmp_path):
    run = SimulatedRun(tmp_path)
    for score in 1, 2, 3:
        run.on_policy(1)
        run.evaluate(1, episodes=1, reward=score)
        run.evaluate(1, episodes=1, reward=score + 1)
    assert run.figures().summary.sample.training.eval_return == 3.5 * EPISODE


def test_a_stored_record_gives_the_same_figures(tmp_path):
    run = SimulatedRun(tmp_path).on_policy(6, evaluates=lambda cycle: cycle % 2)
    (record := run.record(1500)).save(tmp_path / "record.zip")
    loaded = RunRecord.load(tmp_path / "record.zip")
    assert RunFigures(loaded).summary == RunFigures(record).summary


def test_stable_baselines_ppo_is_told_from_its_evaluation_callback():
    found = stored("sb3_ppo")
    counts, training = found.summary.sample.counts, found.summary.sample.training
    assert counts["updates"] == (counts["training_steps"] - 1) // 256 * 40
    assert counts["training_steps"] < counts["steps"] == 1500
    assert (training.is_sure, training.cycles) == (True, counts["updates"] // 40)
    assert metrics.EVAL_RETURN in found.summary.readings


def test_the_replay_buffer_of_a_dqn_is_no_leak():
    health = stored("sb3_dqn").summary.health
    assert (health.growth, health.leak) == (pytest.approx(2 * 4096 * 4, rel=0.5), None)


def test_a_compiled_training_is_counted_and_cut_by_its_rounds():
    found = stored("jax_ppo")
    counts = clock_only.WatchedCounts.of(found)
    assert clock_only.is_called_for(found)
    assert counts.cut_points == [[2048 * (at + 1), 16 * at] for at in range(5)]
    assert counts.cut(Cut(10_000)) == Cut(10_000, cut_points=5)
