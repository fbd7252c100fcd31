"""`rlbench publish`: freezes a suite's results as a folder that stands on its own."""

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rlbench.analysis.summarise import summarise
from rlbench.errors import UsageError
from rlbench.locations import CAMPAIGNS, PUBLISHED, RESULTS
from rlbench.model.manifest import FORMAT_VERSION, Publication
from rlbench.model.results import Results
from rlbench.publishing.derived import derived_files, read_results, rendering_versions
from rlbench.publishing.folder import CHECKSUMS, TEMPLATE_FOLDER, checksum_text
from rlbench.publishing.privacy import Redactor
from rlbench.report.escaping import as_line
from rlbench.report.overview import Overview
from rlbench.report.wording import Wording, read_templates, with_own
from rlbench.store.columns import column_names
from rlbench.store.files import write_together
from rlbench.store.folder import read_rows, source_files
from rlbench.store.rows import derived_rows


def _plain_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,99}", name):
        raise UsageError(f"{name!r} cannot name a folder; use letters, digits, '.', '_' and '-'")
    return name


def _suite_results(suite: str) -> Results:
    name = suite.removeprefix(f"{RESULTS}/").rstrip("/")
    if of_a_campaign := re.fullmatch(f"{CAMPAIGNS.name}/([^/]+)(/report)?", name):
        folder = CAMPAIGNS / _plain_name(of_a_campaign[1]) / "report"
        if not folder.exists():
            raise UsageError(f"{folder} does not exist; `rlbench campaign report` writes it")
    else:
        folder = RESULTS / _plain_name(name)
    if not (folder / "manifest.json").exists():
        known = ", ".join(sorted(path.parent.name for path in RESULTS.glob("*/manifest.json")))
        raise UsageError(
            f"{folder} holds no results; run the suite first (here: {known or 'none'})"
        )
    results, stored = read_results(folder), read_rows(folder, "summary")
    expected = derived_rows(results, sentence=str)["summary"]
    keys = ("case", "samples", "setup_seconds", "seconds_max")
    if [[r[k] for k in keys] for r in stored] != [[r[k] for k in keys] for r in expected]:
        raise UsageError(f"the files in {folder} are not from one run; run the suite again")
    return results


def _freeze(files: dict[str, bytes], destination: Path) -> None:
    partial = destination.with_name(f".{destination.name}.{os.getpid()}.partial")
    try:
        write_together({partial / name: content for name, content in files.items()})
        partial.rename(destination)  # fails if another publish got there first
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def publish(
    suite: str,
    name: str,
    own_template: Path | None,
    redact: Sequence[str] = (),
    keep: Sequence[str] = (),
) -> int:
    """Freeze a suite's results under a new name, without what is private."""
    destination = PUBLISHED / _plain_name(name)
    if os.path.lexists(destination):
        raise UsageError(f"{destination} exists, and is never overwritten; choose another name")
    templates, found = with_own(read_templates(), own_template), _suite_results(suite)
    # Nobody else has the run before it.
    redactor = Redactor(replace(found.manifest, since_last_run=None), redact, keep)
    manifest, samples = redactor.redacted(found.samples)
    manifest = replace(
        manifest,
        format_version=FORMAT_VERSION,
        columns=column_names(FORMAT_VERSION),
        published=Publication(name, redactor.kinds, rendering_versions()),
    )
    results = summarise(manifest, samples)

    files = source_files(manifest, samples) | derived_files(results, templates)
    files |= {f"{TEMPLATE_FOLDER}/{file}": text.encode() for file, text in templates.items()}
    _freeze(files | {CHECKSUMS: checksum_text(files)}, destination)

    size = sum(map(len, files.values())) / 1e6
    tally = Wording().phrase("findings", "tally", Overview(results))
    print(f"Published {destination} ({size:.1f} MB). {tally}")
    if redactor.kinds:
        print(f"Taken out: {', '.join(redactor.kinds)}. In manifest.json and all that follows:")
        for line in redactor.listing():
            print(f"  {as_line(line)}")
        print("To take out less or more, publish again with --keep NAME or --redact NAME.")
    if not manifest.git or manifest.git.dirty or not manifest.git.commit:
        print("No commit holds the code that was measured, and the report says so.")
    return 0
