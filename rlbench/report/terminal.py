"""What the commands print about results."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import rich.box
import rich.console
import rich.table
from rich.text import Text

from rlbench.analysis.differences import Differences
from rlbench.locations import TEMPLATES
from rlbench.report.escaping import Finished, as_line
from rlbench.report.overview import Overview
from rlbench.report.table import Table
from rlbench.report.templates import read_templates
from rlbench.report.wording import Wording

_NEVER_WRAP = 100_000  # columns: a number that is folded or cut reads as another


def text_table(table: Table) -> Finished:
    """A table as aligned plain text, for the terminal."""
    shown = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0))
    for column in table.columns:
        justify: Any = "right" if column.is_numeric else "left"
        shown.add_column(Text(as_line(column.title)), justify=justify)
    for row in table.rows:
        shown.add_row(*(Text(as_line(cell)) for cell in row))
    text = io.StringIO()
    rich.console.Console(file=text, width=_NEVER_WRAP, color_system=None).print(shown)
    return Finished("\n".join(line.rstrip() for line in text.getvalue().splitlines()))


class Terminal(Wording):
    """The report's wording, and the pages that only a terminal shows."""

    def __init__(self) -> None:
        super().__init__(read_templates() | read_templates(TEMPLATES / "terminal"))
        self.environment.filters |= {
            "markdown_table": self.environment.filters["table"],
            "table": text_table,
            "capitalize_first": lambda text: text[:1].upper() + text[1:],
        }

    def after_run(self, overview: Overview, folder: Path) -> str:
        """What a suite's run prints at its end."""
        return self.page("run.txt.j2", overview=overview, folder=folder).rstrip()

    def one_off(self, overview: Overview) -> str:
        """What `rlbench time` prints."""
        return self.page("time.txt.j2", overview=overview).rstrip()

    def after_comparing(
        self, overview: Overview, suite: str | None, arms: str, folder: Path | None
    ) -> str:
        """`suite` is the YAML of a config that does the same; None if it came from one."""
        names = {"overview": overview, "suite": suite, "arms": arms, "folder": folder}
        return self.page("compare.txt.j2", **names).rstrip()

    def profiles(self, overview: Overview, folder: Path, files: Mapping[str, Any]) -> str:
        """`files` has, by case, the paths of its profile within `folder`."""
        return self.page("profile.txt.j2", overview=overview, folder=folder, files=files).rstrip()

    def what_went_wrong(self, overview: Overview) -> str:
        """Empty if nothing did."""
        return self.page("wrong.txt.j2", overview=overview)

    def logs_that_are_gone(self, overview: Overview) -> str:
        """The logs of failures, for a run whose folder is not kept."""
        return self.page("logs.txt.j2", overview=overview, most=None, names_files=False)

    def side_by_side(self, differences: Differences, old: Path, new: Path) -> str:
        """What `rlbench diff` prints."""
        return self.page("diff.txt.j2", differences=differences, old=old, new=new).rstrip()
