"""Seeded, simulated trainings, from the probe's log to their envs, cycles and steady rates."""

import tempfile
from dataclasses import replace

import numpy as np
import pytest

from rlbench.probe.log import TERMINATED, EventKind, Log, Origin
from rlbench.runners.command.reading import Reading
from rlbench.runners.command.timelines import timeline_of
from rlbench.stats.training import cycle_ends, steady_part, training_groups

STEP = 1e-4


class Run:
    """Each duration is off by up to a third, and one in 500 has a stall of 2 ms."""

    def __init__(self, folder, seed, has_optimiser=True):
        self.folder, self.log, self.random = (
            str(folder),
            Log(str(folder)),
            np.random.default_rng(seed),
        )
        self.now, self.ages, self.has_optimiser = 1.0, {}, has_optimiser
        if has_optimiser:
            self.log.write(EventKind.OPTIMISER, 0, self.now)

    def spend(self, seconds):
        self.now += seconds * self.random.uniform(2 / 3, 4 / 3) + 0.002 * (
            self.random.random() < 0.002
        )

    def step(self, env, count=1, site=None, origin=0):
        for _ in range(count):
            if env not in self.ages:
                self.log.write(EventKind.ENV, env, self.now, payload=b"env")
                self.log.write(EventKind.FIRST_STEP, env, self.now, 0, site or env, 0, origin)
            self.ages[env] = age = self.ages.get(env, 0) + 1
            self.log.write(EventKind.STEP, env, self.now, 1e-5, 0, 1, TERMINATED * (age % 37 == 0))
            self.spend(STEP)

    def evaluate(self, env, episodes=3):
        self.step(env, 37 * episodes)

    def update(self, seconds, count=1):
        for _ in range(count):
            self.spend(seconds / count)
            if self.has_optimiser:
                self.log.write(EventKind.UPDATE, 0, self.now - 1e-6, 1e-7)

    def read(self, max_steps=None):
        with tempfile.TemporaryFile() as outputs, tempfile.TemporaryFile() as events:
            reading = Reading(self.folder, outputs, events, max_steps, False)
            groups = reading.tally.groups
            places, self.is_sure = training_groups([group.counted() for group in groups])
            self.sites = sorted(groups[place].site for place in places)
            seconds = (reading.cut or self.now) - 1.0
            timeline = timeline_of(reading.tally.events(lambda times: times - 1), places, seconds)
        return replace(timeline, expects_updates=self.has_optimiser)


def on_policy(run, cycles, length=256, update=0.05, compile_seconds=0.0, evaluates=lambda _: False):
    for cycle in range(cycles):
        run.step(0, length)
        run.update(update, 8)
        run.now += compile_seconds * (cycle == 1)
        if evaluates(cycle):
            run.evaluate(1)


def pace(timeline):
    steady = steady_part(timeline)
    return steady.seconds / steady.steps


SEEDS = pytest.mark.parametrize("seed", range(5))
LEARNERS = pytest.mark.parametrize("has_optimiser", [True, False])


@SEEDS
@LEARNERS
@pytest.mark.parametrize("cut", [2048, 2049, 2303])
def test_the_steady_pace_does_not_depend_on_where_the_cut_falls(tmp_path, seed, has_optimiser, cut):
    on_policy(run := Run(tmp_path, seed, has_optimiser), 10)
    assert pace(run.read(cut)) == pytest.approx(STEP + 0.05 / 256, rel=0.07)


@SEEDS
@LEARNERS
def test_a_compile_is_a_one_off_cost_and_no_part_of_the_pace(tmp_path, seed, has_optimiser):
    on_policy(run := Run(tmp_path, seed, has_optimiser), 16, compile_seconds=2.0)
    timeline = run.read(4000)
    assert pace(timeline) == pytest.approx(STEP + 0.05 / 256, rel=0.07)
    assert steady_part(timeline).one_off_seconds == pytest.approx(2.0, abs=0.06)


@SEEDS
def test_a_cost_that_comes_again_is_no_one_off(tmp_path, seed):
    run = Run(tmp_path, seed)
    for cycle in range(21):
        on_policy(run, 1, length=64)
        run.now += 0.5 * (cycle % 5 == 1)
    assert pace(run.read(21 * 64)) == pytest.approx(STEP + (0.05 + 0.1) / 64, rel=0.07)


