"""The head of a manifest: the config, the commit and the versions."""

import contextlib
import platform
import re
import subprocess
from importlib import metadata

from rlbench import __version__
from rlbench.config.ratios import resolved_ratios
from rlbench.locations import RESULTS
from rlbench.plan.planner import Plan
from rlbench.records import Record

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
            found.setdefault(re.sub(r"[-_.]+", "-", name[1]).lower(), version[1])
    return dict(sorted(found.items()))


def _git_state() -> Record | None:
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--", ":/"]
    command += [f":!{RESULTS}", ":!.snakemake", ":(exclude,glob)**/__pycache__/**"]
    try:
        lines = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
    except (OSError, subprocess.CalledProcessError):
        return None
    commit = lines[0].split()[-1].decode()
    dirty = any(not line.startswith(b"#") for line in lines)
    return {"commit": None if commit == "(initial)" else commit, "dirty": dirty}


def manifest_header(plan: Plan, command: str) -> Record:
    config = plan.suite.config
    resolved = config.model_dump(mode="json")
    resolved["resources"] = config.resources.model_dump(exclude_none=True)
    resolved["targets"] = {n: t.model_dump(exclude_none=True) for n, t in config.targets.items()}
    for benchmark, given in zip(resolved["benchmarks"], config.benchmarks, strict=True):
        benchmark["timing"] = resolved["timing"] | given.timing.model_dump(exclude_unset=True)
        benchmark["resources"] = given.resources.model_dump(exclude_none=True) or None
        unused = () if given.compare else ("threshold", "margin")
        for key in [key for key, value in benchmark.items() if value is None or key in unused]:
            del benchmark[key]
    return {
        "name": config.name,
        "title": config.title or config.name,
        "command": command,
        "git": _git_state(),
        "python": platform.python_version(),
        "pipeline": _versions(),
        "config": resolved,
        "ratios": list(resolved_ratios(plan.suite)),
    }


def completed_header(planned: Record) -> Record:
    """After the timing, under the interpreter that ran it."""
    git = planned["git"]
    if git and git != _git_state():  # some cases may have run code that the commit does not hold
        git = {**git, "dirty": True}
    return {
        **planned,
        "git": git,
        "python": platform.python_version(),
        "pipeline": planned["pipeline"] | _versions(),
        "packages": _packages(),
    }
