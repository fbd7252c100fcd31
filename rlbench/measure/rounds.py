"""How much each process does, decided once from the warm-ups so that all processes do the same."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from rlbench.measure.calibration import SAMPLE_SECONDS, runs_for
from rlbench.model.observations import Calibration
from rlbench.model.specs import Experiment

_REWARM_SECONDS = 0.03
_LONG_RUN_SECONDS = 0.5
_MOST_ROUNDS = 2000
_MOST_WALL_PER_TIMED = 3  # when bookkeeping outweighs the runs, the budget is wall time


@dataclass(frozen=True)
class Rounds:
    count: int
    runs: dict[int, int]  # by arm, in one sample
    warm_runs: dict[int, int]  # by arm, after a process's first run


def plan_rounds(experiment: Experiment, arms: Mapping[int, Calibration]) -> Rounds:
    timing = experiment.timing
    budget = timing.seconds / timing.processes
    slowest = max(arm.run_seconds for arm in arms.values())
    length = max(SAMPLE_SECONDS, slowest, budget / _MOST_ROUNDS)
    runs = {index: runs_for(length, arm) for index, arm in arms.items()}
    warm_runs = {
        index: _warm_runs(arm) if timing.warmup is None else timing.warmup
        for index, arm in arms.items()
    }
    # A run that carries state forward must be at the same step in every arm.
    stateful = [index for index in arms if not experiment.arms[index].repeatable]
    runs |= dict.fromkeys(stateful, min((runs[i] for i in stateful), default=1))
    warm_runs |= dict.fromkeys(stateful, max((warm_runs[i] for i in stateful), default=0))

    count = timing.samples
    if count is None:
        timed = max(runs[i] * arm.run_seconds for i, arm in arms.items())
        wall = max(runs[i] * (arm.run_seconds + arm.overhead_seconds) for i, arm in arms.items())
        count = math.ceil(min(budget / timed, _MOST_WALL_PER_TIMED * budget / wall))
        count = max(count, 2 if slowest >= _LONG_RUN_SECONDS else 3)
        count = math.ceil(count / len(arms)) * len(arms)
    return Rounds(count, runs, warm_runs)


def _warm_runs(arm: Calibration) -> int:
    if arm.run_seconds >= _LONG_RUN_SECONDS:
        return arm.settle_runs
    return math.ceil(arm.settle_runs * 1.25) + runs_for(_REWARM_SECONDS, arm)
