"""The one map between the user's real paths and those that a workload sees."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from rlbench.worker.places import is_environment, is_library, is_stdlib, is_within

SHARED_MEMORY = "/dev/shm"
_MOST_LINKS = 40  # as in the kernel
# In a warm-up every look at a folder waits for the supervisor, and imports would make thousands.
_real_folder_of_a_library = lru_cache(maxsize=None)(os.path.realpath)


def is_within_any(path: str, folders: Iterable[str]) -> bool:
    """Whether a path is one of the folders, or lies under one."""
    return any(is_within(path, folder) for folder in folders)


def moved(path: str, old: str, new: str) -> str:
    """The path with the folder `old` at its start replaced. Any other path stays."""
    return (new + path[len(old) :] or os.sep) if is_within(path, old) else path


def with_real_folder(path: str) -> str:
    """An absolute path with the links resolved, but for one that it ends in."""
    folder, name = os.path.split(os.path.normpath(path))
    is_installed = os.path.isabs(path) and (is_library(path) or is_stdlib(path))
    return os.path.join(
        (_real_folder_of_a_library if is_installed else os.path.realpath)(folder), name
    )


def fully_resolved(path: str) -> str:
    """Resolve an absolute path with no `..` as `os.path.realpath` does, in fewer system calls."""
    path = with_real_folder(path)
    return os.path.realpath(path) if os.path.islink(path) else path


def scratch_folders(temporary: str) -> list[str]:
    """List rlbench's own folders in the temporary folder. All arms share them."""
    locks = glob.glob(os.path.join(glob.escape(temporary), "rlbench-*", "in-use-on-*"))
    return list(map(os.path.dirname, locks))


def resolved_within(root: str, path: str, follows_the_last: bool = True) -> str:
    """Resolve as `os.path.realpath` does, for a process that has `root` as its file system."""
    done, left, links = "", path.split(os.sep)[::-1], 0
    while left and done != "/proc":  # there, `self` would be this process
        part = left.pop()
        if part == os.pardir:
            done = done.rpartition(os.sep)[0]
        elif part not in ("", os.curdir):
            here = f"{done}{os.sep}{part}"
            if (left or follows_the_last) and links < _MOST_LINKS and os.path.islink(root + here):
                target, links = os.readlink(root + here), links + 1
                left += target.split(os.sep)[::-1]
                done = "" if os.path.isabs(target) else done
            else:
                done = here
    return done or os.sep


class PathMap(NamedTuple):
    """A real path is shown at `view + path`. All paths here are absolute, with no link in them."""

    project: str
    origin: str  # the folder that a revision or a build replaces
    base: str  # what replaces it; `origin` itself for the work tree
    roots: list[str]  # the project, its git folders and what its links lead to
    kept: list[str]  # rlbench's own folders, which are not the project's wherever they lie
    view: str  # empty where there is no workspace, and for a build
    covered: list[str]  # real folders with an overlay on them
    beneath: str  # where the real files under those overlays are, read-only
    lends_by_name: bool  # as classes and functions are lent data, and commands are not

    @property
    def is_replaced(self) -> bool:
        """Whether it shows a revision or a build, and not the work tree."""
        return self.base != self.origin

    def is_covered(self, path: str) -> bool:
        """Whether an overlay lies on this path. One on /tmp leaves out rlbench's own folders."""
        temporary = os.path.dirname(os.path.dirname(self.beneath))
        is_ours = path.startswith(f"{temporary}/rlbench-")
        return any(
            is_within(path, folder) and not (is_ours and is_within(temporary, folder))
            for folder in self.covered
        )

    def real(self, path: str) -> str:
        """Where a process in the workspace finds the real file at this path."""
        return self.beneath + path if self.is_covered(path) else path

    def uncovered(self, path: str) -> str:
        """The reverse of `real`."""
        return moved(path, self.beneath, "") if self.covered else path

    def is_the_users(self, real: str) -> bool:
        """Whether the workspace stands in for this path. Libraries are used where they are."""
        root = next((root for root in self.roots if is_within(real, root)), None)
        if root is None or is_within_any(real, self.kept):
            return False
        if is_stdlib(real) or is_library(real + os.sep):
            return False
        while real != root and not is_environment(real):
            real = os.path.dirname(real)
        return real == root

    def shown(self, path: str) -> str:
        """The workspace's path for a path of the project, its revision or its build."""
        if not (self.view and os.path.isabs(path) and path.isprintable()):
            return path
        real = moved(with_real_folder(path), self.base, self.origin)
        if not self.is_the_users(real):  # such as a link that leads to the project
            real = fully_resolved(real)
        return self.view + real if self.is_the_users(real) else path

    def shown_in(self, text: str) -> str:
        """Map the paths in a word or a variable: one path, a list of them, or --name=PATH."""
        name, equals, value = text.partition("=") if text.startswith("-") else ("", "", text)
        return name + equals + os.pathsep.join(map(self.shown, value.split(os.pathsep)))

    def in_the_users_words(self, text: str) -> str:
        """Put real paths into a message: the workspace's mean nothing once it has gone."""
        for prefix in filter(None, (self.view, self.beneath)):
            text = text.replace(prefix, "")
        return text

    def stands_for(self, path: str) -> str | None:
        """The real path that a path in the workspace shows. None if it is not in there."""
        if self.view and is_within(path, self.view):
            return moved(path, self.view, "")
        if self.covered and not (self.is_covered(path) or is_within(path, self.beneath)):
            path = with_real_folder(path)
        return path if self.is_covered(path) else None

    def of_the_arm(self, path: str) -> str:
        """What a result that used this path depends on: a file of the revision, or a real one."""
        real = self.stands_for(path)
        if real is None:
            return self.uncovered(path)
        is_replaced = self.is_replaced and self.is_the_users(real)
        return moved(real, self.origin, self.base) if is_replaced else real

    def pattern_of_the_arm(self, pattern: str) -> str:
        """Map a glob pattern as `of_the_arm` maps a path."""
        real = moved(pattern, glob.escape(self.view), "") if self.view else pattern
        if real == pattern and not self.covered:
            return pattern
        return moved(real, glob.escape(self.origin), glob.escape(self.base))
