"""What every Python process in a workload's tree is told, and how it comes to know it."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from rlbench.worker.copies import Copy, PrivateCopy

_VARIABLE = "RLBENCH_TREE_SETTINGS"
_SITE = os.path.join(os.path.dirname(os.path.abspath(__file__)), "site")


class TreeSettings(NamedTuple):
    """All of its paths are absolute."""

    root: str  # where rlbench was started
    source: list[str]
    ours: list[str]  # folders whose files are nobody's inputs
    fixed_variables: list[str]  # the shell's values of these never reach the workload
    copy_paths: list[str] | None = None  # the work tree, and the copy that stands in for it
    own_module: str | None = None  # comes from the work tree, whatever the copy holds
    work_tree_path: list[str] | None = None  # the import path on which that module is found
    journal: str | None = None  # None: nothing is watched
    reroutes: bool = False  # a warm-up saw a process that would have missed its copy
    view: list[str] | None = None  # a command's, and the copy or work tree that it was made from
    probe: list[Any] | None = None  # its settings

    def copy(self) -> Copy | None:
        """The copy of the project that the tree runs in, if any."""
        if not self.copy_paths:
            return None
        origin, folder = self.copy_paths
        if self.view:
            return PrivateCopy(origin, folder, self.ours, self.view[1])
        return Copy(origin, folder, self.ours)

    def passed_on(self, environment: Mapping[str, str]) -> dict[str, str]:
        """The variables that make a Python started under `environment` join in."""
        others = environment.get("PYTHONPATH", "").split(os.pathsep)
        path = [_SITE, *(entry for entry in others if entry and entry != _SITE)]
        return {_VARIABLE: json.dumps(self), "PYTHONPATH": os.pathsep.join(path)}

    @staticmethod
    def inherited() -> TreeSettings | None:
        """The settings that a parent left in the environment, if any."""
        return TreeSettings(*json.loads(os.environ[_VARIABLE])) if _VARIABLE in os.environ else None
