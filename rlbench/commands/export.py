"""`rlbench export`."""

import sys
from pathlib import Path

from rlbench.publishing.folder import beside_results, require_unpublished
from rlbench.records import write_together
from rlbench.tables.export import as_csv, as_json
from rlbench.tables.results import read_manifest, read_table
from rlbench.tables.schemas import SCHEMAS


def export(folder: Path, form: str, table: str | None, output: Path | None) -> int:
    read_manifest(folder)
    convert = as_csv if form == "csv" else as_json
    names = [table] if table else list(SCHEMAS)
    texts = {name: convert(name, read_table(folder, name).to_pylist()) for name in names}
    if table and output is None:
        sys.stdout.buffer.write(texts[table])
        return 0
    output = require_unpublished(output) if output else beside_results(folder, "exported")
    files = {output / f"{name}.{form}": text for name, text in texts.items()}
    write_together(files)
    print("\n".join(f"Wrote {path}" for path in files))
    return 0
