"""What the files alone say of an edit, before anything is run."""

import ast
import hashlib
import os
import re
import shlex
import warnings
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePath

from rlbench.model.keys import key_of
from rlbench.worker.places import is_log, is_prose
from rlbench.workspace.project import git
from rlbench.workspace.sources.snapshots import ChangedFile, Snapshots

_OURS_IN_PYTHON = re.compile(rb"(?i)\b_?rlbench\w*+(?! campaign)|\bsitecustomize\b")
_OUR_VARIABLES = re.compile(rb"\bRLBENCH_\w*")  # a shell script may well call rlbench itself
_EXIT_HOOKS = re.compile(rb"\batexit\b|\bweakref\.finalize\b")
_BETWEEN_TEXTS = re.compile(rb"""['"] \+ ['"]""")
_SCRIPT_METADATA = b"# /// script"  # comments from which uv takes a script's requirements


def without_layout(path: str, content: bytes) -> bytes:
    """Return Python without its comments, docstrings and layout, and any other file as it is."""
    if not path.endswith(".py") or _SCRIPT_METADATA in content:
        return content
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(content)
        for node in ast.walk(tree):
            if isinstance(body := getattr(node, "body", None), list):
                body[:] = [each for each in body if not _is_only_a_constant(each)]
        return ast.unparse(tree).encode(errors="backslashreplace")
    except (SyntaxError, ValueError, RecursionError):
        return content


def _is_only_a_constant(statement: ast.AST) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def matching(names: Sequence[str], patterns: Sequence[str], root: Path) -> list[str]:
    """Pick the files that a pattern names, or whose folder it does. Patterns start here."""
    rooted = [os.path.relpath(pattern, root) for pattern in patterns]

    def matches(path: PurePath) -> bool:
        return any(str(path) == each or fnmatchcase(str(path), each) for each in rooted)

    return [name for name in names if any(map(matches, [PurePath(name), *PurePath(name).parents]))]


class Edit:
    """The change from one snapshot to another."""

    def __init__(self, snapshots: Snapshots, old: str, new: str) -> None:
        self._snapshots, self._trees = snapshots, (old, new)
        self._all = snapshots.changes(old, new)
        # An editor's notes and logs are no part of the program, and must outlive an undo.
        self._changes = [c for c in self._all if not (is_prose(f"/{c.path}") or is_log(c.path))]
        self.paths = [change.path for change in self._changes]

    def _sides(self, change: ChangedFile) -> list[bytes]:
        blobs = change.old_blob, change.new_blob
        return [without_layout(change.path, self._snapshots.read(blob)) for blob in blobs]

    def fingerprint(self) -> str:
        """Hash the edit, so that others which differ only in comments or layout hash alike."""
        found = []
        for change in self._changes:
            before, after = self._sides(change)
            if before != after or change.modes[0] != change.modes[1]:
                found.append([change.path, change.modes[1], hashlib.sha256(after).hexdigest()])
        return key_of(found, 32)

    def protected_files(self, patterns: Sequence[str]) -> list[str]:
        """List the protected files that it changes, adds or removes."""
        return matching([change.path for change in self._all], patterns, self._snapshots.root)

    def looks_for_rlbench(self) -> list[str]:
        """List our variables and modules that it brings into a file, each with that file."""
        return self._new_words(_OURS_IN_PYTHON, _OUR_VARIABLES)

    def exit_hooks(self) -> list[str]:
        """List the ways to run code at exit that it brings into a file, each with that file."""
        return self._new_words(_EXIT_HOOKS)

    def _new_words(
        self, in_python: re.Pattern[bytes], elsewhere: re.Pattern[bytes] | None = None
    ) -> list[str]:
        found = []
        for change in self._changes:
            if pattern := in_python if change.path.endswith(".py") else elsewhere:
                texts = (_BETWEEN_TEXTS.sub(b"", side) for side in self._sides(change))
                before, after = (set(pattern.findall(text)) for text in texts)
                found += [f"{word.decode()} in {change.path}" for word in sorted(after - before)]
        return found

    def patch(self, binary: bool = False) -> bytes:
        """Return the edit as a patch, whose paths start at the project's root."""
        return self._snapshots.patch(*self._trees, self.paths, binary)


def undo_command(patch: Path, root: Path) -> str:
    """Return the command that takes a patch back.

    Within a repository, `git apply` skips without a word whatever lies outside its own folder, and
    takes a patch's paths from the repository's top. So it is sent there.
    """
    top = git(root, "rev-parse", "--show-toplevel") or str(root)
    start, inner = os.path.relpath(top), os.path.relpath(root, top)
    words = ["git", *["-C", start] * (start != os.curdir), "apply", "--reverse"]
    words += ["--whitespace=nowarn", *[f"--directory={inner}"] * (inner != os.curdir)]
    return shlex.join([*words, os.path.relpath(patch, top)])
