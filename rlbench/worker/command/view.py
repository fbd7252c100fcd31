"""A private view of the project, made anew for each run, so that a command may write anywhere."""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
from collections import deque
from collections.abc import Collection, Iterator
from itertools import islice
from typing import NamedTuple

from rlbench.worker.copies import LARGEST_COPIED_BYTES, is_environment
from rlbench.worker.following.journal import stamp_of
from rlbench.worker.places import is_code, is_within

_LEFT_OUT = {".git", ".snakemake", "__pycache__"}
_MOST_COPIED_BYTES = 256 * 2**20
_SMALL_BYTES = 2**16  # these are copied, whatever is left of that sum
_MOST_ENTRIES = 2000  # in a folder that is copied whole, and of larger ones together
_MOST_CHECKED = 20_000  # entries behind the links
_FICLONE = 0x40049409


class Layout(NamedTuple):
    """All of its paths are absolute, with no link in them."""

    project: str
    folder: str  # the view of it
    origin: str  # the part of the project that a revision or a build replaces
    base: str  # what replaces it
    left_out: list[str]

    def source_of(self, path: str) -> str:
        """What a path in the view, or beside it, stands for."""
        for shown, real in self.counterparts():
            if is_within(path, shown):
                return real + path[len(shown) :]
        return path

    def counterparts(self) -> list[tuple[str, str]]:
        """Folders of the view, the innermost first, with those that they stand for."""
        above = os.path.dirname(self.folder), os.path.dirname(self.project).rstrip(os.sep)
        replaced = [(self.place_of(self.origin), self.base)]
        return [*replaced, (self.folder, self.project), above]

    def place_of(self, path: str) -> str:
        """In the view, for a path in the project or in its copy."""
        for old, new in ((self.base, self.origin), (self.project, self.folder)):
            path = new + path[len(old) :] if is_within(path, old) else path
        return self.base + path[len(self.origin) :] if self._is_elsewhere(path) else path

    def _is_elsewhere(self, path: str) -> bool:
        return not is_within(self.origin, self.project) and is_within(path, self.origin)


