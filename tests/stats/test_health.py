"""Leaks and slowing, on simulated runs; and the error rate of a gate on a metric."""

import numpy as np
import pytest

from rlbench.model.health import MemoryPoint
from rlbench.model.metrics import STEP_P50
from rlbench.model.observations import Process
from rlbench.model.timeline import Mark, Timeline
from rlbench.runners.command.durations import Histogram, split_of
from rlbench.runners.record import NO_GROUP, SPAN
from rlbench.stats import metrics
from rlbench.stats.health import memory_health, slowing_of

MIB = 2**20


def along(resident, claimed=None):
    """Both are MiB by the share of the run."""
    shares = np.linspace(0, 1, 60)
    return memory_health(
        [
            MemoryPoint(
                1000 * at, *(int(MIB * (40 + f(at))) for f in (resident, claimed or resident))
            )
            for at in shares
        ],
        30,
    )


def test_a_leak_has_its_bytes_for_each_step():
    found = along(lambda at: 300 * at)
    assert [found.growth, found.leak.bytes_per_unit] == pytest.approx([0.3 * MIB] * 2, rel=0.01)


@pytest.mark.parametrize(
    "curves",
    [
        [lambda at: 10 * at],
        [lambda at: 1000 + 50 * at],
        [lambda at: 300 * min(at / 0.6, 1)],
        [lambda at: 300 * at, lambda at: 300],
        [lambda at: 300 * (at > 0.5)],
        [lambda at: 300 * (at > 0.97)],
    ],
    ids=["small", "small share", "fills up", "claimed before", "one step", "saves at the end"],
)
def test_what_is_no_leak(curves):
    assert along(*curves).leak is None


def slowing(seconds_of_step, other=lambda at: 0):
    steps = np.arange(0, 6400, 100)
    others = np.cumsum([100 * other(at / 6400) for at in steps])
    ends = np.cumsum([100 * seconds_of_step(at / 6400) for at in steps]) + others
    marks = [Mark(int(n), t, other_seconds=o) for n, t, o in zip(steps, ends, others, strict=True)]
    return slowing_of(Timeline(marks[-1], marks))


def test_slowing_has_the_first_and_the_last_rate_and_one_drop_is_none():
    found = slowing(lambda at: 1e-3 * (1 + 4 * at))
    assert (found.first, found.last) == pytest.approx((667, 222), rel=0.05)
    for start in np.linspace(0.05, 0.95, 19):
        assert slowing(lambda at, start=start: 1e-3 * (1 + 9 * (at > start))) is None
    assert slowing(lambda at: 1e-3, other=lambda at: 4e-3 * at) is None


def test_quantiles_of_step_times_are_within_a_percent():
    seconds, found = np.random.default_rng(0).lognormal(-9, 1, 50_000), Histogram()
    found.add(seconds)
    assert [found.at(0.5), found.at(0.99)] == pytest.approx(np.quantile(seconds, [0.5, 0.99]), 0.01)


def test_a_trainings_clock_is_split_into_its_parts():
    calls = [(2, 1, 0)] * 100 + [(30, 10, NO_GROUP)] * 5 + [(1, 1, 1)] * 25
    gaps, seconds, groups = np.array(calls * 3).T
    spans = np.zeros(len(groups), SPAN)
    spans["end"], spans["group"] = np.cumsum(gaps + seconds), groups
    spans["start"] = spans["end"] - seconds
    found = split_of(lambda: np.array_split(spans, 7), [0], 1, 3 * 600, 0)
    expected = np.array([100, 200, 200, 50, 50]) / 600
    assert list(vars(found).values())[:5] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("factor", "least", "most"), [(1.0, 0.95, 1), (1.1, 0, 0.05)])
def test_a_gate_passes_identical_arms_and_seldom_one_at_its_limit(factor, least, most):
    generator, passed = np.random.default_rng(0), 0
    for _ in range(300):
        values = generator.lognormal(0, 0.03, (2, 12)) * [[1], [factor]]
        arms = [[Process(0, [], readings={STEP_P50: v}) for v in arm] for arm in values]
        ratios = (metrics.ratio(STEP_P50, arms[0][:n], arms[1][:n], 0.01) for n in range(3, 13))
        passed += next(
            (e for e in (metrics.is_within(r, 1.1) for r in ratios) if e is not None), False
        )
    assert least <= passed / 300 <= most
