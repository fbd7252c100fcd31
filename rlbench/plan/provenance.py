"""The head of a manifest: the config, the commit and the versions."""

import contextlib
import os
import platform
import re
import subprocess
from dataclasses import replace
from importlib import metadata
from typing import TYPE_CHECKING, Any

from packaging.utils import canonicalize_name

from rlbench import __version__
from rlbench.locations import RESULTS
from rlbench.model.manifest import GitState, Header
from rlbench.worker.places import is_within
from rlbench.workspace.paths import with_real_folder
from rlbench.workspace.project import project_around

if TYPE_CHECKING:
    from rlbench.config.expand import Suite
    from rlbench.config.schema import SuiteConfig

_LIBRARIES = ("snakemake", "numpy", "scipy", "pyarrow", "matplotlib", "jinja2", "pydantic")


def _versions() -> dict[str, str]:
    versions = {"rlbench": __version__}
    for name in _LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def _packages() -> dict[str, str]:
    found: dict[str, str] = {}
    for distribution in metadata.distributions():
        # The head alone: parsing every package's description would take a second.
        head = distribution.read_text("METADATA") or distribution.read_text("PKG-INFO") or ""
        name, version = (re.search(rf"^{f}: *(\S+)", head, re.M) for f in ("Name", "Version"))
        if name and version:
            found.setdefault(canonicalize_name(name[1]), version[1])
    return dict(sorted(found.items()))


def _git_state() -> GitState | None:
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--", ":/"]
    command += [":!.snakemake", ":(exclude,glob)**/__pycache__/**"]
    results = with_real_folder(os.path.abspath(RESULTS))
    if is_within(results, project_around(os.getcwd())):  # git refuses any other path
        command.append(f":(exclude,literal){os.path.relpath(results)}")
    try:
        lines = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
    except (OSError, subprocess.CalledProcessError):
        return None
    commit = lines[0].split()[-1].decode()
    dirty = any(not line.startswith(b"#") for line in lines)
    return GitState(None if commit == "(initial)" else commit, dirty)


def _resolved(config: "SuiteConfig") -> dict[str, Any]:
    """Write out every default, so that a later release's defaults cannot change the config."""
    timing, benchmarks = config.timing.model_dump(), []
    unwritten: set[str] = set()
    for benchmark in config.benchmarks:
        unused = set() if benchmark.compare else {"threshold", "margin"}
        if benchmark.undecided == "fail":
            unused.add("undecided")
        unused |= {key for key in ("at_most", "measure") if not getattr(benchmark, key)}
        if not (benchmark.compare or benchmark.allow):
            unused.add("allow")
        if benchmark.outputs != "learning":
            unused |= {"learning_margin", "max_seeds"}
        own_timing = timing | benchmark.timing.model_dump(exclude_unset=True)
        is_set = "max_seconds" in config.timing.model_fields_set | benchmark.timing.model_fields_set
        if benchmark.outputs == "learning" and not is_set:  # written out, it would end the seeds
            del own_timing["max_seconds"]
            unwritten = {"max_seconds"}
        values = benchmark.model_dump(mode="json", exclude=unused) | {
            "timing": own_timing,
            "resources": benchmark.resources.model_dump(exclude_none=True) or None,
        }
        benchmarks.append({key: value for key, value in values.items() if value is not None})
    return config.model_dump(mode="json") | {
        "timing": config.timing.model_dump(exclude=unwritten),
        "resources": config.resources.model_dump(exclude_none=True),
        "targets": {name: t.model_dump(exclude_none=True) for name, t in config.targets.items()},
        "benchmarks": benchmarks,
    }


def planned_header(suite: "Suite", command: str) -> Header:
    """The part of a manifest that is known before anything is measured."""
    from rlbench.config.ratios import resolved_ratios  # the aggregate job has no need of pydantic

    return Header(
        name=suite.config.name,
        title=suite.config.title or suite.config.name,
        command=command,
        git=_git_state(),
        python=platform.python_version(),
        pipeline=_versions(),
        config=_resolved(suite.config),
        ratios=list(resolved_ratios(suite)),
    )


def completed_header(planned: Header) -> Header:
    """Complete the header after the timing, under the interpreter that ran it."""
    git = planned.git
    if git and git != _git_state():  # some cases may have run code that the commit does not hold
        git = replace(git, dirty=True)
    return replace(
        planned,
        git=git,
        python=platform.python_version(),
        pipeline=planned.pipeline | _versions(),
        packages=_packages(),
    )
