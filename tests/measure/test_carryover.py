"""A head start after a pause, told from a host whose speed shifts."""

import itertools

import pytest

from rlbench.model.observations import Sample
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
