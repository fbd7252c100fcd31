"""The real stopping rule on seeded, simulated timings, under a fake clock."""

import numpy as np
import pytest

from rlbench.model.specs import Criteria
from rlbench.stats.paired import passes, speed_verdict, speedup
from rlbench.stats.stopping import Budget, balanced_orders, sample_until_settled

ROUNDS = 12
NOISES = ("drift", "heavy tails", "process offsets", "all")


class Machine:
    """Times arms in turns. Arm i is truly gains[i] times as fast as arm 0."""

    def __init__(self, seed, noise, gains, stall=0.0):
        self.random, self.noise, self.gains = np.random.default_rng(seed), noise, np.array(gains)
        self.orders = balanced_orders(range(len(gains)), seed)
        self.now, self.level, self.stall = 0.0, 0.0, stall
        self.arms = [[] for _ in gains]

    def add_process(self, number):
        random, shape = self.random, (ROUNDS, len(self.gains))
        logs = random.normal(0, 0.01, shape)
        if self.noise in ("drift", "all"):
            walk = self.level + random.normal(0.001, 0.015, shape).cumsum().reshape(shape)
            self.level, logs = walk[-1, -1], logs + walk
        if self.noise in ("heavy tails", "all"):
            logs += np.log1p(random.pareto(2, shape) * (random.random(shape) < 0.08) * 0.3)
        positions = np.argsort([next(self.orders) for _ in range(ROUNDS)])
        logs = np.take_along_axis(logs, positions, axis=1)
        if self.noise in ("process offsets", "all"):
            logs += random.normal(0, 0.008, len(self.gains))
        seconds = 0.01 * np.exp(logs) / self.gains
        seconds[::6, 1:] *= 1 + self.stall
        self.now += 1 + seconds.sum()
        for arm, column in zip(self.arms, seconds.T.tolist(), strict=True):
            arm.append([(1.0, value) for value in column])
        return [(self.arms[0], arm) for arm in self.arms[1:]]

    def compare(self, require=None, max_seconds=600, criteria=None):
        budget = Budget(3, 12, max_seconds, len(self.arms) - 1)
        self.stopping = sample_until_settled(
            self.add_process, budget, criteria or Criteria(require=require), lambda: self.now
        )
        return [speedup(self.arms[0], arm, self.stopping.alpha) for arm in self.arms[1:]]


def is_alarm(found):
    return speed_verdict(found, 1.01) in ("faster", "slower")


@pytest.mark.slow
def test_10000_identical_arms_keep_the_error_rate_and_the_coverage():
    found = [Machine(seed, NOISES[seed % 4], [1, 1]).compare()[0] for seed in range(10_000)]
    assert np.mean([is_alarm(one) for one in found]) <= 0.05
    assert np.mean([one.low <= 1 <= one.high for one in found]) >= 0.94
    for index in range(len(NOISES)):
        assert np.mean([one.low <= 1 <= one.high for one in found[index::4]]) >= 0.93


@pytest.mark.parametrize("gain", [0.9, 0.97, 1.03, 1.1])
def test_real_changes_are_found_and_covered_although_sampling_stops_early(gain):
    machines = [Machine(seed, NOISES[seed % 4], [1, gain]) for seed in range(1000)]
    found = [machine.compare()[0] for machine in machines]
    expected = "faster" if gain > 1 else "slower"
    assert np.mean([speed_verdict(one, 1.01) == expected for one in found]) >= 0.9
    assert np.mean([one.low <= gain <= one.high for one in found]) >= 0.94
    assert np.median([machine.stopping.processes for machine in machines]) <= 6


def test_several_candidates_share_one_error_rate():
    found = [Machine(seed, "all", [1] * 5).compare() for seed in range(500)]
    assert np.mean([any(map(is_alarm, candidates)) for candidates in found]) <= 0.05


def test_a_stall_in_every_sixth_run_counts_although_the_median_is_faster():
    truth = 1.05 / (1 + 1 / 6)
    found = [Machine(seed, "all", [1, 1.05], stall=1).compare()[0] for seed in range(300)]
    assert np.median([one.median for one in found]) > 1.03
    assert np.mean([speed_verdict(one, 1.01) == "faster" for one in found]) <= 0.01
    assert np.mean([one.low <= truth <= one.high for one in found]) >= 0.94


@pytest.mark.parametrize(
    ("gain", "noise", "least", "most"),
    [
        (1.0, "process offsets", 0.99, 1.0),
        (1.0, "all", 0.85, 1.0),  # where huge outliers leave a loss open, the gate stays shut
        (1 / 1.03, "all", 0.0, 0.05),
    ],
)
def test_not_slower_passes_identical_arms_and_stops_those_at_the_margin(gain, noise, least, most):
    found = [Machine(seed, noise, [1, gain]).compare("not-slower")[0] for seed in range(400)]
    passed = [passes("not-slower", speed_verdict(f, 1.01), "identical", f.low, 1.03) for f in found]
    assert least <= np.mean(passed) <= most


def test_no_process_starts_after_max_seconds():
    machine = Machine(0, "all", [1, 1.005])
    machine.compare(max_seconds=2)
    assert (machine.stopping.processes, machine.stopping.reason) == (2, "max_seconds")


def test_a_suspected_change_is_ruled_out_sooner_and_is_not_missed():
    def step(seed, gain, suspected):
        machine = Machine(seed, "all", [1, gain])
        (found,) = machine.compare(criteria=Criteria(threshold=1.02, suspected_speedup=suspected))
        return found.value < 1 / 1.02, machine.stopping.processes

    plain, unchanged, changed = (
        np.mean([step(seed, gain, suspected) for seed in range(200)], axis=0)
        for gain, suspected in [(1, None), (1, 0.95), (0.95, 0.95)]
    )
    assert unchanged[1] < 0.7 * plain[1]
    assert unchanged[0] <= 0.02
    assert changed[0] >= 0.98


@pytest.mark.parametrize(
    ("gain", "verdicts", "least", "most"),
    [
        (1.0, {"faster", "slower"}, 0.0, 0.05),
        (1.0, {"same"}, 0.9, 1.0),
        (1.05, {"same"}, 0.0, 0.05),
        (1 / 1.05, {"same"}, 0.0, 0.05),
    ],
)
def test_a_quick_answer_decides_equal_arms_and_calls_no_5_percent_the_same(
    gain, verdicts, least, most
):
    rules = Criteria(same_within=1.05)
    machines = (Machine(seed, NOISES[seed % 4], [1, gain]) for seed in range(400))
    found = [speed_verdict(each.compare(criteria=rules)[0], 1.01, 1.05) for each in machines]
    assert least <= np.mean([each in verdicts for each in found]) <= most
