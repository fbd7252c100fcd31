"""Fills the templates. Everything that they print is escaped: users' text stays text."""

import re
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from jinja2 import FileSystemLoader, StrictUndefined
from jinja2.sandbox import ImmutableSandboxedEnvironment

from rlbench.locations import TEMPLATES
from rlbench.records import key_of
from rlbench.report import figures, grids
from rlbench.report.layout import Benchmark, profiles_of
from rlbench.report.overview import Overview
from rlbench.report.ratios import ratio_grid
from rlbench.specs import slug
from rlbench.tables.results import Results
from rlbench.tables.summarise import Processes, by_case_and_process

_SPECIAL = re.compile(r"[\\`*\[\]<>|$#&~]|(?<![^\W_])_|_(?![^\W_])")


class _Markdown(str):
    """Text that is already Markdown."""


def escape(value: Any) -> str:
    if isinstance(value, _Markdown):
        return value
    return _SPECIAL.sub(lambda match: f"\\{match[0]}", " ".join(str(value).split()))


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


def _draw(benchmark: Benchmark, samples: dict[str, Processes]) -> dict[str, bytes]:
    if not benchmark.comparisons:
        return {"throughput": figures.throughput(benchmark)} if benchmark.measured else {}
    if all(row["speedup"] is None for row in benchmark.comparisons):
        return {}
    return {"speedup": figures.forest(benchmark), "samples": figures.timelines(benchmark, samples)}


def _measured_on(results: Results) -> str:
    moments = [moment for case in results.manifest["cases"] for moment in case["measure_span"]]
    days = sorted({f"{datetime.fromtimestamp(t, timezone.utc):%Y-%m-%d}" for t in moments})
    return days[0] if len(days) == 1 else f"{days[0]} to {days[-1]}"


def render(results: Results, templates: Path = TEMPLATES) -> dict[str, bytes]:
    """report.md and its figures, by relative path."""
    overview, samples = Overview(results), by_case_and_process(results.samples)
    files: dict[str, bytes] = {}
    sections = []
    for benchmark in overview.benchmarks:
        stem = slug(benchmark.name)
        stem += "" if stem == benchmark.name else f"-{key_of(benchmark.name, 6)}"
        with figures.styled():
            drawn = _draw(benchmark, samples)
            if profiles := profiles_of(benchmark, overview.notes):
                drawn["phases"] = figures.phases(benchmark, profiles)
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
    environment = ImmutableSandboxedEnvironment(
        loader=FileSystemLoader(templates),
        undefined=StrictUndefined,
        finalize=escape,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"table": _table, "fenced": _fenced, "prose": _prose}
    text = environment.get_template("report.md.j2").render(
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
