"""Finds and runs a report's templates, which hold every word of its pages, tables and figures."""

import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from jinja2 import DictLoader, StrictUndefined, pass_context
from jinja2.runtime import Context

from rlbench.errors import UsageError
from rlbench.locations import TEMPLATES
from rlbench.model.results import Finding
from rlbench.report import escaping, view
from rlbench.report.escaping import Language
from rlbench.report.table import Table

MAIN = "report.md.j2"
_FOR_A_PAPER = TEMPLATES / "paper"
_PLAIN = ".txt.j2"
_MARKDOWN = Language(escaping.as_markdown, escaping.markdown_table)  # of any other template
_LANGUAGES = {
    _PLAIN: Language(escaping.as_line, escaping.markdown_table),
    ".tex.j2": Language(escaping.as_latex, escaping.latex_table),
    ".html.j2": Language(escaping.as_html, escaping.html_table),
}


class TemplateFailure(UsageError):
    pass


def _text(path: Path) -> str:
    try:
        return path.read_bytes().decode("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise TemplateFailure(f"cannot read the template {path}: {error}") from None


def read_templates(folder: Path = TEMPLATES) -> dict[str, str]:
    """The text of each template in a folder, by its file name."""
    return {path.name: _text(path) for path in sorted(folder.glob("*.j2"))}


def own_pages(names: Iterable[str]) -> list[str]:
    """The LaTeX and HTML files that these templates write. `_NAME` is only for others to use."""
    found = (name for name in names if name.endswith((".tex.j2", ".html.j2")))
    return [name.removesuffix(".j2") for name in found if not name.startswith("_")]


def with_own(templates: Mapping[str, str], own: Path | None) -> dict[str, str]:
    """A folder replaces those of the same names. A file adds its page, or replaces the main one."""
    if own is None:
        return dict(templates)
    if not own.exists() and (_FOR_A_PAPER / own).is_file():
        own = _FOR_A_PAPER / own
    name = own.name if own_pages([own.name]) else MAIN
    found = read_templates(own) if own.is_dir() else {name: _text(own)}
    if not found:
        raise TemplateFailure(f"{own} holds no .j2 file")
    return {**templates, **found}


def _language(context: Context) -> Language:
    name = context.name or ""
    return next((each for end, each in _LANGUAGES.items() if name.endswith(end)), _MARKDOWN)


@pass_context
def _table(context: Context, table: Table) -> str:
    return _language(context).table(table)


@pass_context
def _printed(context: Context, value: Any) -> str:
    return _language(context).text(value)


@contextmanager
def _naming_the_line() -> Iterator[None]:
    try:
        yield
    except TemplateFailure:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename in ("<template>", "<unknown>")]
        where = f" on line {lines[-1]}" if lines else ""
        cause = f"{type(error).__name__}: {error}"
        raise TemplateFailure(f"a template failed{where}: {cause}") from None


class Wording:
    """A template may come from a stranger: it gets no file, no import and no private attribute."""

    def __init__(self, templates: Mapping[str, str] | None = None) -> None:
        templates = read_templates() if templates is None else templates
        self.own_pages = own_pages(templates)
        self.environment = view.ViewSandbox(
            loader=DictLoader(templates),
            extensions=["jinja2.ext.do"],
            undefined=StrictUndefined,
            finalize=_printed,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )
        self.environment.filters |= view.FILTERS | {"table": _table}
        self.environment.globals |= view.GLOBALS | {"filled": self.table}

    def page(self, template: str, **names: Any) -> str:
        """Render a whole template. An error in it names its line."""
        with _naming_the_line():
            return self.environment.get_template(template).render(names)

    def phrase(self, topic: str, macro: str, *arguments: Any) -> str:
        """One line of plain text, from a macro in TOPIC.txt.j2."""
        with _naming_the_line():
            macros = self.environment.get_template(topic + _PLAIN).module
            return escaping.as_line(getattr(macros, macro)(*arguments))

    def table(self, macro: str, *arguments: Any) -> Table:
        """Return the table that a macro in tables.txt.j2 fills."""
        table = Table()
        self.phrase("tables", macro, table, *arguments)
        return table

    def warning(self, warning: Finding) -> str:
        """A stored warning as a sentence."""
        return self.phrase("warnings", "sentence", warning)
