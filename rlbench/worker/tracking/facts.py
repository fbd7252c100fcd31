"""Facts: named statements about what a result depended on, which can be asked again later.

| Key | Value |
|---|---|
| `python:` | the interpreter's version |
| `import:NAME` | what `import NAME` would load now: a file or library versions; None if nothing |
| `library:FOLDER/NAME` | the versions behind a name that a child found in another site-packages |
| `file:PATH` | the file's SHA-256; None if it does not exist |
| `inputs:GLOB` | one digest of the names and contents of all files that match |
| `exists:PATH` | whether it is a file or a folder, and where it points if it is a link |
| `listing:FOLDER`, `glob:GLOB` | one digest of the names there |
| `variable:NAME` | a digest of its value; None if it is not set |
| `program:NAME` | where a shell would find it, and its SHA-256 |
| `large:PATH` | the file's size, inode and times, of which nobody can set the ctime back |
| `project:FOLDER` | one digest of all of its files but prose |
| `shell:` | a digest of each variable; one that changes counts if the code has its name |
| `native:PATH` | nothing: a library's shared object, in which to look for those names |
"""

from __future__ import annotations

import glob
import hashlib
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from functools import partial

from rlbench.model.codes import Fact
from rlbench.model.observations import Facts
from rlbench.worker.files import matching_files, remembered_digest
from rlbench.worker.places import (
    PACKAGE,
    is_environment,
    is_library,
    is_log,
    is_prose,
    is_stdlib,
    is_system,
    is_within,
)
from rlbench.worker.tracking.journal import stamp_of
from rlbench.worker.tracking.libraries import describe_libraries
from rlbench.worker.tracking.modules import Resolver, origin_of
from rlbench.worker.tracking.variables import describe_shell
from rlbench.workspace.arm_files import ArmFiles
from rlbench.workspace.layout import Layout
from rlbench.workspace.paths import is_within_any, moved

LIBRARY_PREFIX = "library "
CHANGED_IN_USE = "changed in use"  # in place of a digest, so that the fact never holds
_PACKAGE_ALIAS = "<rlbench>"
_NOBODYS = {"__pycache__", ".snakemake", ".git"}
# A program often reads a little of a dataset, and must not wait long for all of it to be hashed.
_LARGEST_HASHED_BYTES, _LARGEST_HASHED_ONCE_BYTES = 64 * 2**20, 2 * 2**30


def parts_of(key: str) -> tuple[Fact, str]:
    """The kind and the subject of a fact, from its key."""
    kind, _, subject = key.partition(":")
    return Fact(kind), subject


def path_of(subject: str, root: str = "") -> str:
    """The file that a fact's subject names, for a project at `root`."""
    if subject.startswith(_PACKAGE_ALIAS):
        return PACKAGE + subject[len(_PACKAGE_ALIAS) :]
    return os.path.join(root, subject)


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()


