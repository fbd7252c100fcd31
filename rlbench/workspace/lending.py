"""Which of the work tree's files a revision or a build is given, if it lacks them."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Collection, Iterator

from rlbench.worker.places import is_code, is_environment, is_library, is_within
from rlbench.workspace.paths import PathMap, is_within_any, moved
from rlbench.workspace.project import project_files

_MOST_INSPECTED = 2000  # entries of an ignored folder. A worker refuses code that lies further in.


def withheld_from(paths: PathMap, named: Collection[str] = ()) -> frozenset[str]:
    """The work tree's files, and whole folders, that the arm lacks and is not given."""
    return frozenset(_Lender(paths, named).beside(paths.origin) if paths.is_replaced else ())


class _Lender:
    def __init__(self, paths: PathMap, named: Collection[str]) -> None:
        self._paths, self._named = paths, named
        self._committed = set(map(str, project_files(paths.origin)))
        self._round_committed, self._round_named = _parents(self._committed), _parents(named)
        self._inspected = 0

    def beside(self, folder: str) -> Iterator[str]:
        """What is withheld in a folder that the arm has too."""
        own = {e.name: e for e in _entries(moved(folder, self._paths.origin, self._paths.base))}
        kinds = {os.path.splitext(name)[1] for name, entry in own.items() if entry.is_file()}
        for entry in _entries(folder):
            if entry.path in self._paths.kept:
                continue
            if entry.name not in own:
                self._inspected = 0
                yield from self._withheld(entry, kinds)
            elif all(each.is_dir(follow_symlinks=False) for each in (entry, own[entry.name])):
                yield from self.beside(entry.path)

    def _withheld(self, entry: os.DirEntry[str], own_kinds: Collection[str] = ()) -> list[str]:
        path = entry.path
        if is_within_any(path, self._named) or path in self._paths.kept or entry.name == ".git":
            return []
        if entry.is_dir() and (is_environment(path) or is_library(path + os.sep)):
            return []
        if entry.is_dir(follow_symlinks=False):
            return self._withheld_in(path)
        # To a class, one more of a kind that its revision has, such as a new level, would show up
        # in a glob. It gets such a file only when it asks for it by name.
        is_one_more = entry.is_file() and os.path.splitext(path)[1] in own_kinds
        is_a_change = path in self._committed and (is_one_more or not self._paths.lends_by_name)
        return [path] if is_a_change or is_code(path) else []

    def _withheld_in(self, folder: str) -> list[str]:
        is_needed = folder in self._round_named or any(
            is_within(kept, folder) for kept in self._paths.kept
        )
        if os.path.exists(os.path.join(folder, "__init__.py")) and not is_needed:
            return [folder]  # or half a package would import
        found: list[str] = []
        has_lent, is_ignored = False, folder not in self._round_committed
        for entry in _entries(folder):
            self._inspected += is_ignored
            if is_ignored and self._inspected > _MOST_INSPECTED:
                return found
            inner = self._withheld(entry)
            found += inner
            has_lent |= inner != [entry.path]
        return found if has_lent or not found else [folder]


def _parents(paths: Collection[str]) -> set[str]:
    found: set[str] = set()
    for path in paths:
        while (path := os.path.dirname(path)) not in found:
            found.add(path)
    return found


def _entries(folder: str) -> Iterator[os.DirEntry[str]]:
    with contextlib.suppress(PermissionError, FileNotFoundError), os.scandir(folder) as entries:
        yield from entries
