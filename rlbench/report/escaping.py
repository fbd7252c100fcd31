"""Everything that a template prints goes through here, so that users' text stays text.

There are functions for plain text, Markdown, LaTeX and HTML. The first two print what is `Escaped`
as it is, and the last two what is `Markup`.
"""

import html
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from markupsafe import Markup

from rlbench.report.table import Table

_SPECIAL = re.compile(r"[\\`*\[\]<>{}|$#&~]|(?<![^\W_])_|_(?![^\W_])")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f]")
_LIST_MARKER = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+](?: |$)|--))")
_LATEX_SPECIAL = re.compile(r"[\\{}$&#%_^~<>|\"`'\[\]*×µ]|-(?=-)|,(?=,)")
_LATEX_NAMES = {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
    '"': r"\texttt{\char34}",  # babel makes the character itself a command
    "×": r"\texttimes{}",
    "µ": r"\textmu{}",
    # In braces, these are no argument of a line break and no part of a ligature.
    **{character: f"{{{character}}}" for character in "[]*"},
    **{character: f"{character}{{}}" for character in "-,"},
}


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


def _plain(value: Any) -> str:
    """Even text that is finished for Markdown may be anything here."""
    return as_line(" " + str(value))


def as_latex(value: Any) -> str:
    """One line that LaTeX sets as it is written."""
    if isinstance(value, Markup):
        return value
    return _LATEX_SPECIAL.sub(lambda at: _LATEX_NAMES.get(at[0], f"\\{at[0]}"), _plain(value))


def as_html(value: Any) -> str:
    """One line that a browser shows as it is written, also within an attribute's quotes."""
    return value if isinstance(value, Markup) else html.escape(_plain(value))


def latex_table(table: Table) -> Markup:
    """A `tabular` that needs no package."""
    if not table.columns:
        return Markup()
    layout = "".join("r" if column.is_numeric else "l" for column in table.columns)
    titles = [column.title for column in table.columns]
    head, *rows = (" & ".join(map(as_latex, row)) + r" \\" for row in [titles, *table.rows])
    rule = r"\hline"
    lines = [rf"\begin{{tabular}}{{{layout}}}", rule, head, rule, *rows, rule, r"\end{tabular}"]
    return Markup("\n".join(lines))


def html_table(table: Table) -> Markup:
    """A `table` with its figures to the right."""
    styles = [' style="text-align: right"' * column.is_numeric for column in table.columns]

    def row(tag: str, cells: list[str]) -> str:
        pairs = zip(styles, map(as_html, cells), strict=True)
        return f"<tr>{''.join(f'<{tag}{style}>{text}</{tag}>' for style, text in pairs)}</tr>"

    head = row("th", [column.title for column in table.columns])
    body = (row("td", cells) for cells in table.rows)
    return Markup("\n".join(["<table>", head, *body, "</table>"]))


class Language(NamedTuple):
    """How a page prints a value, and a table."""

    text: Callable[[Any], str]
    table: Callable[[Table], str]
