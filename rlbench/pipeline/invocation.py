"""How Snakemake was started: for which executor, in which environment, and to do what."""

import contextlib
import io
import os
import sys
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from rlbench.config.expand import Suite
from rlbench.errors import UsageError
from rlbench.measure.machine import fingerprint
from rlbench.model.specs import PLACING
from rlbench.pipeline.resources import PROFILE_NAMES, profile_defaults
from rlbench.plan import slurm
from rlbench.plan.cluster import NO_SITE, Cluster

_LOCAL_EXECUTORS = (None, "local", "dryrun", "touch")


def parsed_options(words: Sequence[str]) -> Any:
    """Parse options as Snakemake does, with its profiles. Return None if it would refuse them."""
    from snakemake.cli import parse_args

    with contextlib.redirect_stderr(io.StringIO()), contextlib.suppress(SystemExit, Exception):
        return parse_args(list(words))[1]
    return None


def is_remote(options: Any) -> bool:
    """Whether these options send jobs to a cluster."""
    return options is not None and options.executor not in _LOCAL_EXECUTORS


class Invocation:
    """Answers questions about the Snakemake that is reading the Snakefile."""

    def __init__(self, workflow: Any) -> None:
        self._workflow = workflow

    @property
    def is_submitted_job(self) -> bool:
        """Tell whether this is a node, where the Snakefile is parsed again for one planned job."""
        return not self._workflow.is_main_process

    @property
    def uses_slurm(self) -> bool:
        """Whether timed jobs go through Slurm's executor, or this is such a job."""
        if self.is_submitted_job:
            plugin = self._workflow.executor_plugin
            return plugin is not None and plugin.name == "slurm-jobstep"
        return self.cluster is not None and self.cluster.is_slurm

    @property
    def executes(self) -> bool:
        """Whether jobs will really run."""
        # Without an executor Snakemake only inspects the workflow (--dag, --summary, --lint).
        return self._workflow.executor_plugin is not None and not self._workflow.dryrun

    @cached_property
    def _options(self) -> Any:
        # In a dry run the workflow is not told which executor a real run would use.
        return parsed_options(sys.argv[1:]) if "snakemake" in sys.argv[0] else None

    @property
    def makes_html_report(self) -> bool:
        """Whether it was given `--report`."""
        asked = any(word.startswith("--report") for word in sys.argv)  # spares parsing them again
        return asked and bool(self._options and self._options.report)

    @property
    def profiles(self) -> list[str]:
        """The values of `--profile`."""
        return list(self._options.profile or []) if self._options else []

    @cached_property
    def cluster(self) -> Cluster | None:
        """Where timed jobs are submitted, or None if they run here."""
        if self.executes:
            plugin = self._workflow.executor_plugin
            executor = None if plugin.common_settings.local_exec else plugin.name
        else:
            executor = self._options.executor if is_remote(self._options) else None
        if executor is None:
            return None
        settings = self._workflow.resource_settings
        for rule, resources in settings.overwrite_resources.items():
            for name in resources if rule.endswith(("measure", "seed")) else []:
                if PROFILE_NAMES.get(name) in PLACING:
                    raise UsageError(
                        f"--set-resources {rule}:{name} would move jobs without changing what "
                        f"they are filed under; use the config's `resources.{PROFILE_NAMES[name]}`"
                    )
        defaults = profile_defaults(settings.default_resources or {})
        if executor == "slurm" and not (self.executes or slurm.is_here()):
            return Cluster(NO_SITE, defaults, is_slurm=True)
        if executor == "slurm":
            if self.executes and not slurm.has_accounting():  # it would ask sacct for ever
                self._workflow.executor_settings.status_command = "squeue"
            return Cluster(slurm.site(), defaults, slurm.partitions(), is_slurm=True)
        return Cluster(fingerprint().id, defaults)

    def require_submit_command_to_place(self, suite: Suite) -> None:
        """Refuse a submit command that ignores placement: two targets could get the same nodes."""
        command = self._options and getattr(self._options, "cluster_generic_submit_cmd", None)
        if command and self._options.executor == "cluster-generic":
            for key in {key for each in suite.combinations for key in each.resources.placing}:
                if f"resources.{key}" not in command:
                    raise UsageError(
                        f"the config sets `{key}`, but the profile's submit command does not use "
                        f"{{resources.{key}}}; add it there, or use `extra`"
                    )

    @cached_property
    def conda_python(self) -> str | None:
        """Return the rules' Python under `--sdm conda`, which planning needs too."""
        workflow = self._workflow
        if all(method.name != "CONDA" for method in workflow.deployment_settings.deployment_method):
            return None
        rule = next(r for r in workflow.rules if str(r.conda_env).endswith("envs/rlbench.yaml"))
        environment = rule.expand_conda_env({}).get_conda_env(workflow)
        if self.executes and not self.is_submitted_job:
            environment.create()
        return os.path.relpath(os.path.join(environment.address, "bin", "python"))
