"""The Snakefile's view of a plan.

The planner picks paths by content, and these input functions name only the files that are still
missing. What is finished never enters Snakemake's graph, so no modification time or rerun trigger
can start it again.
"""

import itertools
import json
import os
import shlex
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from snakemake.path_modifier import PathModifier

from rlbench.config.expand import Suite, expand
from rlbench.config.source import ConfigError, read_source, suggestion
from rlbench.errors import UsageError, in_words
from rlbench.locations import (
    CACHE,
    DEFAULT_CONFIG,
    LAUNCHER,
    PROFILES,
    RESULTS,
    RESULTS_VARIABLE,
    RUN_VARIABLE,
    WORKSPACE_VARIABLE,
    renderings_for,
)
from rlbench.measure.machine import fingerprint
from rlbench.model.codes import Stage
from rlbench.model.folders import Attempt
from rlbench.model.records import Instructions, Wave
from rlbench.model.specs import Resources
from rlbench.pipeline.cluster_request import ClusterRequest
from rlbench.pipeline.html_report import marked_files
from rlbench.pipeline.invocation import Invocation
from rlbench.pipeline.job_log import JobLog
from rlbench.pipeline.lock import lock_results
from rlbench.pipeline.resources import require_submittable, snakemake_resources
from rlbench.pipeline.signals import tie_jobs_to_this_process
from rlbench.plan.planner import Plan, make_plan
from rlbench.plan.rendering import PlannedRendering, plan_rendering
from rlbench.plan.usage import note_usage
from rlbench.report.plans import bill_of, changes_in_words
from rlbench.store.ownership import MOVE_THE_RESULTS, require_room, require_writable
from rlbench.store.records import read_record, write_record

SLOTS = 1000  # a timed job takes all, every other job one
_PASSED_TO_JOBS = (RESULTS_VARIABLE, WORKSPACE_VARIABLE)  # not every executor passes on all
# Snakemake passes over a rule whose input nothing makes, and takes the output as it finds it.
_NOT_THIS_RULE = [str(CACHE / "not-planned-for-this-config")]


@contextmanager
def _without_traceback() -> Iterator[None]:
    try:
        yield
    except (UsageError, OSError) as error:
        print(f"rlbench: {in_words(error)}", file=sys.stderr, flush=True)
        # Snakemake would wrap any exception in a traceback.
        raise SystemExit(1 if isinstance(error, OSError) else 2) from None


