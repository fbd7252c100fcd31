"""The tables for other tools: parameters as columns, in CSV or JSON."""

import csv
import io
import json
from collections.abc import Sequence
from typing import Any

from rlbench.tables.results import Row, flattened
from rlbench.tables.schemas import JSON_COLUMNS, SCHEMAS

_RESOLVED = ("workload", "device", "threads")  # the summary's own columns say what these came to
_TAKEN = {name for schema in SCHEMAS.values() for name in schema.names}
_FORMULA_STARTS = tuple("=+-@")


def parameter_columns(name: str, rows: Sequence[Row]) -> list[Row]:
    """For each row. A parameter that is named like a column of any table gets a prefix."""
    found = [
        {
            f"params.{key}" if key in _TAKEN and key not in _RESOLVED else key: value
            for key, value in flattened(json.loads(row["params"])).items()
            if not (key in _RESOLVED and name == "summary")
        }
        for row in rows
    ]
    names = dict.fromkeys(key for params in found for key in params)
    return [names | params for params in found]


def _widened(name: str, rows: Sequence[Row]) -> Sequence[Row]:
    if name == "samples":
        return rows
    return [row | params for row, params in zip(rows, parameter_columns(name, rows), strict=True)]


def decoded(row: Row) -> Row:
    return row | {key: json.loads(row[key]) for key in JSON_COLUMNS if row.get(key)}


def _cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    # A spreadsheet would run it as a formula. After an apostrophe it stays text.
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS):
        return f"'{value}"
    return value


def as_csv(name: str, rows: Sequence[Row]) -> bytes:
    rows, text = _widened(name, rows), io.StringIO()
    header = list(rows[0]) if rows else SCHEMAS[name].names
    csv.writer(text).writerows(map(_cell, line) for line in [header, *map(dict.values, rows)])
    return text.getvalue().encode()


def as_json(name: str, rows: Sequence[Row]) -> bytes:
    lines = (json.dumps(decoded(row)) for row in _widened(name, rows))
    return ("[\n" + ",\n".join(lines) + "\n]\n").encode()
