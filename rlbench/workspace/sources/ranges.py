"""The commits of a range, along first parents. Nothing here changes a repository."""

import os
from dataclasses import dataclass

from rlbench.model.commits import Commit
from rlbench.workspace.project import git, names_from
from rlbench.workspace.sources.git import (
    RevisionError,
    is_shallow,
    repository_root,
    unknown_revision,
)


@dataclass(frozen=True)
class CommitRange:
    """Each commit is the first parent of the next."""

    commits: list[Commit]
    depth: int  # how many commits come before the first
    replaced_start: str | None = None  # the start that was asked for, if it lies on another line


def find_commit(folder: str, name: str) -> Commit:
    """The commit of that name, in the repository round `folder`."""
    repository_root(folder)
    found = git(folder, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
    if found is None:
        raise unknown_revision(folder, name)
    return _log(folder, "--max-count=1", found)[0]


def find_range(folder: str, text: str) -> CommitRange:
    """OLD..NEW includes both ends. A single revision stands for all that leads up to it."""
    if "..." in text:
        raise RevisionError(f"write the range {text!r} with two dots, as OLD..NEW")
    old, has_start, new = text.rpartition("..")
    last = find_commit(folder, new or "HEAD")
    if not has_start:
        return CommitRange(_log(folder, last.hash), 0)
    first = find_commit(folder, old or "HEAD")
    commits = _log(folder, f"{first.hash}..{last.hash}")
    if not commits:
        raise RevisionError(f"{text!r} holds no commit; write the older one first, as OLD..NEW")
    start = _log(folder, "--max-count=2", commits[0].hash)[0]
    if start == commits[0]:
        advice = "; this clone is shallow, so run `git fetch --unshallow`" * is_shallow(folder)
        raise RevisionError(f"the ends of {text!r} share no commit{advice}")
    depth = int(git(folder, "rev-list", "--first-parent", "--count", start.hash, "--") or 1) - 1
    return CommitRange([start, *commits], depth, None if start == first else old)


def _log(folder: str, *selection: str) -> list[Commit]:
    """The oldest first."""
    options = "--first-parent", "--no-show-signature", "--encoding=UTF-8", "-z"
    commits = []
    for entry in names_from(git(folder, "log", *options, "--format=%H%n%P%n%s", *selection, "--")):
        identity, parents, subject = os.fsencode(entry).decode(errors="replace").split("\n", 2)
        commits.append(Commit(identity, subject, is_merge=len(parents.split()) > 1))
    return commits[::-1]
