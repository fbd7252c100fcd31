"""The files that follow from a suite's results: two tables, two pages and the figures."""

from dataclasses import dataclass
from functools import cached_property

from rlbench.analysis.benchmarks import Benchmark
from rlbench.model.keys import key_of, slug
from rlbench.model.results import Results
from rlbench.report.drawing import draw_all
from rlbench.report.overview import Overview
from rlbench.report.table import Table
from rlbench.report.wording import Wording
from rlbench.store.codec import to_plain
from rlbench.store.folder import table_bytes
from rlbench.store.rows import Row, derived_rows

PAGES = ("report.md", "summary.md")


@dataclass(frozen=True)
class Section:
    """One benchmark, under the names that docs/publishing.md gives to users' templates."""

    benchmark: Benchmark
    findings: list[str]
    figures: dict[str, str]  # paths, by kind
    speed: Table
    cost: Table
    verdicts: Table


def _figure_path(benchmark: Benchmark, kind: str) -> str:
    stem = slug(benchmark.name)
    if stem != benchmark.name:  # two names may have one slug
        stem += f"-{key_of(benchmark.name, 6)}"
    return f"figures/{stem}-{kind}.png"


class Report:
    def __init__(self, results: Results, wording: Wording | None = None) -> None:
        self.results, self.overview = results, Overview(results)
        self.wording = wording or Wording()

    @cached_property
    def rows(self) -> dict[str, list[Row]]:
        return derived_rows(self.results, self.wording.warning)

    def tables(self) -> dict[str, bytes]:
        return {
            f"{table}.parquet": table_bytes(self.results.manifest, table, rows)
            for table, rows in self.rows.items()
        }

    def files(self, cpus: int = 1) -> dict[str, bytes]:
        """By path within the folder."""
        figures: dict[str, bytes] = {}
        benchmarks, sections = self.overview.benchmarks, []
        for benchmark, drawn in zip(
            benchmarks, draw_all(benchmarks, self.wording, cpus), strict=True
        ):
            paths = {kind: _figure_path(benchmark, kind) for kind in drawn}
            figures |= {paths[kind]: image for kind, image in drawn.items()}
            sections.append(self._section(benchmark, paths))
        plain = to_plain({"manifest": self.results.manifest, **self.rows})
        pages = {
            name: self.wording.page(
                f"{name}.j2", overview=self.overview, sections=sections, **plain
            )
            for name in PAGES
        }
        return self.tables() | {name: text.encode() for name, text in pages.items()} | figures

    def _section(self, benchmark: Benchmark, figures: dict[str, str]) -> Section:
        wording, findings = self.wording, self.overview.findings_by_benchmark[benchmark.name]
        return Section(
            benchmark,
            [wording.phrase("findings", "in_its_section", finding) for finding in findings],
            figures,
            speed=wording.table("speed", benchmark),
            cost=wording.table("cost", benchmark),
            verdicts=wording.table("verdicts", benchmark),
        )
