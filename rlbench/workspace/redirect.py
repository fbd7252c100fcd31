"""Makes imports come from the workspace, and a class's own module from the work tree.

Putting a copy first on the import path is not enough: an editable install, or a module that
the revision lacks, would quietly bring in the work tree.
"""

from __future__ import annotations

import importlib.util
import os
import pkgutil
import sys
from importlib.machinery import ModuleSpec
from typing import Any

from rlbench.worker.tracking.interpose import unwatched
from rlbench.worker.tracking.journal import Journal, Use
from rlbench.worker.tracking.modules import Resolver, origin_of
from rlbench.worker.tracking.tree_settings import TreeSettings
from rlbench.workspace.paths import fully_resolved


class Redirect:
    """An import finder that takes the project's modules from the workspace."""

    def __init__(self, tree_settings: TreeSettings, journal: Journal | None = None) -> None:
        """A child has a `journal`, to say there that it would not have found them alone."""
        self._paths, self._journal = tree_settings.paths, journal
        self.own_module = tree_settings.own_module or ""
        self.own_files: set[str] = set()
        self._work_tree = Resolver(tree_settings.work_tree_path or [], self._paths.real)
        for entry in reversed(list(sys.path)):
            if self._misses_the_workspace(entry):
                sys.path.insert(sys.path.index(entry), self._shown(entry))

    def install(self) -> None:
        """Come before every other way of finding a module."""
        sys.meta_path.insert(0, self)

    def _misses_the_workspace(self, path: str) -> bool:
        paths, path = self._paths, os.path.abspath(path)
        is_inside = paths.stands_for(path) is not None
        return not (paths.covered or is_inside) and paths.is_the_users(fully_resolved(path))

    def _shown(self, path: str) -> str:
        if self._journal:
            self._journal.note(Use.HOOKED, path)
        return self._paths.view + os.path.realpath(self._paths.uncovered(path))

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """Find a module in the workspace where Python would find it in the work tree."""
        with unwatched():
            if name == self.own_module and (own := self._from_work_tree(name)):
                return own
        others = (finder for finder in list(sys.meta_path) if finder is not self)
        spec = next(filter(None, (finder.find_spec(name, path) for finder in others)), None)
        with unwatched():
            return self._in_the_workspace(name, spec)

    def _in_the_workspace(self, name: str, spec: ModuleSpec | None) -> ModuleSpec | None:
        if spec and spec.has_location and spec.origin and self._misses_the_workspace(spec.origin):
            folder = os.path.dirname(spec.origin)
            folder = folder if spec.submodule_search_locations is None else os.path.dirname(folder)
            importer = pkgutil.get_importer(self._shown(folder))
            spec = importer.find_spec(name) if importer else None
            if spec and spec.has_location:
                return spec
        elif spec or not (self._paths.is_replaced and self.work_tree_file(name)):
            return spec
        if self.own_module.startswith(f"{name}."):
            return self._from_work_tree(name)
        raise ModuleNotFoundError(f"{name} is in the work tree, but not in this revision or build")

    def work_tree_file(self, name: str) -> str | None:
        """Where the module's real file can be read, if it belongs to the work tree."""
        spec = self._work_tree.resolve(name)
        origin = spec and origin_of(spec)
        real = origin and os.path.realpath(self._paths.uncovered(origin))
        return self._paths.real(real) if real and self._paths.is_the_users(real) else None

    def _from_work_tree(self, name: str) -> ModuleSpec | None:
        spec, file = self._work_tree.resolve(name), self.work_tree_file(name)
        if not (spec and file):
            return None
        folders = spec.submodule_search_locations
        if spec.has_location and file.endswith(".py"):
            self.own_files.add(file)
            spec = importlib.util.spec_from_file_location(name, file) or spec
            spec.origin = self._shown(file)  # so that what it finds by `__file__` is the revision's
        if folders is not None:
            spec.submodule_search_locations = [self._shown(folder) for folder in folders]
        return spec
