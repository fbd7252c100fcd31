"""What every Python process in a workload's tree is told, and how it comes to know it."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from rlbench.workspace.paths import PathMap

_VARIABLE = "RLBENCH_TREE_SETTINGS"
_SITE = os.path.join(os.path.dirname(os.path.abspath(__file__)), "site")


class TreeSettings(NamedTuple):
    """All of its paths are absolute."""

    root: str  # where rlbench was started
    source: list[str]
    ours: list[str]  # folders whose files are nobody's inputs
    fixed_variables: list[str]  # the shell's values of these never reach the workload
    paths: PathMap
    bytecode: str | None = None  # the folder that keeps the arm's compiled modules
    own_module: str | None = None  # comes from the work tree, whatever the revision holds
    work_tree_path: list[str] | None = None  # the import path on which that module is found
    journal: str | None = None  # None: nothing is watched
    needs_hooks: bool = False  # as a warm-up showed
    probe: list[Any] | None = None  # its settings

    @property
    def redirects_imports(self) -> bool:
        """Under an overlay the real paths are right, for all but a class's own module."""
        paths = self.paths
        return bool(paths.view) and (not paths.covered or self.own_module is not None)

    @property
    def routes_paths(self) -> bool:
        """Whether file functions are sent to a copy, or lend it what they ask for."""
        paths = self.paths
        may_lend = bool(self.journal) and paths.is_replaced and paths.lends_by_name
        is_a_copy = bool(paths.view) and not paths.covered
        return may_lend or (is_a_copy and bool(self.journal or self.needs_hooks))

    def passed_on(self, environment: Mapping[str, str]) -> dict[str, str]:
        """The variables that make a Python started under `environment` join in."""
        others = environment.get("PYTHONPATH", "").split(os.pathsep)
        path = [_SITE, *(entry for entry in others if entry and entry != _SITE)]
        return {_VARIABLE: json.dumps(self), "PYTHONPATH": os.pathsep.join(path)}

    @staticmethod
    def inherited() -> TreeSettings | None:
        """The settings that a parent left in the environment, if any."""
        if _VARIABLE not in os.environ:
            return None
        found = TreeSettings(*json.loads(os.environ[_VARIABLE]))
        return found._replace(paths=PathMap(*found.paths))
