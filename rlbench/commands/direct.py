"""A plan's tasks run in turn, without Snakemake, for the commands that need no config."""

import contextlib
import shlex
import sys
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Any

from rlbench.config.expand import Suite, expand
from rlbench.config.source import Source
from rlbench.measure.reaper import Reaper
from rlbench.model.codes import Stage
from rlbench.model.results import Results
from rlbench.plan.planner import Plan, make_plan
from rlbench.plan.provenance import planned_header
from rlbench.report.progress import Progress
from rlbench.stages import STAGES, run_stage
from rlbench.store.ownership import MOVE_THE_RESULTS, install_report

_NEEDED_LATER = ("rlbench.analysis.summarise", "scipy.special", "rlbench.analysis.collect")


def suite_from(config: Mapping[str, Any], origin: str) -> Suite:
    """The suite of a config that is in no file. `origin` stands for it in error messages."""
    return expand(Source(dict(config), {(): origin}, names_places=False))


@contextlib.contextmanager
def planned(config: Mapping[str, Any], origin: str) -> Iterator[Plan]:
    """A plan whose cache lasts only as long as the block."""
    suite = suite_from(config, origin)
    with contextlib.closing(Reaper()) as reaper:
        # Planning mostly waits for a worker. All of this has ended before anything is timed.
        with ThreadPoolExecutor(1) as importer:
            importer.map(import_module, [*_NEEDED_LATER, STAGES[Stage.MEASURE]])
            plan = make_plan(suite, may_write=False, cache=reaper.scratch, checks_parity=False)
        plan.write_instructions()
        yield plan


def run_tasks(plan: Plan, stages: Collection[Stage] = tuple(Stage)) -> None:
    """Run the plan's tasks of these stages, one at a time and stage by stage."""
    tasks = [task for task in plan.tasks.values() if task.stage in stages]
    # Stage by stage, so that cases which are not paired are at least timed close together.
    tasks.sort(key=lambda task: list(Stage).index(task.stage))
    with contextlib.closing(Progress(plan)) as progress:
        for task in tasks:
            if sys.stderr.isatty():
                progress.started(task.output)
            run_stage(task.stage, task.output)
            progress.finished(task.output)


def results_of(plan: Plan) -> Results:
    """Of a plan whose tasks have run."""
    from rlbench.analysis.collect import collect
    from rlbench.analysis.summarise import summarise

    attempts = {key: progress.attempt for key, progress in plan.progress.items()}
    header = planned_header(plan.suite, shlex.join(["rlbench", *sys.argv[1:]]))
    return summarise(*collect(plan.suite.combinations, attempts, header))


def measure(config: Mapping[str, Any], origin: str) -> Results:
    """Plan a config, run all of its tasks, and return the results."""
    with planned(config, origin) as plan:
        run_tasks(plan)
        return results_of(plan)


def write_report(results: Results, folder: Path) -> None:
    """All that `rlbench run` would put in results/<name>/, in place of an earlier report."""
    from rlbench.publishing.privacy import for_others
    from rlbench.report.files import Report
    from rlbench.store.folder import source_files

    files = source_files(results.manifest, results.samples) | Report(results).files(
        for_others(results)
    )
    install_report(files, folder, MOVE_THE_RESULTS)
