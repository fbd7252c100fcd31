"""The tables for other tools: parameters as columns, in CSV or JSON."""

import csv
import io
from collections.abc import Sequence
from typing import Any

from rlbench.model.results import flattened
from rlbench.store.codec import from_json, to_json
from rlbench.store.columns import COLUMNS, DERIVED_TABLES
from rlbench.store.rows import Row, decoded

_RESOLVED = ("workload", "device", "threads", "cpus")  # the summary says what these came to
_RESERVED = {name for table in ("samples", *DERIVED_TABLES) for name in COLUMNS[table]}
_RESERVED -= {*_RESOLVED, "target"}  # these are also the harness's own parameters
_FORMULA_STARTS = tuple("=+-@")


def parameter_columns(rows: Sequence[Row]) -> list[Row]:
    """Give every row the same parameter columns. One named like a column of ours gets a prefix."""
    found = [
        {
            f"params.{key}" if key in _RESERVED or key in row else key: value
            for key, value in flattened(from_json(row["params"])).items()
            if not (key in _RESOLVED and key in row)
        }
        for row in rows
    ]
    names = dict.fromkeys(key for params in found for key in params)
    return [names | params for params in found]


def _widened(table: str, rows: Sequence[Row], shown: Sequence[Row]) -> Sequence[Row]:
    if table not in DERIVED_TABLES:
        return shown
    return [row | params for row, params in zip(shown, parameter_columns(rows), strict=True)]


def _cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        return to_json(value, ensure_ascii=False)
    # A spreadsheet would run it as a formula. After an apostrophe it stays text.
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS):
        return f"'{value}"
    return value


def as_csv(table: str, columns: Sequence[str], rows: Sequence[Row]) -> bytes:
    """A table as CSV, with a column for each parameter and no cell that is a formula."""
    rows, text = _widened(table, rows, rows), io.StringIO()
    header = list(rows[0]) if rows else columns
    csv.writer(text).writerows(map(_cell, line) for line in [header, *map(dict.values, rows)])
    return text.getvalue().encode()


def as_json(table: str, rows: Sequence[Row]) -> bytes:
    """A table as a JSON list, with its JSON columns as nested values."""
    lines = map(to_json, _widened(table, rows, [decoded(table, row) for row in rows]))
    return ("[\n" + ",\n".join(lines) + "\n]\n").encode()
