"""How much each arm does in one set of processes."""

import math
from collections.abc import Mapping, Sequence
from statistics import median

from rlbench.measure.calibration import (
    LONG_RUN_SECONDS,
    SAMPLE_SECONDS,
    SHARED_CLOCK_SECONDS,
    VERY_LONG_RUN_SECONDS,
    runs_for,
)
from rlbench.measure.runner import Rounds
from rlbench.model.observations import Calibration, Carryover
from rlbench.model.records import TimedProcess, WarmupResult
from rlbench.model.specs import Experiment, Timing
from rlbench.worker.messages import Runs

_REWARM_SECONDS = 0.03
_MOST_ROUNDS = 2000
_MOST_WALL_PER_TIMED = 3  # when bookkeeping outweighs the runs, the budget is wall time
# The kernel shares a CPU in turns of a few ms. A sample must span many, or its length decides
# how much of it another program gets.
_SHARED_CPU_SAMPLE_SECONDS = 0.06
_NO_SLOWER = 1.02  # a first run, than a later one
_ALIKE_FIRST_RUNS = 1.015  # between arms that are sliced together, where the drift cancels
_ALIKE = 2.0  # arms this close make the same runs, so that each sample's cold start weighs the same


def plan_rounds(
    experiment: Experiment,
    arms: Mapping[int, Calibration],
    with_head_start: frozenset[int] = frozenset(),
    cpu_is_shared: bool = False,
    is_sliced: bool = False,
) -> Rounds:
    """How many rounds a set of processes takes, and how many runs each arm's sample has."""
    timing = experiment.timing
    budget = timing.seconds / timing.processes
    slowest = max(arm.run_seconds for arm in arms.values())
    least = min(_SHARED_CPU_SAMPLE_SECONDS, budget / 4) if cpu_is_shared else 0.0
    runs = _runs(arms, max(SAMPLE_SECONDS, least, slowest, budget / _MOST_ROUNDS))
    warm_runs = {
        index: _warm_runs(arm) if timing.warmup is None else timing.warmup
        for index, arm in arms.items()
    }
    # These must be at the same run in every arm: they carry state forward, or count up seeds.
    in_step = {i for i in arms if timing.fresh_inputs or not experiment.arms[i].repeatable}
    runs |= dict.fromkeys(in_step, min((runs[i] for i in in_step), default=1))
    warm_runs |= dict.fromkeys(in_step, max((warm_runs[i] for i in in_step), default=0))
    led_in = with_head_start | (in_step if in_step & with_head_start else set())
    # Reading the clock for each run has a cost, which short arms must pay alike.
    short = [arm for arm in arms.values() if arm.run_seconds < SHARED_CLOCK_SECONDS]
    share_clock = all(arm.share_clock for arm in short) and not timing.fresh_inputs

    count = timing.samples
    if count is None:
        timed = max(runs[i] * arm.run_seconds for i, arm in arms.items())
        wall = max(runs[i] * (arm.run_seconds + arm.overhead_seconds) for i, arm in arms.items())
        count = math.ceil(min(budget / timed, _MOST_WALL_PER_TIMED * budget / wall))
        if is_sliced or (len(arms) == 1 and slowest >= LONG_RUN_SECONDS):  # no position to balance
            count = max(count, 1 if slowest >= VERY_LONG_RUN_SECONDS else 2)
        else:
            count = max(count, 2 if slowest >= LONG_RUN_SECONDS else 3)
            count = math.ceil(count / len(arms)) * len(arms)
    samples = {
        index: Runs(runs[index], share_clock and arm.share_clock, lead_in=index in led_in)
        for index, arm in arms.items()
    }
    return Rounds(count, samples, warm_runs)


def _runs(arms: Mapping[int, Calibration], seconds: float) -> dict[int, int]:
    runs = {index: runs_for(seconds, arm) for index, arm in arms.items()}
    baseline = runs[min(runs)]
    return {i: baseline if 1 / _ALIKE <= n / baseline <= _ALIKE else n for i, n in runs.items()}


def _warm_runs(arm: Calibration) -> int:
    if arm.run_seconds >= LONG_RUN_SECONDS:
        return arm.settle_runs
    return math.ceil(arm.settle_runs * 1.25) + runs_for(_REWARM_SECONDS, arm)


def first_runs_count(
    timing: Timing, arms: Sequence[tuple[WarmupResult, Sequence[TimedProcess]]]
) -> bool:
    """Whether a first run may be a sample, since a long one is too costly to throw away.

    Never in the first process, whose second run shows whether state carries over.
    """
    if timing.fresh_inputs or timing.warmup:
        return False
    by_arm = []
    for warm, processes in arms:
        is_plain = warm.carryover == Carryover() and not warm.calibration.settle_runs
        if not (processes and is_plain and warm.calibration.run_seconds >= VERY_LONG_RUN_SECONDS):
            return False
        if any(p.first_run.compiles or p.samples[-1].background_seconds for p in processes):
            return False
        ratios = [p.first_run.seconds / p.samples[0].seconds_per_run for p in processes]
        by_arm.append(median(ratios))
        if warm.first_over_second_run:
            ratios.append(warm.first_over_second_run)
        if median(ratios) > _NO_SLOWER:
            return False
    return max(by_arm) <= _ALIKE_FIRST_RUNS * min(by_arm)
