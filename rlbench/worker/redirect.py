"""Makes a copy of the user's project (a revision, or a build) the code that really runs.

Putting the copy first on the import path is not enough: an editable install, or a module that
the revision lacks, would quietly bring in the work tree.
"""

from __future__ import annotations

import json
import os
import pkgutil
import sys
from importlib.machinery import ModuleSpec
from typing import Any

from rlbench.worker.facts import PACKAGE, Observer, is_library, is_stdlib, is_within, origin_of

_VARIABLE = "RLBENCH_REDIRECT"


class Redirect:
    def __init__(self, origin: str, copy: str, own_module: str | None) -> None:
        """`own_module` stays in the work tree, so that every revision runs one benchmark."""
        self._origin, self._copy = os.path.realpath(origin), os.path.realpath(copy)
        self._own_module, self._work_tree = own_module or "", Observer()
        sys.path[:] = [
            place
            for entry in sys.path
            for place in ([self._mapped(entry), entry] if self._in_work_tree(entry) else [entry])
        ]

    def install(self) -> None:
        """In this process, and in those that it spawns."""
        sys.meta_path.insert(0, self)
        os.environ[_VARIABLE] = json.dumps([self._origin, self._copy, self._own_module])

    @staticmethod
    def inherited() -> Redirect | None:
        return Redirect(*json.loads(os.environ[_VARIABLE])) if _VARIABLE in os.environ else None

    def _in_work_tree(self, path: str) -> bool:
        path = os.path.realpath(path)
        elsewhere = is_within(path, self._copy) or is_within(path, PACKAGE) or is_stdlib(path)
        return is_within(path, self._origin) and not (elsewhere or is_library(path + os.sep))

    def _mapped(self, path: str) -> str:
        inner = os.path.relpath(os.path.realpath(path), self._origin)
        return os.path.normpath(os.path.join(self._copy, inner))

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name == self._own_module and (own := self._from_work_tree(name)):
            return own
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (finder.find_spec(name, path) for finder in others)), None)
        leads_to_own = self._own_module.startswith(f"{name}.")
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

    def _from_work_tree(self, name: str) -> ModuleSpec | None:
        spec = self._work_tree.resolve(name)
        origin = spec and origin_of(spec)
        if not (spec and origin and self._in_work_tree(origin)):
            return None
        if spec.submodule_search_locations is not None:
            folders = spec.submodule_search_locations
            spec.submodule_search_locations = [self._mapped(folder) for folder in folders]
        return spec

    def verify(self, loaded: dict[str, str | None]) -> None:
        """Raise unless the project's modules, by name and file, all came from the copy."""
        from_copy = False
        for name, path in loaded.items():
            if path is None or f"{self._own_module}.".startswith(f"{name}."):
                from_copy |= path is not None and is_within(os.path.realpath(path), self._copy)
            elif is_within(os.path.realpath(path), self._copy):
                from_copy = True
            elif self._in_work_tree(path) or (is_library(path) and self._is_in_copy(name)):
                raise ImportError(
                    f"{name} was loaded from {path}, not from the revision or build; "
                    "name the folder that holds it in `source`"
                )
        if not from_copy:
            raise ImportError(
                "no module was loaded from the revision or build, so it would change nothing. The "
                "workload's own module always comes from the work tree: keep the code under test "
                "in another module, and name its folder in `source`"
            )

    def _is_in_copy(self, name: str) -> bool:
        places = (os.path.join(self._copy, folder, name) for folder in ("", "src"))
        return "." not in name and any(
            os.path.isfile(place + suffix) for place in places for suffix in (".py", "/__init__.py")
        )
