"""Turns `revision`, `build` and `python` into folders that are named by their content."""

import itertools
import os
import re
import shutil
import sys
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path

from rlbench.config.expand import Suite
from rlbench.locations import RESULTS
from rlbench.measure.environment import with_the_shells_limits
from rlbench.measure.runner import runner_of
from rlbench.model.folders import Artifact, ArtifactAttempt
from rlbench.model.keys import canonical, key_of
from rlbench.model.records import Build, GitTree, MadeArtifact, Recipe, SourceRecipe
from rlbench.model.specs import Case, CaseSpec, Combination, ProjectCopy
from rlbench.plan.likely_unused import is_likely_unused
from rlbench.plan.pins import Pins, disputed, pins_of
from rlbench.plan.pythons import PythonChoice, why_no_worker
from rlbench.store.files import next_folder
from rlbench.worker.files import file_digest
from rlbench.workspace.project import project_around
from rlbench.workspace.sources.builds import would_repeat
from rlbench.workspace.sources.contents import Contents
from rlbench.workspace.sources.git import ProjectFiles, Revision, RevisionError, find_revision
from rlbench.workspace.sources.mirroring import mirror
from rlbench.workspace.sources.reuse import last_made

_COPY_VERSION = 2  # part of a copy's name, so that one that was laid out otherwise is not used
_INCLUDE = re.compile(r"^\s*(?:-r|-c|--requirement|--constraint)[\s=]*(\S.*?)\s*$", re.MULTILINE)


class _Refusal(Exception):
    """Its arguments are the config key at fault, and why."""


def _requirement_texts(files: ProjectFiles, path: str, seen: set[str]) -> list[str | None]:
    """Return the text of a requirements file, and of those that it includes."""
    seen.add(path)
    text = files.text(path)
    inner = [os.path.join(os.path.dirname(path), name) for name in _INCLUDE.findall(text or "")]
    nested = (
        _requirement_texts(files, p, seen) for p in map(os.path.normpath, inner) if p not in seen
    )
    return [text, *(each for texts in nested for each in texts)]


