"""Snapshots of the work tree, in a git repository of a campaign's own.

The user's repository is only asked which files it ignores, so a project needs none.
"""

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from rlbench.errors import UsageError
from rlbench.locations import CAMPAIGNS, RESULTS
from rlbench.worker.places import is_environment
from rlbench.workspace.project import names_from, project_around, project_files
from rlbench.workspace.sources.contents import NEVER_COPIED

REVISION = re.compile(r"campaign:(\w[\w.-]*):([0-9a-f]{40})")
# These outrank the project's attributes, so no filter runs and no line end is converted.
_AS_THEY_ARE = "* -text -filter -ident !eol !working-tree-encoding\n"


class ChangedFile(NamedTuple):
    """A file that differs between two snapshots. A side that lacks it has no blob."""

    path: str  # from the project's root
    old_blob: str | None
    new_blob: str | None
    modes: tuple[str, str]


class Snapshots:
    """The snapshots of one campaign. Each is named by its git tree."""

    def __init__(self, campaign: str) -> None:
        self._campaign = campaign
        self.root = Path(project_around(os.getcwd()))
        self.git_dir = (CAMPAIGNS / campaign / ".snapshots").absolute()

    def revision(self, tree: str) -> str:
        """Return the `revision` under which a case runs in this snapshot."""
        return f"campaign:{self._campaign}:{tree}"

    def create(self) -> None:
        """Make the empty repository."""
        if not shutil.which("git"):
            raise UsageError("a campaign keeps its snapshots with git, so install that")
        (self.git_dir / "info").mkdir(parents=True, exist_ok=True)
        self._git("init", "--quiet", "--bare", "--template=")
        self._git("config", "core.fsmonitor", "false")
        (self.git_dir / "info" / "attributes").write_text(_AS_THEY_ARE)

    def take(self) -> str:
        """Store the work tree as it is now. Only the files that are new take room."""
        names = b"".join(os.fsencode(name) + b"\0" for name in self._files())
        with tempfile.TemporaryDirectory() as scratch:
            ours = {"GIT_INDEX_FILE": f"{scratch}/index", "GIT_WORK_TREE": str(self.root)}
            self._git(
                "update-index", "--add", "--remove", "-z", "--stdin", given=names, places=ours
            )
            return self._git("write-tree", places=ours).decode().strip()

    def names(self, tree: str) -> list[str]:
        """List a snapshot's files."""
        return names_from(os.fsdecode(self._git("ls-tree", "-r", "-z", "--name-only", tree)))

    def changes(self, old: str, new: str) -> list[ChangedFile]:
        """List the files that differ between two snapshots."""
        fields = names_from(os.fsdecode(self._git("diff-tree", "-r", "-z", old, new)))
        found = []
        for details, path in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, *blobs, _ = details.lstrip(":").split()
            before, after = (blob if blob.strip("0") else None for blob in blobs)
            found.append(ChangedFile(path, before, after, (old_mode, new_mode)))
        return found

    def read(self, blob: str | None) -> bytes:
        """Return a file's content. One that is absent reads as empty."""
        return self._git("cat-file", "blob", blob) if blob else b""

    def patch(self, old: str, new: str, paths: Sequence[str], binary: bool = False) -> bytes:
        """Return a patch of these files. Without `binary`, it only names a binary one."""
        options = ["--patch", *["--binary"] * binary]
        return self._git("diff-tree", *options, old, new, "--", *paths) if paths else b""

    def _files(self) -> Iterator[str]:
        results, ours = RESULTS.resolve(), _own_output_files()
        is_left_out: dict[Path, bool] = {self.root: False}

        def leaves_out(folder: Path) -> bool:
            if folder not in is_left_out:
                is_left_out[folder] = (
                    leaves_out(folder.parent)
                    or folder.name in NEVER_COPIED
                    or folder.is_symlink()  # the user's index may still list files beneath it
                    or folder == results
                    or is_environment(str(folder))
                )
            return is_left_out[folder]

        for path in project_files(self.root):
            if path.name in NEVER_COPIED or leaves_out(path.parent):
                continue
            if path.is_symlink():
                is_kept = path.resolve() != results and not is_environment(str(path))
            else:
                is_kept = path.is_file() and not any(os.path.samestat(path.stat(), s) for s in ours)
            if is_kept:
                yield str(path.relative_to(self.root))

    def _git(self, *arguments: str, given: bytes = b"", places: Mapping[str, str] = {}) -> bytes:
        """Run git with none of the user's settings. In a hook, they name the user's own index."""
        variables = {name: value for name, value in os.environ.items() if name[:4] != "GIT_"}
        variables |= {"GIT_DIR": str(self.git_dir), "GIT_LITERAL_PATHSPECS": "1", **places}
        variables |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        done = subprocess.run(
            ["git", *arguments], input=given, cwd=self.root, env=variables, capture_output=True
        )
        if done.returncode:
            said = " ".join(os.fsdecode(done.stderr).split())
            raise OSError(f"the snapshots in {self.git_dir} failed; git says: {said}")
        return done.stdout


def _own_output_files() -> list[os.stat_result]:
    """A file that our output is being sent to is no edit."""
    found = []
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):
            found.append(os.fstat(descriptor))
    return found
