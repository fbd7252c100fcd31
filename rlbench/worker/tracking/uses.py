"""Which uses of files a result can depend on. Those go to the journal."""

from __future__ import annotations

import os
import re

from rlbench.worker.places import (
    PACKAGE,
    is_a_shared_library,
    is_in_a_cache,
    is_library,
    is_stdlib,
    is_system,
    is_within,
    split_library,
)
from rlbench.worker.tracking.journal import Journal, Use
from rlbench.worker.tracking.tree_settings import TreeSettings
from rlbench.workspace.paths import is_within_any

_CONTENT = (Use.READ, Use.OPENED)
_BYTECODE = re.compile(r"(.*)/__pycache__/([^/.]+)\.[^/]*\.pyc")
# A command may start any Python, whose version stands for these.
_OF_A_PYTHON = re.compile(r"/lib(64)?/((lib)?python|pypy)\d[\d.]*t?(/|\.zip$|\.so[.\d]*$|$)")
_NOBODYS = re.compile(r"/(\.git|\.snakemake|__pycache__)(/|$)")
# Other programs change these at any time, and nobody's results with them.
_OF_TOOLS = re.compile(
    r"^/(var/(cache|lib|run|spool)|usr/include)/|/\.(nv|triton|cupy|ccache|pyenv/shims)/"
    r"|/\.cache/(uv|pip|ccache|fontconfig|matplotlib|mesa\w*|nvidia|wandb|snakemake)/"
)
_OUR_WORKLOADS = os.path.join(PACKAGE, "workloads")


def use_of_opening(flags: int, exists: bool) -> Use:
    """What a call of `open` with these flags does to a file."""
    if flags & os.O_TRUNC or (flags & os.O_CREAT and not exists):
        return Use.WROTE
    if not exists:
        return Use.LOOKED_FOR
    return Use.CHANGED if flags & os.O_WRONLY else Use.OPENED if flags & os.O_RDWR else Use.READ


def is_installed(path: str) -> bool:
    """Whether it is part of a library, or of Python."""
    return os.pardir not in path and (is_library(path + os.sep) or _is_pythons(path))


def _is_pythons(path: str) -> bool:
    return is_stdlib(path) or bool(_OF_A_PYTHON.search(path) and "-packages" not in path)


class FileUses:
    """Turns uses of files into facts, for the kernel's reports and Python's hooks alike."""

    def __init__(self, tree_settings: TreeSettings, journal: Journal) -> None:
        self._journal, self._ours, self._paths = journal, tree_settings.ours, tree_settings.paths
        roots = [self._paths.project, *self._paths.roots]
        self._project = [*roots, *(self._paths.view + root for root in roots)]

    def is_in_project(self, path: str) -> bool:
        """Tell whether a path is in the project, and in no library that is installed there."""
        return is_within_any(path, self._project) and not is_installed(path)

    def note(self, use: Use, path: str, root: str = "") -> None:
        """`root` leads to the files as the process sees them, if it is another."""
        if _is_pythons(path) or is_within_any(path, self._ours):
            return
        if installed := split_library(path):
            if use in _CONTENT:
                self._note_library(use, path, root, *installed)
            return
        if use is Use.READ and (bytecode := _BYTECODE.fullmatch(path)):
            path = os.path.join(bytecode[1], f"{bytecode[2]}.py")
        if self._counts(use, path, root):
            self._journal.note(use, path, root)

    def _note_library(self, use: Use, path: str, root: str, folder: str, inner: str) -> None:
        top = inner.partition(os.sep)[0]
        if top.endswith(("-info", ".pth")):
            return
        name = os.path.basename(inner) if top == "__pycache__" else top
        self._journal.note(Use.LIBRARY, os.path.join(folder, name.partition(".")[0]))
        if is_a_shared_library(path):
            self._journal.note(Use.NATIVE, path)
        elif not path.endswith((".py", ".pyc")):  # the version stands for code
            self._journal.note(use, path, root)

    def _counts(self, use: Use, path: str, root: str) -> bool:
        if _NOBODYS.search(path):
            return False
        if is_within(path, PACKAGE):
            is_an_asset = is_within(path, _OUR_WORKLOADS) and not path.endswith(".py")
            return is_an_asset and use is Use.READ
        real = self._paths.stands_for(path) or path
        # The folders above ours are there in every run, though some are gone by the next plan.
        if use is Use.LOOKED_FOR and any(is_within(folder, real) for folder in self._ours):
            return False
        if self.is_in_project(path):
            return True
        if is_system(real) or _OF_TOOLS.search(real + os.sep):
            return False
        if use is Use.LOOKED_FOR:  # libraries make their folders when they first miss them
            is_a_librarys = is_in_a_cache(real + os.sep) and "." not in os.path.basename(real)[1:]
            return not (is_a_librarys or os.path.isdir(root + path))
        return True
