"""What a supervisor tells a worker about its workspace."""

from __future__ import annotations

import enum
import os
from dataclasses import dataclass, field

from rlbench.workspace.paths import PathMap, is_within_any


class Kind(enum.Enum):
    """The ways to show the files, by their names in RLBENCH_WORKSPACE."""

    OVERLAY = "overlay"
    COPY = "copy"
    PLAIN = "plain"  # a copy with no guard


@dataclass(frozen=True)
class Rules:
    """Where a workload may write. Of the places round a path, the innermost decides."""

    allowed: list[str] = field(default_factory=list)
    protected: list[str] = field(default_factory=list)
    by_mounts: bool = False  # the guard is read-only mounts, and not Landlock

    def allow(self, path: str) -> bool:
        """Whether a file may be changed, or a folder's entries."""
        while path not in self.allowed:
            if path in self.protected or path == os.sep:
                return False
            path = os.path.dirname(path)
        return True

    def widened(self, allowed: list[str], granted: list[str]) -> Rules:
        """Add places to those allowed. Nothing inside a `granted` one stays protected."""
        protected = [path for path in self.protected if not is_within_any(path, granted)]
        return Rules([*self.allowed, *allowed, *granted], protected, self.by_mounts)


@dataclass(frozen=True)
class Layout:
    """All of its paths are real ones."""

    paths: PathMap
    withheld: frozenset[str] = frozenset()  # what the work tree has and a revision is not lent
    withheld_unless_named: frozenset[str] = frozenset()  # the same, if a case named no file
    kind: Kind | None = None  # None: no code of the user's runs, so there is no workspace
    folder: str = ""  # holds the view, and all else that belongs to the workspace
    rules: Rules = field(default_factory=Rules)
    hidden: frozenset[str] = frozenset()  # rlbench's cache, which is no part of the project
    ignored: frozenset[str] = frozenset()  # by git. A copy takes these last.
    room_bytes: int = 0  # for the data in a copy
    writable: list[str] = field(default_factory=list)  # shown as they really are
    libraries: list[str] = field(default_factory=list)  # their folders, also the missing ones
    # The guard lets all writes to these through while a supervisor judges each beforehand.
    granted: list[str] = field(default_factory=list)
    ours: list[str] = field(default_factory=list)  # where the worker leaves its records
    written: list[str] = field(default_factory=list)  # what a run is known to change in place
