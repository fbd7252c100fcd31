"""Notes in the journal what the kernel cannot say of one process. Timed ones go without."""

from __future__ import annotations

import enum
import glob
import os
import posix  # has the functions of `os` as they were before any was wrapped
import sys
from collections.abc import Callable, Collection, Iterator
from importlib import _bootstrap_external
from importlib.machinery import FileFinder
from types import FrameType
from typing import Any

from rlbench.worker.arrivals import when_imported
from rlbench.worker.places import PACKAGE, is_harness, is_library, is_stdlib
from rlbench.worker.tracking.interpose import absolute, as_path, is_ours, unwatched, wrap
from rlbench.worker.tracking.journal import Journal, Use
from rlbench.worker.tracking.shared_flags import UNREPORTED, SharedFlags
from rlbench.worker.tracking.tree_settings import TreeSettings
from rlbench.worker.tracking.uses import FileUses, is_installed, use_of_opening
from rlbench.worker.tracking.variables import is_a_jobs, is_a_terminals

_HOOKS = os.path.dirname(os.path.abspath(__file__))
_ROUTES = os.path.join(PACKAGE, "workspace")
_ASK_FOR_FILES = {"os", "posixpath", "genericpath", "pathlib", "glob", "shutil", "pkgutil"}
_ASK_FOR_VARIABLES = {"os", "posixpath", "collections", "_collections_abc"}
_MOST_KEYS = 10_000


class Caller(enum.Enum):
    """Whose code made a call."""

    USER = enum.auto()
    LIBRARY = enum.auto()
    OTHER = enum.auto()  # rlbench, or the standard library for reasons of its own


