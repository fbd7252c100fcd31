"""Sends a Python process to its copy when it names a real file, and lends it data by name."""

from __future__ import annotations

import builtins
import contextlib
import io
import os
import shutil
from collections.abc import Callable
from typing import Any

from rlbench.worker.arrivals import when_imported
from rlbench.worker.places import is_code, is_within
from rlbench.worker.tracking.interpose import absolute, as_path, unwatched, wrap
from rlbench.worker.tracking.journal import Journal, Use
from rlbench.workspace.paths import PathMap, moved

_READ = "open", "stat", "lstat", "access", "readlink", "listdir", "scandir", "chdir"
_CHANGE = "mkdir", "rmdir", "remove", "unlink", "truncate", "chmod", "utime"
_TAKE_A_PATH = {builtins: ["open"], io: ["open", "open_code"], os: [*_READ, *_CHANGE]}
_TAKE_TWO = "rename", "replace", "link", "symlink"
_LARGEST_COPIED_BYTES = 64 * 2**20


class Routes:
    """All arms get them if one needs them, so that all pay the same."""

    def __init__(self, paths: PathMap, journal: Journal | None, exempt: set[str]) -> None:
        """Given a `journal`, the routes also lend a class the data that it asks for by name."""
        self._paths, self._journal, self._exempt = paths, journal, exempt
        self._known: dict[str, str] = {}

    def install(self) -> None:
        """Wrap the functions that take a path."""
        for module, names in _TAKE_A_PATH.items():
            for name in names:
                wrap(module, name, self._first_argument)
        for name in _TAKE_TWO:
            wrap(os, name, self._two_arguments)
        when_imported("glob", lambda glob: wrap(glob, "iglob", self._first_argument))
        when_imported("pathlib", self._route_pathlib)
        when_imported("shutil", lambda shutil: wrap(shutil, "rmtree", self._whole_folder))
        when_imported("ctypes", lambda ctypes: wrap(ctypes.CDLL, "__init__", self._library))
        when_imported("subprocess", lambda module: wrap(module.Popen, "__init__", self._program))

    def route(self, given: Any) -> Any:
        """The path to use in place of the one given."""
        path = as_path(given)
        if path is None:
            return given
        found = path
        if os.path.isabs(path) and not self._paths.covered:
            if path not in self._known:
                with unwatched():
                    self._known[path] = self._stand_in(path)
            found = self._known[path]
        if self._journal:
            with unwatched():
                if lent := lend_by_name(self._paths, absolute(found)):
                    self._journal.note(Use.LENT, lent)
        if found == path:
            return given
        return os.fsencode(found) if isinstance(given, bytes) else found

    def _stand_in(self, path: str) -> str:
        if path in self._exempt or self._paths.stands_for(path):
            return path
        found = self._paths.shown(path)
        # A file that the copy only links to is the same by either path.
        if self._journal and found != path and os.path.realpath(found) != os.path.realpath(path):
            self._journal.note(Use.HOOKED, path)
        return found

    def _first_argument(self, original: Callable[..., Any], /, *given: Any, **keywords: Any) -> Any:
        return original(*map(self.route, given[:1]), *given[1:], **keywords)

    def _two_arguments(self, original: Callable[..., Any], /, *given: Any, **keywords: Any) -> Any:
        return original(*map(self.route, given[:2]), *given[2:], **keywords)

    def _whole_folder(
        self, rmtree: Callable[..., Any], /, path: Any, *rest: Any, **more: Any
    ) -> Any:
        """`rmtree` refuses a link, and a copy has one in place of a folder that is too large."""
        place = as_path(self.route(path)) or ""
        with unwatched():
            real = self._paths.stands_for(absolute(place))
            if real and os.path.islink(place) and not os.path.islink(real):
                if self._journal:
                    self._journal.note(Use.HOOKED, real)
                return os.unlink(place)
        return rmtree(self.route(path), *rest, **more)

    def _library(
        self, load: Callable[..., None], library: Any, /, *given: Any, **more: Any
    ) -> None:
        load(library, *map(self.route, given[:1]), *given[1:], **more)

    def _route_pathlib(self, pathlib: Any) -> None:
        def match(original: Callable[..., Any], folder: Any, /, *given: Any, **more: Any) -> Any:
            return original(type(folder)(self.route(folder)), *given, **more)

        for name in ("glob", "rglob"):
            wrap(pathlib.Path, name, match)

    def _program(
        self, start: Callable[..., None], /, popen: Any, args: Any, *rest: Any, **more: Any
    ) -> None:
        words = list(map(self.route, args)) if isinstance(args, (list, tuple)) else self.route(args)
        if "cwd" in more:
            more["cwd"] = self.route(more["cwd"])
        start(popen, words, *rest, **more)


def lend_by_name(paths: PathMap, path: str) -> str | None:
    """If the workspace lacks this data file, put the work tree's there, and return its path."""
    real = paths.stands_for(path) if paths.is_replaced and paths.lends_by_name else None
    if real is None or os.path.lexists(path) or not is_within(real, paths.origin):
        return None
    source, own = paths.real(real), paths.real(moved(real, paths.origin, paths.base))
    if os.path.lexists(own) or not os.path.isfile(source) or is_code(source):
        return None
    with contextlib.suppress(FileExistsError, NotADirectoryError):  # another process was first
        os.makedirs(os.path.dirname(path), exist_ok=True)
        is_small = os.path.getsize(source) <= _LARGEST_COPIED_BYTES
        (shutil.copy2 if is_small else os.symlink)(source, path)
    return real
