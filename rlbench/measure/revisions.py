"""In which files two arms differ, where those are revisions of one project."""

import filecmp
import functools
import os
from dataclasses import replace
from pathlib import Path

from rlbench.locations import RESULTS
from rlbench.model.specs import CaseSpec
from rlbench.workspace.project import project_files


def apart_from_its_files(spec: CaseSpec) -> CaseSpec:
    """Return what an arm is besides its revision."""
    needs = spec.needs[:-1] if spec.copy else spec.needs
    return replace(spec, revision=None, copy=None, needs=needs)


class ChangedFiles:
    """Paths are relative to the project's root, which is `origin` in the work tree."""

    def __init__(self, old: CaseSpec, new: CaseSpec) -> None:
        self._arms = old, new
        copy = old.copy or new.copy
        self.origin = Path(copy.origin if copy else os.curdir).absolute()
        self.roots = [Path(e.copy.folder).absolute() if e.copy else self.origin for e in self._arms]

    def all_in(self, side: int) -> set[str]:
        """List the files of the baseline, which is side 0, or of the candidate."""
        spec, root = self._arms[side], self.roots[side]
        if spec.copy:
            found = (Path(parent, name) for parent, _, names in os.walk(root) for name in names)
        else:
            found = (e for e in project_files(root) if not e.is_relative_to(RESULTS.absolute()))
        names = (each.relative_to(root) for each in found)
        return {str(e) for e in names if {".git", ".snakemake", "__pycache__"}.isdisjoint(e.parts)}

    @functools.cached_property
    def names(self) -> list[str]:
        """List the files that differ, or that only one arm has."""
        old, new = self._arms
        if old.revision == new.revision:
            return []
        names = self.all_in(0) | self.all_in(1)
        return sorted(name for name in names if not _are_equal(*self.versions(name)))

    def versions(self, name: str) -> tuple[Path, Path]:
        """Return where the baseline and the candidate have a file."""
        return self.roots[0] / name, self.roots[1] / name


def _are_equal(old: Path, new: Path) -> bool:
    if old.is_symlink() and new.is_symlink():
        return old.readlink() == new.readlink()
    if not (old.is_file() and new.is_file()):
        return not (os.path.lexists(old) or os.path.lexists(new))
    return os.access(old, os.X_OK) == os.access(new, os.X_OK) and filecmp.cmp(old, new, False)