def find_caller(go_betweens: Collection[str]) -> Caller:
    """`go_betweens` are the modules of the standard library that ask for their caller."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        file = frame.f_code.co_filename
        if file.startswith("<frozen") or is_stdlib(file):
            if str(frame.f_globals.get("__name__")).partition(".")[0] not in go_betweens:
                return Caller.OTHER
        elif not file.startswith((_HOOKS, _ROUTES)):
            if is_harness(file):
                return Caller.OTHER
            return Caller.LIBRARY if is_library(file) else Caller.USER
        frame = frame.f_back
    return Caller.OTHER


class PythonHooks:
    """Hooks one process's imports, listings and variables."""

    def __init__(self, tree_settings: TreeSettings, journal: Journal, flags: SharedFlags) -> None:
        self._tree_settings, self._journal, self._flags = tree_settings, journal, flags
        self._uses = FileUses(tree_settings, journal)
        self._looked_for: set[str] = set()
        self._iterated_keys: dict[int, str] = {}  # by identity

    def install(self) -> None:
        """Begin to record what this process uses. It cannot be undone."""
        if not self._flags.has_all_reads:
            sys.addaudithook(self._audit)
        for name in ("stat", "lstat"):
            wrap(os, name, self._stat)
        _bootstrap_external._path_stat = lambda path: self._stat(posix.stat, path)  # type: ignore[attr-defined]
        sys.meta_path.append(self)
        wrap(FileFinder, "find_spec", _as_our_work)
        for name in ("listdir", "scandir"):
            wrap(os, name, self._looking(Use.LISTED))
        wrap(os.path, "getsize", self._looking(Use.OPENED))
        wrap(glob, "iglob", self._glob)
        when_imported("pathlib", self._watch_pathlib)
        wrap(type(os.environ), "__getitem__", self._variable)
        wrap(type(os.environ), "__iter__", self._all_variables)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        """See the imports that fail, as the last finder: installing one may change the result."""
        if not is_ours():
            with unwatched():
                self._journal.note(Use.NOT_FOUND, name)
                for folder in map(absolute, path or sys.path):
                    if self._uses.is_in_project(folder):
                        stem = os.path.join(folder, name.rpartition(".")[2])
                        self._uses.note(Use.LOOKED_FOR, f"{stem}.py")
                    elif path is None and folder.endswith("-packages"):  # perhaps not the worker's
                        self._journal.note(Use.LIBRARY, os.path.join(folder, name))

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Where the kernel does not tell, Python's own files at least are known."""
        if event == "open" and not is_ours() and (path := as_path(arguments[0])):
            with unwatched():
                self._uses.note(use_of_opening(arguments[2], os.path.exists(path)), absolute(path))

    def _stat(self, stat: Callable[..., Any], /, *given: Any, **keywords: Any) -> Any:
        """Importing torch makes 25,000 of these calls, of which few need the kernel's report."""
        path = as_path(given[0]) if given and "dir_fd" not in keywords else None
        if path and path.startswith(os.sep):
            if path in self._looked_for or is_installed(path):
                keywords["dir_fd"] = UNREPORTED
            elif not is_ours():
                self._looked_for.add(path)
        return stat(*given, **keywords)

    def _counts(self, path: str) -> bool:
        """Libraries search the system and the import path for reasons of their own."""
        who = find_caller(_ASK_FOR_FILES)
        if who is Caller.LIBRARY:
            return self._uses.is_in_project(path) and path not in map(absolute, sys.path)
        return who is Caller.USER

    def _looking(self, use: Use) -> Callable[..., Any]:
        def look(original: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
            given = as_path(arguments[0] if arguments else keywords.get("path") or ".")
            with unwatched():
                if given is not None and not is_installed(given):
                    path = absolute(given)
                    if not self._journal.has(use, path) and self._counts(path):
                        self._uses.note(use, path)
                return original(*arguments, **keywords)

        return look

    def _matches(self, folder: object, pattern: object, find: Callable[[], Any]) -> Iterator[Any]:
        """A glob depends on what matches, and not on all else in the folders that it lists."""
        with unwatched():
            start = glob.escape(absolute(as_path(folder) or "."))
            path = os.path.normpath(os.path.join(start, as_path(pattern) or ""))
            if self._counts(path):
                self._uses.note(Use.MATCHED, path)
        return _without_listings(find)

    def _glob(self, iglob: Callable[..., Any], /, pathname: Any, **keywords: Any) -> Iterator[Any]:
        folder = keywords.get("root_dir")
        return self._matches(folder, pathname, lambda: iglob(pathname, **keywords))

    def _watch_pathlib(self, pathlib: Any) -> None:
        def matching(prefix: str) -> Callable[..., Any]:
            def match(original: Any, folder: Any, /, pattern: Any, **keywords: Any) -> Any:
                whole = prefix + os.fspath(pattern)
                return self._matches(folder, whole, lambda: original(folder, pattern, **keywords))

            return match

        wrap(pathlib.Path, "glob", matching(""))
        wrap(pathlib.Path, "rglob", matching("**/"))

    def _variable(self, get: Callable[..., str], environ: Any, key: Any) -> str:
        name = as_path(key) if isinstance(key, (str, bytes)) else None
        if name and id(key) not in self._iterated_keys and not is_a_jobs(name):
            who = find_caller(_ASK_FOR_VARIABLES)
            counts = who is Caller.USER or (who is Caller.LIBRARY and not is_a_terminals(name))
            if counts and name not in self._tree_settings.fixed_variables:
                with unwatched():
                    self._journal.note(Use.VARIABLE, name)
        return get(environ, key)

    def _all_variables(self, iterate: Callable[..., Any], environ: Any) -> Iterator[str]:
        """A copy of the environment asks for each of these very objects, and may use none."""
        keys = list(iterate(environ))
        if len(self._iterated_keys) > _MOST_KEYS:
            self._iterated_keys.clear()
        self._iterated_keys.update((id(key), key) for key in keys)
        return iter(keys)


def _as_our_work(original: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """An import lists folders, but depends only on the module that it finds or misses."""
    with unwatched():
        return original(*arguments, **keywords)


def _without_listings(find: Callable[[], Any]) -> Iterator[Any]:
    with unwatched():
        found = list(find())
    yield from found
