"""The Snakefile's view of a plan.

The planner picks paths by content, and these input functions name only the files that are still
missing. What is finished never enters Snakemake's graph, so no modification time or rerun trigger
can start it again.
"""

import json
import os
import shlex
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from rlbench.config.expand import Suite, expand
from rlbench.config.source import ConfigError, read_source, suggestion
from rlbench.errors import UsageError
from rlbench.locations import CORPORA, DEFAULT_CONFIG, LAUNCHER, PREPARED, RUN_VARIABLE
from rlbench.measure.corpus import Corpus
from rlbench.pipeline import rendering
from rlbench.pipeline.lock import lock_results
from rlbench.plan.planner import Plan, make_plan
from rlbench.records import write_record

SLOTS = 1000  # a timed job takes all, every other job one


@contextmanager
def _without_traceback() -> Iterator[None]:
    try:
        yield
    except (UsageError, OSError) as error:
        print(f"rlbench: {error}", file=sys.stderr, flush=True)
        # Snakemake would wrap any exception in a traceback.
        raise SystemExit(1 if isinstance(error, OSError) else 2) from None


def _relative(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


class Schedule:
    def __init__(self, workflow: Any, config: Mapping[str, Any]) -> None:
        self._workflow, self._config = workflow, config
        self.is_module = not workflow.modifier.is_main_snakefile()
        self._run = json.loads(os.environ.get(RUN_VARIABLE, "{}"))
        self.job = shlex.join([sys.executable, str(LAUNCHER), "rlbench.pipeline.jobs"])
        workflow.register_resource("slots", SLOTS)

    @cached_property
    def _suite(self) -> Suite:
        workflow = self._workflow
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
        if self._is_forced("corpus", "warmup", "measure"):
            return names
        asked = self._run.get("fresh")
        for name in set(asked or []) - set(names):
            raise ConfigError(f"--fresh: there is no benchmark {name!r}; {suggestion(name, names)}")
        return [] if asked is None else asked or names

    @cached_property
    def _planned(self) -> tuple[Plan, rendering.Rendering, bool]:
        # Without an executor Snakemake only inspects the workflow (--dag, --summary, --lint).
        executes = self._workflow.executor_plugin is not None and not self._workflow.dryrun
        with _without_traceback():
            suite, fresh = self._suite, self._fresh_benchmarks()
            if executes:
                lock_results()
            plan = make_plan(suite, fresh, may_write=executes)
            order = rendering.rendering_order(plan, self._command())
            again = self._is_forced("aggregate", "report")
            chosen, is_done = rendering.choose_rendering(plan, order, again)
            if executes and not is_done:
                plan.write_orders()
                write_record(chosen.order, rendering.with_entries(order, plan))
        return plan, chosen, is_done

    @property
    def _plan(self) -> Plan:
        return self._planned[0]

    def prepare_inputs(self, wildcards: Any) -> list[str]:
        preparations = self._plan.preparations
        order = preparations.to_make[PREPARED / wildcards.prepared / wildcards.attempt]
        return list(map(str, preparations.missing(order["needs"])))

    def corpus_inputs(self, wildcards: Any) -> list[str]:
        order = self._plan.corpora[Corpus(CORPORA / wildcards.corpus / wildcards.attempt)]
        return list(map(str, self._plan.preparations.missing(order["subject"]["needs"])))

    def warmup_inputs(self, wildcards: Any) -> list[str]:
        return list(map(str, self._plan.missing_inputs(wildcards.job, [int(wildcards.arm)])))

    def _arms(self, wildcards: Any) -> range:
        return range(len(self._plan.orders[wildcards.job].job.arms))

    def measure_inputs(self, wildcards: Any) -> list[str]:
        progress, arms = self._plan.progress[wildcards.job], self._arms(wildcards)
        paths = [progress.attempt.warmup(arm) for arm in arms if arm not in progress.warmed]
        return list(map(str, paths + self._plan.missing_inputs(wildcards.job, arms)))

    def integrity_inputs(self, wildcards: Any) -> list[str]:
        progress = self._plan.progress[wildcards.job]
        if progress.measured:
            return list(map(str, self._plan.missing_inputs(wildcards.job, self._arms(wildcards))))
        return [str(progress.attempt.measure)]

    def aggregate_inputs(self, wildcards: Any) -> list[str]:
        return [str(self._plan.progress[key].attempt.integrity) for key in self._plan.orders]

    def summary_inputs(self, wildcards: Any) -> list[str]:
        _, chosen, is_done = self._planned
        return [] if is_done else [str(chosen.report)]

    def report_record(self, wildcards: Any) -> str:
        return str(self._planned[1].report)
