"""Which Python a case runs in when it names none. rlbench may be installed apart from it."""

import os
import subprocess
import sys
from collections.abc import Iterator
from functools import cache

from rlbench.errors import UsageError
from rlbench.model.specs import CaseSpec
from rlbench.workspace.project import project_around

_MARKS_OF_AN_ISOLATED_INSTALL = ("uv-receipt.toml", "pipx_metadata.json")
_OUR_STUDIES = tuple(f"rlbench.workloads.{name}" for name in ("studies.", "known.", "planted:"))
_TRIAL = """
import sys
if sys.version_info < (3, 10):
    sys.exit("it is Python %d.%d, and 3.10 is the oldest" % sys.version_info[:2])
import importlib.util
if not importlib.util.find_spec("numpy"):
    sys.exit("it has no NumPy, which a worker needs")
print(sys.version)
"""


def why_no_worker(python: str) -> str | None:
    """What keeps this interpreter from running a worker. None if nothing does."""
    try:
        trial = subprocess.run(
            [python, "-c", _TRIAL], stdin=subprocess.DEVNULL, capture_output=True, timeout=60
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    if trial.returncode == 0 and trial.stdout:
        return None
    return trial.stderr.decode(errors="replace").strip().rpartition("\n")[2] or "it is not Python"


def _environments() -> Iterator[str]:
    yield os.environ.get("VIRTUAL_ENV", "")
    if os.environ.get("CONDA_DEFAULT_ENV") != "base":
        yield os.environ.get("CONDA_PREFIX", "")
    yield ".venv"
    yield os.path.relpath(os.path.join(project_around(os.getcwd()), ".venv"))


def projects_python() -> str | None:
    """That of the active environment, or else of the project's `.venv`."""
    pythons = (os.path.join(folder, "bin", "python") for folder in filter(None, _environments()))
    return next(filter(os.path.exists, pythons), None)


def _is_our_own(python: str) -> bool:
    return os.path.samefile(os.path.dirname(os.path.dirname(python)), sys.prefix)


class PythonChoice:
    """Looks for the project's Python once for a whole suite."""

    def __init__(self) -> None:
        self._projects, self._why_no_worker = cache(projects_python), cache(why_no_worker)
        self.note: str | None = None  # says which was chosen, if it is not simply our own

    def for_a_command(self) -> str | None:
        """The one to put first on its PATH, if any. Our own may not be there either."""
        if (python := self._projects()) and not _is_our_own(python):
            self.note = self.note or f"Using the project's Python, {python}."
        return python

    def for_a_worker(self, spec: CaseSpec) -> str | None:
        """Choose a worker's Python. None is rlbench's own, which the built-in studies need."""
        python = self._projects()
        if spec.target.startswith(_OUR_STUDIES) or not python or _is_our_own(python):
            return None
        if (problem := self._why_no_worker(python)) is None:
            self.note = f"Using the project's Python, {python}."
            return python
        if any(os.path.exists(f"{sys.prefix}/{name}") for name in _MARKS_OF_AN_ISOLATED_INSTALL):
            raise UsageError(
                f"the project's Python, {python}, cannot run a worker: {problem}. "
                "Mend it, or name another in `python`"
            )
        self.note = f"Using rlbench's own Python, since {python} cannot run a worker: {problem}."
        return None
