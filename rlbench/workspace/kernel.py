"""The C library's calls that Python's standard library lacks."""

from __future__ import annotations

import ctypes
import os

_libc = ctypes.CDLL(None, use_errno=True)
_PR_SET_NO_NEW_PRIVS = 38


def call(name: str, *arguments: object) -> int:
    """Raises an OSError if the function fails. Text is passed as a path."""
    values = [
        os.fsencode(each) if isinstance(each, str) else ctypes.c_long(each)
        if isinstance(each, int) else each
        for each in arguments
    ]  # fmt: skip
    result = getattr(_libc, name)(*values)
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}")
    return result


def give_up_new_privileges() -> None:
    """The kernel asks this of a process that restricts itself. It disables setuid programs."""
    call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
