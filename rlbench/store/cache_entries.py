"""Tells rlbench's entries in results/cache/ from anything that a user keeps there."""

import re
from collections.abc import Iterator
from pathlib import Path

from rlbench import locations
from rlbench.locations import CACHE, CACHE_IGNORE_FILE, LOCK
from rlbench.store.files import is_partial
from rlbench.store.ownership import MOVE_THE_RESULTS, refusal

_KEY = "[0-9a-f]{16}"
_KEYED_FOLDER, _RECORD = re.compile(f"[a-z0-9-]+-{_KEY}"), re.compile(rf"{_KEY}\.json")
# By folder, the names of what we put there.
_NAMES = {
    locations.CORPORA: _KEYED_FOLDER,
    locations.DESCRIPTIONS: _RECORD,
    locations.DIGESTS: re.compile("[0-9a-f]{64}"),
    locations.PREPARED: re.compile("[a-z]+(-[0-9a-f]{8,16})+"),
    locations.REFERENCES: _RECORD,
    locations.RENDERINGS: re.compile(r"[\w.-]+"),
    locations.REPRODUCTIONS: re.compile(r".+-reproduced(\.yaml)?"),
    locations.USAGE: _RECORD,
}
_SMALL_FILES = {LOCK: re.compile(rb"\d*"), CACHE_IGNORE_FILE: re.compile(rb"\*\n")}


def is_ours(path: Path) -> bool:
    """Tell whether rlbench made an entry of the cache. Its folders may hold others' files too."""
    if path in _SMALL_FILES:
        is_small = path.is_file() and path.stat().st_size < 32
        return is_small and bool(_SMALL_FILES[path].fullmatch(path.read_bytes()))
    if path in _NAMES:
        return path.is_dir()
    if is_partial(path) or path == CACHE / "regenerate.log":
        return True
    names = _KEYED_FOLDER if path.parent == CACHE else _NAMES.get(path.parent)
    if not (names and names.fullmatch(path.name)):
        return False
    holds_tries = names is _KEYED_FOLDER or path.parent == locations.RENDERINGS
    return not holds_tries or _has_tries(path)


def _has_tries(folder: Path) -> bool:
    """Numbered folders with our instructions in them, or nothing but logs so far."""
    if not folder.is_dir() or folder.is_symlink():
        return False
    return any(folder.glob("[0-9]*/instructions.json")) or all(
        path.is_dir() or path.suffix == ".log" for path in folder.rglob("*")
    )


def entries() -> Iterator[Path]:
    """Everything in the cache, with the contents of our own folders in place of those."""
    for path in sorted(CACHE.iterdir()) if CACHE.is_dir() else []:
        yield from sorted(path.iterdir()) if path in _NAMES and path.is_dir() else [path]


def is_our_cache() -> bool:
    """Whether rlbench has run with this cache."""
    return is_ours(LOCK)


def our_part_of_the_cache() -> list[Path]:
    """The cache itself, unless it holds something of the user's."""
    found = list(CACHE.iterdir()) if is_our_cache() else []
    ours = list(filter(is_ours, found))
    return [CACHE] if found and ours == found else ours


def require_our_cache() -> None:
    """Raises a UsageError if the cache's folder is in fact the user's."""
    if is_our_cache() or not CACHE.exists():
        return
    theirs = next((path for path in entries() if not is_ours(path)), None)
    if theirs or not CACHE.is_dir():
        raise refusal(theirs or CACHE, MOVE_THE_RESULTS)
