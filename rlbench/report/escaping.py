"""Everything that a template prints goes through here, so that users' text stays text."""

import re
from typing import Any

from rlbench.report.table import Table

_SPECIAL = re.compile(r"[\\`*\[\]<>{}|$#&~]|(?<![^\W_])_|_(?![^\W_])")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f]")
_LIST_MARKER = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+](?: |$)|--))")


class Escaped(str):
    """Text that is printed as it is."""


def as_line(value: Any) -> str:
    """One line of plain text, which cannot steer a terminal."""
    if isinstance(value, Escaped):
        return value
    return " ".join(_CONTROL.sub(" ", str(value)).split())


def as_markdown(value: Any) -> str:
    """One line that a Markdown page shows as it is written."""
    if isinstance(value, Escaped):
        return value
    return _LIST_MARKER.sub(r"\1\\", _SPECIAL.sub(r"\\\g<0>", as_line(value)))


def as_lines(text: str) -> Escaped:
    """Plain text that keeps its line breaks, and cannot steer a terminal."""
    return Escaped(_CONTROL.sub(" ", text))


def prose(text: str) -> Escaped:
    """Our own sentences, in which `code` is meant."""
    parts = as_line(text).split("`")
    return Escaped(
        "".join(f"`{p}`" if i % 2 else _SPECIAL.sub(r"\\\g<0>", p) for i, p in enumerate(parts))
    )


def fenced(text: str) -> Escaped:
    """A Markdown code block that nothing in the text can end."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return Escaped(f"{fence}text\n{text}\n{fence}")


def markdown_table(table: Table) -> Escaped:
    """A table in Markdown, with every cell escaped."""
    columns = table.columns
    header = [as_markdown(column.title) for column in columns]
    rule = ["--:" if column.is_numeric else "---" for column in columns]
    rows = (list(map(as_markdown, row)) for row in table.rows)
    return Escaped("\n".join(f"| {' | '.join(line)} |" for line in [header, rule, *rows]))
