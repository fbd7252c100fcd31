"""Turns `revision`, `build` and `python` into folders that are named by their content."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from rlbench.config.expand import Suite
from rlbench.locations import RESULTS
from rlbench.measure.artifacts import last_made
from rlbench.model.folders import Artifact, ArtifactAttempt
from rlbench.model.keys import key_of
from rlbench.model.records import Build, Recipe, SourceRecipe
from rlbench.model.specs import CaseSpec, Combination, ProjectCopy
from rlbench.store.files import next_folder
from rlbench.worker.facts import file_digest

_DOCUMENTS = (".md", ".rst")  # copied for a build, but editing one builds nothing again
_INCLUDE = re.compile(r"^\s*(?:-r|-c|--requirement|--constraint)[\s=]*(\S.*?)\s*$", re.MULTILINE)
_PROBE = """
import sys
if sys.version_info < (3, 10):
    sys.exit("it is Python %d.%d, and 3.10 is the oldest" % sys.version_info[:2])
import importlib.util
if not importlib.util.find_spec("numpy"):
    sys.exit("it has no NumPy, which a worker needs")
print(sys.version)
"""


class _Refusal(Exception):
    """Its arguments are the config key at fault, and why."""


def _git(folder: str, *arguments: str) -> str | None:
    try:
        done = subprocess.run(["git", "-C", folder, *arguments], capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return os.fsdecode(done.stdout).rstrip("\n")


def _files_in(folder: str) -> Iterator[Path]:
    """What a fresh clone would hold, with the user's uncommitted work."""
    listing = _git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    if listing:
        yield from (Path(folder, name) for name in listing.split("\0") if name)
        return
    for parent, folders, names in os.walk(folder):
        folders[:] = [
            name
            for name in folders
            if not (name.startswith(".") or Path(parent, name, "pyvenv.cfg").exists())
        ]
        yield from (Path(parent, name) for name in names)


def _requirement_digests(file: Path, seen: set[Path]) -> list[str | None]:
    seen.add(file)
    text = file.read_text(errors="replace") if file.is_file() else ""
    inner = [(file.parent / name).resolve() for name in _INCLUDE.findall(text)]
    nested = (_requirement_digests(path, seen) for path in inner if path not in seen)
    return [file_digest(file), *(digest for digests in nested for digest in digests)]


