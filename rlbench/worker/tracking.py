"""Watches what a worker really loads, and states it as facts."""

from __future__ import annotations

import hashlib
import os
import sys
from collections.abc import Iterable, Sequence
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import Any

from rlbench.model.observations import Facts
from rlbench.worker.facts import (
    CHANGED_IN_USE,
    LIBRARY_PREFIX,
    Observer,
    file_digest,
    is_library,
    is_stdlib,
    is_within,
)

_SYSTEM_FOLDERS = ("/proc", "/sys", "/dev", "/etc", "/run", "/usr/lib", "/usr/share")
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT


def compile_from_source(digests: dict[str, str]) -> None:
    """Bypass `.pyc` files for the user's code, noting the digest of the very bytes that run.

    Python trusts a `.pyc` whose source has the same size and modification time.
    """
    cached_code = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, fullname: str) -> CodeType | None:
        path = os.path.abspath(loader.get_filename(fullname))
        if is_library(path) or is_stdlib(path) or fullname.startswith("rlbench.worker"):
            return cached_code(loader, fullname)
        source = loader.get_data(path)
        digests[path] = hashlib.sha256(source).hexdigest()
        return loader.source_to_code(source, path)

    SourceFileLoader.get_code = get_code  # type: ignore[assignment, method-assign]


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


class Tracker:
    def __init__(self, scratch_folders: Sequence[str]) -> None:
        self.observer = Observer()
        self._untracked = [*map(os.path.abspath, scratch_folders), *_SYSTEM_FOLDERS]
        self._preloaded = set(sys.modules)
        self._sources: dict[str, str] = {}
        self._not_found: set[str] = set()
        self._read: dict[str, tuple[int, int] | None] = {}
        self._written: set[str] = set()
        self._declared: Facts = {}
        self._watching = False
        compile_from_source(self._sources)
        sys.meta_path.append(self)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        """As the last finder, sees the imports that fail: installing one may change the result."""
        self._not_found.add(name)

    def watch_files(self) -> None:
        """An audit hook slows `id()` and more for good, so sampled processes go without."""
        self._watching = True
        sys.addaudithook(self._audit)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and self._watching and not isinstance(arguments[0], int):
            path = os.path.abspath(os.fsdecode(arguments[0]))
            if arguments[2] & _WRITING:
                self._written.add(path)
            elif path not in self._read and self._is_tracked(path) and not is_library(path):
                self._read[path] = _stamp(path)

    def declare(self, patterns: Iterable[str]) -> None:
        """Depend on files that native code reads. Raises if a pattern matches nothing."""
        for pattern in map(os.fspath, patterns):
            key = f"inputs:{self.observer.portable(self.observer.absolute(pattern))}"
            self._declared[key] = self.observer.observe(key)
            if self._declared[key] is None:
                raise FileNotFoundError(f"the input {pattern!r} matches no file")

    def _is_tracked(self, path: str) -> bool:
        return not (
            is_stdlib(path)
            or path in self._written
            or "__pycache__" in path
            or any(is_within(path, folder) for folder in self._untracked)
        )

    def facts(self) -> Facts:
        watching, self._watching = self._watching, False
        try:
            return self._collect()
        finally:
            self._watching = watching

    def modules(self) -> dict[str, str | None]:
        """The file of each module that the workload brought in."""
        return {
            name: _file_of(module)
            for name, module in list(sys.modules.items())
            if name not in self._preloaded and not name.startswith(("rlbench.worker", "__"))
        }

    def _collect(self) -> Facts:
        observe, loaded = self.observer.observe, self.modules()
        tops = {name.partition(".")[0] for name in loaded} - {"rlbench"}
        tops |= {name for name in self._not_found if "." not in name}
        facts: Facts = {f"import:{name}": observe(f"import:{name}") for name in sorted(tops)}

        files: Facts = {}
        for name, path in loaded.items():
            top = name.partition(".")[0]
            if path is None or not self._is_tracked(path) or not os.path.isfile(path):
                continue
            if is_library(path) and (facts.get(f"import:{top}") or LIBRARY_PREFIX).startswith(
                LIBRARY_PREFIX
            ):
                continue
            files[path] = self._sources.get(path) or file_digest(path)
            if top not in (name, "rlbench"):
                facts[f"import:{name}"] = observe(f"import:{name}")
        for path, stamp in self._read.items():
            if self._is_tracked(path) and not os.path.isdir(path) and path not in files:
                files[path] = file_digest(path) if stamp == _stamp(path) else CHANGED_IN_USE
        # Also holds modules whose import failed half way, or that were loaded by path.
        files.update({path: sha for path, sha in self._sources.items() if self._is_tracked(path)})
        facts.update({f"file:{self.observer.portable(p)}": files[p] for p in sorted(files)})
        return {"python:": observe("python:"), **facts, **self._declared}


def _file_of(module: Any) -> str | None:
    # Not getattr: lazy modules import their contents when an attribute is asked for.
    try:
        path = object.__getattribute__(module, "__dict__").get("__file__")
    except AttributeError:
        return None
    return os.path.abspath(path) if isinstance(path, str) else None
