"""A results folder: its manifest and its Parquet tables."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from rlbench.errors import UsageError
from rlbench.model.manifest import ANALYSIS_VERSION, FORMAT_VERSION, Manifest
from rlbench.model.observations import Episodes
from rlbench.model.results import Samples
from rlbench.store.codec import from_json, from_plain, to_json
from rlbench.store.columns import COLUMNS, EPISODE_COLUMNS, StoredColumn
from rlbench.store.migrations import migrated
from rlbench.store.ownership import FORMAT_KEY
from rlbench.store.rows import Row, sample_rows, samples_from

MANIFEST = "manifest.json"
EPISODES = "episodes.parquet"

_TYPES = {
    "text": pa.string(),
    "json": pa.string(),
    "int": pa.int64(),
    "float": pa.float64(),
    "bool": pa.bool_(),
}

_RESTORE = "get a new copy of the folder, or run its suite again"


class ResultsError(UsageError):
    """A folder does not hold results that this release can read."""


class NewerFormatError(ResultsError):
    def __init__(self, path: Path, what: str) -> None:
        super().__init__(f"{path} has {what}, which this release cannot read; upgrade rlbench")


@contextmanager
def expecting_damage() -> Iterator[None]:
    """Turn the errors of code that trusts a folder's files to be from one run into a clear one."""
    try:
        yield
    except UsageError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        cause = f"{type(error).__name__}: {error}"
        raise ResultsError(
            f"manifest.json and samples.parquet do not fit ({cause}); {_RESTORE}"
        ) from None


def table_bytes(manifest: Manifest, table: str, rows: Iterable[Row]) -> bytes:
    """Rows as a Parquet file, with the columns that the manifest lists."""
    schema = _schema(manifest, {name: COLUMNS[table][name] for name in manifest.columns[table]})
    return _parquet(pa.Table.from_pylist(list(rows), schema))


def _schema(manifest: Manifest, columns: dict[str, StoredColumn]) -> pa.Schema:
    fields = [(name, _TYPES[column.kind]) for name, column in columns.items()]
    return pa.schema(fields, metadata={FORMAT_KEY: str(manifest.format_version)})


def _parquet(table: pa.Table) -> bytes:
    buffer = pa.BufferOutputStream()
    pq.write_table(table, buffer, compression="zstd")
    return buffer.getvalue().to_pybytes()


def source_names(manifest: Manifest) -> list[str]:
    """The files from which every other follows."""
    return ["samples.parquet", MANIFEST, *[EPISODES] * any(n.episodes for n in manifest.cases)]


def _episodes_table(manifest: Manifest, samples: Samples) -> pa.Table:
    parts = []
    for case, processes in samples.items():
        for number, process in enumerate(processes):
            if found := process.episodes:
                ids = [[value] * len(found.steps) for value in (case, number, process.seed)]
                columns = [*ids, *filter(None, vars(found).values())]  # an older one lacks the last
                schema = _schema(manifest, dict(islice(EPISODE_COLUMNS.items(), len(columns))))
                parts.append(pa.table(columns, schema=schema))
    return pa.concat_tables(parts)


def episode_rows(manifest: Manifest, samples: Samples) -> list[Row]:
    """The rows of episodes.parquet, or none."""
    has_any = EPISODES in source_names(manifest)
    return _episodes_table(manifest, samples).to_pylist() if has_any else []


def _add_episodes(table: pa.Table, samples: Samples) -> None:
    columns = [name for name in list(EPISODE_COLUMNS)[3:] if name in table.column_names]
    runs = table.group_by(["case", "process"], use_threads=False)
    for run in runs.aggregate([(name, "list") for name in columns]).to_pylist():
        episodes = Episodes(*(run[f"{name}_list"] for name in columns))
        samples[run["case"]][run["process"]].episodes = episodes


def source_files(manifest: Manifest, samples: Samples) -> dict[str, bytes]:
    """The files from which everything else in a results folder follows, by name."""
    table = table_bytes(manifest, "samples", sample_rows(manifest, samples))
    text = to_json(manifest, indent=1, ensure_ascii=False)
    files = {"samples.parquet": table, MANIFEST: f"{text}\n".encode()}
    if EPISODES in source_names(manifest):
        files[EPISODES] = _parquet(_episodes_table(manifest, samples))
    return files


def _require_version(path: Path, version: Any) -> None:
    if not str(version).isdigit():
        raise ResultsError(
            f"{path} has no format version, so rlbench did not write it; name another folder"
        )
    if int(version) > FORMAT_VERSION:
        raise NewerFormatError(path, f"format version {version}")


def read_plain_manifest(folder: Path) -> dict[str, Any]:
    """Read a manifest as it is stored, with no migration."""
    path = folder / MANIFEST
    if not path.is_file():
        raise ResultsError(
            f"{folder} has no manifest.json; name a folder such as results/default or "
            "results/published/NAME"
        )
    try:
        manifest = from_json(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise ResultsError(f"cannot read {path}: {error}; {_RESTORE}") from None
    _require_version(path, manifest.get("format_version") if isinstance(manifest, dict) else None)
    return manifest


def read_manifest(folder: Path) -> Manifest:
    """A folder's manifest, brought up to today's format."""
    path, plain = folder / MANIFEST, read_plain_manifest(folder)
    try:
        manifest = from_plain(migrated(plain), Manifest)
    except (LookupError, TypeError, ValueError) as error:
        raise ResultsError(f"cannot read {path}: {error}; {_RESTORE}") from None
    if manifest.analysis_version > ANALYSIS_VERSION:
        raise NewerFormatError(path, f"analysis version {manifest.analysis_version}")
    for table, known in COLUMNS.items():
        for name in set(manifest.columns.get(table, [])) - set(known):
            raise NewerFormatError(path, f"the column {name!r}")
    return manifest


def read_table(folder: Path, table: str) -> pa.Table:
    """One of a folder's tables. A damaged or newer one raises a ResultsError."""
    path = folder / f"{table}.parquet"
    try:
        found = pq.ParquetFile(path).read()
    except (OSError, ValueError) as error:
        raise ResultsError(f"cannot read {path}: {error}; {_RESTORE}") from None
    _require_version(path, (found.schema.metadata or {}).get(FORMAT_KEY, b"").decode())
    return found


def read_rows(folder: Path, table: str) -> list[Row]:
    """One of a folder's tables, as a list of rows."""
    return read_table(folder, table).to_pylist()


def read_sources(folder: Path) -> tuple[Manifest, Samples]:
    """A folder's manifest and samples, checked against each other."""
    manifest, batches = read_manifest(folder), read_table(folder, "samples").to_batches(10_000)
    with expecting_damage():
        samples = samples_from(row for batch in batches for row in batch.to_pylist())
        if samples.keys() - {notes.case for notes in manifest.cases}:
            raise ValueError("some samples belong to no case")
        if EPISODES in source_names(manifest):
            _add_episodes(read_table(folder, "episodes"), samples)
    return manifest, samples
