"""Tables and reports are built aside, in numbered folders, and only then put in place.

Snakemake deletes a job's outputs before it starts. Were they the files in results/<name>/, an
interrupted run would lose the last report.
"""

import shutil
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from rlbench.locations import PACKAGE, RENDERINGS, RESULTS, TEMPLATES
from rlbench.pipeline.provenance import manifest_header
from rlbench.plan.planner import Plan
from rlbench.records import (
    Record,
    key_of,
    next_folder,
    numbered_folders,
    tree_digest,
    try_record,
    write_together,
)
from rlbench.worker.facts import file_digest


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
        names = sorted(files, key=lambda name: name == "report.md")
        write_together({self.destination / name: files[name] for name in names})
        for older in numbered_folders(self.folder.parent):
            if older != self.folder:
                for name in (try_record(Rendering(older).report) or {}).get("files", {}):
                    if name not in files:
                        (self.destination / name).unlink(missing_ok=True)
                shutil.rmtree(older, ignore_errors=True)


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
