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

    def allow(self, path: str) -> bool:
        """Whether the guard lets a file be changed, or a folder's entries."""
        if any(is_within_any(place, [path]) for place in self.protected):
            return False  # a right on a folder would cover all below it
        while path not in self.allowed:
            if path in self.protected or path == os.sep:
                return False
            path = os.path.dirname(path)
        return True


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
    ours: list[str] = field(default_factory=list)  # where the worker leaves its records
    written: list[str] = field(default_factory=list)  # what a run is known to change in place
