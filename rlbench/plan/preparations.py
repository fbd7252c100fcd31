"""Turns `revision`, `build` and `python` into folders that are named by their content."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from rlbench.config.expand import Suite
from rlbench.locations import RESULTS
from rlbench.measure.prepared import Prepared
from rlbench.records import Record, key_of, next_folder
from rlbench.specs import Entry, Subject
from rlbench.worker.facts import file_digest

_DOCUMENTS = (".md", ".rst")  # copied for a build, but editing one builds nothing again
_INCLUDE = re.compile(r"^\s*(?:-r|-c|--requirement|--constraint)[\s=]*(\S.*?)\s*$", re.MULTILINE)
_PROBE = """
import sys
if sys.version_info < (3, 10):
    sys.exit("it is Python %d.%d, and 3.10 is the oldest" % sys.version_info[:2])
import importlib.util
if not importlib.util.find_spec("numpy"):
    sys.exit("it has no NumPy, which a worker needs")
print(sys.version)
"""


class _Refusal(Exception):
    """Its arguments are the config key at fault, and why."""


def _git(folder: str, *arguments: str) -> str | None:
    try:
        done = subprocess.run(["git", "-C", folder, *arguments], capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return os.fsdecode(done.stdout).rstrip("\n")


def _files_in(folder: str) -> Iterator[Path]:
    """What a fresh clone would hold, with the user's uncommitted work."""
    listing = _git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    if listing:
        yield from (Path(folder, name) for name in listing.split("\0") if name)
        return
    for parent, folders, names in os.walk(folder):
        folders[:] = [
            name
            for name in folders
            if not (name.startswith(".") or Path(parent, name, "pyvenv.cfg").exists())
        ]
        yield from (Path(parent, name) for name in names)


def _requirement_digests(file: Path, seen: set[Path]) -> list[str | None]:
    seen.add(file)
    text = file.read_text(errors="replace") if file.is_file() else ""
    inner = [(file.parent / name).resolve() for name in _INCLUDE.findall(text)]
    nested = (_requirement_digests(path, seen) for path in inner if path not in seen)
    return [file_digest(file), *(digest for digests in nested for digest in digests)]


