"""Keeps a copy's files like the work tree's, without building it again."""

import contextlib
import shutil
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from rlbench.locations import DIGESTS
from rlbench.model.folders import Artifact
from rlbench.model.records import SourceRecipe
from rlbench.store.records import try_record, write_record
from rlbench.worker.files import remembered_digest


@dataclass(frozen=True)
class _Mirrored:
    names: list[str]


def mirror(recipe: SourceRecipe, artifact: Artifact, outputs: Collection[str] = ()) -> None:
    """`outputs` are the build's, and stay as they are."""
    now = _Mirrored(sorted(recipe.files.keys() - set(outputs)))
    before = try_record(artifact.mirrored, _Mirrored) or _Mirrored([])
    for name in set(before.names) - {*now.names, *outputs}:
        _remove(artifact.copy / name, artifact.copy)
    for name in now.names:
        path = artifact.copy / name
        if path.is_symlink() or remembered_digest(str(path), str(DIGESTS)) != recipe.files[name]:
            _make_way(path, artifact.copy)
            with contextlib.suppress(FileNotFoundError):  # it has gone since it was listed
                shutil.copy(Path(recipe.origin, name), path)
    if now != before:
        write_record(artifact.mirrored, now)


def _is_behind_a_link(path: Path, copy: Path) -> bool:
    return not path.parent.resolve().is_relative_to(copy.resolve())


def _remove(path: Path, copy: Path) -> None:
    if not _is_behind_a_link(path, copy) and not path.is_dir():
        path.unlink(missing_ok=True)


def _make_way(path: Path, copy: Path) -> None:
    """Writing through a link would change the work tree."""
    for inner in reversed(path.relative_to(copy).parents[:-1]):
        if (copy / inner).is_symlink() or (copy / inner).is_file():
            (copy / inner).unlink()
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
    path.parent.mkdir(parents=True, exist_ok=True)
