"""Asks git about a project. Nothing here changes a repository."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from rlbench.worker.places import is_environment


def git(folder: str | Path, *arguments: str) -> str | None:
    """Its output, or None if it failed."""
    try:
        done = subprocess.run(["git", "-C", folder, *arguments], capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return os.fsdecode(done.stdout).rstrip("\n")


def names_from(listing: str | None) -> list[str]:
    """Split the output of a git command that was given -z."""
    return [name for name in (listing or "").split("\0") if name]


def project_around(folder: str) -> str:
    """Its repository, unless that ignores it or is a home folder."""
    root = git(folder, "rev-parse", "--show-toplevel")
    if root in (None, os.path.expanduser("~")) or git(folder, "check-ignore", "."):
        return folder
    return os.path.realpath(str(root))


def ignored_names(folder: str) -> set[str]:
    """Return the names of the files and whole folders that git ignores."""
    query = "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"
    return {name.rstrip("/") for name in names_from(git(folder, *query))}


def project_files(folder: str | Path) -> Iterator[Path]:
    """The files and links that a fresh clone would hold, with the user's uncommitted work."""
    listed = names_from(git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard"))
    for path in (Path(folder, name) for name in listed):
        is_repository = path.is_dir() and not path.is_symlink()
        yield from project_files(path) if is_repository and (path / ".git").exists() else [path]
    for parent, folders, names in [] if listed else os.walk(folder):
        kept = [f for f in folders if not (f[0] == "." or is_environment(os.path.join(parent, f)))]
        links = [name for name in kept if Path(parent, name).is_symlink()]
        folders[:] = kept
        yield from (Path(parent, name) for name in names + links)
