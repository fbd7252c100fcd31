"""Whether a process's first run may be a sample. A long one is too costly to throw away."""

from collections.abc import Sequence
from statistics import median

from rlbench.measure.calibration import VERY_LONG_RUN_SECONDS
from rlbench.model.observations import Carryover
from rlbench.model.records import TimedProcess, WarmArm
from rlbench.model.specs import Timing

_NO_SLOWER = 1.02
_ALIKE = 1.015  # between arms that are sliced together, where the machine's drift cancels


def first_runs_count(
    timing: Timing, arms: Sequence[tuple[WarmArm, Sequence[TimedProcess]]]
) -> bool:
    """Never in the first process, whose second run shows whether state carries over."""
    if timing.fresh_inputs or timing.warmup:
        return False
    if all(warm.script for warm, _ in arms):  # a command's runs are all alike
        return True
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
    return max(by_arm) <= _ALIKE * min(by_arm)
