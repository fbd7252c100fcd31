"""What the commands print about results."""

import io
import textwrap
from pathlib import Path
from typing import Any

import rich.box
import rich.console
import rich.table
from rich.text import Text

from rlbench.analysis.differences import Differences
from rlbench.locations import TEMPLATES
from rlbench.report.escaping import Escaped, as_line
from rlbench.report.overview import Overview
from rlbench.report.table import Table
from rlbench.report.wording import Wording, read_templates

_NEVER_WRAP = 100_000  # columns: a number that is folded or cut reads as another


def text_table(table: Table) -> Escaped:
    """A table as aligned plain text, for the terminal."""
    shown = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0))
    for column in table.columns:
        justify: Any = "right" if column.is_numeric else "left"
        shown.add_column(Text(as_line(column.title)), justify=justify)
    for row in table.rows:
        shown.add_row(*(Text(as_line(cell)) for cell in row))
    text = io.StringIO()
    # In a notebook, rich would show the table by itself and write nothing to the file.
    rich.console.Console(
        file=text, width=_NEVER_WRAP, color_system=None, force_jupyter=False
    ).print(shown)
    return Escaped("\n".join(line.rstrip() for line in text.getvalue().splitlines()))


class Terminal(Wording):
    """The report's wording, and the pages that only a terminal shows."""

    def __init__(self) -> None:
        super().__init__(read_templates() | read_templates(TEMPLATES / "terminal"))
        self.environment.filters |= {
            "markdown_table": self.environment.filters["table"],
            "table": text_table,
            "code_block": lambda code: Escaped(textwrap.indent(code, "    ")),
            "capitalize_first": lambda text: text[:1].upper() + text[1:],
        }

    def after_run(self, overview: Overview, folder: Path, previous: Path | None = None) -> str:
        """What a suite's run prints at its end. With `previous`, also what has changed since."""
        return self.page("run.txt.j2", overview=overview, folder=folder, previous=previous).rstrip()

    def one_off(self, overview: Overview) -> str:
        """What `rlbench time` prints."""
        return self.page("time.txt.j2", overview=overview).rstrip()

    def after_comparing(self, overview: Overview, is_of_a_suite: bool, folder: Path | None) -> str:
        """What `rlbench compare` prints."""
        names = {"overview": overview, "is_of_a_suite": is_of_a_suite, "folder": folder}
        return self.page("compare.txt.j2", **names).rstrip()

    def what_went_wrong(self, overview: Overview) -> str:
        """Say why cases have no result. The text is empty if all have one."""
        return self.page("wrong.txt.j2", overview=overview)

    def side_by_side(self, differences: Differences, old: Path, new: Path) -> str:
        """What `rlbench diff` prints."""
        return self.page("diff.txt.j2", differences=differences, old=old, new=new).rstrip()
