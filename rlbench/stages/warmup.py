"""The warm-up stage: one arm's warm-up, and its record."""

import re
import time
from pathlib import Path

from rlbench.measure import environment
from rlbench.measure.arm import Arm
from rlbench.measure.failure import Failure
from rlbench.measure.machine import cpu_count, survey_cpus
from rlbench.measure.runner import runner_of
from rlbench.model.folders import Attempt
from rlbench.model.observations import Facts
from rlbench.model.records import Instructions, Warmup
from rlbench.store.records import read_record, write_record

_ABOUT_A_GPU = re.compile(r"cuda|\bgpus?\b|nvidia", re.IGNORECASE)  # each library has its own words


def run(output: Path) -> None:
    """Warm up the arm that `output` names, and record what was found or why it failed."""
    attempt, index = Attempt(output.parent), int(output.stem.rpartition("-")[2])
    instructions = read_record(attempt.instructions, Instructions)
    arm = Arm(attempt, instructions, index, survey_cpus().ranked)
    conditions, started = environment.conditions(instructions.experiment), time.time()
    facts: Facts | None = arm.facts
    found = fault = None
    with arm:
        try:
            arm.require_room()
            warm_up = runner_of(arm.spec).warm_up
            found = arm.workspace.widen_and_retry(
                lambda: warm_up(attempt, instructions, arm).run(), arm.log
            )
        except Failure as failure:
            if _ABOUT_A_GPU.search(failure.reason) and environment.hides_a_gpu(arm.spec):
                failure.reason += " (the GPU was hidden, as this is a cpu case; set `device: cuda`)"
            facts, fault = arm.facts_and_fault(failure)
    exported = environment.inherited_settings() | environment.own_limits(arm.spec)
    imposed = environment.imposed_settings(arm.spec)
    warmup = Warmup(
        facts,
        fault,
        conditions=conditions,
        threads=environment.threads_of(arm.spec),
        cpus=cpu_count(arm.spec),
        settings=exported | imposed,
        exported=[name for name, value in exported.items() if imposed.get(name, value) == value],
        started=started,
        finished=time.time(),
        corpora=list(arm.corpora.values()),
        found=found,
    )
    write_record(output, warmup)
