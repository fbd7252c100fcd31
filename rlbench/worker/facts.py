"""Facts: named statements about what a result depended on, which can be asked again later.

| Key | Value |
|---|---|
| `python:` | the interpreter's version |
| `import:NAME` | what `import NAME` would load now: a file or library versions; None if nothing |
| `file:PATH` | the file's SHA-256; None if it does not exist |
| `inputs:GLOB` | one digest of the names and contents of all files that match |
"""

from __future__ import annotations

import glob
import hashlib
import os
import pkgutil
import sys
import sysconfig
from importlib.machinery import ModuleSpec, PathFinder

from rlbench.model.observations import Facts
from rlbench.worker.libraries import describe_libraries

PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
STDLIB = os.path.dirname(os.path.abspath(sysconfig.__file__)).removesuffix(os.sep + "sysconfig")
LIBRARY_PREFIX = "library "
CHANGED_IN_USE = "changed in use"  # in place of a digest, so that the fact never holds
_PACKAGE_ALIAS = "<rlbench>"


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def is_library(path: str) -> bool:
    """Whether a version stands for this file, rather than its content."""
    installed = f"{os.sep}site-packages{os.sep}" in path or f"{os.sep}dist-packages{os.sep}" in path
    return installed and not is_within(path, PACKAGE)


def is_stdlib(path: str) -> bool:
    return is_within(path, STDLIB) and "-packages" not in path[len(STDLIB) :]


def file_digest(path: str | os.PathLike[str]) -> str | None:
    digest = hashlib.sha256()
    try:
        with open(path, "rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    except OSError:
        return None
    return digest.hexdigest()


def matching_files(pattern: str) -> list[str]:
    """The files named by a path or glob, and those in the folders that it names."""
    files = []
    for match in [pattern] if os.path.exists(pattern) else glob.glob(pattern, recursive=True):
        if os.path.isfile(match):
            files.append(match)
        for folder, folders, names in os.walk(match):
            folders[:] = [name for name in folders if name not in ("__pycache__", ".git")]
            files += [os.path.join(folder, name) for name in names]
    return sorted(set(files))


class Observer:
    """Answers facts for the import path and working directory that it was created under."""

    def __init__(self) -> None:
        self._root = os.getcwd()
        self._path = list(sys.path)
        self._finders = list(sys.meta_path)

    def portable(self, path: str) -> str:
        """A name under which a moved or copied project looks at its own copy of the file."""
        if is_within(path, PACKAGE):
            return _PACKAGE_ALIAS + path[len(PACKAGE) :]
        return os.path.relpath(path, self._root) if is_within(path, self._root) else path

    def absolute(self, name: str) -> str:
        if name.startswith(_PACKAGE_ALIAS):
            return PACKAGE + name[len(_PACKAGE_ALIAS) :]
        return os.path.normpath(os.path.join(self._root, name))

    def observe(self, key: str) -> str | None:
        kind, _, name = key.partition(":")
        if kind == "python":
            return sys.version
        if kind == "file":
            return file_digest(self.absolute(name))
        if kind == "inputs":
            files = matching_files(self.absolute(name))
            listing = [(self.portable(path), file_digest(path)) for path in files]
            return hashlib.sha256(repr(listing).encode()).hexdigest() if files else None
        return self._describe_import(name)

    def _describe_import(self, name: str) -> str | None:
        spec = self.resolve(name)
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
        place = self.portable(origin)
        return f"{LIBRARY_PREFIX}{libraries} at {place}" if libraries else place

    def resolve(self, name: str) -> ModuleSpec | None:
        """Find a module afresh, without importing it or its parents."""
        parent, _, _ = name.rpartition(".")
        if parent:
            package = self.resolve(parent)
            folders = (package and package.submodule_search_locations) or []
            importers = filter(None, map(pkgutil.get_importer, folders))
            return next(filter(None, (importer.find_spec(name) for importer in importers)), None)
        for finder in self._finders:
            # setuptools' shim imports all of setuptools when it is merely asked.
            if type(finder).__module__ == "_distutils_hack":
                continue
            spec = finder.find_spec(name, self._path if finder is PathFinder else None)
            if spec is not None:
                return spec
        return None


def origin_of(spec: ModuleSpec) -> str | None:
    """A module's file, or a namespace package's first folder."""
    if spec.has_location and spec.origin:
        return os.path.abspath(spec.origin)
    folder = next(iter(spec.submodule_search_locations or []), None)
    return folder and os.path.abspath(folder)


def library_versions(facts: Facts) -> dict[str, str]:
    versions = {}
    for value in facts.values():
        if value and value.startswith(LIBRARY_PREFIX):
            for library in value.split(" ")[1].split(","):
                name, _, version = library.partition("#")[0].partition("==")
                versions[name] = version
    return versions
