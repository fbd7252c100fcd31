"""`rlbench verify`: checksums, and that each table, line and figure follows from the samples."""

import difflib
import io
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from PIL import Image

from rlbench.errors import UsageError
from rlbench.publishing import folder as folders
from rlbench.publishing.derived import derived_files, other_versions, recomputed
from rlbench.report.templates import TemplateFailure, read_templates
from rlbench.tables.results import NewerFormatError, Results, ResultsError, read_table
from rlbench.tables.schemas import DERIVED_TABLES

_ROUNDING = 1e-9  # the last bits of a logarithm differ between CPUs and versions
_SHADES = 8  # and with them, the shade of a smoothed edge
_DRAWING = {"matplotlib", "pillow"}
_MOST_LINES = 5


@dataclass
class _Findings:
    problems: list[str]
    unchecked: list[str] = field(default_factory=list)  # figures that other versions drew
    notes: list[str] = field(default_factory=list)


def _agree(stored: Any, expected: Any) -> bool:
    if isinstance(stored, float) and isinstance(expected, float):
        return math.isclose(stored, expected, rel_tol=_ROUNDING)
    return stored == expected


def _table_problems(folder: Path, name: str, results: Results) -> Iterator[str]:
    stored, expected = read_table(folder, name).to_pylist(), getattr(results, name)
    if len(stored) != len(expected):
        yield f"has {len(stored)} rows, and the samples give {len(expected)}"
    for number, (row, right) in enumerate(zip(stored, expected, strict=False)):
        for column, value in row.items():
            if not _agree(value, due := right.get(column)):
                yield f"row {number}: {column} is {value!r}, and the samples give {due!r}"


def _line_problems(stored: bytes, expected: bytes) -> Iterator[str]:
    found, right = (text.decode(errors="replace").split("\n") for text in (stored, expected))
    for kind, start, end, first, last in difflib.SequenceMatcher(None, found, right).get_opcodes():
        if kind != "equal":
            reads, should = " ".join(found[start:end]), " ".join(right[first:last])
            yield f"line {start + 1} reads {reads[:300]!r}, and the samples give {should[:300]!r}"


def _look_alike(stored: bytes, expected: bytes) -> bool:
    try:
        images = [Image.open(io.BytesIO(png), formats=["PNG"]) for png in (stored, expected)]
        if images[0].size != images[1].size or getattr(images[0], "is_animated", False):
            return False
        first, second = (np.asarray(image.convert("RGBA"), np.int16) for image in images)
    except (OSError, ValueError, Image.DecompressionBombError):
        return False
    return bool(np.abs(first - second).max() <= _SHADES)


def _same_yaml(stored: bytes, expected: bytes) -> bool:
    try:
        return repr(yaml.safe_load(stored)) == repr(yaml.safe_load(expected))
    except yaml.YAMLError:
        return False


def _check_contents(folder: Path, findings: _Findings) -> None:
    problems, unchecked, notes = findings.problems, findings.unchecked, findings.notes
    results, templates = recomputed(folder), read_templates(folder / folders.TEMPLATE_FOLDER)
    expected, versions = derived_files(results, templates), other_versions(results.manifest)
    for name, content in expected.items():
        if not (folder / name).is_file():
            problems.append(f"missing: {name}")
            continue
        stored, found = (folder / name).read_bytes(), []
        if stored == content or (name == "config.yaml" and _same_yaml(stored, content)):
            continue
        if (table := name.removesuffix(".parquet")) in DERIVED_TABLES:
            found = list(_table_problems(folder, table, results))
        elif not name.endswith(".png"):
            found = list(_line_problems(stored, content))
        elif _look_alike(stored, content):
            continue
        elif _DRAWING & set(versions):
            unchecked.append(name)
        else:
            found = ["is not the figure that the samples give"]
        problems += [f"wrong: {name} {problem}" for problem in found[:_MOST_LINES]]
    own = {
        "samples.parquet",
        "manifest.json",
        *(f"{folders.TEMPLATE_FOLDER}/{t}" for t in templates),
    }
    problems += [
        f"extra: {name}" for name in folders.read_checksums(folder) if name not in {*own, *expected}
    ]

    if unchecked:
        notes.append(f"NOT CHECKED against the samples: {', '.join(unchecked)}.")
    if versions and (unchecked or problems):
        used = ", ".join(f"{name} {version}" for name, version in versions.items())
        notes.append(f"It was rendered with {used}. For an exact check, install the same.")
    shipped = read_templates()
    if changed := [name for name, text in templates.items() if shipped.get(name) != text]:
        notes.append(
            f"Not this release's own: {', '.join(changed)}. A template can print anything, "
            f"so read {'it' if len(changed) == 1 else 'them'} in {folders.TEMPLATE_FOLDER}/."
        )


def verify(folder: Path) -> int:
    if not folders.is_published(folder):
        raise UsageError(f"{folder} is not a published report; `rlbench publish` makes one")
    problems = [f"not a plain file: {name}" for name in folders.irregular_files(folder)]
    findings = _Findings(problems)
    if not problems:
        problems += [f"{kind}: {name}" for name, kind in folders.checksum_problems(folder).items()]
        try:
            _check_contents(folder, findings)
        except NewerFormatError:
            raise
        except (ResultsError, TemplateFailure) as error:
            problems.append(f"unreadable: {error}")
    verdict = f"{folder} FAILED verification."
    if not problems:
        count = len(folders.read_checksums(folder))
        state = "verified except for those figures" if findings.unchecked else "verified"
        parts = "tables and report" if findings.unchecked else "tables, report and figures"
        verdict = (
            f"{folder} is {state}: {count} files match their checksums, and its {parts} follow "
            "from the samples."
        )
    print("\n".join([*dict.fromkeys(problems), *findings.notes, verdict]))
    return int(bool(problems))
