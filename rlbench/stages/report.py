"""The report stage: all that follows from the samples, put in place in results/<name>/."""

import hashlib
import shutil
from pathlib import Path

from rlbench.analysis.summarise import summarise
from rlbench.model.folders import Rendering
from rlbench.model.records import Aggregated, Reported
from rlbench.publishing.privacy import for_others
from rlbench.report.files import Report
from rlbench.report.terminal import Terminal
from rlbench.store.export import as_csv
from rlbench.store.files import numbered_folders, write_atomically
from rlbench.store.folder import read_sources, source_names
from rlbench.store.ownership import MOVE_THE_RESULTS, install_report
from rlbench.store.records import read_record, write_record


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
        text = as_csv(table, results.manifest.columns[table], rows)
        write_atomically(rendering.folder / f"{table}.csv", text)
    write_atomically(rendering.text, files["report.md"])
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
