"""Finds a workload's steady time per run, and how many runs make a sample."""

import math
import time
from collections.abc import Callable

from rlbench.model.observations import Calibration
from rlbench.stats.steady import is_steady, settled_from, steady_level
from rlbench.worker.messages import Runs, Sampled

SAMPLE_SECONDS = 0.005  # shorter runs are repeated within a sample
_SAMPLE_WALL_SECONDS = 0.05  # unless resets and bookkeeping would make the sample this long
SHARED_CLOCK_SECONDS = 1e-4  # below this, two clock readings per run would show
_LEAST_SECONDS, _MOST_SECONDS = 0.5, 5.0
_LEAST_SAMPLES = 9
LONG_RUN_SECONDS = 0.1  # a few runs must do: each is thousands of steps, and a search takes long
VERY_LONG_RUN_SECONDS = 1.0
_STILL_SETTLING = 1.15  # one long run over the next


def runs_for(seconds: float, found: Calibration) -> int:
    """How many runs make a sample of about that length."""
    by_clock = math.ceil(seconds / found.run_seconds - 0.25)
    by_wall = max(seconds, _SAMPLE_WALL_SECONDS) / (found.run_seconds + found.overhead_seconds)
    return max(min(by_clock, math.ceil(by_wall)), 1)


def _are_alike(*seconds: float) -> bool:
    return max(seconds) <= _STILL_SETTLING * min(seconds)


def calibrate(
    sample: Callable[[Runs], Sampled],
    first_run_seconds: float,
    fixed_runs: int | None,
    clock: Callable[[], float] = time.monotonic,
) -> Calibration:
    """Take samples until their time per run is steady, or until the cap."""
    now = Calibration(max(first_run_seconds, 1e-9), 0.0, False)
    seconds: list[float] = []
    runs: list[int] = []
    since_compile, steady, start = 0, False, clock()
    while fixed_runs is None or sum(runs) < fixed_runs:
        count = runs_for(SAMPLE_SECONDS, now) if seconds and fixed_runs is None else 1
        before = clock()
        taken = sample(Runs(count, now.share_clock))
        overhead = max(clock() - before - taken.sample.seconds, 0.0) / count
        seconds.append(max(taken.sample.seconds / count, 1e-9))
        runs.append(count)
        since_compile = 0 if taken.sample.compiles else since_compile + 1
        share_clock = taken.can_share_clock and seconds[-1] < SHARED_CLOCK_SECONDS
        now = Calibration(seconds[-1], overhead, share_clock)

        elapsed = clock() - start
        if fixed_runs is None and seconds[-1] >= LONG_RUN_SECONDS and since_compile:
            has_settled = since_compile >= 2 and _are_alike(*seconds[-2:])
            if seconds[-1] >= VERY_LONG_RUN_SECONDS or has_settled:
                settle_runs = sum(runs[: -2 if has_settled else -1])
                return Calibration(min(seconds[-2:]), overhead, False, settle_runs, True)
        if fixed_runs is None and elapsed >= _LEAST_SECONDS and len(seconds) >= 3:
            steady = since_compile >= len(seconds) // 3 * 2 and is_steady(seconds)
            if elapsed >= _MOST_SECONDS or (steady and len(seconds) >= _LEAST_SAMPLES):
                break
    if not seconds:
        return now
    settled = max(settled_from(seconds), len(seconds) - since_compile)
    return Calibration(
        steady_level(seconds),
        now.overhead_seconds,
        now.share_clock,
        sum(runs[:settled]),
        steady if fixed_runs is None else None,
    )
