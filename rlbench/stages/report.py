"""The report stage: all that follows from the samples, put in place in results/<name>/."""

import hashlib
import shutil
from pathlib import Path

from rlbench.analysis.differences import has_the_same_samples
from rlbench.analysis.summarise import summarise
from rlbench.model.folders import Rendering
from rlbench.model.manifest import Manifest
from rlbench.model.records import Aggregated, Reported
from rlbench.publishing.privacy import for_others
from rlbench.report.files import Report
from rlbench.report.terminal import Terminal
from rlbench.store.export import as_csv
from rlbench.store.files import numbered_folders, write_atomically, write_together
from rlbench.store.folder import ResultsError, read_manifest, read_sources, source_names
from rlbench.store.ownership import MOVE_THE_RESULTS, install_report, report_in
from rlbench.store.records import read_record, write_record


def _keep_the_last_report(rendering: Rendering, manifest: Manifest) -> bool:
    """Copy the last report aside, and return whether there was one with other samples."""
    try:
        if has_the_same_samples(read_manifest(rendering.destination), manifest):
            return False
    except ResultsError:
        return False
    shutil.rmtree(rendering.previous, ignore_errors=True)
    write_together({rendering.previous / n: c for n, c in report_in(rendering.destination).items()})
    return True


def run(output: Path) -> None:
    """Render the suite's files, and move them to its results folder."""
    rendering = Rendering(output.parent)
    results = summarise(*read_sources(rendering.folder))
    terminal, destination = Terminal(), rendering.destination
    report = Report(results)
    sources = source_names(results.manifest)
    files = {name: (rendering.folder / name).read_bytes() for name in sources}
    files |= report.files(for_others(results))
    for table, rows in report.rows.items():  # for `snakemake --report`, which cannot show Parquet
        csv = as_csv(table, results.manifest.columns[table], rows)
        write_atomically(rendering.folder / f"{table}.csv", csv)
    write_atomically(rendering.text, files["report.md"])
    if _keep_the_last_report(rendering, results.manifest) and results.manifest.since_last_run:
        text = terminal.after_run(report.overview, destination, rendering.previous)
        write_atomically(rendering.first_text, text.encode())
    install_report(files, destination, MOVE_THE_RESULTS)
    for older in numbered_folders(rendering.folder.parent):
        if older != rendering.folder:
            shutil.rmtree(older, ignore_errors=True)
    record = Reported(
        made_from=read_record(rendering.tables, Aggregated),
        files={name: hashlib.sha256(content).hexdigest() for name, content in files.items()},
        terminal_text=terminal.after_run(report.overview, destination),
        exit_status=results.exit_status,
    )
    write_record(output, record)
