"""Sends a process to the copy when it names the work tree by an absolute path."""

from __future__ import annotations

import builtins
import io
import os
from collections.abc import Callable
from typing import Any

from rlbench.worker.arrivals import when_imported
from rlbench.worker.copies import Copy
from rlbench.worker.following.interpose import absolute, as_path, unwatched, wrap
from rlbench.worker.following.journal import Journal, Use

_TAKE_A_PATH = {
    builtins: ["open"],
    io: ["open", "open_code"],
    os: ["open", "stat", "lstat", "access", "readlink", "listdir", "scandir", "chdir"],
}


class Routes:
    """An arm with no copy gets them too if another arm needs them, so that all pay the same."""

    def __init__(self, copy: Copy | None, journal: Journal | None, exempt: set[str]) -> None:
        self._copy, self._journal, self._exempt = copy, journal, exempt
        self._known: dict[str, str] = {}

    def install(self) -> None:
        """Wrap the functions that take a path."""
        for module, names in _TAKE_A_PATH.items():
            for name in names:
                wrap(module, name, self._first_argument)
        when_imported("glob", lambda glob: wrap(glob, "iglob", self._first_argument))
        when_imported("pathlib", self._route_pathlib)
        when_imported("ctypes", lambda ctypes: wrap(ctypes.CDLL, "__init__", self._library))
        when_imported("subprocess", lambda module: wrap(module.Popen, "__init__", self._program))

    def route(self, given: Any) -> Any:
        """The path to use in place of the one given."""
        path = as_path(given)
        if path is None:
            return given
        if self._journal and self._copy:  # the links stay, for the timed processes
            with unwatched():
                self._copy.lend(absolute(path))
        if not os.path.isabs(path):
            return given
        if path not in self._known:
            with unwatched():
                self._known[path] = self._stand_in(path)
        found = self._known[path]
        if found == path:
            return given
        return os.fsencode(found) if isinstance(given, bytes) else found

    def _stand_in(self, path: str) -> str:
        found = self._copy.stand_in(path) if self._copy and path not in self._exempt else path
        if self._journal and found != path:
            self._journal.note(Use.REROUTED, path)
        return found

    def _first_argument(self, original: Callable[..., Any], /, *given: Any, **keywords: Any) -> Any:
        return original(*map(self.route, given[:1]), *given[1:], **keywords)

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
