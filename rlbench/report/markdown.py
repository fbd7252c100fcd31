"""Fills the templates. Everything that they print is escaped: users' text stays text."""

import re
import traceback
from collections.abc import Mapping
from datetime import datetime, timezone
from typing import Any

from jinja2 import DictLoader, StrictUndefined
from jinja2.sandbox import ImmutableSandboxedEnvironment

from rlbench.records import key_of
from rlbench.report import grids
from rlbench.report.backends import backend_choice
from rlbench.report.drawing import draw_all
from rlbench.report.overview import Overview
from rlbench.report.ratios import ratio_grid
from rlbench.report.templates import MAIN, TemplateFailure, read_templates
from rlbench.specs import slug
from rlbench.tables.results import Results

_SPECIAL = re.compile(r"[\\`*\[\]<>{}|$#&~]|(?<![^\W_])_|_(?![^\W_])")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\x7f]")
_LIST_MARKER = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+](?: |$)|--))")


class _Markdown(str):
    """Text that is already Markdown."""


def escape(value: Any) -> str:
    if isinstance(value, _Markdown):
        return value
    text = " ".join(_CONTROL.sub(" ", str(value)).split())
    return _LIST_MARKER.sub(r"\1\\", _SPECIAL.sub(r"\\\g<0>", text))


def _prose(text: str) -> _Markdown:
    """Our own sentences, in which `code` is meant."""
    parts = text.split("`")
    return _Markdown(
        "".join(f"`{p}`" if i % 2 else _SPECIAL.sub(r"\\\g<0>", p) for i, p in enumerate(parts))
    )


def _fenced(text: str) -> _Markdown:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return _Markdown(f"{fence}text\n{text}\n{fence}")


def _table(grid: grids.Grid) -> _Markdown:
    rule = ["--:" if numeric else "---" for numeric in grid.numeric]
    header, *rows = (list(map(escape, line)) for line in [grid.header, *grid.rows])
    return _Markdown("\n".join(f"| {' | '.join(line)} |" for line in [header, rule, *rows]))


def _measured_on(results: Results) -> str:
    moments = [moment for case in results.manifest["cases"] for moment in case["measure_span"]]
    days = sorted({f"{datetime.fromtimestamp(t, timezone.utc):%Y-%m-%d}" for t in moments})
    return days[0] if len(days) == 1 else f"{days[0]} to {days[-1]}"


def _fill(templates: Mapping[str, str], **context: Any) -> str:
    """A template may come from a stranger: it gets no file, no import and no private attribute."""
    environment = ImmutableSandboxedEnvironment(
        loader=DictLoader(templates),
        undefined=StrictUndefined,
        finalize=escape,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"table": _table, "fenced": _fenced, "prose": _prose}
    try:
        return environment.get_template(MAIN).render(context)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename in ("<template>", "<unknown>")]
        where = f" on line {lines[-1]}" if lines else ""
        raise TemplateFailure(
            f"a template failed{where}: {type(error).__name__}: {error}"
        ) from None


def render(
    results: Results, templates: Mapping[str, str] | None = None, cpus: int = 1
) -> dict[str, bytes]:
    """report.md and its figures, by relative path."""
    overview = Overview(results)
    images = draw_all(overview, results.samples, cpus)
    files: dict[str, bytes] = {}
    sections = []
    for benchmark, drawn in zip(overview.benchmarks, images, strict=True):
        stem = slug(benchmark.name)
        stem += "" if stem == benchmark.name else f"-{key_of(benchmark.name, 6)}"
        paths = {kind: f"figures/{stem}-{kind}.png" for kind in drawn}
        files |= {paths[kind]: image for kind, image in drawn.items()}
        sections.append(
            {
                "benchmark": benchmark,
                "findings": overview.findings(benchmark),
                "figures": paths,
                "speed": grids.speed_grid(benchmark),
                "cost": grids.cost_grid(benchmark),
                "phases": grids.phase_grid(benchmark, overview.notes),
                "metrics": grids.metric_grid(benchmark),
                "plateaus": grids.plateau_grid(benchmark),
                "leaders": grids.leaders_grid(benchmark),
                "verdicts": grids.verdict_grid(benchmark, overview.cases),
            }
        )
    text = _fill(
        templates or read_templates(),
        summary=results.summary,
        comparisons=results.comparisons,
        backends=backend_choice(overview.benchmarks),
        manifest=results.manifest,
        overview=overview,
        sections=sections,
        ratios=overview.ratios,
        ratio_table=ratio_grid(overview.ratios),
        integrity=grids.integrity_grid(overview.benchmarks, overview.notes),
        parity=grids.parity_grid(overview.benchmarks, overview.notes),
        measured_on=_measured_on(results),
    )
    return {"report.md": text.encode(), **files}
