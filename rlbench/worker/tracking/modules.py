"""Finds modules without importing them."""

from __future__ import annotations

import os
import pkgutil
import sys
from collections.abc import Callable, Iterable
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader


class Resolver:
    """Resolves imports for one import path, with the finders that there were when it was made."""

    def __init__(self, path: Iterable[str], reach: Callable[[str], str]) -> None:
        """`reach` says where a folder can be read."""
        self._path, self._finders = list(map(reach, path)), list(sys.meta_path)
        self._reach = reach

    def resolve(self, name: str) -> ModuleSpec | None:
        """Find a module without importing it or its packages."""
        parent, _, _ = name.rpartition(".")
        if parent:
            package = self.resolve(parent)
            folders = (package and package.submodule_search_locations) or []
            importers = filter(None, map(pkgutil.get_importer, map(self._reach, folders)))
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
        # A loader knows the file that it reads, whatever name the module is told.
        return os.path.abspath(getattr(spec.loader, "path", None) or spec.origin)
    folder = next(iter(spec.submodule_search_locations or []), None)
    return folder and os.path.abspath(folder)


def file_of(module: object) -> str | None:
    """The file that a module was loaded from, found without running its lazy attributes."""
    # Not getattr: lazy modules import their contents when an attribute is asked for.
    try:
        names = object.__getattribute__(module, "__dict__")
    except AttributeError:
        return None
    path = names.get("__file__")
    if isinstance(path, str) and isinstance(names.get("__loader__"), SourceFileLoader):
        path = names["__loader__"].path
    return os.path.abspath(path) if isinstance(path, str) else None
