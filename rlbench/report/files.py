"""The files that follow from a suite's results: tables, pages, figures and profiles."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from rlbench.analysis.benchmarks import Benchmark
from rlbench.analysis.profiles import breakdown
from rlbench.model.keys import key_of, slug
from rlbench.model.results import CaseResult, Results
from rlbench.report.drawing import draw_all
from rlbench.report.flame_graph import flame_graph, speedscope_file
from rlbench.report.overview import Overview
from rlbench.report.table import Table
from rlbench.report.wording import Wording
from rlbench.store.codec import to_plain
from rlbench.store.folder import table_bytes
from rlbench.store.rows import Row, derived_rows, function_row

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
    profiles: dict[str, "ProfileFiles"]  # by case


@dataclass(frozen=True)
class ProfileFiles:
    """Paths within a report's folder."""

    flame_graph: str
    speedscope: str


def profile_files(cases: Iterable[CaseResult]) -> dict[str, ProfileFiles]:
    """By case, for those that have a profile."""
    stems = {case.id: f"profiles/{slug(case.id, 60)}" for case in cases if breakdown(case)}
    return {case: ProfileFiles(f"{s}.svg", f"{s}.speedscope.json") for case, s in stems.items()}


def _figure_path(benchmark: Benchmark, kind: str) -> str:
    stem = slug(benchmark.name)
    if stem != benchmark.name:  # two names may have one slug
        stem += f"-{key_of(benchmark.name, 6)}"
    return f"figures/{stem}-{kind}.png"


def all_derived_rows(results: Results, wording: Wording) -> dict[str, list[Row]]:
    """By table. Only results with a profile have `functions`."""
    rows = derived_rows(results, wording.warning)
    functions = [
        function_row(found.case.id, time.function, time.self_seconds, time.total_seconds)
        for found in filter(None, map(breakdown, results.cases))
        for time in found.functions
    ]
    return rows | {"functions": functions} if functions else rows


class Report:
    """Makes a suite's tables, pages and figures from its results."""

    def __init__(self, results: Results, wording: Wording | None = None) -> None:
        self.results, self.overview = results, Overview(results)
        self.wording = wording or Wording()

    @cached_property
    def rows(self) -> dict[str, list[Row]]:
        """The rows of each derived table, by the table's name."""
        return all_derived_rows(self.results, self.wording)

    def tables(self) -> dict[str, bytes]:
        """Each derived table as Parquet, by its file's name."""
        return {
            f"{table}.parquet": table_bytes(self.results.manifest, table, rows)
            for table, rows in self.rows.items()
        }

    def files(self, shared: Results, cpus: int = 1) -> dict[str, bytes]:
        """By path within the folder. summary.md is made to be posted, so it says `shared`."""
        benchmarks = self.overview.benchmarks
        drawn = draw_all(benchmarks, self.wording, cpus)
        paths = [
            {kind: _figure_path(benchmark, kind) for kind in images}
            for benchmark, images in zip(benchmarks, drawn, strict=True)
        ]
        figures = {
            names[kind]: image
            for names, images in zip(paths, drawn, strict=True)
            for kind, image in images.items()
        }
        if shared is self.results:
            pages = self._pages(PAGES, paths)
        else:
            pages = self._pages(PAGES[:1], paths)
            pages |= Report(shared, self.wording)._pages(PAGES[1:], paths)
        return self.tables() | pages | figures | self._profiles()

    def _pages(self, names: Iterable[str], figures: list[dict[str, str]]) -> dict[str, bytes]:
        sections = list(map(self._section, self.overview.benchmarks, figures))
        plain = to_plain({"manifest": self.results.manifest, **self.rows})
        values = {"overview": self.overview, "sections": sections, **plain}
        return {name: self.wording.page(f"{name}.j2", **values).encode() for name in names}

    def _profiles(self) -> dict[str, bytes]:
        files, paths = {}, profile_files(self.results.cases)
        for found in filter(None, map(breakdown, self.results.cases)):
            title, names = self.overview.label(found.case), paths[found.case.id]
            files[names.flame_graph] = flame_graph(found, title, self.wording)
            files[names.speedscope] = speedscope_file(found, title, self.wording)
        return files

    def _section(self, benchmark: Benchmark, figures: dict[str, str]) -> Section:
        wording, findings = self.wording, self.overview.findings_by_benchmark[benchmark.name]
        return Section(
            benchmark,
            [wording.phrase("findings", "in_its_section", finding) for finding in findings],
            figures,
            speed=wording.table("speed", benchmark),
            cost=wording.table("cost", benchmark),
            verdicts=wording.table("verdicts", benchmark),
            profiles=profile_files(benchmark.cases),
        )
