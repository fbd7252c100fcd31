"""Users' text and our tables in LaTeX and HTML. What is `Markup` is printed as it is."""

import html
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from markupsafe import Markup

from rlbench.report.escaping import as_line
from rlbench.report.table import Table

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
