"""Stands between a program and functions of the standard library."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rlbench.worker.tracking.shared_flags import SharedFlags


class _ThreadState(threading.local):
    is_ours = False


_thread = _ThreadState()
_flags: SharedFlags | None = None


def show_our_work_on(flags: SharedFlags) -> None:
    """Mark our own work, so that the supervisor can leave it out of what the kernel reports."""
    global _flags
    _flags = flags


def is_ours() -> bool:
    """Whether this thread is doing rlbench's work, inside `unwatched`."""
    return _thread.is_ours


@contextlib.contextmanager
def unwatched() -> Iterator[None]:
    """What this thread does meanwhile is not the program's doing."""
    before, _thread.is_ours = _thread.is_ours, True
    if _flags:
        _flags.mark(threading.get_native_id(), True)
    try:
        yield
    finally:
        _thread.is_ours = before
        if _flags:
            _flags.mark(threading.get_native_id(), before)


class _Wrapped:
    """A wrapper as an object: a function, unlike the built-in that it replaces, would bind."""

    def __init__(self, original: Callable[..., Any], call: Callable[..., Any]) -> None:
        functools.update_wrapper(self, original)
        self._original, self._call = original, call

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        if _thread.is_ours:
            return self._original(*arguments, **keywords)
        return self._call(self._original, *arguments, **keywords)

    def __reduce__(self) -> str:
        return self._original.__name__


def wrap(owner: Any, name: str, call: Callable[..., Any]) -> None:
    """`call` is given the original and then its arguments."""
    original = getattr(owner, name)
    if isinstance(owner, type):

        @functools.wraps(original)
        def method(*arguments: Any, **keywords: Any) -> Any:
            if _thread.is_ours:
                return original(*arguments, **keywords)
            return call(original, *arguments, **keywords)

        setattr(owner, name, method)
        return
    wrapped = _Wrapped(original, call)
    wrapped.__module__ = owner.__name__  # where pickle finds it
    setattr(owner, name, wrapped)
    for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        if original in able:
            able.add(wrapped)


def as_path(value: object) -> str | None:
    """Return the path, or None for a descriptor and for what the real function will refuse."""
    if not isinstance(value, (str, bytes, os.PathLike)):
        return None
    path = os.fsdecode(value)
    return None if "\0" in path else path


def absolute(path: str) -> str:
    """An absolute path, or the null device if the working directory has been deleted."""
    try:
        return os.path.abspath(path)
    except FileNotFoundError:  # the working directory is gone
        return os.devnull
