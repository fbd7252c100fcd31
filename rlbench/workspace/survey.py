"""Finds all that belongs to a project: its folder, its git folders and what its links lead to."""

import contextlib
import os
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice

from rlbench.worker.places import is_environment, is_system, is_within
from rlbench.workspace import mounts
from rlbench.workspace.paths import is_within_any
from rlbench.workspace.project import git

# A link beyond these is found when a warm-up writes through it.
_MOST_ENTRIES, _MOST_IN_A_FOLDER = 20_000, 2000
_NOT_SEARCHED = (".git", ".snakemake", "__pycache__", "site-packages", "node_modules")


def outermost(paths: Iterable[str]) -> list[str]:
    """Leave out the paths that lie inside another."""
    found: list[str] = []
    for path in sorted(set(paths), key=lambda each: each.split(os.sep)):
        if not (found and is_within(path, found[-1])):
            found.append(path)
    return found


def git_folders(folder: str) -> list[str]:
    """List the folders that git would write to from this folder."""
    names = git(folder, "rev-parse", "--git-dir", "--git-common-dir") or ""
    return [os.path.realpath(os.path.join(folder, name)) for name in names.splitlines()]


def link_targets(folders: list[str], skipped: list[str]) -> Iterator[str]:
    """What the links in these folders lead to outside them, and the links in there too."""
    waiting, known, left = deque(folders), list(folders), _MOST_ENTRIES
    while waiting and left > 0:
        for entry in _first_entries(waiting.popleft()):
            left -= 1
            if entry.is_symlink():
                target = os.path.realpath(entry.path)
                if os.path.exists(target) and not (
                    is_system(target) or is_within_any(target, known)
                ):
                    yield target
                    is_above = any(is_within(folder, target) for folder in folders)
                    if os.path.isdir(target) and not (is_above or is_environment(target)):
                        known.append(target)
                        waiting.append(target)
            elif entry.is_dir() and entry.name not in _NOT_SEARCHED:
                waiting += (
                    [] if entry.path in skipped or is_environment(entry.path) else [entry.path]
                )


def _first_entries(folder: str) -> list[os.DirEntry[str]]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        return list(islice(entries, _MOST_IN_A_FOLDER))
    return []


def has_a_mount_inside(folder: str) -> bool:
    """An overlay would not show what is mounted there."""
    return any(is_within(place, folder) and place != folder for place in mounts.table())


def is_anothers(path: str) -> bool:
    """Tell whether another user or group owns a file. An overlay cannot copy it to change it."""
    with contextlib.suppress(OSError):
        status = os.lstat(path)
        return (status.st_uid, status.st_gid) != (os.geteuid(), os.getegid())
    return False
