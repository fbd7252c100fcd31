from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from rlbench.stats.intervals import geometric_estimate
from rlbench.stats.paired import Speedup, passes, speedup, verdict
from rlbench.stats.sensitivity import Recording, smallest_detected_gain
from rlbench.stats.stopping import balanced_orders


@pytest.mark.parametrize(
    ("value", "low", "high", "median", "expected"),
    [
        (1.03, 1.001, 1.06, 1.02, "faster"),
        (1.03, 0.999, 1.06, 1.03, "inconclusive"),
        (1.03, 1.02, 1.04, 1.005, "inconclusive"),
        (1.008, 1.002, 1.014, 1.02, "inconclusive"),
        (0.97, 0.95, 0.999, 0.98, "slower"),
        (1.005, 1.002, 1.008, 1.005, "same"),
        (2.0, None, None, 2.0, "inconclusive"),
    ],
)
def test_verdicts(value, low, high, median, expected):
    found = Speedup(value, low, high, median, ())
    assert verdict(found, "identical", 1.01) == expected
    assert verdict(found, "differ", 1.01) == "mismatch"


@pytest.mark.parametrize(
    ("require", "decision", "outputs", "low", "expected"),
    [
        ("faster", "faster", "ignored", 1.1, True),
        ("faster", "same", "identical", 0.999, False),
        ("faster", "faster", "unverified", 1.1, False),
        ("not-slower", "slower", "identical", 0.975, True),
        ("not-slower", "inconclusive", "identical", 0.96, False),
        ("not-slower", "inconclusive", "identical", None, False),
        ("not-slower", "mismatch", "differ", 2.0, False),
        ("not-slower", "unmeasured", None, None, False),
    ],
)
def test_gates(require, decision, outputs, low, expected):
    assert passes(require, decision, outputs, low, 1.03) is expected


def test_the_interval_is_students_on_logarithms():
    values = [9.0, 10.0, 12.5, 10.4]
    expected = np.exp(stats.ttest_1samp(np.log(values), 0).confidence_interval())
    assert geometric_estimate(values).bounds == pytest.approx(expected)


def test_a_speedup_is_a_ratio_of_rates_not_of_times():
    found = speedup([[(10, 1.0)] * 4] * 3, [[(40, 2.0)] * 4] * 3, 0.05)
    assert (found.value, found.low, found.high, found.median) == pytest.approx((2, 2, 2, 2))


@given(st.integers(1, 6), st.integers(0, 1000))
def test_each_arm_takes_each_position_equally_often(arms, seed):
    orders = np.array(list(islice(balanced_orders(range(arms), seed), 3 * arms)))
    for position in orders.T:
        assert np.bincount(position).tolist() == [3] * arms


def test_the_smallest_detected_gain_follows_the_noise():
    def smallest(noise):
        random = np.random.default_rng(0)

        def arm():
            return [[(1, float(np.exp(random.normal(0, noise))))] * 3 for _ in range(8)]

        recordings = [Recording(arm(), arm(), range(3, 9), 0.015) for _ in range(10)]
        return smallest_detected_gain(recordings, 1.01)

    assert 0.01 <= smallest(0.0001) <= 0.011
    assert 0.03 < smallest(0.03) < 0.1
    assert smallest_detected_gain([Recording([], [], [], 0.05)], 1.01) is None