class View:
    """A throwaway copy of the project, in which large files are links."""

    def __init__(self, layout: Layout, ignored: Collection[str], results: Collection[str]) -> None:
        """`ignored` are the project's folders that git ignores. `results` are never links."""
        self.layout, self._ignored, self._results = layout, ignored, results
        self.stamps: dict[str, str | None] = {}  # by path in the view, those of what was copied
        self._linked: list[str] = []
        self._copied_bytes = self._data_entries = 0
        self.remove()
        os.makedirs(os.path.dirname(layout.folder))
        self._fill()
        self._link_neighbours()
        self._before = self._behind_links()

    def remove(self) -> None:
        """Delete the view, even the parts that the command made read-only."""
        above = os.path.dirname(self.layout.folder)
        shutil.rmtree(above, ignore_errors=True)
        if os.path.exists(above):  # the command made a folder read-only
            for parent, folders, _ in os.walk(above):
                for path in (os.path.join(parent, name) for name in folders):
                    if not os.path.islink(path):
                        os.chmod(path, 0o700)
            shutil.rmtree(above)

    def _link_neighbours(self) -> None:
        """So that `../data` is found."""
        with contextlib.suppress(PermissionError):
            for entry in os.scandir(os.path.dirname(self.layout.project)):
                place = os.path.join(os.path.dirname(self.layout.folder), entry.name)
                if place != self.layout.folder:
                    os.symlink(entry.path, place)

    def _fill(self) -> None:
        # The top first: what a script overwrites tends to lie there, so it is copied before data.
        waiting: deque[tuple[str, bool, tuple[str, ...]]] = deque([(self.layout.folder, False, ())])
        while waiting:
            folder, is_data, above = waiting.popleft()
            source = self.layout.source_of(folder)
            above = (*above, os.path.realpath(source))
            os.mkdir(folder)
            for name in sorted(_names_in(source)):
                place = os.path.join(folder, name)
                path = self.layout.source_of(place)
                real = os.path.realpath(path)
                if name in _LEFT_OUT or real in self.layout.left_out:
                    continue
                if (target := self._inner_target(path, real, place)) is not None:
                    os.symlink(target, place)
                elif not os.path.isdir(real):
                    self._add_file(real, place, is_data)
                elif is_environment(real) or any(is_within(each, real) for each in above):
                    os.symlink(real, place)  # libraries, or a loop
                elif not (is_data or self._is_large_data(real)):
                    waiting.append((place, False, above))
                elif self._must_be_real(place) or self._has_room_for(real):
                    waiting.append((place, True, above))  # so a new run's files go beside old ones
                else:
                    self._link(real, place)

    def _has_room_for(self, folder: str) -> bool:
        with contextlib.suppress(PermissionError), os.scandir(folder) as entries:
            room = _MOST_ENTRIES - self._data_entries
            count = len(list(islice(entries, room + 1)))
            self._data_entries += count if count <= room else 0
            return count <= room
        return False

    def _inner_target(self, path: str, real: str, place: str) -> str | None:
        """For a link that stays within the project. Any other is followed."""
        if not os.path.islink(path):
            return None
        is_inner = is_within(real, self.layout.base) or is_within(real, self.layout.project)
        target = self.layout.place_of(real)
        return target if is_inner and target != place else None

    def _must_be_real(self, place: str) -> bool:
        needed = (*self._results, self.layout.place_of(self.layout.origin))
        return any(is_within(path, place) for path in needed)

    def _is_large_data(self, folder: str) -> bool:
        first = list(islice(_entries_under([folder]), _MOST_ENTRIES + 1))
        sizes = map(os.path.getsize, filter(os.path.isfile, first))
        if len(first) <= _MOST_ENTRIES and sum(sizes) <= _MOST_COPIED_BYTES:
            return False
        return folder in self._ignored or not any(map(is_code, first))

    def _add_file(self, real: str, place: str, is_data: bool) -> None:
        if not (os.path.isfile(real) and os.access(real, os.R_OK)):
            os.symlink(real, place)
            return
        size = os.path.getsize(real)
        room = min(LARGEST_COPIED_BYTES, _MOST_COPIED_BYTES - self._copied_bytes)
        fits = size <= (_SMALL_BYTES if is_data else max(room, _SMALL_BYTES))
        self.stamps[place] = stamp_of(real)
        if size > _SMALL_BYTES and _reflink(real, place):
            shutil.copystat(real, place)
        elif fits or place in self._results or is_code(real):
            self._copied_bytes += size
            shutil.copy2(real, place)
        else:
            self._link(real, place)

    def _link(self, real: str, place: str) -> None:
        os.symlink(real, place)
        self._linked.append(real)

    def _behind_links(self) -> dict[str, str | None]:
        inner = islice(_entries_under(filter(os.path.isdir, self._linked)), _MOST_CHECKED)
        return {path: stamp_of(path) for path in [*self._linked, *inner]}

    def has_made(self, path: str) -> bool:
        """Whether the command wrote this file."""
        is_own = is_within(os.path.realpath(path), self.layout.folder)
        return is_own and stamp_of(path) != self.stamps.get(path)

    def written_through(self) -> str | None:
        """One of the user's own files or folders that has changed behind a link."""
        changed = (path for path, stamp in self._before.items() if stamp_of(path) != stamp)
        return next((path for path in changed if not _only_gained_bytecode(path)), None)


def _names_in(folder: str) -> list[str]:
    return os.listdir(folder) if os.access(folder, os.R_OK | os.X_OK) else []


def _entries_under(folders: Iterator[str] | list[str]) -> Iterator[str]:
    """The nearest first."""
    waiting = deque(folders)
    while waiting:
        with contextlib.suppress(OSError), os.scandir(waiting.popleft()) as entries:
            for entry in entries:
                if entry.name not in _LEFT_OUT:
                    yield entry.path
                    if entry.is_dir(follow_symlinks=False):
                        waiting.append(entry.path)


def _only_gained_bytecode(path: str) -> bool:
    cache = os.path.join(path, "__pycache__")
    return os.path.isdir(cache) and os.stat(cache).st_mtime_ns >= os.stat(path).st_mtime_ns


def _reflink(source: str, place: str) -> bool:
    """A copy that shares the file's blocks, where the file system can."""
    with open(source, "rb") as old, open(place, "wb") as new, contextlib.suppress(OSError):
        fcntl.ioctl(new, _FICLONE, old.fileno())
        return True
    os.unlink(place)
    return False
