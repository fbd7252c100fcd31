"""A file to which every process of a tree adds what it uses, at once, since it may be killed."""

from __future__ import annotations

import contextlib
import enum
import json
import os
import posix  # has the functions of `os` as they were before any was wrapped
from typing import NamedTuple


class Use(str, enum.Enum):
    """What a process did with a file, a module or a variable."""

    READ = "read"
    OPENED = "opened"  # perhaps to write: it is an input only if it stays as it was
    WROTE = "wrote"
    CHANGED = "changed"  # in place, so that it keeps some of what it held
    LOOKED_FOR = "looked for"
    LISTED = "listed"
    LISTED_IN_PYTHON = "listed in Python"  # past our hooks: by native code, or while it started
    IMPORT_PATH = "import path"  # one of its folders
    MATCHED = "matched"  # a glob pattern
    LIBRARY = "library"  # a top-level name in a site-packages folder
    NATIVE = "native"  # a library's shared object
    NOT_FOUND = "not found"  # a module
    VARIABLE = "variable"
    HOOKED = "hooked"  # a path that would have been used wrongly, but for our hooks
    LENT = "lent"  # a file of the work tree, which a class asked for by name
    JOINED = "joined"  # a Python, by its version
    SPUN = "spun"  # on a clock


class JournalEntry(NamedTuple):
    use: Use
    subject: str
    stamp: str | None  # of a file, when it was used


def stamp_of(path: str) -> str | None:
    """A file's size and modification time, which show that it was edited meanwhile."""
    try:
        status = posix.stat(path)
    except (OSError, ValueError):
        return None
    return f"{status.st_size} {status.st_mtime_ns}"


class Journal:
    """The file that all processes of a tree append their uses to."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._noted: set[tuple[Use, str]] = set()

    def has(self, use: Use, subject: str) -> bool:
        """Whether this process has noted it already."""
        return (use, subject) in self._noted

    def note(self, use: Use, subject: str, root: str = "") -> None:
        """Record a use, once. `root` leads to the files of the process, if it is another."""
        if self.has(use, subject):
            return
        self._noted.add((use, subject))
        stamp = stamp_of(root + subject) if use in (Use.READ, Use.OPENED) else None
        self.add(JournalEntry(use, subject, stamp))

    def add(self, entry: JournalEntry) -> None:
        """Append in one write, since other processes append too."""
        # Opened anew each time, since a child may close every descriptor that it inherits.
        with contextlib.suppress(FileNotFoundError):  # a daemon has outlived the worker
            file = posix.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
            try:
                os.write(file, json.dumps(entry).encode() + b"\n")
            finally:
                os.close(file)

    def entries(self) -> list[JournalEntry]:
        """What all processes have recorded, less a last line that was cut off."""
        with open(self.path, "a+b") as file:
            file.seek(0)
            lines = file.read().split(b"\n")[:-1]  # the last may be half written
        return [
            JournalEntry(Use(use), subject, stamp) for use, subject, stamp in map(json.loads, lines)
        ]
