"""Tells the reports that rlbench wrote from a user's files, so that it replaces only its own.

It goes by what the files hold, which is as true of every earlier release's folders.
"""

import json
import os
import re
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from rlbench.errors import UsageError
from rlbench.locations import RESULTS_VARIABLE
from rlbench.store.files import is_partial, write_together

FORMAT_KEY = b"rlbench.format_version"  # in the metadata of each of our Parquet files
MOVE_THE_RESULTS = f"move it, or set {RESULTS_VARIABLE} to another folder for rlbench's results"
NAME_ANOTHER_FOLDER = "name another folder"

_FOOTER_BYTES = 2**18
_LARGEST_JSON_BYTES = 2**28
_LITTER = (".DS_Store", ".gitignore", ".gitkeep")
_OPTIONAL_TABLES = ("episodes.parquet", "functions.parquet", "metrics.parquet")
# Lists the files for a paper that we wrote, since a user may have others with such names.
_FOR_A_PAPER = ".rlbench-files.json"
_LINKED_FILE = re.compile(r"\]\(((?:figures|profiles)/[\w.-]+)\)")


def json_in(path: Path) -> Any:
    """What a file holds, or None if that is not JSON."""
    try:
        is_readable = path.is_file() and path.stat().st_size < _LARGEST_JSON_BYTES
        return json.loads(path.read_bytes()) if is_readable else None
    except ValueError:
        return None


def _is_our_table(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _FOOTER_BYTES, 0))
        return FORMAT_KEY in file.read()


def _our_manifest(folder: Path) -> dict[str, Any]:
    found = json_in(folder / "manifest.json")
    is_ours = isinstance(found, dict) and {"format_version", "pipeline", "cases"} <= found.keys()
    return found if is_ours else {}


def is_a_report(folder: Path) -> bool:
    """Whether rlbench wrote a suite's results there. One damaged file does not hide that."""
    return _is_our_table(folder / "samples.parquet") or bool(_our_manifest(folder))


def _first_file(folder: Path) -> Path | None:
    if os.path.lexists(folder) and not folder.is_dir():
        return folder
    for path in sorted(folder.iterdir()) if folder.is_dir() else []:
        if not (path.name in _LITTER or is_partial(path)) and (found := _first_file(path)):
            return found
    return None


def refusal(path: Path, way_out: str) -> UsageError:
    """The error for a file of the user's that is in the way."""
    return UsageError(f"{path} is not rlbench's, so nothing was written; {way_out}")


def require_room(folder: Path, way_out: str, is_ours: Callable[[Path], bool] = is_a_report) -> None:
    """Raises a UsageError unless the folder is ours, empty or missing. Call it before timing."""
    if not is_ours(folder) and (theirs := _first_file(folder)):
        raise refusal(theirs, way_out)


def require_writable(folder: Path) -> None:
    """Raise the OSError now that writing into this folder would raise once the timing is over."""
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    inner = [path for path in (folder / "figures", folder / "profiles") if os.path.lexists(path)]
    for place in (nearest, *inner):
        try:
            tempfile.TemporaryFile(dir=place).close()
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(folder)) from None


def _is_for_a_paper(name: str) -> bool:
    return name.endswith((".tex", ".html", ".pdf", ".svg")) and not name.startswith("profiles/")


def _files_for_a_paper(folder: Path) -> list[str]:
    return found if isinstance(found := json_in(folder / _FOR_A_PAPER), list) else []


def _is_added_by_the_user(folder: Path, name: str) -> bool:
    """Tell whether the user made a file in a report's folder, whose name only some reports have."""
    path = folder / name
    if not os.path.lexists(path):
        return False
    if name == "config.yaml" or name.startswith("requirements"):
        return not _our_manifest(folder).get("published")
    if _is_for_a_paper(name):
        return name not in _files_for_a_paper(folder)
    if name == "summary.md" and _our_manifest(folder).get("format_version") == 1:
        return not path.read_bytes().rstrip().endswith(b"Brackets are 95% intervals.")
    return name in _OPTIONAL_TABLES and not _is_our_table(path)


def _linked_files(folder: Path) -> list[str]:
    page = folder / "report.md"
    return _LINKED_FILE.findall(page.read_text(errors="replace")) if page.is_file() else []


def report_in(folder: Path) -> dict[str, bytes]:
    """The files of the report in a folder, without what the user has added."""
    tables = ("samples.parquet", "summary.parquet", "comparisons.parquet", *_OPTIONAL_TABLES)
    names = ["manifest.json", "report.md", "summary.md", *tables, *_linked_files(folder)]
    return {name: (folder / name).read_bytes() for name in names if (folder / name).is_file()}


def install_report(files: Mapping[str, bytes], folder: Path, way_out: str) -> None:
    """Put a report in place of an earlier one. What the user has added beside that stays."""
    require_room(folder, way_out)
    for name, content in files.items():
        if _is_added_by_the_user(folder, name) and not _holds(folder / name, content):
            raise refusal(folder / name, way_out)
    if any(map(_is_for_a_paper, files)) and not (folder / "SHA256SUMS").exists():
        listed = sorted({*_files_for_a_paper(folder), *filter(_is_for_a_paper, files)})
        files = {**files, _FOR_A_PAPER: json.dumps(listed).encode()}
    earlier = _linked_files(folder)
    stale = [name for name in earlier if name not in files and _is_our_figure(name, earlier)]
    stale += [n for n in _OPTIONAL_TABLES if n not in files and _is_our_table(folder / n)]
    # The samples first, which mark the folder as ours. The page last, once its figures are there.
    names = sorted(files, key=lambda name: (name != "samples.parquet", name == "report.md"))
    write_together({folder / n: files[n] for n in names if not _holds(folder / n, files[n])})
    for name in stale:
        (folder / name).unlink(missing_ok=True)


def _is_our_figure(name: str, linked: list[str]) -> bool:
    """The user may have edited the page, and linked to figures of their own."""
    kinds = "throughput|speedup|learning|phases|samples|timeline|health|lockstep"
    if name.startswith("figures/"):
        return bool(re.search(rf"-({kinds})\.png$", name))
    return name.partition(".")[0] + ".speedscope.json" in linked


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.read_bytes() == content
