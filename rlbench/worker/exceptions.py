"""What an exception in a workload means for its case."""

from __future__ import annotations

import errno
import os
import pkgutil
import sys
import textwrap
import traceback
from collections.abc import Iterable

from rlbench.worker.messages import Cause
from rlbench.worker.places import PACKAGE, is_harness, is_library, is_stdlib, is_within
from rlbench.worker.protocol import NoModuleError, NoWorkloadError

_OUT_OF_MEMORY = ("DefaultCPUAllocator", "RESOURCE_EXHAUSTED")  # torch and XLA raise plain errors
_CALLERS = (os.path.join(PACKAGE, "runners", ""), os.path.join(PACKAGE, "worker", "protocol.py"))
_LONGEST_REASON = 600  # the log has all of it
_LONG_NAME = 8  # from here on, a name may have two slips


class PlainError(Exception):
    """Its message is the whole reason, and no traceback would add to it."""


def print_traceback(error: BaseException) -> None:
    """Print a traceback from the workload's first frame on: the reader needs none of ours."""
    if isinstance(error, PlainError):
        return
    shown = traceback.TracebackException.from_exception(error)
    calls = [
        index for index, frame in enumerate(shown.stack) if frame.filename.startswith(_CALLERS)
    ]
    first = min(max(calls, default=-1) + 1, len(shown.stack) - 1)
    shown.stack[:] = [frame for frame in shown.stack[first:] if not is_harness(frame.filename)]
    print(*shown.format(), sep="", end="", file=sys.stderr)


def explain(error: BaseException, is_timing: bool) -> tuple[Cause, str]:
    """Its cause, and a reason of one line."""
    cause, reason = _classify(error, is_timing)
    return cause, textwrap.shorten(reason, _LONGEST_REASON, placeholder=" …")


def _message_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:  # its __str__ is the workload's code too
        return "(its message could not be made)"


def _classify(error: BaseException, is_timing: bool) -> tuple[Cause, str]:
    message = _message_of(error)
    kinds = {cls.__name__ for cls in type(error).__mro__}  # by name, so that none is imported
    if kinds & {"UnavailableError", "SkipTest"}:
        return Cause.UNAVAILABLE, message
    if isinstance(error, PlainError):
        return Cause.ERROR, message
    if isinstance(error, NoModuleError):
        return Cause.NO_MODULE, message
    if isinstance(error, NoWorkloadError):
        return Cause.NO_WORKLOAD, message
    if isinstance(error, ModuleNotFoundError):
        if advice := _advice_on_a_typo(error):
            return Cause.ERROR, f"there is no module {error.name!r}; {advice}"
        library = error.name or ""
        if library and "." not in library and not is_timing:
            return Cause.UNAVAILABLE, f"the module {library!r} is not installed here"
    if isinstance(error, SystemExit):
        return Cause.ERROR, f"the workload called exit({error.code!r})"
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return Cause.DISK_FULL, str(error.strerror)
    said_so = any(words in message for words in _OUT_OF_MEMORY)
    if isinstance(error, MemoryError) or "OutOfMemoryError" in kinds or said_so:
        return Cause.ERROR, f"out of memory: {message}"
    return Cause.ERROR, ": ".join(filter(None, [type(error).__name__, message]))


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


def _advice_on_a_typo(error: ModuleNotFoundError) -> str | None:
    """Suggest the user's module that was meant. None means that a library is not installed."""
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
