"""`rlbench publish`: freezes a suite's results as a folder that stands on its own."""

import os
import re
import shutil
from pathlib import Path

from rlbench.errors import UsageError
from rlbench.locations import PUBLISHED, RESULTS
from rlbench.publishing.derived import derived_files, recomputed, rendering_versions
from rlbench.publishing.folder import CHECKSUMS, TEMPLATE_FOLDER, checksum_text
from rlbench.publishing.privacy import Redactor
from rlbench.records import write_together
from rlbench.report.overview import Overview
from rlbench.report.templates import read_templates, with_own
from rlbench.tables.results import Results, read_table, result_files
from rlbench.tables.summarise import summarise


def _plain_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,99}", name):
        raise UsageError(f"{name!r} cannot name a folder; use letters, digits, '.', '_' and '-'")
    return name


def _suite_results(suite: str) -> Results:
    folder = RESULTS / _plain_name(suite.removeprefix(f"{RESULTS}/").rstrip("/"))
    if not (folder / "manifest.json").exists():
        known = ", ".join(sorted(path.parent.name for path in RESULTS.glob("*/manifest.json")))
        raise UsageError(
            f"{folder} holds no results; run the suite first (here: {known or 'none'})"
        )
    results, stored = recomputed(folder), read_table(folder, "summary").to_pylist()
    keys = ("case", "samples", "setup_seconds", "seconds_max")
    if [[r[k] for k in keys] for r in stored] != [[r[k] for k in keys] for r in results.summary]:
        raise UsageError(f"the files in {folder} are not from one run; run the suite again")
    return results


def _freeze(files: dict[str, bytes], destination: Path) -> None:
    partial = destination.with_name(f".{destination.name}.{os.getpid()}.partial")
    try:
        write_together({partial / name: content for name, content in files.items()})
        partial.rename(destination)  # fails if another publish got there first
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def publish(suite: str, name: str, own_template: Path | None) -> int:
    destination = PUBLISHED / _plain_name(name)
    if os.path.lexists(destination):
        raise UsageError(f"{destination} exists, and is never overwritten; choose another name")
    templates, found = with_own(read_templates(), own_template), _suite_results(suite)
    redactor = Redactor(found.manifest)
    manifest, samples = redactor.redacted(found.manifest, found.samples)
    redacted = sorted(redactor.kinds)
    manifest["published"] = {
        "name": name,
        "redacted": redacted,
        "rendered_with": rendering_versions(),
    }
    results = summarise(manifest, samples)

    files = result_files(results) | derived_files(results, templates)
    files |= {f"{TEMPLATE_FOLDER}/{file}": text.encode() for file, text in templates.items()}
    _freeze(files | {CHECKSUMS: checksum_text(files)}, destination)

    size = sum(map(len, files.values())) / 1e6
    print(f"Published {destination} ({size:.1f} MB). {Overview(results).tally}")
    if redacted:
        print(f"Taken out: {', '.join(redacted)}.")
    if not manifest["git"] or manifest["git"]["dirty"] or not manifest["git"]["commit"]:
        print("No commit holds the code that was measured, and the report says so.")
    return 0