class Artifacts:
    def __init__(self, suite: Suite, folder: Path, python: str | None = None) -> None:
        """`python` is for the cases that name none, if it is not this interpreter."""
        self._suite, self._folder, self._python = suite, folder, python
        self._recipes: dict[str, Recipe] = {}
        self._tries: dict[str, ArtifactAttempt | None] = {}
        self._interpreter, self._tree = cache(self._find_interpreter), cache(self._find_tree)
        self._contents = cache(self._read_contents)
        self.to_make: dict[ArtifactAttempt, Recipe] = {}  # each after those that it needs

    @property
    def folders(self) -> list[str]:
        return list(self._recipes)

    def resolved_suite(self) -> Suite:
        resolved = tuple(map(self._resolved, self._suite.combinations))
        return replace(self._suite, combinations=resolved)

    def _resolved(self, combination: Combination) -> Combination:
        arms = list(combination.experiment.arms)
        for case in combination.cases:
            spec = arms[case.index]
            try:
                if spec.python:
                    python, needs = self._interpreter(spec.python)
                    spec = replace(spec, python=python, needs=needs)
                elif self._python:
                    spec = replace(spec, python=self._python)
                arms[case.index] = self._with_copy(spec)
            except _Refusal as refusal:
                raise self._suite.error(case, *refusal.args) from None
        if tuple(arms) == combination.experiment.arms:
            return combination
        experiment = replace(combination.experiment, arms=tuple(arms))
        return replace(combination, experiment=experiment)

    def in_work_tree(self, spec: CaseSpec) -> CaseSpec:
        """Where a workload is described and its corpus is made, whatever its revision."""
        if spec.revision is None:
            return spec
        return self._with_copy(replace(spec, revision=None, copy=None, needs=spec.needs[:-1]))

    def _note(self, kind: str, recipe: Recipe, identity: object) -> Artifact:
        artifact = Artifact(self._folder / f"{kind}-{key_of(identity)}")
        self._recipes[str(artifact.folder)] = recipe
        return artifact

    def _find_interpreter(self, python: str) -> tuple[str, list[str]]:
        if python.endswith((".txt", ".yaml", ".yml")):
            if not Path(python).is_file():
                raise _Refusal("python", f"there is no file {python!r}")
            identity = [_requirement_digests(Path(python).resolve(), set()), sys.version]
            artifact = self._note("python", Recipe(requirements=python), identity)
            return str(artifact.product / "bin" / "python"), [str(artifact.folder)]
        found = shutil.which(os.path.expanduser(python))
        if found is None:
            raise _Refusal("python", f"{python!r} is no interpreter, .txt file or .yaml file")
        try:
            probe = subprocess.run(
                [found, "-c", _PROBE], stdin=subprocess.DEVNULL, capture_output=True, timeout=60
            )
            cause = probe.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            if probe.returncode == 0 and probe.stdout:
                return found, []
        except (OSError, subprocess.TimeoutExpired) as error:
            cause = str(error)
        raise _Refusal("python", f"{python} cannot run a worker: {cause or 'it is not Python'}")

    def _find_tree(self, folder: str, revision: str) -> tuple[str, str]:
        """The repository's root, and the id of the revision's content."""
        root = _git(folder, "rev-parse", "--show-toplevel")
        if root is None:
            raise _Refusal("revision", f"{Path(folder).resolve()} is not in a git repository")
        tree = _git(folder, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{tree}}")
        if tree is None:
            raise _Refusal("revision", f"git knows no revision {revision!r}; fetch it first")
        return os.path.relpath(root), tree

    def _read_contents(self, origin: str, folders: tuple[str, ...]) -> dict[str, str | None]:
        configs = {file.resolve() for file in self._suite.source.files}
        contents = {}
        for path in (path for folder in folders for path in _files_in(folder)):
            is_ours = path.resolve().is_relative_to(RESULTS.resolve())
            if path.is_file() and not (is_ours or {".snakemake", "__pycache__"} & set(path.parts)):
                counts = path.suffix not in _DOCUMENTS and path.resolve() not in configs
                contents[os.path.relpath(path, origin)] = file_digest(path) if counts else None
        return contents

    def _with_copy(self, spec: CaseSpec) -> CaseSpec:
        if spec.revision is None and spec.build is None:
            return spec
        tree, files = None, {}
        if spec.revision is not None:
            origin, tree = self._tree(spec.source[0], spec.revision)
        else:
            origin = os.path.relpath(os.path.commonpath(list(map(os.path.abspath, spec.source))))
            files = self._contents(origin, tuple(spec.source))
        build, needs = None, []
        if spec.build:
            cwd = os.path.relpath(spec.source[0], origin)
            build, needs = Build(spec.build, cwd, spec.python, spec.environ), spec.needs
        source = SourceRecipe(origin, tree, files, build)
        counted = replace(source, files={name: sha for name, sha in files.items() if sha})
        identity = [counted, needs, build and sys.version]
        artifact = self._note("source", Recipe(source, needs=needs), identity)
        copy = ProjectCopy(origin, str(artifact.product))
        return replace(spec, revision=tree, copy=copy, needs=[*spec.needs, str(artifact.folder)])

    def require(self, needs: Iterable[str]) -> None:
        """Plan to make those that are missing, failed or damaged."""
        for folder in needs:
            if folder not in self._tries:
                self._tries[folder] = None
                if not _is_whole(Artifact(Path(folder))):
                    self.require(self._recipes[folder].needs)
                    self._tries[folder] = attempt = ArtifactAttempt(next_folder(Path(folder)))
                    self.to_make[attempt] = self._recipes[folder]

    def missing(self, needs: Iterable[str]) -> list[Path]:
        """The records that have to be made first."""
        return [attempt.record for folder in needs if (attempt := self._tries[folder])]


def _is_whole(artifact: Artifact) -> bool:
    made = last_made(artifact.folder)
    if made is None or made.fault:
        return False
    return all(file_digest(artifact.product / name) == sha for name, sha in made.files.items())
