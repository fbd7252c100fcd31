"""Takes a build's outputs from another copy, whose sources differ only in what it never read."""

import os
import shutil
import struct
from collections.abc import Iterator
from pathlib import Path

from rlbench.model.folders import Artifact, ArtifactAttempt
from rlbench.model.records import BuildTrace, MadeArtifact
from rlbench.store.files import numbered_folders
from rlbench.store.records import try_record
from rlbench.worker.files import file_digest
from rlbench.workspace.sources.builds import Digests, would_repeat

_INTERMEDIATE = (".o", ".a", ".d", ".pyc")
_ELF_64_LITTLE_ENDIAN = b"\x7fELF\x02\x01"
_LOADED_SEGMENT = 1


def last_made(folder: Path) -> MadeArtifact | None:
    """The record of the newest attempt to make an artifact, if that attempt finished."""
    tries = numbered_folders(folder)
    return try_record(ArtifactAttempt(tries[0]).record, MadeArtifact) if tries else None


def adopt_outputs(artifact: Artifact, now: Digests, command: str) -> BuildTrace | None:
    """Take over another copy's build. Return None if none has outputs that would be right here."""
    for other in artifact.with_the_same_build():
        made = last_made(other.folder)
        if not (made and made.trace and would_repeat(made.trace, now, command, artifact.copy)):
            continue
        outputs = {name: other.copy / name for name in made.trace.outputs}
        are_whole = all(
            file_digest(path) == made.files.get(str(path.relative_to(other.product)))
            for path in outputs.values()
        )
        if (
            made.trace.only_wrote_files
            and are_whole
            and not any(_names(other.copy, path) for path in outputs.values())
        ):
            for name, path in outputs.items():
                (artifact.copy / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, artifact.copy / name)
            return made.trace
    return None


def _names(folder: Path, output: Path) -> bool:
    """Whether the output might lead back to its own copy, and so to that revision's files."""
    if output.suffix in _INTERMEDIATE:
        return False
    parts = _parts_that_run(output.read_bytes())
    return any(os.fsencode(folder.resolve()) in part for part in parts)


def _parts_that_run(content: bytes) -> Iterator[bytes]:
    """Debugging information always names the folder of the build, but is never loaded."""
    if not content.startswith(_ELF_64_LITTLE_ENDIAN):
        yield content
        return
    (table,), (entry_size, count) = (
        struct.unpack_from("<Q", content, 32),
        struct.unpack_from("<HH", content, 54),
    )
    for start in range(table, table + count * entry_size, entry_size):
        kind, _, offset, _, _, size = struct.unpack_from("<IIQQQQ", content, start)
        if kind == _LOADED_SEGMENT:
            yield content[offset : offset + size]
