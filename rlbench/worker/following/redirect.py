"""Makes imports come from a copy of the user's project: a revision, or a build.

Putting the copy first on the import path is not enough: an editable install, or a module that
the revision lacks, would quietly bring in the work tree.
"""

from __future__ import annotations

import os
import pkgutil
import sys
from importlib.machinery import ModuleSpec
from typing import Any

from rlbench.worker.copies import Copy
from rlbench.worker.following.interpose import absolute, unwatched
from rlbench.worker.following.journal import Journal, Use
from rlbench.worker.following.modules import Resolver, origin_of
from rlbench.worker.following.tree_settings import TreeSettings


class Redirect:
    """An import finder that takes the project's modules from its copy."""

    def __init__(
        self, copy: Copy, tree_settings: TreeSettings, journal: Journal | None = None
    ) -> None:
        """A child has a `journal`, to say there that it would not have found the copy alone."""
        self._copy, self._journal = copy, journal
        self.own_module = tree_settings.own_module or ""
        self.own_files: set[str] = set()
        self._work_tree = Resolver(tree_settings.work_tree_path or [])
        for entry in reversed(list(sys.path)):
            if self._in_work_tree(entry):
                sys.path.insert(sys.path.index(entry), self._mapped(entry))

    def install(self) -> None:
        """Come before every other way of finding a module."""
        sys.meta_path.insert(0, self)

    def _in_work_tree(self, path: str) -> bool:
        return self._copy.in_work_tree(os.path.realpath(path))

    def _mapped(self, path: str) -> str:
        mapped = self._copy.mapped(os.path.realpath(path))
        if self._journal:
            self._journal.note(Use.REROUTED, path)
        return mapped

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """Find a module in the copy where Python would find it in the work tree."""
        with unwatched():
            if name == self.own_module and (own := self._from_work_tree(name)):
                return own
            for entry in [] if path else sys.path:
                self._copy.lend(absolute(entry))  # such as "../library"
        others = (finder for finder in list(sys.meta_path) if finder is not self)
        spec = next(filter(None, (finder.find_spec(name, path) for finder in others)), None)
        with unwatched():
            return self._in_the_copy(name, spec)

    def _in_the_copy(self, name: str, spec: ModuleSpec | None) -> ModuleSpec | None:
        leads_to_own = self.own_module.startswith(f"{name}.")
        if spec is None:
            return self._from_work_tree(name) if leads_to_own else None
        if not (spec.has_location and spec.origin and self._in_work_tree(spec.origin)):
            return spec
        folder = os.path.dirname(spec.origin)
        folder = folder if spec.submodule_search_locations is None else os.path.dirname(folder)
        importer = pkgutil.get_importer(self._mapped(folder))
        found = importer and importer.find_spec(name)
        if found and found.has_location:
            return found
        if leads_to_own:
            return self._from_work_tree(name)
        raise ModuleNotFoundError(f"{name} is in the work tree, but not in this revision or build")

    def work_tree_file(self, name: str) -> str | None:
        """The module's file, if it belongs to the work tree."""
        spec = self._work_tree.resolve(name)
        origin = spec and origin_of(spec)
        return origin if origin and self._in_work_tree(origin) else None

    def _from_work_tree(self, name: str) -> ModuleSpec | None:
        spec, file = self._work_tree.resolve(name), self.work_tree_file(name)
        if not (spec and file):
            return None
        if spec.submodule_search_locations is not None:
            folders = spec.submodule_search_locations
            spec.submodule_search_locations = [self._mapped(folder) for folder in folders]
        if spec.has_location and file.endswith(".py"):
            self.own_files.add(file)
            spec.origin = self._mapped(file)  # so that what it finds by `__file__` is the copy's
        return spec