def _relative(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


class Schedule:
    """Plans the suite when a rule first asks, and gives the rules their inputs and resources."""

    def __init__(self, workflow: Any, config: Mapping[str, Any], checkpoints: Any) -> None:
        self._workflow, self._config, self._checkpoints = workflow, config, checkpoints
        self.is_module = not workflow.modifier.is_main_snakefile()
        self.results = _take_over_prefix(workflow)
        self.renderings = renderings_for(self.results)
        # Every import of this workflow has rules for the cache's files, and one must make each.
        self._makers: dict[Path, Schedule] = vars(workflow).setdefault("rlbench_makers", {})
        self._shows_last_report = False
        self._run = json.loads(os.environ.get(RUN_VARIABLE, "{}"))
        self._cluster_request = (
            ClusterRequest(Path(self._run["request"])) if "request" in self._run else None
        )
        self._invocation = Invocation(workflow)
        self._log = JobLog(workflow, lambda: self._invocation.executes)
        workflow.register_envvars(*(name for name in _PASSED_TO_JOBS if os.environ.get(name)))
        workflow.register_resource("slots", SLOTS)
        tie_jobs_to_this_process(workflow)

    def job(self, wildcards: Any) -> str:
        """The start of every stage's command line."""
        python = self._invocation.conda_python or sys.executable
        return shlex.join([python, str(LAUNCHER), "rlbench.pipeline.jobs"])

    @cached_property
    def _suite(self) -> Suite:
        workflow = self._workflow
        if self._cluster_request:
            return self._cluster_request.suite()
        if self.is_module:
            return expand(read_source([], self._config))
        # Read again: Snakemake's own loader loses line numbers and takes 1e6 for a string.
        files = [_relative(Path(file)) for file in workflow.overwrite_configfiles]
        files = [*map(Path, self._run.get("configs", [])), *files]
        return expand(read_source(files or [DEFAULT_CONFIG], workflow.config_settings.config))

    def _command(self) -> str:
        source = self._suite.source
        files = [] if source.files == [DEFAULT_CONFIG] else [str(file) for file in source.files]
        if self._run:
            words = ["rlbench", "run", *files]
        else:
            words = ["snakemake", "--cores", "8", *(["--configfile", *files] if files else [])]
        for profile in self._invocation.profiles if self._invocation.cluster else []:
            bundled = self._run and Path(profile).parent == PROFILES
            words += ["--profile", Path(profile).name if bundled else profile]
        if self._invocation.conda_python:
            words += ["--sdm", "conda"]
        if source.overrides and not self.is_module:
            words += ["--config"]
            words += [
                f"{k}={v if isinstance(v, str) else json.dumps(v)}"
                for k, v in source.overrides.items()
            ]
        return shlex.join(words)

    def _is_forced(self, *rules: str) -> bool:
        settings = self._workflow.dag_settings
        # By suffix: a Snakefile that imports this one may prefix the names.
        return bool(settings) and (
            settings.forceall or any(r.endswith(rules) for r in settings.forcerun)
        )

    def _fresh_benchmarks(self) -> list[str]:
        names = [benchmark.name for benchmark in self._suite.config.benchmarks]
        if self._is_forced(Stage.CORPUS, Stage.WARMUP, Stage.SEED, Stage.MEASURE):
            return names
        asked = self._run.get("fresh")
        for name in set(asked or []) - set(names):
            raise ConfigError(f"--fresh: there is no benchmark {name!r}; {suggestion(name, names)}")
        return [] if asked is None else asked or names

    @cached_property
    def _planned(self) -> tuple[Plan, PlannedRendering]:
        invocation, executes = self._invocation, self._invocation.executes
        with _without_traceback():
            suite, fresh, cluster = self._suite, self._fresh_benchmarks(), invocation.cluster
            # The sender of a request holds the lock itself, and needs no report from here.
            is_a_suite = not self._cluster_request
            if is_a_suite:
                way_out = f"give the suite another `name`, or {MOVE_THE_RESULTS}"
                require_room(self.results / suite.config.name, way_out)
            if cluster and cluster.is_slurm:
                require_submittable(cluster.placed(suite))
            if executes and is_a_suite:
                lock_results()
                for folder in (self.results, self.renderings):
                    require_writable(folder / suite.config.name)
            python = invocation.conda_python
            plan = make_plan(suite, fresh, executes, CACHE, cluster, python, is_a_suite)
            plan = replace(plan, results=self.results)
            for output in plan.jobs:
                self._makers.setdefault(output, self)
            if cluster:
                invocation.require_submit_command_to_place(plan.suite)
                lacking = filter(None, map(cluster.lacks_gpus, plan.suite.combinations))
                for name in {partition.name for partition in lacking}:
                    print(
                        f"rlbench: the partition {name!r} has too few GPUs for some cases, so its "
                        "nodes will skip them; name another in `resources.partition`",
                        file=sys.stderr,
                    )
            again = self._is_forced(Stage.AGGREGATE, Stage.REPORT)
            report = plan_rendering(plan, self._command(), again)
            if note := plan.artifacts.pythons.note:
                print(note, file=sys.stderr)
            if is_a_suite:
                self._log.say(changes_in_words(plan))
            if cluster and not executes:
                print(bill_of(plan, cluster), flush=True)
            if executes and is_a_suite:
                note_usage(plan, cluster.site if cluster else fingerprint().id)
            if executes:
                self._log.follow(plan)
            if self._cluster_request:
                plan.write_instructions()
                self._cluster_request.answer(plan)
            elif executes and report.instructions:
                plan.write_instructions()
                write_record(report.rendering.instructions, report.instructions)
        return plan, report

    @property
    def _plan(self) -> Plan:
        return self._planned[0]

    @property
    def _report(self) -> PlannedRendering:
        return self._planned[1]

    def inputs_of(self, output: Path) -> Callable[[Any], list[str]]:
        """The input function of the rule that has this output pattern."""

        def inputs(wildcards: Any) -> list[str]:
            if self._invocation.is_submitted_job:
                return []
            path = Path(str(output).format(**wildcards))
            if self._makers.get(path, self) is not self or path not in self._plan.jobs:
                return _NOT_THIS_RULE
            task = self._plan.jobs[path]
            waves = [self._last_wave(wildcards)] if task.follows_waves else []
            return list(map(str, [*task.inputs, *waves]))

        return inputs

    def _last_wave(self, wildcards: Any) -> Path:
        """Snakemake asks again after each wave, until one has no seeds to send."""
        for number in itertools.count():
            ran = self._checkpoints.wave.get(**wildcards, wave=number)
            if not read_record(path := Path(ran.output[0]), Wave).seeds:
                break
        return path

    def wave_inputs(self, wildcards: Any) -> list[str]:
        """The seeds that the wave before it sent."""
        attempt, number = Attempt(CACHE / wildcards.job / wildcards.attempt), int(wildcards.wave)
        if not number:
            return self.inputs_of(attempt.wave(0))(wildcards)
        kept, sent = self._plan.seeds[wildcards.job], read_record(attempt.wave(number - 1), Wave)
        return [str(kept.attempt.seed(seed)) for seed in sent.seeds]

    def seed_inputs(self, wildcards: Any) -> list[str]:
        """Only the warm-ups have any. A seed is not asked for until those are done."""
        output = Attempt(CACHE / wildcards.job / wildcards.attempt).seed(None)
        return self.inputs_of(output)(wildcards) if wildcards.seed == "warmup" else []

    def last_outputs(self, wildcards: Any) -> list[str]:
        """The last record of each experiment that is not finished."""
        return list(map(str, self._plan.last_outputs))

    def cluster_resources(self) -> dict[str, Callable[[Any], Any]]:
        """The resource functions of the rule that is submitted to a cluster."""

        def asked_for(wildcards: Any) -> dict[str, Any]:
            return snakemake_resources(self._request(wildcards), self._invocation.uses_slurm)

        def value_of(name: str) -> Callable[[Any], Any]:
            return lambda wildcards: asked_for(wildcards).get(name)

        return {name: value_of(name) for name in snakemake_resources(Resources())}

    def _request(self, wildcards: Any) -> Resources | None:
        if self._invocation.is_submitted_job:
            attempt = Attempt(CACHE / wildcards.job / wildcards.attempt)
            return read_record(attempt.instructions, Instructions).resources
        plan, folder = self._plan, CACHE / wildcards.job
        judged = (key for key, kept in plan.seeds.items() if kept.attempt.folder.parent == folder)
        return plan.unfinished[next(judged, wildcards.job)].resources

    def aggregate_inputs(self, wildcards: Any) -> list[str]:
        """All that is left to measure, if the report is still to be made."""
        return self.last_outputs(wildcards) if self._is_to_render(wildcards) else _NOT_THIS_RULE

    def report_inputs(self, wildcards: Any) -> list[str]:
        """The tables, if the report is still to be made."""
        if not self._is_to_render(wildcards):
            return _NOT_THIS_RULE
        return [str(self._report.rendering.tables)]

    def _is_to_render(self, wildcards: Any) -> bool:
        return self._is_our_suite(wildcards) and self._report.instructions is not None

    def _is_our_suite(self, wildcards: Any) -> bool:
        with _without_traceback():
            return wildcards.suite == self._suite.config.name

    def deliver_inputs(self, wildcards: Any) -> list[str]:
        """The report's record, even a finished one: other inputs would start the job again."""
        if self._shows_last_report or not self._is_our_suite(wildcards):
            return _NOT_THIS_RULE
        return [self.report_record(wildcards)]

    def report_text(self, wildcards: Any) -> str:
        """The copy of report.md that stays in the cache."""
        return str(self._report.rendering.text)

    def summary_inputs(self, wildcards: Any) -> list[str]:
        """The report's record if it is still to be made, or the files for `snakemake --report`."""
        invocation = self._invocation
        # Under --report-after-run, this is asked a second time once the report is there.
        if invocation.makes_html_report and (
            not invocation.executes or self._report.rendering.report.exists()
        ):
            self._shows_last_report = True
            with _without_traceback():
                return marked_files(self._suite.config.name, self.results)
        return [self.report_record(wildcards)] if self._report.instructions else []

    def report_record(self, wildcards: Any) -> str:
        """The file that the report stage writes last."""
        return str(self._report.rendering.report)


def _take_over_prefix(workflow: Any) -> Path:
    """The folder for reports under the module's `prefix`, which Snakemake then no longer applies.

    The measurements stay in the project's one cache, where `rlbench run` and `clean` find them.
    """
    results = Path(workflow.modifier.path_modifier.replace_prefix(f"{RESULTS}/"))
    workflow.modifier.path_modifier = PathModifier(None, None, workflow)
    return results
