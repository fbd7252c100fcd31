"""Whether a suite's last report still holds, and if not, where the next one is built."""

from dataclasses import dataclass

from rlbench.locations import PACKAGE, TEMPLATES
from rlbench.model.folders import Rendering
from rlbench.model.keys import key_of
from rlbench.model.manifest import SuiteInstructions
from rlbench.model.records import Reported
from rlbench.plan.planner import Plan
from rlbench.plan.provenance import planned_header
from rlbench.store.files import next_folder, numbered_folders, tree_digest
from rlbench.store.records import try_record
from rlbench.worker.files import file_digest

_REPORTING_CODE = (
    "analysis",
    "model",
    "publishing",
    "report",
    "stages",
    "store",
    "plan/provenance.py",
)


@dataclass(frozen=True)
class PlannedRendering:
    rendering: Rendering
    instructions: SuiteInstructions | None  # None: it is already there


def plan_rendering(plan: Plan, command: str, again: bool) -> PlannedRendering:
    """The folder of the suite's report: the last one if it still holds, or a new one."""
    header, combinations = planned_header(plan.suite, command), plan.suite.combinations
    attempts = {key: str(progress.attempt.folder) for key, progress in plan.progress.items()}
    code = tree_digest([*(PACKAGE / part for part in _REPORTING_CODE), TEMPLATES])
    cases = [(case.id, case.commit, case.pins) for each in combinations for case in each.cases]
    identity = key_of([header, attempts, code, cases])
    parent = plan.renderings
    for last in map(Rendering, numbered_folders(parent)[:1]):
        if not (again or plan.unfinished) and _holds(last, identity, plan):
            return PlannedRendering(last, None)
    instructions = SuiteInstructions(identity, header, combinations, attempts)
    return PlannedRendering(Rendering(next_folder(parent)), instructions)


def _holds(rendering: Rendering, identity: str, plan: Plan) -> bool:
    done, destination = try_record(rendering.report, Reported), rendering.destination
    measured = {key: progress.measured for key, progress in plan.progress.items()}
    return (
        done is not None
        and (done.made_from.identity, done.made_from.measured) == (identity, measured)
        and all(file_digest(destination / name) == sha for name, sha in done.files.items())
    )
