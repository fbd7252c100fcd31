"""What a workspace's view should hold: the folders, the copied files, and links for the rest."""

from __future__ import annotations

import contextlib
import enum
import heapq
import os
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from rlbench.worker.places import is_code, is_environment, is_within
from rlbench.workspace.layout import Kind, Layout
from rlbench.workspace.paths import is_within_any, moved

_MOST_COPIED_FILES = 10_000  # of data. Code is always copied.
_LARGEST_GIT_OBJECT_BYTES = 2**20  # git never changes one, so a link will do


class Form(enum.Enum):
    """What an entry of the view is."""

    FOLDER = enum.auto()
    MOUNT_POINT = enum.auto()
    FILE = enum.auto()
    LINK = enum.auto()
    TEXT = enum.auto()


class PlannedEntry(NamedTuple):
    form: Form
    source: str = ""  # the file to copy, the link's target, or the text


class _Turn(enum.IntEnum):
    """The order in which folders get their share of what may be copied."""

    WRITTEN = enum.auto()
    COMMITTED = enum.auto()
    IGNORED = enum.auto()


def contents_of(layout: Layout) -> dict[str, dict[str, PlannedEntry]]:
    """List the entries of each real folder by name, starting at the root of the file system."""
    return _Planner(layout).plan()


class _Planner:
    def __init__(self, layout: Layout) -> None:
        self._layout, self._paths = layout, layout.paths
        self._folders: dict[str, dict[str, PlannedEntry]] = {}
        self._waiting: list[tuple[_Turn, int, str]] = []
        self._files_left = _MOST_COPIED_FILES
        self._bytes_left = layout.room_bytes
        self._temporary = os.path.dirname(layout.folder)
        self._written = set(layout.written)
        self._datasets: set[str] = set()  # their folders are linked, unless a run writes there
        self._left_out = layout.withheld | layout.hidden
        # A link in place of one of these folders would show, or let a run reach, the real thing.
        needed = [*layout.written, *self._left_out, *layout.writable]
        needed += [os.path.join(self._paths.origin, "")] * self._paths.is_replaced
        self._never_linked = {folder for path in needed for folder in _above(path)}

    def plan(self) -> dict[str, dict[str, PlannedEntry]]:
        is_copied = self._layout.kind is not Kind.OVERLAY
        roots = self._paths.roots if is_copied else []
        for root in [self._paths.project, *roots]:
            self._lead_to(root)
            folder, name = os.path.split(root)
            self._folders[folder][name] = PlannedEntry(
                Form.FOLDER if is_copied else Form.MOUNT_POINT
            )
        for root in roots:
            folder, name = os.path.split(root)
            turn = _Turn.COMMITTED if root == self._paths.project else _Turn.IGNORED
            self._folders[folder][name] = self._entry(root, self._source(root), turn)
        if self._paths.project not in roots and is_copied:  # all of it is `writable`
            folder, name = os.path.split(self._paths.project)
            self._folders[folder][name] = PlannedEntry(Form.LINK, self._paths.project)
        while self._waiting:
            turn, _, folder = heapq.heappop(self._waiting)
            self._enter(folder, turn)
        return self._folders

    def _lead_to(self, root: str) -> None:
        """The folders above it link to their real entries, so that `../data` is found."""
        for folder in _above(root):
            if folder not in self._folders:
                names = _names_in(folder)
                self._folders[folder] = {
                    n: PlannedEntry(Form.LINK, os.path.join(folder, n)) for n in names
                }
        for folder in filter(lambda each: each != os.sep, _above(root)):
            self._folders[os.path.dirname(folder)][os.path.basename(folder)] = PlannedEntry(
                Form.FOLDER
            )

    def _source(self, path: str) -> str:
        own = moved(path, self._paths.origin, self._paths.base)
        return own if os.path.lexists(own) and not is_within_any(path, self._paths.kept) else path

    def _enter(self, folder: str, turn: _Turn) -> None:
        both = dict.fromkeys([folder, self._source(folder)])
        layers = [each for each in both if os.path.isdir(each) and not os.path.islink(each)]
        is_git = _is_in_git(folder)
        if not (is_git or folder in self._never_linked or self._has_room_for(folder, len(layers))):
            parent, name = os.path.split(folder)
            self._folders[parent][name] = PlannedEntry(Form.LINK, self._source(folder))
            return
        sources = {name: os.path.join(each, name) for each in layers for name in _names_in(each)}
        entries = self._folders[folder] = {}
        if folder in self._layout.ignored and self._is_a_dataset(folder):
            self._datasets.add(folder)
        for name in sorted(sources):
            path = os.path.join(folder, name)
            is_scratch = name.startswith("rlbench-") and folder == self._temporary
            if not (path in self._left_out or name == "__pycache__" or is_scratch):
                is_ignored = path in self._layout.ignored or turn is _Turn.IGNORED
                source = path if path in self._paths.kept else sources[name]
                with contextlib.suppress(FileNotFoundError):  # it has gone since it was listed
                    entries[name] = self._entry(
                        path, source, _Turn.IGNORED if is_ignored else _Turn.COMMITTED
                    )

    def _is_a_dataset(self, folder: str) -> bool:
        """Copying a part of one is of no use. Without a guard, though, every link is a risk."""
        names = (name for _, _, files in os.walk(folder) for name in files)
        is_too_large = any(True for _ in islice(names, self._files_left, self._files_left + 1))
        return is_too_large and self._layout.kind is Kind.COPY

    def _has_room_for(self, folder: str, layers: int) -> bool:
        if layers > 1 or folder == self._paths.project:
            return True
        if is_within_any(os.path.dirname(folder), self._datasets):
            return False
        with contextlib.suppress(OSError), os.scandir(self._source(folder)) as entries:
            first = [entry.path for entry in islice(entries, self._files_left + 1)]
            is_ignored = folder in self._layout.ignored
            return len(first) <= self._files_left or (not is_ignored and any(map(is_code, first)))
        return False

    def _entry(self, path: str, source: str, turn: _Turn) -> PlannedEntry:
        if path in self._layout.writable:
            return PlannedEntry(Form.LINK, path)
        if os.path.islink(source):
            return PlannedEntry(Form.LINK, self._target(path, source))
        if os.path.isdir(source):
            is_foreign = path in self._paths.kept or is_environment(source)
            if is_foreign and path not in self._never_linked and path != self._paths.project:
                return PlannedEntry(Form.LINK, source)
            is_written = any(os.path.dirname(written) == path for written in self._written)
            heapq.heappush(
                self._waiting, (_Turn.WRITTEN if is_written else turn, path.count(os.sep), path)
            )
            self._files_left -= self._files_left > 0 and not _is_in_git(path)
            return PlannedEntry(Form.FOLDER)
        if not (os.path.isfile(source) and os.access(source, os.R_OK)):
            return PlannedEntry(Form.LINK, source)
        if os.path.basename(path) == ".git":
            return self._pointer_to_git(source)
        return PlannedEntry(Form.FILE if self._is_copied(path, source) else Form.LINK, source)

    def _is_copied(self, path: str, source: str) -> bool:
        size = os.path.getsize(source)
        if path in self._written:
            return True
        if _is_in_git(path):
            return size <= _LARGEST_GIT_OBJECT_BYTES or f"{os.sep}objects{os.sep}" not in path
        if self._files_left and size <= self._bytes_left:
            self._files_left, self._bytes_left = self._files_left - 1, self._bytes_left - size
            return True
        return is_code(source)

    def _target(self, path: str, source: str) -> str:
        """A link that leads to the user's files must lead to their copies."""
        text = os.readlink(source)
        target = os.path.normpath(os.path.join(os.path.dirname(path), text))
        if not os.path.isabs(text) and is_within(target, self._paths.project):
            return text
        return self._paths.shown(target)

    def _pointer_to_git(self, source: str) -> PlannedEntry:
        """In a linked worktree or a submodule, `.git` is a file that names the git folder."""
        with open(source, "rb") as file:
            folder = os.fsdecode(file.read()).removeprefix("gitdir:").strip()
        return PlannedEntry(Form.TEXT, f"gitdir: {self._paths.shown(folder)}\n")


def _is_in_git(path: str) -> bool:
    """The stores of large files beside git's own are data like any other."""
    _, found, inner = (path + os.sep).partition(f".git{os.sep}")
    return bool(found) and not inner.startswith(("lfs/objects/", "annex/objects/"))


def _above(path: str) -> Iterator[str]:
    while path != os.sep:
        yield (path := os.path.dirname(path))


def _names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except (PermissionError, FileNotFoundError, NotADirectoryError):
        return []
