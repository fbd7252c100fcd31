"""Tables and reports are built aside, in numbered folders, and only then put in place.

Snakemake deletes a job's outputs before it starts. Were they the files in results/<name>/, an
interrupted run would lose the last report.
"""

import contextlib
import platform
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from importlib import metadata
from pathlib import Path

from rlbench import __version__
from rlbench.config.ratios import resolved_ratios
from rlbench.locations import PACKAGE, RENDERINGS, RESULTS, TEMPLATES
from rlbench.plan.planner import Plan
from rlbench.records import (
    Record,
    key_of,
    next_folder,
    numbered_folders,
    tree_digest,
    try_record,
    write_atomically,
)
from rlbench.worker.facts import file_digest

_LIBRARIES = ("snakemake", "numpy", "scipy", "pyarrow", "matplotlib", "jinja2", "pydantic")


@dataclass(frozen=True)
class Rendering:
    folder: Path

    @property
    def order(self) -> Path:
        return self.folder / "order.json"

    @property
    def tables(self) -> Path:
        return self.folder / "tables.json"

    @property
    def report(self) -> Path:
        return self.folder / "report.json"

    @property
    def destination(self) -> Path:
        return RESULTS / self.folder.parent.name

    def install(self, files: Mapping[str, bytes]) -> None:
        # The report last: it never points at a figure that is not there yet.
        for name in sorted(files, key=lambda name: name == "report.md"):
            write_atomically(self.destination / name, files[name])
        for older in numbered_folders(self.folder.parent):
            if older != self.folder:
                for name in (try_record(Rendering(older).report) or {}).get("files", {}):
                    if name not in files:
                        (self.destination / name).unlink(missing_ok=True)
                shutil.rmtree(older, ignore_errors=True)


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
    for benchmark, given in zip(resolved["benchmarks"], config.benchmarks, strict=True):
        benchmark["timing"] = resolved["timing"] | given.timing.model_dump(exclude_unset=True)
        unused = () if given.compare else ("threshold", "margin")
        for key in [key for key, value in benchmark.items() if value is None or key in unused]:
            del benchmark[key]
    versions = {"rlbench": __version__}
    for name in _LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return {
        "name": config.name,
        "title": config.title or config.name,
        "command": command,
        "git": _git_state(),
        "python": platform.python_version(),
        "pipeline": versions,
        "config": resolved,
        "ratios": list(resolved_ratios(plan.suite)),
    }


def rendering_order(plan: Plan, command: str) -> Record:
    header = manifest_header(plan, command)
    attempts = {key: str(progress.attempt.folder) for key, progress in plan.progress.items()}
    code = tree_digest([PACKAGE / "report", PACKAGE / "tables", PACKAGE / "pipeline", TEMPLATES])
    entries = plan.suite.entries
    return {
        "identity": key_of([header, attempts, code, [c.id for e in entries for c in e.cases]]),
        "header": header,
        "attempts": attempts,
    }


def with_entries(order: Record, plan: Plan) -> Record:
    return {**order, "entries": [asdict(entry) for entry in plan.suite.entries]}


def choose_rendering(plan: Plan, order: Record, again: bool) -> tuple[Rendering, bool]:
    """The rendering to ask for, and whether it is already there."""
    parent = RENDERINGS / plan.suite.config.name
    measured = {key: progress.measured for key, progress in plan.progress.items()}
    for rendering in map(Rendering, numbered_folders(parent)[:1]):
        done = None if again or plan.orders else try_record(rendering.report)
        if (
            done is not None
            and (done["identity"], done["measured"]) == (order["identity"], measured)
            and all(
                file_digest(rendering.destination / n) == sha for n, sha in done["files"].items()
            )
        ):
            return rendering, True
    return Rendering(next_folder(parent)), False
