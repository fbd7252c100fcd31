"""Runs a set of templates. They hold every word of a report, its tables and its figures."""

import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from jinja2 import DictLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from rlbench.analysis.envs import by_env, recommendations
from rlbench.analysis.function_changes import function_changes
from rlbench.analysis.profiles import breakdown
from rlbench.analysis.rankings import plateaus, policy_shares
from rlbench.analysis.scaling import scalings
from rlbench.model.labels import show
from rlbench.model.metrics import OF_A_TRAINING, Metric, metric_named
from rlbench.model.results import CaseWarning
from rlbench.report import escaping, numbers, typesetting
from rlbench.report.table import Table
from rlbench.report.templates import TemplateFailure, own_pages, read_templates
from rlbench.report.typesetting import Language

_PLAIN = ".txt.j2"
METRICS = [Metric(key, **vars(metric)) for key, metric in OF_A_TRAINING.items()]
_MARKDOWN = Language(escaping.as_markdown, escaping.markdown_table)  # of any other template
_LANGUAGES = {
    _PLAIN: Language(escaping.as_line, escaping.markdown_table),
    ".tex.j2": Language(typesetting.as_latex, typesetting.latex_table),
    ".html.j2": Language(typesetting.as_html, typesetting.html_table),
}


def _language(context: Context) -> Language:
    name = context.name or ""
    return next((each for end, each in _LANGUAGES.items() if name.endswith(end)), _MARKDOWN)


@pass_context
def _table(context: Context, table: Table) -> str:
    return _language(context).table(table)


# Folders that are published use these from their own templates, so none may change.
_FILTERS = {
    "table": _table,
    "fenced": escaping.fenced,
    "prose": escaping.prose,
    "lines": escaping.as_lines,
    "rate": numbers.rate,
    "ratio": numbers.ratio,
    "duration": numbers.duration,
    "size": numbers.size,
    "plural": numbers.plural,
    "singular": numbers.singular,
    "show": show,
    "plateaus": plateaus,
    "recommendations": recommendations,
    "metric": metric_named,
    "scalings": scalings,
    "by_env": by_env,
    "policy_shares": policy_shares,
    "breakdown": breakdown,
    "function_changes": function_changes,
}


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
        self.environment = ImmutableSandboxedEnvironment(
            loader=DictLoader(templates),
            extensions=["jinja2.ext.do"],
            undefined=StrictUndefined,
            finalize=_printed,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )
        self.environment.filters |= _FILTERS
        self.environment.globals |= {"filled": self.table, "new_table": Table, "METRICS": METRICS}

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

    def warning(self, warning: CaseWarning) -> str:
        """A stored warning as a sentence."""
        return self.phrase("warnings", "sentence", warning)