class Artifacts:
    """The checkouts, builds and Pythons that a suite needs."""

    def __init__(self, suite: Suite, folder: Path, python: str | None = None) -> None:
        """`python` is for the cases that name none, if it is not this interpreter."""
        self._suite, self._folder, self._python = suite, folder, python
        self._recipes: dict[str, Recipe] = {}
        self._tries: dict[str, ArtifactAttempt | None] = {}
        self._copies: dict[str, tuple[SourceRecipe, Artifact]] = {}
        self._interpreter = cache(self._find_interpreter)
        self._revision = cache(self._find_revision)
        self._pins, self._root = cache(pins_of), cache(project_around)
        self.pythons, self._why_no_worker = PythonChoice(), cache(why_no_worker)
        self.to_make: dict[ArtifactAttempt, Recipe] = {}  # each after those that it needs

    @property
    def folders(self) -> list[str]:
        """The artifacts that the suite needs."""
        return list(self._recipes)

    def resolved_suite(self) -> Suite:
        """The suite with its cases pointed at their artifacts."""
        combinations = self._suite.combinations
        # Cases under `paired` each hold one arm of the experiment that they share.
        arms = {
            (each.experiment.key, case.index): self._resolved(
                case, each.experiment.arms[case.index]
            )
            for each in combinations
            for case in each.cases
        }

        def resolved(combination: Combination) -> Combination:
            old = combination.experiment
            new = tuple(arms[old.key, index] for index in range(len(old.arms)))
            if new == old.arms:
                return combination
            cases = tuple(self._with_commit(c, old.arms[c.index]) for c in combination.cases)
            if combination.is_comparison and len({arm.revision for arm in new}) > 1:
                pins = disputed(list(map(self._pins_of, old.arms)))
                cases = tuple(replace(case, pins=pins[case.index] or None) for case in cases)
            experiment = replace(old, arms=new)
            if is_likely_unused(experiment, str(RESULTS)):
                experiment = replace(experiment, looks_first=True)
            return replace(combination, experiment=experiment, cases=cases)

        return replace(self._suite, combinations=tuple(map(resolved, combinations)))

    def _resolved(self, case: Case, spec: CaseSpec) -> CaseSpec:
        try:
            if spec.python:
                python, needs = self._interpreter(spec.python, spec.source[0], spec.revision)
                spec = replace(spec, python=python, needs=needs)
            if not runner_of(spec).holds_the_workload:  # so its worker needs only our own Python
                own = spec.python or self._python or self.pythons.for_a_command()
                spec = replace(spec, python=self._python, tools=own and os.path.dirname(own))
            elif spec.python and not spec.needs and (problem := self._why_no_worker(spec.python)):
                raise _Refusal("python", f"{spec.python} cannot run a worker: {problem}")
            else:
                spec = replace(
                    spec, python=spec.python or self._python or self.pythons.for_a_worker(spec)
                )
            return with_the_shells_limits(self._with_copy(spec))
        except _Refusal as refusal:
            raise self._suite.error(case, *refusal.args) from None

    def _files(self, folder: str, revision: str | None) -> ProjectFiles:
        found = None if revision is None else self._revision(folder, revision)
        return ProjectFiles(found.root, found.trees[0]) if found else ProjectFiles()

    def _pins_of(self, spec: CaseSpec) -> Pins:
        folders = os.curdir, spec.source[0], self._root(os.path.realpath(spec.source[0]))
        return self._pins(self._files(spec.source[0], spec.revision), folders)

    def _with_commit(self, case: Case, spec: CaseSpec) -> Case:
        if spec.revision is None:
            return case
        return replace(case, commit=self._revision(spec.source[0], spec.revision).commit)

    def in_work_tree(self, spec: CaseSpec) -> CaseSpec:
        """Where a workload is described and its corpus is made, whatever its revision."""
        if spec.revision is None:
            return spec
        return self._with_copy(replace(spec, revision=None, copy=None, needs=spec.needs[:-1]))

    def _environment(self, file: str, folder: str, revision: str | None) -> Artifact:
        """Describe the environment to build, from the revision's own file if it has one."""
        texts = _requirement_texts(ProjectFiles(), file, set())
        own = _requirement_texts(self._files(folder, revision), file, set())
        recipe = Recipe(requirements=file)
        if own[0] is not None and own != texts:
            source, checkout = self._plan_copy(CaseSpec("", source=[folder], revision=revision))
            path = str(checkout.copy / os.path.relpath(file, source.origin))
            texts, recipe = own, Recipe(requirements=path, needs=[str(checkout.folder)])
        if texts[0] is None:
            raise _Refusal("python", f"there is no file {file!r}")
        artifact = Artifact(self._folder / f"python-{key_of([texts, sys.version])}")
        self._recipes.setdefault(str(artifact.folder), recipe)
        return artifact

    def _find_interpreter(
        self, python: str, folder: str, revision: str | None
    ) -> tuple[str, list[str]]:
        if python.endswith((".txt", ".yaml", ".yml")):
            artifact = self._environment(python, folder, revision)
            return str(artifact.product / "bin" / "python"), [str(artifact.folder)]
        found = shutil.which(os.path.expanduser(python))
        if found is None:
            raise _Refusal("python", f"{python!r} is no interpreter, .txt file or .yaml file")
        return found, []

    def _find_revision(self, folder: str, name: str) -> Revision:
        try:
            return find_revision(folder, name)
        except RevisionError as error:
            raise _Refusal("revision", str(error)) from None

    def _with_copy(self, spec: CaseSpec) -> CaseSpec:
        if spec.revision is None and spec.build is None:
            return spec
        identity = canonical([spec.revision, spec.source, spec.build and _build_inputs(spec)])
        if identity not in self._copies:
            self._copies[identity] = self._plan_copy(spec)
        source, artifact = self._copies[identity]
        is_elsewhere = not runner_of(spec).holds_the_workload
        return replace(
            spec,
            revision=source.trees[0].id if source.trees else None,
            copy=ProjectCopy(source.origin, str(artifact.copy), is_elsewhere or None),
            needs=[*spec.needs, str(artifact.folder)],
        )

    def _plan_copy(self, spec: CaseSpec) -> tuple[SourceRecipe, Artifact]:
        trees: list[GitTree] = []
        if spec.revision is not None:
            revision = self._revision(spec.source[0], spec.revision)
            contents, trees = Contents(revision.root), revision.trees
            contents.add_links(revision.links, for_a_build=spec.build is not None)
        else:
            common = os.path.commonpath(list(map(os.path.abspath, spec.source)))
            contents = Contents(os.path.relpath(common))
            for folder in spec.source:
                contents.add_folder(Path(folder), os.path.relpath(folder, common))
        build, cwd = None, os.path.relpath(spec.source[0], contents.origin)
        if spec.build:
            build = Build(spec.build, cwd, _python_of(spec), spec.environ, spec.writable)
        source = SourceRecipe(contents.origin, trees, contents.files, contents.links, build)
        needs = spec.needs if build else []
        shape = [
            _COPY_VERSION,
            source.origin,
            [(tree.path, tree.id) for tree in trees],
            source.links,
        ]
        family = f"source-{key_of([build, needs, build and sys.version], 8)}-{key_of(shape, 12)}"
        artifact = self._up_to_date(family, source) or self._unused(family, source)
        self._recipes[str(artifact.folder)] = Recipe(source, needs=needs)
        return source, artifact

    def _up_to_date(self, family: str, source: SourceRecipe) -> Artifact | None:
        """A copy whose build still holds, with the work tree's other changes brought over."""
        for artifact in map(Artifact, sorted(self._folder.glob(f"{family}-*"))):
            made = last_made(artifact.folder)
            if (
                made
                and not made.fault
                and artifact.copy.is_dir()
                and _holds(made, source, artifact)
            ):
                mirror(source, artifact, made.trace.outputs if made.trace else ())
                return artifact
        return None

    def _unused(self, family: str, source: SourceRecipe) -> Artifact:
        """Results are filed under a copy's name, so one name never stands for two builds."""
        for count in itertools.count():
            artifact = Artifact(self._folder / f"{family}-{key_of([source.files, count], 8)}")
            made = last_made(artifact.folder)
            if made is None or made.fault or _holds(made, source, artifact):
                break
        return artifact

    def require(self, needs: Iterable[str]) -> None:
        """Plan to make each of these artifacts that is missing, failed or damaged."""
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


def _python_of(spec: CaseSpec) -> str | None:
    return os.path.join(spec.tools, "python") if spec.tools else spec.python


def _build_inputs(spec: CaseSpec) -> object:
    return [spec.build, _python_of(spec), spec.environ, spec.needs, spec.writable]


def _holds(made: MadeArtifact, source: SourceRecipe, artifact: Artifact) -> bool:
    if not (made.trace and source.build):
        return True
    # What came from git is as it was, since the copy's name says so.
    names = set(made.trace.present) - set(made.from_work_tree)
    from_git = {name: made.trace.read.get(name) for name in names}
    return would_repeat(made.trace, from_git | source.files, source.build.command, artifact.copy)


def _is_whole(artifact: Artifact) -> bool:
    made = last_made(artifact.folder)
    if made is None or made.fault:
        return False
    return all(file_digest(artifact.product / name) == sha for name, sha in made.files.items())
