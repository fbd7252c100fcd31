"""A suite's results, in memory and as a folder."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from rlbench.errors import UsageError
from rlbench.records import Record, write_together
from rlbench.tables.schemas import FORMAT_VERSION, SCHEMAS, VERSION_KEY

Row = dict[str, Any]


class ResultsError(UsageError):
    """A folder does not hold results that this release can read."""


class NewerFormatError(ResultsError):
    pass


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


def table_bytes(name: str, rows: list[Row]) -> bytes:
    buffer = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist(rows, SCHEMAS[name]), buffer, compression="zstd")
    return buffer.getvalue().to_pybytes()


def result_files(results: Results) -> dict[str, bytes]:
    files = {f"{name}.parquet": table_bytes(name, getattr(results, name)) for name in SCHEMAS}
    manifest = json.dumps(results.manifest, indent=1, ensure_ascii=False)
    return files | {"manifest.json": f"{manifest}\n".encode()}


def write_results(results: Results, folder: Path) -> None:
    write_together({folder / name: content for name, content in result_files(results).items()})


def _require_version(path: Path, version: Any) -> None:
    if not str(version).isdigit():
        raise ResultsError(f"{path} has no format version, so rlbench did not write it")
    if int(version) > FORMAT_VERSION:
        raise NewerFormatError(
            f"{path} has format version {version}, and this rlbench reads up to {FORMAT_VERSION}; "
            "upgrade rlbench"
        )


def read_manifest(folder: Path) -> Record:
    path = folder / "manifest.json"
    if not path.is_file():
        raise ResultsError(
            f"{folder} has no manifest.json; name a folder such as results/default or "
            "results/published/NAME"
        )
    try:
        manifest = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise ResultsError(f"cannot read {path}: {error}") from None
    _require_version(path, manifest.get("format_version") if isinstance(manifest, dict) else None)
    return manifest


def read_table(folder: Path, name: str) -> pa.Table:
    path = folder / f"{name}.parquet"
    try:
        table = pq.ParquetFile(path).read()
    except (OSError, ValueError) as error:
        raise ResultsError(f"cannot read {path}: {error}") from None
    _require_version(path, (table.schema.metadata or {}).get(VERSION_KEY, b"").decode())
    return table


def read_results(folder: Path) -> Results:
    manifest = read_manifest(folder)
    return Results(manifest, **{name: read_table(folder, name).to_pylist() for name in SCHEMAS})
