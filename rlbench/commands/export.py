"""`rlbench export`."""

import sys
from pathlib import Path

from rlbench.publishing.folder import beside_results, require_unpublished
from rlbench.store.columns import COLUMNS
from rlbench.store.export import as_csv, as_json
from rlbench.store.files import write_together
from rlbench.store.folder import EPISODES, read_plain_manifest, read_table


def _converted(folder: Path, name: str, form: str) -> bytes:
    table = read_table(folder, name)
    if form == "csv":
        return as_csv(name, table.column_names, table.to_pylist())
    return as_json(name, table.to_pylist())


def export(folder: Path, form: str, table: str | None, output: Path | None) -> int:
    read_plain_manifest(folder)
    present = [*COLUMNS, *["episodes"] * (folder / EPISODES).exists()]
    texts = {name: _converted(folder, name, form) for name in ([table] if table else present)}
    if table and output is None:
        sys.stdout.buffer.write(texts[table])
        return 0
    output = require_unpublished(output) if output else beside_results(folder, "exported")
    files = {output / f"{name}.{form}": text for name, text in texts.items()}
    write_together(files)
    print("\n".join(f"Wrote {path}" for path in files))
    return 0
