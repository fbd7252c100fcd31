"""Why something is measured again. terminal/changes.txt.j2 puts it into words."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, fields
from pathlib import Path

from rlbench.model.codes import Code, Fact
from rlbench.model.folders import Rendering
from rlbench.model.manifest import SuiteInstructions
from rlbench.model.specs import CaseSpec, Experiment
from rlbench.store.files import numbered_folders
from rlbench.store.records import try_record
from rlbench.worker.tracking.facts import parts_of


class Circumstance(Code):
    """What can change besides a fact."""

    CODE = "code"
    MACHINE = "machine"
    SETTINGS = "settings"
    SEED_LIMIT = "seed-limit"
    FAILURE = "failure"
    LOAD = "load"
    CONFIG = "config"
    REVISION = "revision"
    BUILD = "build"


@dataclass(frozen=True, order=True)
class Invalidation:
    """One reason to measure again."""

    kind: Fact | Circumstance
    subject: str = ""


def change_of(key: str, spec: CaseSpec) -> Invalidation:
    """Describe a fact that has changed. A path in a copy is named as the user knows it."""
    kind, subject = parts_of(key)
    if spec.copy and subject.startswith(spec.copy.folder):
        subject = os.path.normpath(spec.copy.origin + subject.removeprefix(spec.copy.folder))
    return Invalidation(kind, subject)


def last_experiments(renderings: Path) -> dict[str, Experiment]:
    """Return each combination's experiment in the last run among a suite's renderings."""
    folders = map(Rendering, numbered_folders(renderings))
    found = (try_record(folder.instructions, SuiteInstructions) for folder in folders)
    last = next(filter(None, found), None)
    return {each.id: each.experiment for each in last.combinations} if last else {}


def changes_between(old: Experiment, new: Experiment) -> Iterator[Invalidation]:
    """The keys of the config in which two experiments differ."""
    if old.are_peers != new.are_peers or (new.are_peers and len(old.arms) != len(new.arms)):
        yield Invalidation(Circumstance.CONFIG, "paired")
        return
    for name in _differing(old, new):
        if name == "timing":
            yield from (
                Invalidation(Circumstance.CONFIG, f"timing.{key}")
                for key in _differing(old.timing, new.timing)
            )
        elif name == "criteria":
            yield from (
                Invalidation(Circumstance.CONFIG, key)
                for key in _differing(old.criteria, new.criteria)
            )
        elif name != "arms":
            yield Invalidation(Circumstance.MACHINE)
        elif len(old.arms) != len(new.arms):
            yield Invalidation(Circumstance.CONFIG, "compare")
        else:
            yield from (
                change for pair in zip(old.arms, new.arms, strict=True) for change in _of_arm(*pair)
            )


def _differing(old: object, new: object) -> list[str]:
    names = (field.name for field in fields(old))  # type: ignore[arg-type]
    return [name for name in names if getattr(old, name) != getattr(new, name)]


def _of_arm(old: CaseSpec, new: CaseSpec) -> list[Invalidation]:
    names = _differing(old, new)
    if "revision" in names:
        return [Invalidation(Circumstance.REVISION)]
    keys = [name for name in names if name not in ("copy", "needs", "assignments")]
    if names and not keys:
        return [Invalidation(Circumstance.BUILD)]
    return [Invalidation(Circumstance.CONFIG, key.replace("tools", "python")) for key in keys]
