"""`rlbench export`: results for other programs."""

import csv
import os
import sys
from collections.abc import Mapping
from pathlib import Path

from rlbench.errors import UsageError
from rlbench.publishing.folder import beside_results, require_unpublished
from rlbench.store.codec import to_json
from rlbench.store.columns import COLUMNS, column_names
from rlbench.store.export import as_csv, as_json
from rlbench.store.files import write_together
from rlbench.store.folder import read_plain_manifest, read_table
from rlbench.store.ownership import NAME_ANOTHER_FOLDER, json_in, refusal

_OPTIONAL_TABLES = ("episodes", "functions", "metrics")


def _converted(folder: Path, name: str, form: str) -> bytes:
    table = read_table(folder, name)
    if form == "csv":
        return as_csv(name, table.column_names, table.to_pylist())
    return as_json(name, table.to_pylist())


def _for_a_tracker(folder: Path, form: str, table: str | None, output: Path | None) -> int:
    from rlbench.publishing.derived import read_results
    from rlbench.report.trackers import TRACKERS

    if table:
        raise UsageError(f"--table is for csv and json; {form} takes each case's rate")
    results = read_results(folder)
    tracked = TRACKERS[form](results)
    if not tracked:
        raise UsageError(f"{folder} has no case that was measured; its report.md says why")
    if left_out := len(results.cases) - len(tracked):
        print(f"Left out {left_out} of {len(results.cases)} cases: not measured.", file=sys.stderr)
    text = to_json(tracked, indent=1) + "\n"
    if output is None:
        sys.stdout.write(text)
    else:
        _write({require_unpublished(output) / f"{form}.json": text.encode()})
    return 0


def _is_an_export(path: Path) -> bool:
    """Whether a file under one of the names that `export` gives is one that it wrote."""
    from rlbench.report.trackers import is_for_a_tracker

    if path.stem not in COLUMNS:
        return is_for_a_tracker(json_in(path))
    if path.suffix == ".json":
        rows = json_in(path)
        if not isinstance(rows, list) or not rows:
            return rows == []
        header = list(rows[0]) if isinstance(rows[0], dict) else []
    else:
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            header = next(csv.reader([file.readline(2**16)]))
    in_every_release = column_names(1).get(path.stem) or COLUMNS[path.stem]
    return set(in_every_release) <= set(header)


def _write(files: Mapping[Path, bytes]) -> None:
    for path in files:
        if os.path.lexists(path) and not (path.is_file() and _is_an_export(path)):
            raise refusal(path, f"{NAME_ANOTHER_FOLDER} with --output")
    write_together(files)
    print("\n".join(f"Wrote {path}" for path in files))


def export(folder: Path, form: str, table: str | None, output: Path | None) -> int:
    """Write a result folder's tables for a spreadsheet or a program, or its rates for a tracker."""
    read_plain_manifest(folder)
    if form not in ("csv", "json"):
        return _for_a_tracker(folder, form, table, output)
    optional = [name for name in _OPTIONAL_TABLES if (folder / f"{name}.parquet").exists()]
    present = [*(name for name in COLUMNS if name not in _OPTIONAL_TABLES), *optional]
    if table and table not in present:
        raise UsageError(f"{folder} has no table of {table}; choose among {', '.join(present)}")
    texts = {name: _converted(folder, name, form) for name in ([table] if table else present)}
    if table and output is None:
        sys.stdout.buffer.write(texts[table])
        return 0
    output = require_unpublished(output) if output else beside_results(folder, "exported")
    _write({output / f"{name}.{form}": text for name, text in texts.items()})
    return 0
