"""`rlbench verify`: checksums, and that each table, line and figure follows from the samples."""

import difflib
import io
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from PIL import Image

from rlbench.config.loader import composed
from rlbench.errors import UsageError
from rlbench.model.results import Results
from rlbench.publishing import folder as folders
from rlbench.publishing.derived import (
    derived_files,
    is_drawn_otherwise,
    other_versions,
    read_results,
    reproduction_files,
)
from rlbench.publishing.folder import FORMAT_1_RELEASE
from rlbench.report.files import all_derived_rows
from rlbench.report.wording import TemplateFailure, Wording, read_templates
from rlbench.store.codec import from_json, to_json
from rlbench.store.columns import COLUMNS
from rlbench.store.folder import (
    NewerFormatError,
    ResultsError,
    expecting_damage,
    read_rows,
    source_names,
)
from rlbench.store.rows import Row, sample_rows

_ROUNDING = 1e-9  # the last bits of a logarithm differ between CPUs and versions
_SHADES = 8  # and with them, the shade of a smoothed edge
_MOST_LINES = 5


@dataclass
class _Verification:
    problems: list[str]
    notes: list[str] = field(default_factory=list)
    checked: str = "tables, report and figures"
    exception: str = ""  # what could not be checked

    def wrong(self, name: str, problems: Iterable[str]) -> None:
        self.problems += [f"wrong: {name} {problem}" for problem in islice(problems, _MOST_LINES)]


def _agree(stored: Any, expected: Any) -> bool:
    if isinstance(stored, float) and isinstance(expected, float):
        return math.isclose(stored, expected, rel_tol=_ROUNDING)
    return stored == expected


def _with_strict_json(table: str, row: Row) -> Row:
    """Format 1 wrote infinity and NaN as Python does."""
    return row | {
        name: to_json(from_json(row[name]))
        for name, column in COLUMNS[table].items()
        if column.kind == "json" and re.search("Infinity|NaN", str(row.get(name)))
    }


def _table_problems(stored: list[Row], expected: list[Row], ignored: str = "") -> Iterator[str]:
    if len(stored) != len(expected):
        yield f"has {len(stored)} rows, and the samples give {len(expected)}"
    for number, (row, right) in enumerate(zip(stored, expected, strict=False)):
        if row.keys() != right.keys():
            yield f"has the wrong columns: {', '.join(sorted(row.keys() ^ right.keys()))}"
            return
        for column, value in row.items():
            if column != ignored and not _agree(value, due := right[column]):
                due = str(due) if isinstance(due, str) else due  # a code, as it is stored
                yield f"row {number}: {column} is {value!r}, and the samples give {due!r}"


def _line_problems(stored: bytes, expected: bytes) -> Iterator[str]:
    found, right = (text.decode(errors="replace").split("\n") for text in (stored, expected))
    for kind, start, end, first, last in difflib.SequenceMatcher(None, found, right).get_opcodes():
        if kind != "equal":
            reads, should = " ".join(found[start:end]), " ".join(right[first:last])
            yield f"line {start + 1} reads {reads[:300]!r}, and the samples give {should[:300]!r}"


def _look_alike(stored: bytes, expected: bytes) -> bool:
    if stored == expected:
        return True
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
        composed(stored)  # for its limits, since the file is a stranger's
        return repr(yaml.safe_load(stored)) == repr(yaml.safe_load(expected))
    except yaml.YAMLError:
        return False


def _check_tables(
    folder: Path, results: Results, wording: Wording, findings: _Verification, ignored: str = ""
) -> None:
    samples = list(sample_rows(results.manifest, results.samples))
    for table, rows in {"samples": samples, **all_derived_rows(results, wording)}.items():
        if (folder / f"{table}.parquet").is_file():
            stored = read_rows(folder, table)
            if results.manifest.format_version == 1:
                with expecting_damage():
                    stored = [_with_strict_json(table, row) for row in stored]
            problems = _table_problems(stored, rows, ignored)
            findings.wrong(f"{table}.parquet", problems)


