"""The choice between slices and whole runs, under a scripted machine."""

from dataclasses import replace

import pytest

from rlbench.measure.turns import SLICE_SECONDS, TurnTaking
from rlbench.model.codes import Turns
from rlbench.model.observations import Calibration, Carryover, RunSummary, Sample
from rlbench.model.records import TimedProcess, WarmupResult
from rlbench.model.specs import Timing
from rlbench.runners.callable.rounds import first_runs_count
from rlbench.worker.messages import Sampled


def chosen(costs, seconds=1.0, may_be=True, commands=False, **timing):
    """The slice length that is settled on, and the one that the kept round had."""
    arms = {index: Calibration(seconds, 0, False) for index in range(len(costs))}
    turns, kept = TurnTaking(Timing(**timing), arms, may_be, commands), []

    def take(length, may_be_kept):
        if may_be_kept:
            kept.append(length)
        times = (seconds * (cost(length) if length else 1) for cost in costs)
        return {i: Sampled(RunSummary(Sample(0, 1, time)), False) for i, time in enumerate(times)}

    turns.round(take)
    assert kept[-1] == turns.slice_seconds
    return turns.slice_seconds


def steady(length):
    return 1


def refills(seconds):
    return lambda length: 1 + seconds / length


@pytest.mark.parametrize(
    ("costs", "settings", "length"),
    [
        ([steady, steady], {}, SLICE_SECONDS),
        ([steady], {}, None),
        ([steady, steady], {"commands": True, "seconds": 0.2}, SLICE_SECONDS),
        ([steady, refills(0.01)], {"commands": True, "seconds": 0.2}, None),
        ([steady, refills(0.01)], {"commands": True, "seconds": 2.0}, 0.1),
        ([steady, steady], {"seconds": 0.01}, None),
        ([steady, steady], {"may_be": False}, None),
        ([steady, steady], {"resident": "one"}, None),
        ([steady, steady], {"turns": Turns.RUNS}, None),
        ([steady, refills(0.01)], {"turns": Turns.SLICES, "may_be": False}, SLICE_SECONDS),
        ([steady, refills(0.00002)], {}, SLICE_SECONDS),
        ([steady, refills(0.0005)], {}, 8 * SLICE_SECONDS),  # 2.5% against one arm
        ([refills(0.001), refills(0.001)], {}, 8 * SLICE_SECONDS),  # 5% on both rates
        ([steady, refills(0.0005)], {"seconds": 0.3}, None),
        ([steady, refills(0.01)], {}, None),
        ([steady, lambda length: 0.5], {}, None),  # its deadline comes while it is stopped
    ],
)
def test_slices_are_used_only_where_they_favour_no_arm(costs, settings, length):
    assert chosen(costs, **settings) == length


def test_a_first_run_that_differed_in_slices_is_made_again_even_if_a_check_has_ended_them():
    turns = TurnTaking(Timing(), dict.fromkeys((0, 1), Calibration(1.0, 0, False)), True)
    while_stopped = Sampled(RunSummary(Sample(0, 1, 0.5)), False)
    whole = Sampled(RunSummary(Sample(0, 1, 1.0)), False)
    turns.round(lambda length, _: dict.fromkeys((0, 1), while_stopped if length else whole))
    assert turns.slice_seconds is None
    assert [turns.change_after(went_wrong=True, may_go_on=True) for _ in range(2)] == [True, False]


def arm(first=5.0, later=5.0, compiles=0, **changes):
    warm = WarmupResult(**dict.fromkeys(WarmupResult.__dataclass_fields__))
    known = {"first_over_second_run": first / later, "carryover": Carryover()}
    warm = replace(warm, **known | {"calibration": Calibration(later, 0, False)} | changes)
    return warm, [TimedProcess(0, [Sample(0, 1, later)], Sample(0, 1, first, compiles=compiles), 0)]


@pytest.mark.parametrize(
    ("other", "counts"),
    [
        (arm(), True),
        (arm(first=5.5), False),
        (arm(first=4.5), False),  # it would favour this arm
        (arm(compiles=1), False),
        (arm(first=0.3, later=0.3), False),
        (arm(carryover=Carryover(head_start=True)), False),
        ((arm()[0], []), False),
    ],
)
def test_a_long_first_run_counts_only_if_it_is_like_the_second(other, counts):
    assert first_runs_count(Timing(), [arm(), other]) is counts
