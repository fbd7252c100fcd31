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
from rlbench.workspace.paths import SHARED_MEMORY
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
def _problems(folders: tuple[str, ...]) -> dict[str, str | None]:
    with tempfile.TemporaryDirectory(prefix="rlbench-") as scratch:
        python = [sys.executable, "-I", "-S", str(LAUNCHER), "rlbench.workspace.trial"]
        command = [*python, os.path.realpath(scratch), *folders]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def _kernels_problems() -> dict[str, str | None]:
    return _problems((SHARED_MEMORY,))  # nearly every layout asks about that folder anyway


def why_not_covered(folders: list[str]) -> str | None:
    """What keeps an overlay off these folders of a project. None if nothing does."""
    scratch = os.path.realpath(tempfile.gettempdir())
    for folder in folders:
        if is_within(scratch, folder):
            return f"{folder} holds the temporary folder"
        if has_a_mount_inside(folder):
            return f"{folder} has a mount inside it"
    return _problems(tuple(folders))["overlay"]


def takes_an_overlay(folder: str) -> bool:
    """Whether a folder beyond the project can have one. It may hold the temporary folder."""
    return not (has_a_mount_inside(folder) or _problems((folder,))["overlay"])


def reports_calls() -> bool:
    """Whether the kernel lets a supervisor judge a workload's calls before they are made."""
    return not _kernels_problems()["reports"]


def guards_by_mounts() -> bool:
    """Whether read-only mounts work here, and Landlock is missing or has only its first version."""
    return not _kernels_problems().get("mounts", "they are not needed")


def require_a_guard() -> None:
    """Raises a UsageError where the user's code could not be kept from the user's files."""
    if kind_asked_for() is Kind.PLAIN:
        return
    problems = _kernels_problems()
    if problems["landlock"] and problems["mounts"]:
        raise UsageError(
            f"this kernel ({os.uname().release}) cannot keep a workload from changing your files: "
            f"it has no Landlock ({problems['landlock']}), and grants no user and mount namespace "
            f"({problems['mounts']}). Either would do. Nothing was run. Set "
            f"{WORKSPACE_VARIABLE}=plain to run in a copy with no guard, where an absolute path or "
            "a link can reach your files"
        )


def refuse_overlay(problem: str) -> UsageError:
    """The error for a user who asks for an overlay where there can be none."""
    return UsageError(f"{WORKSPACE_VARIABLE}=overlay does not work here ({problem}); use copy")
