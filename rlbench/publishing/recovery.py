"""Gets the code of a report back, in a clone of its own. The user's repository is only read."""

import hashlib
import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from rlbench.errors import UsageError
from rlbench.locations import RESULTS
from rlbench.model.manifest import Manifest, MeasuredFile
from rlbench.worker.files import file_digest
from rlbench.worker.places import is_code, is_within
from rlbench.workspace.project import git, ignored_names
from rlbench.workspace.removal import remove
from rlbench.workspace.sources.git import Revision, RevisionError, find_revision

_MOST_VERSIONS = 100  # of one file, that are looked at in later commits
_NEVER_LENT = {".snakemake", "__pycache__"}


def recorded_revision(manifest: Manifest) -> Revision | None:
    """Return the report's commit, or None if the repository here lacks it."""
    commit = manifest.git and manifest.git.commit
    if not (
        commit
        and git(os.curdir, "rev-parse", "--verify", "--end-of-options", f"{commit}^{{commit}}")
    ):
        return None
    try:
        return find_revision(os.curdir, commit)
    except RevisionError as error:
        raise UsageError(f"{error}, or give --work-tree") from None


def unlike(files: Sequence[MeasuredFile], folder: Path) -> list[MeasuredFile]:
    """List the files that a working directory does not have as they were measured."""
    return [file for file in files if file_digest(folder / file.path) != file.sha256]


def recover(revision: Revision, files: Sequence[MeasuredFile], clone: Path) -> Path:
    """Make the clone, with every measured file that can be found. Returns where to work in it."""
    remove(str(clone))
    for tree in revision.trees:
        _check_out(tree.git_dir, tree.id if tree.path else str(revision.commit), clone / tree.path)
    folder = clone / os.path.relpath(os.getcwd(), os.path.realpath(revision.root))
    folder.mkdir(parents=True, exist_ok=True)
    _lend_ignored_data(Path(revision.root).resolve(), clone)
    for file in unlike(files, folder):
        path = folder / file.path
        # A stranger's path, or a link to the user's data, must not lead a write out of the clone.
        if is_within(os.path.realpath(path.parent), os.path.realpath(clone)):
            _get_back(file, str(revision.commit), path)
    return folder


def _check_out(git_dir: str, commit: str, folder: Path) -> None:
    for words in (
        ["clone", "--quiet", "--shared", "--no-checkout", git_dir, str(folder)],
        ["-C", str(folder), "checkout", "--quiet", "--detach", commit],
    ):
        done = subprocess.run(["git", *words], capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise UsageError(f"git cannot check out {commit[:12]}: {' '.join(done.stderr.split())}")


def _lend_ignored_data(project: Path, clone: Path) -> None:
    """Datasets and environments, as links. Ignored code is today's, so it is left out."""
    results = os.path.realpath(RESULTS)
    excluded = clone / ".git/info/exclude"
    excluded.parent.mkdir(exist_ok=True)
    for name in sorted(ignored_names(str(project))):
        source, link = project / name, clone / name
        is_ours = is_within(results, str(source)) or is_within(str(source), results)
        is_wanted = not (is_ours or source.name in _NEVER_LENT or is_code(name))
        is_inside = is_within(os.path.realpath(link.parent), os.path.realpath(clone))
        if is_wanted and is_inside and not os.path.lexists(link) and not link.parent.is_file():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(source)
            with excluded.open("ab") as file:
                file.write(os.fsencode(f"/{name}\n"))


def _get_back(file: MeasuredFile, commit: str, path: Path) -> None:
    """Take a file from the work tree or a later commit: work is often committed after timing."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if file_digest(file.path) == file.sha256:
        path.unlink(missing_ok=True)
        shutil.copy(file.path, path)
        return
    for content in _later_versions(file.path, commit):
        if hashlib.sha256(content).hexdigest() == file.sha256:
            mode = path.stat().st_mode if path.is_file() else 0o755
            path.unlink(missing_ok=True)
            path.write_bytes(content)
            path.chmod(mode)
            return


def _later_versions(path: str, commit: str) -> Iterator[bytes]:
    query = "rev-list", "--all", "--reverse", f"^{commit}", "--", f":(literal){path}"
    for later in (git(os.curdir, *query) or "").split()[:_MOST_VERSIONS]:
        done = subprocess.run(["git", "cat-file", "blob", f"{later}:./{path}"], capture_output=True)
        if done.returncode == 0:
            yield done.stdout


def import_roots(files: Sequence[MeasuredFile], folder: Path) -> list[str]:
    """Where the measured packages lie. An editable install would lead to today's."""
    roots = {"src"} if (folder / "src").is_dir() else set()
    for path in (Path(file.path) for file in files if file.path.endswith("/__init__.py")):
        while path.name not in ("", "..") and (folder / path.parent / "__init__.py").exists():
            path = path.parent
        roots.add(str(path.parent))
    return sorted(root for root in roots - {"."} if (folder / root).is_dir())
