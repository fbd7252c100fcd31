"""Lists what a run really makes outside its workspace, so that it goes again, even after a kill."""

from __future__ import annotations

import contextlib
import json
import math
import os
import stat
from collections.abc import Iterator

_LIST = "made-outside"
_LAST_WRITE_SECONDS = 1.0  # after the list's last entry, for which a file is surely still the run's


class MadeFiles:
    """The supervisor adds each path before the call that makes it may go ahead."""

    def __init__(self, scratch: str) -> None:
        self.scratch = scratch
        self.paths: set[str] = set()

    def add(self, path: str) -> None:
        """List a path that is about to be made, or an empty lock file that is about to be used."""
        if path in self.paths:
            return
        status = os.stat(path) if is_an_empty_lock(path) else None
        before = status and [stat.S_IMODE(status.st_mode), status.st_atime_ns, status.st_mtime_ns]
        with open(os.path.join(self.scratch, _LIST), "a") as file:
            file.write(json.dumps([path, before]) + "\n")
        self.paths.add(path)


def is_an_empty_lock(path: str) -> bool:
    """Such a file holds nothing, so it can be put back exactly as it was."""
    is_file = path.endswith(("lock", ".lck")) and os.path.isfile(path) and not os.path.islink(path)
    return is_file and not os.path.getsize(path)


def remove_made(scratch: str | os.PathLike[str], is_late: bool = False) -> None:
    """Remove the listed paths, but no folder in which something else has been put.

    A cleanup that `is_late` spares files that have changed since: the user may have written them.
    """
    listing = os.path.join(scratch, _LIST)
    if not os.path.exists(listing):
        return
    deadline = os.path.getmtime(listing) + _LAST_WRITE_SECONDS if is_late else math.inf
    for path, before in sorted(_entries(listing), key=lambda entry: entry[0], reverse=True):
        with contextlib.suppress(OSError):
            if os.path.isdir(path) and not os.path.islink(path):
                os.rmdir(path)
            elif not os.path.lexists(path) or os.lstat(path).st_ctime <= deadline:
                _put_back(path, before)
    os.unlink(listing)


def _entries(listing: str) -> Iterator[tuple[str, list[int] | None]]:
    with open(listing) as file:
        lines = file.read().split("\n")[:-1]  # the last may be half written
    for path, before in map(json.loads, lines):
        # A folder of the run's may have given way to a link to one of the user's.
        if os.path.realpath(folder := os.path.dirname(path)) == folder:
            yield path, before


def _put_back(path: str, before: list[int] | None) -> None:
    if before is None:
        os.unlink(path)
        return
    mode, accessed, modified = before
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW))
    os.chmod(path, mode)
    os.utime(path, ns=(accessed, modified))
