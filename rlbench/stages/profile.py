"""The profile stage: where each arm's time goes. It comes after all timing of those arms."""

import shutil
from pathlib import Path
from statistics import fmean

from rlbench.measure.arm import Arm
from rlbench.measure.failure import Failure
from rlbench.measure.machine import survey_cpus
from rlbench.measure.runner import runner_of
from rlbench.model.folders import Attempt
from rlbench.model.profiles import Profile
from rlbench.model.records import Instructions, Measurement, Profiles, Warmup
from rlbench.store.records import read_record, write_record


def run(output: Path) -> None:
    """A profile that fails leaves its case measured, and says why."""
    attempt, cpus = Attempt(output.parent), survey_cpus().ranked
    instructions = read_record(attempt.instructions, Instructions)
    profiles: list[Profile | None] = []
    has_failed = False
    measured = read_record(attempt.measure, Measurement)
    for index, timed in enumerate(measured.arms):
        warm = read_record(attempt.warmup(index), Warmup).found
        if warm is None or timed.fault:
            profiles.append(None)
            continue
        arm = Arm(attempt, instructions, index, cpus, warm)
        arm.has_fresh_inputs = measured.timing.fresh_inputs
        arm.facts = dict(timed.facts or {})  # so that other code than was timed is refused
        samples = (sample for process in timed.processes for sample in process.samples)
        run_seconds = fmean(sample.seconds_per_run for sample in samples)
        try:
            with arm:
                profiles.append(runner_of(arm.spec).passes(arm, warm, run_seconds).run())
        except Failure as failure:
            profiles.append(Profile(reason=failure.reason))
            has_failed = True
        shutil.rmtree(attempt.compile_cache(index), ignore_errors=True)
    write_record(output, Profiles(profiles, has_failed))
