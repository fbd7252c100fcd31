"""A head start after a pause, told from a host whose speed shifts."""

import itertools

import pytest

from rlbench.model.observations import Carryover, Sample
from rlbench.runners.callable.carryover import CarryoverCheck
from rlbench.worker.messages import BackgroundActivity


def run(computing, waiting):
    seconds = (computing + waiting) / 1000
    return Sample(0, 1, seconds, cpu_seconds=computing / 1000, cpu_wall_seconds=seconds)


@pytest.mark.parametrize(
    ("after_a_pause", "helpers", "has_a_head_start"),
    [(run(9, 0), 0, True), (run(8, 1), 0, False), (run(8, 1), 1, True), (run(9, 1), 1, False)],
    ids=["a deadline", "a quicker host", "a prefetch", "an idle helper"],
)
def test_only_a_helper_or_less_waiting_makes_a_head_start(after_a_pause, helpers, has_a_head_start):
    usual = run(9, 1)
    runs = itertools.cycle([after_a_pause, usual])
    check = CarryoverCheck(lambda _: next(runs), lambda _: BackgroundActivity(helpers))
    assert check.after([usual] * 3, usual.seconds).head_start == has_a_head_start


def test_a_backlog_is_found_even_if_its_helper_caught_up_between_the_samples():
    queued = [0.0]

    def take(runs):
        queued[0] += 0.002 * runs.count
        return run(0.2 * runs.count, 0)

    def watch(_):
        left, queued[0] = queued[0], 0.0
        return BackgroundActivity(1, left)

    sample = Sample(0, 20, 0.004, cpu_seconds=0.004, background_seconds=0.04)
    found = CarryoverCheck(take, watch).after([sample] * 10, 0.0002)
    assert found.never_rests


@pytest.mark.parametrize("runs", [1, 50])
def test_a_pool_that_spins_when_it_is_made_is_no_backlog(runs):
    made = iter([BackgroundActivity(), BackgroundActivity(0, 0.08)])
    usual = run(0.3, 0)
    check = CarryoverCheck(lambda _: usual, lambda _: next(made, BackgroundActivity()))
    assert check.after([usual] * runs, usual.seconds) == Carryover()
