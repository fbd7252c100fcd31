"""A table that a template fills, cell by cell."""

from dataclasses import dataclass

from rlbench.report.numbers import NOTHING


@dataclass(frozen=True)
class Column:
    title: str
    is_numeric: bool


class Table:
    """Text columns come first, and columns with nothing to show are left out."""

    def __init__(self) -> None:
        self._rows: list[dict[Column, str]] = []

    def row(self) -> "Table":
        """Begin a row. The cells that follow go into it."""
        self._rows.append({})
        return self

    def text(self, title: str, value: object) -> "Table":
        """Add a cell of text under this title."""
        return self._add(Column(title, False), value)

    def number(self, title: str, value: object) -> "Table":
        """Add a cell of figures under this title."""
        return self._add(Column(title, True), value)

    def _add(self, column: Column, value: object) -> "Table":
        self._rows[-1][column] = "" if value is None else " ".join(str(value).split())
        return self

    @property
    def columns(self) -> list[Column]:
        """The columns that have something in them, with text before figures."""
        named = dict.fromkeys(column for row in self._rows for column in row)
        filled = (column for column in named if any(row.get(column) for row in self._rows))
        return sorted(filled, key=lambda column: column.is_numeric)

    @property
    def rows(self) -> list[list[str]]:
        """The cells of each row, with a mark in the empty ones."""
        columns = self.columns
        return [[row.get(column) or NOTHING for column in columns] for row in self._rows]
