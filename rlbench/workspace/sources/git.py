"""Asks git what a revision holds. Nothing here changes a repository."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from rlbench.errors import UsageError
from rlbench.model.records import GitTree
from rlbench.workspace.project import git, names_from
from rlbench.workspace.sources.snapshots import REVISION, Snapshots

_SUBMODULE, _LINK = "160000", "120000"


class RevisionError(UsageError):
    """Git cannot give what a revision or a range names."""


def _ask(git_dir: str, *arguments: str) -> str | None:
    # With a work tree of its own, since a submodule's may be gone.
    return git(git_dir, "--git-dir=.", "--work-tree=.", *arguments)


@dataclass
class Revision:
    """A commit, with the git trees that a copy of it needs."""

    root: str  # of the repository, from the working directory
    commit: str | None  # None: a tree was named
    trees: list[GitTree] = field(default_factory=list)  # its own, and then its submodules'
    links: dict[str, str] = field(default_factory=dict)  # with their targets


@dataclass(frozen=True)
class ProjectFiles:
    """Reads a revision before it is checked out, or the work tree. Paths are the work tree's."""

    root: str = os.curdir
    tree: GitTree | None = None

    def _object(self, path: str) -> str:
        inner = os.path.relpath(os.path.abspath(path), os.path.abspath(self.root))
        return f"{self.tree and self.tree.id}:{'' if inner == os.curdir else inner}"

    def text(self, path: str) -> str | None:
        """Read a file without its last line ends, or return None if there is no such file."""
        if self.tree:
            return _ask(self.tree.git_dir, "cat-file", "blob", self._object(path))
        return os.fsdecode(Path(path).read_bytes()).rstrip("\n") if os.path.isfile(path) else None

    def names_in(self, folder: str) -> list[str]:
        """Empty if there is no such folder."""
        if self.tree:
            query = "ls-tree", "-z", "--name-only", self._object(folder)
            return names_from(_ask(self.tree.git_dir, *query))
        return os.listdir(folder) if os.path.isdir(folder) else []


def repository_root(folder: str) -> str:
    """Raises a RevisionError outside a repository."""
    root = git(folder, "rev-parse", "--show-toplevel")
    if not shutil.which("git"):
        raise RevisionError("git is not installed")
    if root is None:
        # Git also refuses a repository of another user's, and then says how to trust it.
        refused = subprocess.run(["git", "-C", folder, "rev-parse"], capture_output=True)
        if b"safe.directory" in refused.stderr:
            raise RevisionError(f"git says: {' '.join(os.fsdecode(refused.stderr).split())}")
        raise RevisionError(f"{Path(folder).resolve()} is not in a git repository; run this in one")
    return root


def is_shallow(folder: str) -> bool:
    """Whether the clone lacks its older commits, as CI's usually do."""
    return git(folder, "rev-parse", "--is-shallow-repository") == "true"


def unknown_revision(folder: str, name: str) -> RevisionError:
    """The error for a name that git does not know, with what would fetch it."""
    advice = "fetch it first"
    if is_shallow(folder):
        advice = (
            "this clone is shallow, so fetch it first, with `git fetch --deepen 1` for a parent, "
            "`git fetch --depth 1 origin BRANCH:BRANCH` for a branch, or `git fetch --unshallow`"
        )
    return RevisionError(f"git knows no revision {name!r}; {advice}")


def find_revision(folder: str, name: str) -> Revision:
    """What a checkout of `name` would hold, in the repository round `folder`."""
    if snapshot := REVISION.fullmatch(name):
        return _find_snapshot(*snapshot.groups())
    root = repository_root(folder)
    tree, commit = (
        git(folder, "rev-parse", "--verify", "--end-of-options", f"{name}^{{{kind}}}")
        for kind in ("tree", "commit")
    )
    if tree is None:
        raise unknown_revision(folder, name)
    revision = Revision(os.path.relpath(root), commit)
    _add(revision, GitTree(str(git(root, "rev-parse", "--absolute-git-dir")), tree, ""))
    return revision


def _find_snapshot(campaign: str, tree: str) -> Revision:
    snapshots = Snapshots(campaign)
    if _ask(git_dir := str(snapshots.git_dir), "cat-file", "-e", tree) is None:
        raise RevisionError(f"no campaign here has the snapshot {tree[:12]} of {campaign}")
    revision = Revision(os.path.relpath(snapshots.root), None)
    _add(revision, GitTree(git_dir, tree, ""))
    return revision


def _add(revision: Revision, tree: GitTree) -> None:
    revision.trees.append(tree)
    for line in names_from(_ask(tree.git_dir, "ls-tree", "-r", "-z", tree.id)):
        details, _, inner = line.partition("\t")
        mode, _, identity = details.split()
        path = os.path.join(tree.path, inner)
        if mode == _LINK:
            revision.links[path] = _ask(tree.git_dir, "cat-file", "blob", identity) or ""
        elif mode == _SUBMODULE:
            # One that was never initialised stays an empty folder, as it is in the work tree.
            for git_dir in list(_clones(Path(revision.root, path), tree, inner))[:1]:
                if _ask(git_dir, "cat-file", "-e", identity) is None:
                    raise RevisionError(
                        f"the submodule {path} lacks its commit {identity[:12]}; "
                        f"run `git -C {path} fetch`"
                    )
                _add(revision, GitTree(git_dir, identity, path))


def _clones(checked_out: Path, parent: GitTree, inner: str) -> Iterator[str]:
    """Git keeps a submodule's objects by its name, even after it was moved or removed."""
    query = "config", "-z", "--blob", f"{parent.id}:.gitmodules", "--get-regexp", r"\.path$"
    for entry in names_from(_ask(parent.git_dir, *query)):
        key, _, path = entry.partition("\n")
        name = key.removeprefix("submodule.").removesuffix(".path")
        if path == inner and (kept := Path(parent.git_dir, "modules", name)).is_dir():
            yield str(kept)
    if (checked_out / ".git").exists():
        yield from filter(None, [git(checked_out, "rev-parse", "--absolute-git-dir")])
