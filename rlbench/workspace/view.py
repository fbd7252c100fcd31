"""Makes a workspace's view hold what it should, and changes only what does not."""

from __future__ import annotations

import contextlib
import fcntl
import marshal
import os
import shutil
import stat

from rlbench.workspace.contents import Form, PlannedEntry, contents_of
from rlbench.workspace.layout import Layout
from rlbench.workspace.removal import remove

NOTES = "copied"  # the file beside the view that says what each file in it was copied from
_FICLONE = 0x40049409


def restore_view(layout: Layout) -> None:
    """Fill the view, or put back what the last run changed in it."""
    notes, before = os.path.join(layout.folder, NOTES), {}
    with contextlib.suppress(FileNotFoundError, EOFError), open(notes, "rb") as file:
        before = marshal.load(file)
    restorer = _Restorer(layout, before)
    os.makedirs(layout.paths.view, exist_ok=True)
    restorer.restore(os.sep)
    if restorer.copied != before:
        with open(notes, "wb") as file:
            marshal.dump(restorer.copied, file)


def _stamp(path: str) -> tuple[int, ...]:
    """Nobody can set a ctime back, so no write goes unnoticed."""
    status = os.lstat(path)
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_mode


class _Restorer:
    def __init__(self, layout: Layout, before: dict[str, object]) -> None:
        self._view, self._written = layout.paths.view, set(layout.written)
        self._contents, self._before = contents_of(layout), before
        self.copied: dict[str, object] = {}  # by real path, the stamps of the source and the copy

    def restore(self, folder: str) -> None:
        wanted, place = self._contents[folder], self._view + folder
        if os.stat(place).st_mode & 0o700 != 0o700:
            os.chmod(place, 0o755)
        intact = set()
        for found in list(os.scandir(place)):
            path = os.path.join(folder, found.name)
            if found.name in wanted and self._is_intact(found, path, wanted[found.name]):
                intact.add(found.name)
            else:
                remove(found.path)
        for name, entry in wanted.items():
            path = os.path.join(folder, name)
            if name not in intact:
                self._make(path, entry)
            if entry.form is Form.FOLDER:
                self.restore(path)

    def _is_intact(self, found: os.DirEntry[str], path: str, entry: PlannedEntry) -> bool:
        if entry.form is Form.LINK:
            return found.is_symlink() and os.readlink(found.path) == entry.source
        if entry.form is Form.FILE:
            self.copied[path] = _stamp(entry.source), _stamp(found.path)
            # A write through a memory map may leave a file's times as they were.
            return self.copied[path] == self._before.get(path) and path not in self._written
        return entry.form is not Form.TEXT and found.is_dir(follow_symlinks=False)

    def _make(self, path: str, entry: PlannedEntry) -> None:
        place = self._view + path
        if entry.form is Form.LINK:
            os.symlink(entry.source, place)
        elif entry.form is Form.TEXT:
            with open(place, "xb") as file:
                file.write(os.fsencode(entry.source))
        elif entry.form is Form.FILE:
            with contextlib.suppress(FileNotFoundError):  # it has gone since it was listed
                stamp = _stamp(entry.source)
                _copy(entry.source, place)
                self.copied[path] = stamp, _stamp(place)
        else:
            os.mkdir(place)


def _copy(source: str, place: str) -> None:
    """Copy a file with its permissions and times, sharing blocks where the file system can."""
    status = os.stat(source)
    with open(source, "rb", buffering=0) as old, open(place, "xb", buffering=0) as new:
        try:
            fcntl.ioctl(new, _FICLONE, old.fileno())
        except OSError:
            shutil.copyfile(source, place)
    os.chmod(place, stat.S_IMODE(status.st_mode))
    os.utime(place, ns=(status.st_atime_ns, status.st_mtime_ns))
