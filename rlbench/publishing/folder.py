"""A published folder's files and checksums."""

import hashlib
import os
import re
from collections.abc import Mapping
from pathlib import Path

from rlbench.errors import UsageError
from rlbench.locations import PUBLISHED, RESULTS
from rlbench.store.ownership import is_a_report
from rlbench.worker.files import file_digest

CHECKSUMS = "SHA256SUMS"
TEMPLATE_FOLDER = "templates"
# Its sentences were partly in Python, so only this commit gives a format 1 report back exactly.
FORMAT_1_RELEASE = "7a00b56"


def is_published(folder: Path) -> bool:
    """Whether `rlbench publish` made this folder."""
    return (folder / CHECKSUMS).exists() or (folder / TEMPLATE_FOLDER / "report.md.j2").exists()


def require_unpublished(folder: Path) -> Path:
    """The folder, if writing there cannot change a published report."""
    place = folder.resolve()
    frozen = any(
        (path / CHECKSUMS).exists() and is_a_report(path) for path in [place, *place.parents]
    )
    if frozen or place.is_relative_to(PUBLISHED.resolve()):
        raise UsageError(f"{place} lies among published files, which never change; go elsewhere")
    return folder


def beside_results(folder: Path, suffix: str) -> Path:
    """Where something that is made from `folder` goes. Its name cannot lead out of results/."""
    name = re.sub(r"[^\w.-]+", "-", folder.resolve().name).lstrip(".-")[:80]
    return require_unpublished(RESULTS / f"{name or 'report'}-{suffix}")


def checksum_text(files: Mapping[str, bytes]) -> bytes:
    """The content of SHA256SUMS for these files."""
    lines = (f"{hashlib.sha256(files[name]).hexdigest()}  {name}\n" for name in sorted(files))
    return "".join(lines).encode()


def read_checksums(folder: Path) -> dict[str, str]:
    """Read each file's checksum. The names are only ever compared, and never opened."""
    try:
        text = (folder / CHECKSUMS).read_bytes().decode(errors="replace")
    except FileNotFoundError:
        return {}
    lines = re.findall(r"^([0-9a-f]{64}) [ *](?:\./)?(.+?)\r?$", text, re.MULTILINE)
    return {name: digest for digest, name in lines}


def _entries(folder: Path) -> dict[str, Path]:
    found = (Path(top, name) for top, folders, files in os.walk(folder) for name in folders + files)
    plain = (path for path in found if path.is_symlink() or not path.is_dir())
    return {path.relative_to(folder).as_posix(): path for path in sorted(plain)}


def irregular_files(folder: Path) -> list[str]:
    """A link could make us read or write outside the folder, and a pipe could make us hang."""
    return [
        name for name, path in _entries(folder).items() if path.is_symlink() or not path.is_file()
    ]


def checksum_problems(folder: Path) -> dict[str, str]:
    """Say of each faulty file whether it is changed, missing or extra."""
    listed, present = read_checksums(folder), _entries(folder)
    if present.pop(CHECKSUMS, None) is None:
        return {CHECKSUMS: "missing"}
    problems = {name: "missing" for name in listed if name not in present}
    for name, path in present.items():
        if file_digest(path) != listed.get(name):
            problems[name] = "changed" if name in listed else "extra"
    return problems
