"""A plan's tasks run in turn, without Snakemake, for the commands that need no config."""

import contextlib
import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any

from rlbench.config.expand import Suite, expand
from rlbench.config.source import Source
from rlbench.config.spelling import as_meant
from rlbench.model.codes import Stage
from rlbench.model.folders import Attempt
from rlbench.model.records import Warmup
from rlbench.model.results import Results
from rlbench.model.specs import Combination
from rlbench.oneoff.configs import Config, within
from rlbench.pipeline.cluster_request import send
from rlbench.pipeline.lock import locked_results
from rlbench.plan.planner import Plan, make_plan
from rlbench.plan.provenance import planned_header
from rlbench.processes.reaper import Reaper
from rlbench.report.progress import Progress
from rlbench.stages import STAGES, run_stage
from rlbench.store.ownership import MOVE_THE_RESULTS, install_report
from rlbench.store.records import read_record

_log = logging.getLogger(__name__)
_NEEDED_LATER = ("rlbench.analysis.summarise", "scipy.special", "rlbench.analysis.collect")


def suite_from(config: Mapping[str, Any], origin: str, context: Config | None = None) -> Suite:
    """The suite of a config that is in no file. `origin` stands for it in error messages."""

    def in_context(each: Combination) -> Combination:
        arms = tuple(within(arm, context or {}) for arm in each.experiment.arms)
        return replace(each, experiment=replace(each.experiment, arms=arms))

    suite = expand(Source(as_meant(config), {(): origin}, names_places=False))
    return replace(suite, combinations=tuple(map(in_context, suite.combinations)))


def planned(
    config: Mapping[str, Any], origin: str, context: Config | None = None
) -> contextlib.AbstractContextManager[Plan]:
    """Plan a config that is in no file."""
    return planned_suite(suite_from(config, origin, context))


@contextlib.contextmanager
def planned_suite(suite: Suite) -> Iterator[Plan]:
    """A plan whose cache lasts only as long as the block."""
    with contextlib.closing(Reaper()) as reaper:
        # Planning mostly waits for a worker. All of this has ended before anything is timed.
        with ThreadPoolExecutor(1) as importer:
            importer.map(import_module, [*_NEEDED_LATER, STAGES[Stage.MEASURE]])
            plan = make_plan(suite, may_write=False, cache=reaper.scratch, checks_parity=False)
        if note := plan.artifacts.pythons.note:
            _log.info(note)
        plan.write_instructions()
        yield plan


def run_tasks(plan: Plan, stages: Collection[Stage] = tuple(Stage)) -> None:
    """Run the plan's tasks of these stages, one at a time and stage by stage."""
    tasks = [task for task in plan.tasks.values() if task.stage in stages]
    # Stage by stage, so that cases which are not paired are at least timed close together.
    tasks.sort(key=lambda task: list(Stage).index(task.stage))
    with contextlib.closing(Progress(plan)) as progress:
        for task in tasks:
            if _log.isEnabledFor(logging.INFO):
                progress.started(task.output)
            run_stage(task.stage, task.output)
            progress.finished(task.output)


def warm_up(plan: Plan) -> tuple[Attempt, Warmup]:
    """Run a plan of one experiment until it is warm. Return its attempt and its first warm-up."""
    run_tasks(plan, (Stage.PREPARE, Stage.CORPUS, Stage.WARMUP))
    (attempt,) = (progress.attempt for progress in plan.progress.values())
    return attempt, read_record(attempt.warmup(0), Warmup)


def results_of(plan: Plan, command: str = "") -> Results:
    """The results of a plan whose tasks have run. `command` is how it was asked for."""
    attempts = {key: progress.attempt for key, progress in plan.progress.items()}
    return _results(plan.suite, attempts, command)


def _results(suite: Suite, attempts: Mapping[str, Attempt], command: str) -> Results:
    from rlbench.analysis.collect import collect
    from rlbench.analysis.summarise import summarise

    return summarise(*collect(suite.combinations, attempts, planned_header(suite, command)))


def measure(
    config: Mapping[str, Any],
    origin: str,
    context: Config | None = None,
    command: str = "",
    cluster: str | None = None,
) -> Results:
    """Plan a config, run all of its tasks, and return the results."""
    return measure_suite(suite_from(config, origin, context), command, cluster)


def measure_suite(suite: Suite, command: str = "", cluster: str | None = None) -> Results:
    """Run all of a suite's tasks, here or on a cluster, and return the results."""
    if cluster:
        with locked_results():
            return on_a_cluster([suite], cluster, command)[0]
    with planned_suite(suite) as plan:
        run_tasks(plan)
        return results_of(plan, command)


def on_a_cluster(suites: Sequence[Suite], profile: str, command: str = "") -> list[Results]:
    """Measure suites together on a cluster. The caller must hold the cache's lock."""
    combinations = tuple(each for suite in suites for each in suite.combinations)
    places = {case: found for suite in suites for case, found in suite.places.items()}
    together, attempts = send(replace(suites[0], combinations=combinations, places=places), profile)
    placed = iter(together.combinations)
    parts = (replace(s, combinations=tuple(islice(placed, len(s.combinations)))) for s in suites)
    return [_results(part, attempts, command) for part in parts]


def write_report(results: Results, folder: Path) -> None:
    """All that `rlbench run` would put in results/<name>/, in place of an earlier report."""
    from rlbench.publishing.privacy import for_others
    from rlbench.report.files import Report
    from rlbench.store.folder import source_files

    files = source_files(results.manifest, results.samples)
    files |= Report(results).files(for_others(results))
    install_report(files, folder, MOVE_THE_RESULTS)
