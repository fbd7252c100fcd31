"""The contents of files, as digests."""

from __future__ import annotations

import contextlib
import glob
import hashlib
import os
import time

_LARGE_BYTES = 2**20
_SETTLED_SECONDS = 2.0  # a file system's clock may tick this rarely


def file_digest(path: str | os.PathLike[str]) -> str | None:
    """The SHA-256 of a file, or None if it is no file or cannot be read."""
    if not os.path.isfile(path):  # reading a pipe would hang
        return None
    digest = hashlib.sha256()
    try:
        with open(path, "rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    except OSError:
        return None
    return digest.hexdigest()


def remembered_digest(path: str, memory: str | None) -> str | None:
    """Reads a large file only if it was touched. Unlike its mtime, nobody can set its ctime back.

    `memory` is a folder of the cache. Without one, or if it is missing, nothing is remembered.
    """
    try:
        status = os.stat(path)
    except OSError:
        return None
    is_settled = time.time() - status.st_ctime >= _SETTLED_SECONDS
    if not (memory and is_settled and status.st_size >= _LARGE_BYTES):
        return file_digest(path)
    stamp = f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    # Not by its path, which differs under an overlay, nor its device, which differs by node.
    identity = f"{status.st_ino} {os.path.basename(path)!a}"
    note = os.path.join(memory, hashlib.sha256(identity.encode()).hexdigest())
    with contextlib.suppress(OSError, ValueError), open(note, encoding="ascii") as file:
        remembered, _, for_stamp = file.read().partition(" ")
        if for_stamp == stamp:
            return remembered
    digest = file_digest(path)
    if digest:
        with contextlib.suppress(OSError), open(note, "w", encoding="ascii") as file:
            file.write(f"{digest} {stamp}")
    return digest


def matching_files(pattern: str) -> list[str]:
    """The files named by a path or glob, and those in the folders that it names or links to."""
    files, entered = [], set()
    for match in [pattern] if os.path.exists(pattern) else glob.glob(pattern, recursive=True):
        if os.path.isfile(match):
            files.append(match)
        for folder, folders, names in os.walk(match, followlinks=True):
            if (real := os.path.realpath(folder)) in entered:
                folders.clear()
                continue
            entered.add(real)
            folders[:] = sorted(set(folders) - {"__pycache__", ".git"})
            files += [os.path.join(folder, name) for name in names]
    return sorted(set(files))
