"""A suite's results, in memory and as a folder."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from rlbench.records import Record, write_atomically
from rlbench.tables.schemas import FORMAT_VERSION, SCHEMAS, VERSION_KEY

Row = dict[str, Any]


class ResultsError(Exception):
    """A folder does not hold results that this release can read."""


@dataclass(frozen=True)
class Results:
    manifest: Record
    samples: list[Row]
    summary: list[Row]
    comparisons: list[Row]


def flattened(params: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested parameters under dotted names."""
    flat: dict[str, Any] = {}
    for key, value in params.items():
        nested = isinstance(value, dict) and value
        flat |= flattened(value, f"{prefix}{key}.") if nested else {prefix + key: value}
    return flat


def write_results(results: Results, folder: Path) -> None:
    for name, schema in SCHEMAS.items():
        buffer = pa.BufferOutputStream()
        pq.write_table(
            pa.Table.from_pylist(getattr(results, name), schema), buffer, compression="zstd"
        )
        write_atomically(folder / f"{name}.parquet", buffer.getvalue().to_pybytes())
    manifest = json.dumps(results.manifest, indent=1, ensure_ascii=False)
    write_atomically(folder / "manifest.json", f"{manifest}\n".encode())


def _require_version(path: Path, version: Any) -> None:
    if not str(version).isdigit():
        raise ResultsError(f"{path} has no format version, so rlbench did not write it")
    if int(version) > FORMAT_VERSION:
        raise ResultsError(
            f"{path} has format version {version}, and this rlbench reads up to {FORMAT_VERSION}; "
            "upgrade rlbench"
        )


def read_results(folder: Path) -> Results:
    path, tables = folder / "manifest.json", {}
    try:
        manifest = json.loads(path.read_bytes())
        _require_version(path, manifest.get("format_version"))
        for name in SCHEMAS:
            path = folder / f"{name}.parquet"
            table = pq.ParquetFile(path).read()
            _require_version(path, (table.schema.metadata or {}).get(VERSION_KEY, b"").decode())
            tables[name] = table.to_pylist()
    except (OSError, ValueError) as error:
        raise ResultsError(f"cannot read {path}: {error}") from None
    return Results(manifest, **tables)
