"""What a build read, and whether it would read the same again.

Reads show in access times, so a build may use any program, with nothing attached to it.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from rlbench.model.records import BuildTrace
from rlbench.worker.files import file_digest
from rlbench.worker.places import NATIVE_SOURCES

Digests = Mapping[str, str | None]  # by name within a copy

_PRODUCTS = (".so", ".o", ".a", ".pyd", ".dylib")
_PROSE = (".md", ".rst", ".log")  # a build may read these, but they change nothing that runs
_NEVER_READ_NS, _LONG_AGO_NS = 10**17, 10**18


def _paths_in(folder: Path) -> Iterator[Path]:
    """Yield a folder and all that is in it, without links."""
    for parent, _, names in os.walk(folder):
        paths = (Path(parent, name) for name in names)
        yield from (Path(parent), *(path for path in paths if not path.is_symlink()))


def digests_in(folder: Path) -> dict[str, str | None]:
    """The digest of every file under a folder, by its relative path."""
    files = (path for path in _paths_in(folder) if path.is_file())
    return {str(path.relative_to(folder)): file_digest(path) for path in files}


def traced(copy: Path, before: Digests, build: Callable[[], None]) -> BuildTrace:
    """Run a build in a copy, and record which files it read and which it made."""
    probe = copy.with_name("probe")
    probe.write_text("Does this file system note reads?")
    paths, links = list(_paths_in(copy)), _links_in(copy)
    for path in [*paths, probe]:
        # Build tools go by modification time, and would take a stale product in the copy for new.
        generated = path.suffix in (".c", ".cpp") and path.with_suffix(".pyx").exists()
        is_product = generated or path.suffix in _PRODUCTS
        os.utime(path, ns=(_NEVER_READ_NS, _LONG_AGO_NS if is_product else path.stat().st_mtime_ns))
    probe.read_text()
    notes_reads = _was_touched(probe)
    probe.unlink()
    build()
    touched = {str(p.relative_to(copy)) for p in paths if not notes_reads or _was_touched(p)}
    outputs = [name for name, digest in digests_in(copy).items() if digest != before.get(name)]
    read = {name: before[name] for name in before if name in touched and not name.endswith(_PROSE)}
    only_wrote_files = _links_in(copy) == links and all((copy / name).exists() for name in before)
    listed = sorted(touched - before.keys())
    return BuildTrace(sorted(before), read, listed, sorted(outputs), only_wrote_files)


def _links_in(copy: Path) -> dict[str, str]:
    walk = os.walk(copy)
    paths = (os.path.join(at, name) for at, folders, files in walk for name in folders + files)
    return {path: os.readlink(path) for path in paths if os.path.islink(path)}


def _was_touched(path: Path) -> bool:
    return not path.exists() or path.stat().st_atime_ns != _NEVER_READ_NS


def would_repeat(trace: BuildTrace, now: Digests, command: str, folder: Path) -> bool:
    """Whether the build would do the same among the files `now`, which can be read in `folder`."""
    if any(now.get(name) != digest for name, digest in trace.read.items()):
        return False
    come_or_gone = [
        Path(name) for name in now.keys() ^ set(trace.present) if not name.endswith(_PROSE)
    ]
    kinds_read, listed = {Path(name).suffix for name in trace.read}, set(map(Path, trace.listed))
    known_folders = {parent for name in trace.present for parent in Path(name).parents}
    for path in come_or_gone:
        nearest = next((parent for parent in path.parents if parent in known_folders), Path())
        might_match_a_glob = nearest in listed and path.suffix in kinds_read
        if might_match_a_glob or path.suffix in NATIVE_SOURCES or path.name == "__init__.py":
            return False
    if not come_or_gone:
        return True
    # Looking for a file that is not there leaves no trace, except for its name in the build.
    texts = [os.fsencode(command), *(_start_of(folder / name) for name in trace.read)]
    return not any(os.fsencode(path.name) in text for path in come_or_gone for text in texts)


def _start_of(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(2**20)
