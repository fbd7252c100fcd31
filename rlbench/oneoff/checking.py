"""`rlbench check`: compares the outputs of a config's arms, and times nothing."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

from rlbench.errors import UsageError
from rlbench.measure.runner import runner_of
from rlbench.model.codes import Stage
from rlbench.model.records import Warmup
from rlbench.model.results import Results
from rlbench.model.specs import Combination, Criteria, Experiment
from rlbench.oneoff.configs import Config
from rlbench.oneoff.direct import on_a_cluster, planned_suite, results_of, run_tasks, suite_from
from rlbench.pipeline.lock import locked_results
from rlbench.plan.planner import Plan
from rlbench.stages import run_stage
from rlbench.store.records import read_record
from rlbench.workspace.writes import would_meet

# Two pools of threads that spin while they wait would starve each other.
_FOR_SHARED_CPUS = {"OMP_WAIT_POLICY": "PASSIVE"}


def check(
    config: Mapping[str, Any],
    context: Config | None = None,
    command: str = "",
    cluster: str | None = None,
) -> Results:
    """Return results in which each comparison has its `outputs`, and no case has a rate."""
    suite = suite_from(config, "check", context)
    suite = replace(suite, combinations=tuple(map(_untimed, suite.combinations)))
    if cluster:
        with locked_results():
            return on_a_cluster([suite], cluster, command)[0]
    with planned_suite(suite) as plan:
        run_tasks(plan, (Stage.PREPARE, Stage.CORPUS))
        for each in plan.suite.combinations:
            _warm_up(plan, each.experiment)
        run_tasks(plan, set(Stage) - {Stage.PREPARE, Stage.CORPUS, Stage.WARMUP})
        return results_of(plan, command)


def _untimed(combination: Combination) -> Combination:
    experiment = combination.experiment
    if not experiment.candidates:
        raise UsageError(f"{combination.benchmark} has no arms to check; add --base REV")
    if not experiment.criteria.compares_values:
        raise UsageError(
            f"`check` compares outputs value by value, so it cannot go with `outputs: "
            f"{experiment.criteria.outputs}`; use `rlbench compare` for that"
        )
    arms = (replace(arm, environ=_FOR_SHARED_CPUS | arm.environ) for arm in experiment.arms)
    criteria = Criteria(experiment.criteria.outputs, only_checks=True)
    experiment = replace(experiment, arms=tuple(arms), criteria=criteria, measures=None)
    return replace(combination, experiment=experiment, profile=False)


def _warm_up(plan: Plan, experiment: Experiment) -> None:
    """No time is reported, so commands run two at a time, unless they could collide."""
    tasks = (each for each in plan.tasks.values() if each.experiment == experiment.key)
    outputs = [each.output for each in tasks if each.stage is Stage.WARMUP]
    runner, run = runner_of(experiment.arms[0]), partial(run_stage, Stage.WARMUP)
    is_in_order = any(arm.writable or runner.finds_its_cut(arm) for arm in experiment.arms)
    if runner.has_lockstep and not is_in_order:
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(run, outputs))
        found = [read_record(each, Warmup).found for each in outputs]
        if all(found) and not would_meet([each.workspace for each in found if each]):
            return
    for output in outputs:  # one may have failed for a port or for memory
        run(output)