def _check_texts(folder: Path, expected: dict[str, bytes], findings: _Verification) -> None:
    for name, content in expected.items():
        if not name.endswith((".png", ".parquet")) and (folder / name).is_file():
            stored = (folder / name).read_bytes()
            if stored != content and not (name == "config.yaml" and _same_yaml(stored, content)):
                findings.wrong(name, _line_problems(stored, content))


def _check_names(folder: Path, expected: Iterable[str], findings: _Verification) -> None:
    templates = (folder / folders.TEMPLATE_FOLDER).glob("*.j2")
    names = [*expected, *(path.relative_to(folder).as_posix() for path in templates)]
    findings.problems += [f"missing: {name}" for name in names if not (folder / name).is_file()]
    findings.problems += [f"extra: {n}" for n in folders.read_checksums(folder) if n not in names]


def _check_format_1(folder: Path, results: Results, findings: _Verification) -> None:
    expected = reproduction_files(results.manifest)
    figures = [n for n in folders.read_checksums(folder) if Path(n).match("figures/*.png")]
    others = ["summary.parquet", "comparisons.parquet", "report.md"]
    _check_names(folder, [*source_names(results.manifest), *expected, *figures, *others], findings)
    _check_tables(folder, results, Wording(), findings, ignored="warnings")
    _check_texts(folder, expected, findings)
    findings.checked, findings.exception = "tables' numbers", " except for its wording"
    findings.notes.append(
        "It is in format 1, so its wording was not checked against the samples: report.md, the "
        f"figures and the warnings' sentences. The release at commit {FORMAT_1_RELEASE} can."
    )


def _check_everything(folder: Path, results: Results, findings: _Verification) -> None:
    templates = read_templates(folder / folders.TEMPLATE_FOLDER)
    expected, versions = derived_files(results, templates), other_versions(results.manifest)
    _check_names(folder, [*source_names(results.manifest), *expected], findings)
    _check_tables(folder, results, Wording(templates), findings)
    _check_texts(folder, expected, findings)
    figures = [name for name in expected if name.endswith(".png") and (folder / name).is_file()]
    unlike = [n for n in figures if not _look_alike((folder / n).read_bytes(), expected[n])]
    if unlike and is_drawn_otherwise(results.manifest):
        shown = ", ".join(unlike)
        findings.checked, findings.exception = "tables and report", " except for those figures"
        findings.notes.append(
            f"NOT CHECKED against the samples, since other code drew them: {shown}."
        )
    else:
        for name in unlike:
            findings.wrong(name, ["is not the figure that the samples give"])

    if versions and (unlike or findings.problems):
        used = ", ".join(f"{name} {version}" for name, version in versions.items())
        findings.notes.append(f"It was rendered with {used}. For an exact check, install the same.")
    shipped = read_templates()
    if changed := [name for name, text in templates.items() if shipped.get(name) != text]:
        findings.notes.append(
            f"Not this release's own: {', '.join(changed)}. A template can print anything, "
            f"so read {'it' if len(changed) == 1 else 'them'} in {folders.TEMPLATE_FOLDER}/."
        )


def verify(folder: Path) -> int:
    """Check a published folder and print what is wrong. The status is 1 if anything is."""
    if not folders.is_published(folder):
        raise UsageError(f"{folder} is not a published report; `rlbench publish` makes one")
    problems = [f"not a plain file: {name}" for name in folders.irregular_files(folder)]
    findings = _Verification(problems)
    if not problems:
        problems += [f"{kind}: {name}" for name, kind in folders.checksum_problems(folder).items()]
        try:
            results = read_results(folder)
            is_old = results.manifest.format_version == 1
            (_check_format_1 if is_old else _check_everything)(folder, results, findings)
        except NewerFormatError:
            raise
        except (ResultsError, TemplateFailure) as error:
            problems.append(f"unreadable: {error}")
    verdict = f"{folder} FAILED verification. Do not rely on it; get a new copy from its publisher."
    if not problems:
        count = len(folders.read_checksums(folder))
        verdict = (
            f"{folder} is verified{findings.exception}: {count} files match their checksums, and "
            f"its {findings.checked} follow from the samples."
        )
    print("\n".join([*dict.fromkeys(problems), *findings.notes, verdict]))
    return int(bool(problems))
