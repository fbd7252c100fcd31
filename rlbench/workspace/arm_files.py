"""An arm's files as they are before any run: its revision or build, and what that is lent."""

from __future__ import annotations

import glob
import os
from collections.abc import Callable, Iterable

from rlbench.worker.places import is_within
from rlbench.workspace.layout import Layout
from rlbench.workspace.paths import moved, resolved_within


class ArmFiles:
    """Reads them where they really are. It takes and gives paths as `PathMap.of_the_arm` does."""

    def __init__(self, layout: Layout) -> None:
        self._layout, self._paths = layout, layout.paths

    def is_withheld(self, real: str) -> bool:
        """Tell whether a path of the work tree is kept from this arm."""
        return _is_among(real, self._layout.withheld)

    def must_be_named(self, real: str) -> bool:
        """Whether a path of the work tree is withheld unless a case names it."""
        return _is_among(real, self._layout.withheld_unless_named)

    def in_work_tree(self, path: str) -> str | None:
        """Return the work tree's path for a file that the revision lacks. It may not be lent."""
        paths = self._paths
        if not (paths.is_replaced and is_within(path, paths.base)):
            return None
        own = paths.real(path)
        # A link of the revision's may lead to data that it is lent.
        resolved = paths.uncovered(os.path.realpath(own))
        if os.path.exists(own) or not is_within(resolved, paths.base):
            return None
        theirs = moved(resolved, paths.base, paths.origin)
        return theirs if os.path.lexists(paths.real(theirs)) else None

    def source(self, path: str) -> str:
        """Where to read a file that the arm has, or could be lent."""
        paths, path = self._paths, self.in_work_tree(path) or path
        # An absolute link would lead back to an overlay, and so to what a run has written.
        return paths.real(resolved_within(paths.beneath, path) if paths.covered else path)

    def find(
        self, search: Callable[[str], Iterable[str]], pattern: str, is_named: bool = False
    ) -> list[str]:
        """What `search` finds for a glob pattern, in the revision and among what it is lent."""
        paths = self._paths
        found = set(self._search(search, pattern))
        for base in (paths.base, glob.escape(paths.base)) if paths.is_replaced else ():
            if is_within(pattern, base):
                theirs = self._search(search, moved(pattern, base, glob.escape(paths.origin)))
                lent = (path for path in theirs if is_named or not self.must_be_named(path))
                found |= {moved(path, paths.origin, paths.base) for path in lent}
        return sorted(found)

    def _search(self, search: Callable[[str], Iterable[str]], pattern: str) -> Iterable[str]:
        beneath = glob.escape(self._paths.beneath) if self._paths.covered else ""
        return map(self._paths.uncovered, search(beneath + pattern))


def _is_among(path: str, places: frozenset[str]) -> bool:
    while path not in places and path != os.sep:
        path = os.path.dirname(path)
    return path in places
