"""What an exception in a workload means for its case."""

from __future__ import annotations

import errno
import os
import sys
import textwrap
import traceback

from rlbench.worker import misspelt
from rlbench.worker.messages import Cause
from rlbench.worker.places import PACKAGE, is_harness
from rlbench.worker.protocol import NoModuleError, NoWorkloadError

_OUT_OF_MEMORY = ("DefaultCPUAllocator", "RESOURCE_EXHAUSTED")  # torch and XLA raise plain errors
_CALLERS = (os.path.join(PACKAGE, "runners", ""), os.path.join(PACKAGE, "worker", "protocol.py"))
_LONGEST_REASON = 600  # the log has all of it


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
        if advice := misspelt.advice(error):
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
