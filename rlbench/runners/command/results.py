"""The files that a command's `result` names, and where two sets of them differ."""

from __future__ import annotations

import contextlib
import glob
import hashlib
import os
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from itertools import zip_longest
from typing import IO, Any, NamedTuple

from rlbench.model.codes import Outputs, Part
from rlbench.model.observations import Difference
from rlbench.worker.exceptions import PlainError
from rlbench.worker.files import matching_files
from rlbench.worker.tracking.journal import stamp_of
from rlbench.workspace.paths import PathMap

NOTHING = "nothing"
_LONGEST_KEPT_TEXT_BYTES = 2**16


class ResultFile(NamedTuple):
    sha256: str
    text: str | None  # if it is short
    members: dict[str, ResultFile] | None = None  # of a zip, whose own bytes hold their dates

    @staticmethod
    def from_plain(plain: Any) -> ResultFile:
        """Rebuild it from the values that JSON held."""
        sha256, text, members = plain
        members = members and {name: ResultFile(*each) for name, each in members.items()}
        return ResultFile(sha256, text, members)


class ResultPatterns:
    """Finds the files that one run writes. Make it before the run, which starts in `folder`."""

    def __init__(self, patterns: list[str], folder: str, paths: PathMap) -> None:
        self._patterns, self._folder, self._paths = list(map(paths.shown, patterns)), folder, paths
        self._before = {
            p: stamp_of(p) for pattern in self._patterns for p in self._matches(pattern)
        }

    def _matches(self, pattern: str) -> list[str]:
        exact = os.path.normpath(os.path.join(self._folder, pattern))
        whole = exact if os.path.exists(exact) else os.path.join(glob.escape(self._folder), pattern)
        return list(map(os.path.normpath, matching_files(whole)))

    def read(self) -> dict[str, ResultFile]:
        """Read the files that the run wrote. Raises a PlainError if a pattern matches none."""
        files: dict[str, ResultFile] = {}
        here = self._paths.stands_for(self._folder) or self._folder
        for pattern in self._patterns:
            # A file that the run was given and left alone would make any two runs agree.
            paths = [p for p in self._matches(pattern) if stamp_of(p) != self._before.get(p)]
            if not paths:
                raise PlainError(
                    f"the command wrote no file that matches the result {pattern!r}; "
                    "give its path from the working directory"
                )
            names = (os.path.relpath(self._paths.stands_for(p) or p, here) for p in paths)
            files |= dict(zip(names, map(read_result, paths), strict=True))
        return files


def read_result(path: str) -> ResultFile:
    """Return what is kept of one file."""
    with open(path, "rb") as file:
        found = _read(file, os.path.getsize(path))
        # One that is damaged, encrypted or oddly packed is compared by its bytes.
        unreadable = zipfile.BadZipFile, RuntimeError, ValueError, OSError, EOFError
        with contextlib.suppress(*unreadable), zipfile.ZipFile(file) as archive:
            members = {e.filename: _read(archive.open(e), e.file_size) for e in archive.infolist()}
            if len(members) == len(archive.infolist()):
                return found._replace(members=members or None)
    return found


def _read(file: IO[bytes], size: int) -> ResultFile:
    hasher, text = hashlib.sha256(), None
    for block in iter(lambda: file.read(2**20), b""):
        hasher.update(block)
        if size <= _LONGEST_KEPT_TEXT_BYTES:
            with contextlib.suppress(UnicodeDecodeError):
                text = block.decode()
    return ResultFile(hasher.hexdigest(), text if size else "")


def first_difference(
    old: Mapping[str, ResultFile], new: Mapping[str, ResultFile]
) -> Difference | None:
    """Find the first file that differs, in the order of their names."""
    return next(iter(_differences(old, new, "")), None)


def _differences(
    old: Mapping[str, ResultFile], new: Mapping[str, ResultFile], folder: str
) -> list[Difference]:
    found = []
    for name in sorted({*old, *new}):
        theirs, ours = old.get(name), new.get(name)
        if theirs and ours and theirs.members and ours.members:
            inner = _differences(theirs.members, ours.members, f"{name}/")
            count = len({*theirs.members, *ours.members})
            found += [replace(e, part=Part.MEMBER, elements=len(inner), of=count) for e in inner]
        elif theirs != ours:
            found.append(_between(folder + name, theirs, ours))
    return found


def _between(name: str, old: ResultFile | None, new: ResultFile | None) -> Difference:
    if old and new and old.text is not None and new.text is not None:
        lines = enumerate(zip_longest(old.text.split("\n"), new.text.split("\n")), 1)
        number, pair = next((number, pair) for number, pair in lines if pair[0] != pair[1])
        letters = enumerate(zip(*(line or "" for line in pair), strict=False))
        skipped = max(next((at for at, (a, b) in letters if a != b), 0) - 40, 0)
        shown = [NOTHING if line is None else repr(line[skipped:][:80]) for line in pair]
        return Difference(Outputs.DIFFER, f"{name}:{number}", expected=shown[0], actual=shown[1])
    shown = [f"sha256:{each.sha256[:12]}" if each else NOTHING for each in (old, new)]
    return Difference(Outputs.DIFFER, name, expected=shown[0], actual=shown[1])