class Preparations:
    def __init__(self, suite: Suite, folder: Path, python: str | None = None) -> None:
        """`python` is for the cases that name none, if it is not this interpreter."""
        self._suite, self._folder, self._python = suite, folder, python
        self._orders: dict[str, Record] = {}
        self._tries: dict[str, Path | None] = {}
        self._interpreter, self._tree = cache(self._find_interpreter), cache(self._find_tree)
        self._contents = cache(self._read_contents)
        self.to_make: dict[Path, Record] = {}  # a try's folder, and its order

    @property
    def folders(self) -> list[str]:
        return list(self._orders)

    def resolved_suite(self) -> Suite:
        return replace(self._suite, entries=tuple(map(self._resolved_entry, self._suite.entries)))

    def _resolved_entry(self, entry: Entry) -> Entry:
        arms = list(entry.job.arms)
        for case in entry.cases:
            subject = arms[case.index]
            try:
                if subject.python:
                    python, needs = self._interpreter(subject.python)
                    subject = replace(subject, python=python, needs=needs)
                elif self._python:
                    subject = replace(subject, python=self._python)
                arms[case.index] = self._with_copy(subject)
            except _Refusal as refusal:
                raise self._suite.error(case, *refusal.args) from None
        if tuple(arms) == entry.job.arms:
            return entry
        return replace(entry, job=replace(entry.job, arms=tuple(arms)))

    def in_work_tree(self, subject: Subject) -> Subject:
        """Where a workload is described and its corpus is made, whatever its revision."""
        if subject.revision is None:
            return subject
        return self._with_copy(replace(subject, revision=None, copy=None, needs=subject.needs[:-1]))

    def _note(self, kind: str, order: Record, identity: object) -> Prepared:
        prepared = Prepared(self._folder / f"{kind}-{key_of(identity)}")
        self._orders[str(prepared.folder)] = order
        return prepared

    def _find_interpreter(self, python: str) -> tuple[str, list[str]]:
        if python.endswith((".txt", ".yaml", ".yml")):
            if not Path(python).is_file():
                raise _Refusal("python", f"there is no file {python!r}")
            identity = [_requirement_digests(Path(python).resolve(), set()), sys.version]
            prepared = self._note("python", {"requirements": python, "needs": []}, identity)
            return str(prepared.product / "bin" / "python"), [str(prepared.folder)]
        found = shutil.which(os.path.expanduser(python))
        if found is None:
            raise _Refusal("python", f"{python!r} is no interpreter, .txt file or .yaml file")
        try:
            probe = subprocess.run(
                [found, "-c", _PROBE], stdin=subprocess.DEVNULL, capture_output=True, timeout=60
            )
            cause = probe.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            if probe.returncode == 0 and probe.stdout:
                return found, []
        except (OSError, subprocess.TimeoutExpired) as error:
            cause = str(error)
        raise _Refusal("python", f"{python} cannot run a worker: {cause or 'it is not Python'}")

    def _find_tree(self, folder: str, revision: str) -> tuple[str, str]:
        """The repository's root, and the id of the revision's content."""
        root = _git(folder, "rev-parse", "--show-toplevel")
        if root is None:
            raise _Refusal("revision", f"{Path(folder).resolve()} is not in a git repository")
        tree = _git(folder, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{tree}}")
        if tree is None:
            raise _Refusal("revision", f"git knows no revision {revision!r}; fetch it first")
        return os.path.relpath(root), tree

    def _read_contents(self, origin: str, folders: tuple[str, ...]) -> dict[str, str | None]:
        configs = {file.resolve() for file in self._suite.source.files}
        contents = {}
        for path in (path for folder in folders for path in _files_in(folder)):
            is_ours = path.resolve().is_relative_to(RESULTS.resolve())
            if path.is_file() and not (is_ours or {".snakemake", "__pycache__"} & set(path.parts)):
                counts = path.suffix not in _DOCUMENTS and path.resolve() not in configs
                contents[os.path.relpath(path, origin)] = file_digest(path) if counts else None
        return contents

    def _with_copy(self, subject: Subject) -> Subject:
        if subject.revision is None and subject.build is None:
            return subject
        tree, files = None, {}
        if subject.revision is not None:
            origin, tree = self._tree(subject.source[0], subject.revision)
        else:
            origin = os.path.relpath(os.path.commonpath(list(map(os.path.abspath, subject.source))))
            files = self._contents(origin, tuple(subject.source))
        order: Record = {
            "origin": origin,
            "tree": tree,
            "files": files,
            "build": subject.build,
            "needs": [],
        }
        if subject.build:
            order |= {key: getattr(subject, key) for key in ("python", "environ", "needs")}
            order["cwd"] = os.path.relpath(subject.source[0], origin)
        identity = {**order, "files": {name: digest for name, digest in files.items() if digest}}
        prepared = self._note("source", order, [identity, subject.build and sys.version])
        copy = {"origin": origin, "copy": str(prepared.product)}
        needs = [*subject.needs, str(prepared.folder)]
        return replace(subject, revision=tree, copy=copy, needs=needs)

    def require(self, needs: Iterable[str]) -> None:
        """Plan to make those that are missing, failed or damaged."""
        for folder in set(needs) - set(self._tries):
            prepared = Prepared(Path(folder))
            record = prepared.latest() or {}
            files = record.get("files", {})
            whole = all(file_digest(prepared.product / name) == sha for name, sha in files.items())
            self._tries[folder] = None
            if record.get("status") != "ok" or not whole:
                self._tries[folder] = attempt = next_folder(prepared.folder)
                self.to_make[attempt] = self._orders[folder]
                self.require(self._orders[folder]["needs"])

    def missing(self, needs: Iterable[str]) -> list[Path]:
        """The records that Snakemake has to make first."""
        return [attempt / "prepared.json" for folder in needs if (attempt := self._tries[folder])]
