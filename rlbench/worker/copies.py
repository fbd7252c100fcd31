"""How the paths of a work tree and of its copy, a revision or a build, correspond."""

from __future__ import annotations

import contextlib
import os

from rlbench.worker.places import PACKAGE, is_code, is_library, is_stdlib, is_within

LARGEST_COPIED_BYTES = 64 * 2**20  # into a command's view


class Copy:
    """The folder above a copy stands for the one above the work tree, so that `../data` works."""

    def __init__(self, origin: str, folder: str, ours: list[str]) -> None:
        """`ours` are folders of rlbench's own, which may lie in the work tree."""
        self.origin, self.folder = os.path.realpath(origin), os.path.realpath(folder)
        self._above = os.path.dirname(self.folder)
        self._not_the_project = [self._above, *map(os.path.realpath, [PACKAGE, *ours])]

    def in_work_tree(self, real: str) -> bool:
        """For a path whose links are resolved."""
        return is_within(real, self.origin) and not (
            any(is_within(real, folder) for folder in self._not_the_project)
            or is_stdlib(real)
            or is_library(real + os.sep)
            or self._is_in_an_environment(real)
        )

    def _is_in_an_environment(self, real: str) -> bool:
        while real != self.origin and not is_environment(real):
            real = os.path.dirname(real)
        return real != self.origin

    def mapped(self, real: str) -> str:
        """Where a path of the project lies in the copy."""
        return os.path.normpath(os.path.join(self.folder, os.path.relpath(real, self.origin)))

    def stand_in(self, path: str) -> str:
        """What to use for an absolute path. Data that the copy lacks stays where it is."""
        folder, name = os.path.split(os.path.normpath(path))
        real = os.path.join(os.path.realpath(folder), name)
        if is_within(path, self._above) or not self.in_work_tree(real):
            return path
        mapped = self.mapped(real)
        if os.path.lexists(mapped):
            return path if os.path.realpath(mapped) == os.path.realpath(real) else mapped
        return mapped if is_code(real) else path

    def stand_ins(self, variable: str) -> str:
        """For a variable's value, which may be a list of paths."""
        parts = variable.split(os.pathsep)
        return os.pathsep.join(self.stand_in(p) if os.path.isabs(p) else p for p in parts)

    def lend(self, path: str) -> None:
        """If the copy lacks this absolute path, link it to the work tree's data."""
        if not is_within(path, self._above) or os.path.lexists(path):
            return
        if is_within(path, self.folder):
            source = os.path.join(self.origin, os.path.relpath(path, self.folder))
            if os.path.isfile(source) and self.in_work_tree(source) and not is_code(source):
                link(path, source)
            return
        name = os.path.relpath(path, self._above).partition(os.sep)[0]
        source = os.path.join(os.path.dirname(self.origin), name)
        if os.path.exists(source):
            link(os.path.join(self._above, name), self.folder if source == self.origin else source)

    def owns(self, path: str) -> bool:
        """Whether a path leads into the copy."""
        return is_within(os.path.realpath(path), self.folder)


class PrivateCopy(Copy):
    """A command's view of `base`, a copy or the work tree. What it is lent is its own to change."""

    def __init__(self, origin: str, folder: str, ours: list[str], base: str) -> None:
        super().__init__(origin, folder, ours)
        self._base = base
        self._lent: set[str] = set()  # so that a file which it has deleted stays away

    def lend(self, path: str) -> None:
        """Lend as any copy does, but copy a small file, since the command may write to it."""
        if not is_within(path, self.folder) or path in self._lent or os.path.lexists(path):
            return
        source, own = (top + path[len(self.folder) :] for top in (self.origin, self._base))
        if not os.path.lexists(own) and os.path.isfile(source):
            self._lent.add(path)
            super().lend(path)
            if os.path.islink(path) and os.path.getsize(path) <= LARGEST_COPIED_BYTES:
                import shutil

                os.unlink(path)
                shutil.copy2(source, path)


def is_environment(folder: str) -> bool:
    """A virtual or a conda environment, whose code is libraries."""
    return any(os.path.exists(os.path.join(folder, name)) for name in ("pyvenv.cfg", "conda-meta"))


def link(path: str, target: str) -> None:
    """Make a symbolic link and its folders, unless something is in the way."""
    with contextlib.suppress(FileExistsError, NotADirectoryError):  # another job was first
        os.makedirs(os.path.dirname(path), exist_ok=True)
        os.symlink(target, path)