@SEEDS
def test_filling_a_buffer_and_evaluating_are_not_the_off_policy_training(tmp_path, seed):
    run = Run(tmp_path, seed)
    run.evaluate(1)
    run.step(0, 3000)
    for step in range(2000):
        run.step(0)
        if step % 500 == 499:
            run.evaluate(1)
        run.update(0.001 if step else 1.0)
    timeline = run.read()
    assert (run.sites, run.is_sure, timeline.end.steps) == ([0], True, 5000)
    assert pace(timeline) == pytest.approx(0.001 + STEP * (1 + 111 / 500), rel=0.03)
    assert 0.6 < steady_part(timeline).one_off_seconds < 1.4


@LEARNERS
@pytest.mark.parametrize("every", [1, 4])
def test_evaluation_a_smoke_test_and_copies_are_no_training(tmp_path, has_optimiser, every):
    run = Run(tmp_path, 0, has_optimiser)
    run.step(2, 10)
    on_policy(run, 8, evaluates=lambda cycle: cycle % every == 0)
    for copy in range(10, 1500):
        run.step(copy, 3, site=3, origin=Origin.NEVER_RESET)
    assert (run.read().end.steps, run.sites, run.is_sure) == (2048, [0], True)


def test_where_both_envs_play_whole_episodes_the_choice_is_not_sure(tmp_path):
    run = Run(tmp_path, 0)
    for _ in range(5):
        run.evaluate(1)
        run.evaluate(0)
        run.update(0.01)
    run.read()
    assert (run.sites, run.is_sure) == ([0], False)


def test_an_env_that_an_offline_learner_is_scored_on_is_no_training(tmp_path):
    run = Run(tmp_path, 0)
    for _ in range(5):
        run.update(0.1, 50)
        run.evaluate(1)
    assert run.read().end.steps == 0


@SEEDS
@pytest.mark.parametrize(("has_optimiser", "cycles"), [(True, []), (False, None)])
def test_only_a_script_with_an_optimiser_must_show_cycles(tmp_path, seed, has_optimiser, cycles):
    (run := Run(tmp_path, seed, has_optimiser)).step(0, 400)
    assert cycle_ends(run.read(400)) == cycles


def test_a_timeline_stays_small_and_keeps_the_last_cycle():
    def blocks():
        for block in range(40):
            times = np.arange(block * 50_000, (block + 1) * 50_000) * 1e-3
            is_update = np.arange(50_000) % 2
            yield np.column_stack([times, times + 1e-4, -is_update, 1 - is_update])

    timeline = timeline_of(blocks(), [0], 2000.0)
    assert len(timeline.along + timeline.after_updates + timeline.after_gaps) < 1000
    assert (cycle_ends(timeline)[-1][0], pace(timeline)) == (999_999, pytest.approx(2e-3))


@pytest.mark.parametrize("max_steps", [None, 9000])
def test_steps_that_are_read_as_a_series_give_what_they_do_one_by_one(tmp_path, max_steps):
    log, generator = Log(str(tmp_path)), np.random.default_rng(0)
    log.write(EventKind.ENV, 0, 1.0, payload=b"env")
    log.write(EventKind.FIRST_STEP, 0, 1.0)
    kinds = EventKind.STEP, EventKind.RESET, EventKind.ENDED, EventKind.BUSY
    for at, kind in enumerate(generator.choice(kinds, 20_000, p=[0.8, 0.1, 0.099, 0.001])):
        end = 0 if kind == EventKind.RESET else 2 if kind == EventKind.ENDED else at % 11 == 0
        log.write(kind, 0, 2.0 + at, 0.5, at % 3, np.nan if at > 15_000 else at % 5, end)

    def read():
        with tempfile.TemporaryFile() as outputs, tempfile.TemporaryFile() as events:
            found = Reading(str(tmp_path), outputs, events, max_steps, True)
            index, rows = found.index({}, False), np.vstack(list(found.tally.events(np.array)))
            return index.digest, index.nan, found.env_seconds, found.tally.episodes, rows

    in_series = read()
    Log(str(tmp_path)).write(EventKind.HEARTBEAT, 0, 1.0)  # beside another log there are none
    np.testing.assert_equal(list(map(np.array, in_series[2:])), list(map(np.array, read()[2:])))
    assert in_series[:2] == read()[:2]
