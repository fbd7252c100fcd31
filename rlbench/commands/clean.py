"""`rlbench clean`: drops the cache entries that no suite uses. Others' files stay."""

import os
import shutil
from collections.abc import Iterable, Iterator, Set
from pathlib import Path

from rlbench.locations import (
    CACHE,
    CACHE_IGNORE_FILE,
    DIGESTS,
    LOCK,
    REFERENCES,
    RENDERINGS,
    RESULTS,
)
from rlbench.pipeline.lock import lock_results
from rlbench.plan.usage import paths_in_use
from rlbench.report.numbers import plural, size
from rlbench.store.cache_entries import entries, is_our_cache, is_ours


def _unused(paths: Iterable[Path], kept: Set[Path], above_kept: Set[Path]) -> Iterator[Path]:
    for path in paths:
        if path in above_kept and path not in kept:
            yield from _unused(sorted(path.iterdir()), kept, above_kept)
        elif kept.isdisjoint([path, *path.parents]):
            yield path


def _bytes_in(path: Path) -> int:
    if path.is_symlink() or not path.is_dir():
        return path.lstat().st_size
    files = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
    return sum(file.lstat().st_size for file in files)


def clean(dry_run: bool) -> int:
    """Delete the cache entries that no suite uses, or under `dry_run` only list them."""
    if not is_our_cache():
        print(f"rlbench has no cache in {CACHE}/, so there is nothing to drop.")
        return 0
    lock_results()
    renderings = (path for path in RENDERINGS.glob("*") if (RESULTS / path.name).exists())
    kept = {LOCK, CACHE_IGNORE_FILE, DIGESTS, REFERENCES, *renderings, *paths_in_use()}
    ours = filter(is_ours, entries())
    unused = list(_unused(ours, kept, {parent for path in kept for parent in path.parents}))
    freed = sum(map(_bytes_in, unused))
    for path in unused:
        if dry_run:
            print(path)
        elif path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
    print(f"{'Would drop' if dry_run else 'Dropped'} {plural(len(unused), 'item')}, {size(freed)}.")
    return 0
