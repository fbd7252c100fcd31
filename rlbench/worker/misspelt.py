"""Tells a mistyped import of the user's own module from a library that is not installed."""

from __future__ import annotations

import os
import pkgutil
import sys
import traceback
from collections.abc import Iterable

from rlbench.worker.places import PACKAGE, is_harness, is_library, is_stdlib, is_within

_LONG_NAME = 8  # from here on, a name may have two slips


def _is_users(path: str) -> bool:
    return not (is_library(path + os.sep) or is_stdlib(path) or is_within(path, PACKAGE))


def _modules_in(folders: Iterable[str]) -> set[str]:
    folders = [folder for folder in folders if os.path.isdir(folder)]
    # pkgutil leaves out packages that have no __init__.py.
    inner = [each for folder in folders for each in os.scandir(folder) if each.is_dir()]
    packages = (each.name for each in inner if any(pkgutil.iter_modules([each.path])))
    return {module.name for module in pkgutil.iter_modules(folders)}.union(packages)


def _is_within_slips(typed: str, name: str, slips: int) -> bool:
    """A slip adds, drops or changes a letter, or swaps two."""
    a, b = typed, name
    while a and a[:1] == b[:1]:
        a, b = a[1:], b[1:]
    if a == b or slips == 0:
        return a == b
    mended = [(a[1:], b), (a, b[1:]), (a[1:], b[1:]), (a[:2][::-1] + a[2:], b)]
    return any(_is_within_slips(*pair, slips - 1) for pair in mended)


def _meant(typed: str, names: Iterable[str]) -> str | None:
    slips = 1 if len(typed) < _LONG_NAME else 2
    close = (name for name in sorted(names) if _is_within_slips(typed.lower(), name.lower(), slips))
    return next(close, None)


def advice(error: ModuleNotFoundError) -> str | None:
    """Suggest a name, or return None if nothing of the user's looks like what was meant."""
    files = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
    importers = [os.path.abspath(file) for file in files if not file.startswith("<")]
    importers = [file for file in importers if not (is_stdlib(file) or is_harness(file))]
    if not (error.name and importers and _is_users(importers[-1])):
        return None
    package, _, typed = error.name.rpartition(".")
    # A file is often named after the library that it imports.
    importing = {os.path.splitext(os.path.basename(file))[0] for file in importers}
    roots = [folder for folder in map(os.path.abspath, sys.path) if _is_users(folder)]
    folders = getattr(sys.modules.get(package), "__path__", []) if package else roots
    if name := _meant(typed, _modules_in(folders) - importing - {typed}):
        return f"did you mean {error.name.removesuffix(typed) + name!r}?"
    near = [os.path.dirname(importers[-1]), *(os.path.join(root, "src") for root in roots)]
    for folder in [] if package else near:
        if name := _meant(typed, _modules_in([folder]) - importing):
            return f"{os.path.relpath(folder)} has {name!r}, but that folder is not in `source`"
    return None
