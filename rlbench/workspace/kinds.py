"""Which kinds of workspace this machine can give, and which one the user asks for."""

import json
import os
import subprocess
import sys
import tempfile
from functools import cache
from importlib import metadata

from rlbench.errors import UsageError
from rlbench.locations import LAUNCHER, WORKSPACE_VARIABLE
from rlbench.model.specs import CaseSpec
from rlbench.worker.places import is_within
from rlbench.workspace.layout import Kind
from rlbench.workspace.survey import has_a_mount_inside

_OUR_WORKLOADS = "rlbench.workloads."


def kind_asked_for() -> Kind | None:
    """Return the kind that the user has named, or None to leave the choice to rlbench."""
    name = os.environ.get(WORKSPACE_VARIABLE, "").strip().lower()
    if name and name not in (kind.value for kind in Kind):
        raise UsageError(f"{WORKSPACE_VARIABLE} must be overlay, copy or plain, not {name!r}")
    return Kind(name) if name else None


def needs_a_workspace(spec: CaseSpec) -> bool:
    """Every case needs one, but a built-in workload that is given none of the user's code."""
    if spec.copy or not spec.target.startswith(_OUR_WORKLOADS):
        return True
    names_a_module = any(":" in value for value in spec.args.values() if isinstance(value, str))
    backend = spec.args.get("backend")
    return names_a_module or (isinstance(backend, str) and backend in _backends_of_others())


@cache
def _backends_of_others() -> set[str]:
    plugins = metadata.entry_points(group="rlbench.backends")
    return {plugin.name for plugin in plugins if not plugin.value.startswith(_OUR_WORKLOADS)}


@cache
def _problems(folders: tuple[str, ...]) -> dict[str, str]:
    with tempfile.TemporaryDirectory(prefix="rlbench-") as scratch:
        python = [sys.executable, "-I", "-S", str(LAUNCHER), "rlbench.workspace.trial"]
        trial = subprocess.run([*python, os.path.realpath(scratch), *folders], capture_output=True)
    if trial.returncode:  # a container's filter may kill a process that tries
        return dict.fromkeys(("overlay", "guard"), f"a trial ended with status {trial.returncode}")
    return json.loads(trial.stdout)


def why_not_covered(folders: list[str]) -> str | None:
    """What keeps an overlay off these folders. None if nothing does."""
    scratch = os.path.realpath(tempfile.gettempdir())
    for folder in folders:
        if is_within(scratch, folder):
            return f"{folder} holds the temporary folder"
        if has_a_mount_inside(folder):
            return f"{folder} has a mount inside it"
    return _problems(tuple(folders)).get("overlay")


def require_a_guard() -> None:
    """Raises a UsageError where the user's code could not be kept from the user's files."""
    if kind_asked_for() is not Kind.PLAIN and (problem := _problems(()).get("guard")):
        raise UsageError(
            f"this system cannot keep a workload from changing your files, as Landlock does on "
            f"Linux 5.13 and later ({problem}). Nothing was run. Set {WORKSPACE_VARIABLE}=plain "
            "to run in a copy with no guard, where an absolute path or a link can reach your files"
        )


def refuse_overlay(problem: str) -> UsageError:
    """The error for a user who asks for an overlay where there can be none."""
    return UsageError(f"{WORKSPACE_VARIABLE}=overlay does not work here ({problem}); use copy")
