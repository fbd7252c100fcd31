"""What goes into a copy besides git's trees: files of the work tree, and links."""

import itertools
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from rlbench.locations import DIGESTS, RESULTS
from rlbench.worker.files import remembered_digest
from rlbench.worker.places import is_environment
from rlbench.workspace.project import project_files

NEVER_COPIED = {".git", ".snakemake", "__pycache__"}
# A linked folder beyond these is taken for a dataset, and stays a link.
_MOST_LINKED_FILES, _MOST_LINKED_BYTES = 5000, 256 * 2**20


@dataclass
class Contents:
    """The files of a copy of `origin`, by their names within it."""

    origin: str
    files: dict[str, str | None] = field(default_factory=dict)  # with their digests
    links: dict[str, str] = field(default_factory=dict)  # with their targets

    def add_folder(self, folder: Path, name: str, above: tuple[Path, ...] = ()) -> None:
        """Add a project's files under this name, leaving results out."""
        results = RESULTS.resolve()
        for path in project_files(folder):
            inner = os.path.normpath(os.path.join(name, path.relative_to(folder)))
            if path.resolve().is_relative_to(results) or NEVER_COPIED & set(Path(inner).parts):
                continue
            if path.is_file():
                self.files[inner] = remembered_digest(str(path), str(DIGESTS))
            elif path.is_symlink():
                self._add_link(inner, path.resolve(), (*above, folder.resolve()))

    def add_links(self, links: Mapping[str, str], for_a_build: bool) -> None:
        """Add a revision's links. One that leaves the repository would lead nowhere in a copy."""
        origin = Path(self.origin).resolve()
        for name, text in links.items():
            target = Path(os.path.normpath(origin / os.path.dirname(name) / text))
            if os.path.isabs(text) or not target.is_relative_to(origin):
                is_as_in_work_tree = target.resolve() == (origin / name).resolve()
                if for_a_build and is_as_in_work_tree and target.is_file():
                    self.files[name] = remembered_digest(str(target), str(DIGESTS))
                else:
                    self._add_link(name, target, (origin,), for_a_build and is_as_in_work_tree)

    def _add_link(
        self, name: str, target: Path, above: tuple[Path, ...], copies: bool = True
    ) -> None:
        """A build gets its own copy of a linked folder, to write in and to show its reads."""
        origin = Path(self.origin).resolve()
        is_a_loop = any(folder.is_relative_to(target) for folder in above)
        if target.is_relative_to(origin):
            self.links[name] = os.path.relpath(target, origin / os.path.dirname(name))
        elif copies and target.is_dir() and not is_a_loop and _is_small(target):
            self.add_folder(target, name, above)
        else:
            self.links[name] = str(target)


def _is_small(folder: Path) -> bool:
    first = list(itertools.islice(project_files(folder), _MOST_LINKED_FILES + 1))
    size = sum(path.stat().st_size for path in first if path.is_file())
    return (
        not is_environment(str(folder))
        and len(first) <= _MOST_LINKED_FILES
        and size <= _MOST_LINKED_BYTES
    )