class Observer:
    """Answers facts for the import path and the variables that it was created under."""

    def __init__(self, root: str, layout: Layout, results: str, digests: str | None) -> None:
        """`digests` is the folder where those of large files are remembered."""
        self._root, self._paths, self._files = root, layout.paths, ArmFiles(layout)
        self._digests = digests and layout.paths.real(digests)
        self._results = [results, moved(results, layout.paths.origin, layout.paths.base)]
        self._variables = dict(os.environ)
        self.import_path = list(sys.path)
        self._modules = Resolver(self._with_the_revision(sys.path), self._reach)

    def _with_the_revision(self, import_path: list[str]) -> Iterator[str]:
        paths = self._paths
        for entry in import_path:
            if paths.is_replaced and paths.is_the_users(real := os.path.realpath(entry)):
                yield moved(real, paths.origin, paths.base)
            yield entry

    def _reach(self, folder: str) -> str:
        """Libraries are read where the program has found them already."""
        return folder if is_library(folder + os.sep) else self._paths.real(folder)

    def key(self, kind: Fact, path: str) -> str:
        """Name a fact so that a moved or copied project looks at its own copy of the file."""
        return f"{kind}:{self._portable(path)}"

    def _portable(self, path: str) -> str:
        path = self._paths.uncovered(path)
        if is_within(path, PACKAGE):
            return _PACKAGE_ALIAS + path[len(PACKAGE) :]
        return os.path.relpath(path, self._root) if is_within(path, self._root) else path

    def _absolute(self, name: str, is_pattern: bool) -> str:
        path = os.path.normpath(path_of(name, self._root))
        if is_pattern and not os.path.exists(self._files.source(path)):
            return os.path.normpath(path_of(name, glob.escape(self._root)))
        return path

    def observe(self, key: str) -> str | None:
        """A fact's value as it is now."""
        kind, name = parts_of(key)
        if kind is Fact.PYTHON:
            return sys.version
        if kind is Fact.NATIVE:
            return None
        if kind is Fact.IMPORT:
            return self._describe_import(name)
        if kind is Fact.VARIABLE:
            return _digest([name, self._variables[name]]) if name in self._variables else None
        if kind is Fact.PROGRAM:
            folders = map(self._paths.real, os.get_exec_path(self._variables))
            found = shutil.which(name, path=os.pathsep.join(folders))
            found = found and self._paths.uncovered(found)
            return found and f"{self._portable(found)} {is_system(found) or self.digest(found)}"
        path = self._absolute(name, is_pattern=kind in (Fact.INPUTS, Fact.GLOB))
        if kind is Fact.LARGE_FILE:
            return self._stamp(path)
        if kind is Fact.PROJECT:
            return self._describe_project(path)
        if kind is Fact.LIBRARY:
            libraries = describe_libraries(*os.path.split(path), installed=True)
            return LIBRARY_PREFIX + libraries if libraries else None
        if kind is Fact.INPUTS:
            files = self._files.find(matching_files, path, is_named=True)
            return _digest([(self._portable(f), self.digest(f)) for f in files]) if files else None
        if kind is Fact.EXISTS:
            return self._describe_entry(path)
        if kind is Fact.LISTING:
            patterns = (f"{glob.escape(path)}/{each}" for each in ("*", ".*"))
            return self._names((p for each in patterns for p in self._matches(each)), path)
        if kind is Fact.GLOB:
            return self._names(self._matches(path), path)
        return self.digest(path)

    def _matches(self, pattern: str) -> list[str]:
        return self._files.find(partial(glob.glob, recursive=True), pattern)

    def digest(self, path: str) -> str | None:
        """A file's hash, remembered while the file is unchanged."""
        return remembered_digest(self._files.source(path), self._digests)

    def is_large(self, source: str) -> bool:
        """Whether a file is to be known by its stamp, and not by its hash."""
        most = _LARGEST_HASHED_ONCE_BYTES if self._digests else _LARGEST_HASHED_BYTES
        return os.path.isfile(source) and os.path.getsize(source) > most

    def _stamp(self, path: str) -> str | None:
        source, paths = self._files.source(path), self._paths
        stamp = stamp_of(source)
        # A revision's files never change, but a workspace's hard links move their ctimes.
        if stamp is None or (paths.is_replaced and is_within(paths.uncovered(source), paths.base)):
            return stamp
        status = os.stat(source)
        return f"{stamp} {status.st_ino} {status.st_ctime_ns}"

    def shell(self, fixed: list[str]) -> str:
        """The value of the fact `shell:`."""
        return describe_shell(self._variables, fixed)

    def _project_files(self, folder: str) -> Iterator[str]:
        """Yield the project's files, but for prose, logs, results and environments."""
        for parent, folders, names in os.walk(self._paths.real(folder)):
            here = self._paths.uncovered(parent)
            if is_environment(parent) or is_within_any(here, self._results):
                folders.clear()
                continue
            folders[:] = sorted(set(folders) - _NOBODYS)
            paths = (os.path.join(here, name) for name in sorted(names))
            yield from (path for path in paths if not (is_prose(path) or is_log(path)))

    def _describe_project(self, folder: str) -> str:
        """Ignored files may be a dataset's, so they go by their stamps."""
        from rlbench.workspace.project import project_files

        paths = self._paths
        committed = {paths.uncovered(str(path)) for path in project_files(paths.real(folder))}

        def describe(path: str) -> str | None:
            is_hashed = path in committed and not self.is_large(paths.real(path))
            return self.digest(path) if is_hashed else self._stamp(path)

        return _digest([(self._portable(p), describe(p)) for p in self._project_files(folder)])

    def _describe_entry(self, path: str) -> str | None:
        source, theirs = self._files.source(path), self._files.in_work_tree(path)
        kind = "folder" if os.path.isdir(source) else "file" if os.path.exists(source) else None
        if theirs and self._files.must_be_named(theirs):
            kind = f"{kind} that is not lent"
        link = self._paths.real(theirs or path)
        return f"{kind} at {self._portable(os.readlink(link))}" if os.path.islink(link) else kind

    def _names(self, paths: Iterable[str], asked_for: str) -> str:
        """Leave out what rlbench itself puts into a project, unless that is what was asked for."""
        ours = [folder for folder in self._results if not is_within(asked_for, folder)]
        return _digest(
            sorted(
                self._portable(path)
                for path in paths
                if _NOBODYS.isdisjoint(path.split(os.sep))
                and not any(is_within(path, folder) for folder in ours)
            )
        )

    def _describe_import(self, name: str) -> str | None:
        spec = self._modules.resolve(name)
        if spec is None:
            return None
        origin = origin_of(spec)
        if origin is None or is_stdlib(origin):
            return "stdlib"
        root = os.path.dirname(origin)
        if spec.submodule_search_locations is not None and spec.has_location:
            root = os.path.dirname(root)
        libraries = "" if "." in name else describe_libraries(root, name, is_library(origin))
        if libraries and is_library(origin):
            return LIBRARY_PREFIX + libraries
        place = self._portable(origin)
        return f"{LIBRARY_PREFIX}{libraries} at {place}" if libraries else place


def library_versions(facts: Facts) -> dict[str, str]:
    """The version of each installed library that the facts mention."""
    versions = {}
    for value in facts.values():
        if value and value.startswith(LIBRARY_PREFIX):
            for library in value.split(" ")[1].split(","):
                name, _, version = library.partition("#")[0].partition("==")
                versions[name] = version
    return versions
