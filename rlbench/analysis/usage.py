"""What a suite's cases used, from the facts that their workers reported."""

import os
import re
import sys

from packaging.utils import canonicalize_name

from rlbench.locations import RESULTS
from rlbench.model.codes import Fact
from rlbench.model.keys import key_of
from rlbench.model.manifest import CaseNotes, Environment, Header, MeasuredFile
from rlbench.model.observations import Facts
from rlbench.model.specs import CaseSpec
from rlbench.worker.places import is_library, is_within
from rlbench.worker.tracking.facts import library_versions, parts_of
from rlbench.workspace.project import project_around

_DECIDE_THE_WORK = (
    *(Fact.FILE, Fact.LARGE_FILE, Fact.INPUTS, Fact.PROJECT, Fact.PROGRAM),
    *(Fact.IMPORT, Fact.LIBRARY, Fact.PYTHON, Fact.VARIABLE),
)
# A short secret could be guessed from its hash.
_HOLDS_SECRETS = re.compile(r"(^|/)(\.env[^/]*|[^/]*\.env|\.netrc)$|secret|credential|passw|token")


def digest_of(facts: Facts) -> str:
    """Hash the facts that decide a run's work, so that runs which did the same have one hash."""
    return key_of({k: value for k, value in facts.items() if parts_of(k)[0] in _DECIDE_THE_WORK})


class Usage:
    """Gathers the project's files and the Pythons, case by case."""

    def __init__(self, header: Header) -> None:
        self._header, self._project = header, project_around(os.getcwd())
        self._digests: dict[str, str] = {}  # by a fact's key
        self.environments: list[Environment] = []

    def add(self, notes: CaseNotes, spec: CaseSpec, facts: Facts) -> None:
        """Note the files and the Python that one measured case used."""
        for key, value in facts.items():
            if key.startswith(f"{Fact.FILE}:") and re.fullmatch("[0-9a-f]{64}", value or ""):
                self._digests[key] = str(value)
        # An editable install names its place. No index has such a library.
        installed = library_versions({k: v for k, v in facts.items() if v and " at " not in v})
        if notes.python and self._ran_apart(notes, spec, facts, installed):
            self._add_environment(notes.python, installed, notes.benchmark)

    def _ran_apart(
        self, notes: CaseNotes, spec: CaseSpec, facts: Facts, installed: dict[str, str]
    ) -> bool:
        ours = self._header.packages or {}
        return (
            spec.python not in (None, sys.executable)
            or notes.python != self._header.python
            or any(key.startswith(f"{Fact.LIBRARY}:") and facts[key] for key in facts)
            or any(ours.get(canonicalize_name(name), v) != v for name, v in installed.items())
        )

    def _add_environment(self, python: str, libraries: dict[str, str], benchmark: str) -> None:
        """Note a Python environment. Cases share one unless their versions conflict."""
        for each in self.environments:
            if each.python == python and each.libraries | libraries == libraries | each.libraries:
                break
        else:
            self.environments.append(each := Environment(python, {}, []))
        each.libraries.update(libraries)
        if benchmark not in each.benchmarks:
            each.benchmarks.append(benchmark)

    @property
    def files(self) -> list[MeasuredFile]:
        """List the work tree's files that were used. A revision's are in its commit."""
        found, results = [], os.path.realpath(RESULTS)
        for key, sha256 in sorted(self._digests.items()):
            path = os.path.abspath(name := parts_of(key)[1])
            is_theirs = is_within(path, self._project) and not is_within(path, results)
            is_secret = _HOLDS_SECRETS.search(name.lower()) and not name.endswith(".py")
            if is_theirs and not (name.startswith("<") or is_library(path) or is_secret):
                found.append(MeasuredFile(os.path.relpath(path), sha256))
        return found
