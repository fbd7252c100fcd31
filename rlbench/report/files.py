"""The files that follow from a suite's results: tables, pages, figures and profiles."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

from rlbench.analysis.benchmarks import Benchmark
from rlbench.analysis.profiles import breakdown
from rlbench.model.keys import key_of, slug
from rlbench.model.results import CaseResult, Results
from rlbench.report.campaign_figure import campaign_figure
from rlbench.report.drawing import draw_all
from rlbench.report.flame_graph import flame_graph, speedscope_file
from rlbench.report.overview import Overview
from rlbench.report.plotting import Canvas
from rlbench.report.speedup_figure import speedup_figure
from rlbench.report.view import ProfileFiles, Section
from rlbench.report.wording import Wording
from rlbench.store.codec import to_json, to_plain
from rlbench.store.folder import episode_rows, table_bytes
from rlbench.store.rows import Row, derived_rows, function_row, sample_rows

_CAMPAIGN_FIGURE = "figures/attempts"
_ALL_SPEEDUPS = "figures/all--speedup"  # no benchmark's figure has two dashes


class _LazyRows(Sequence[Row]):
    """A table that is made only if a template reads it, since it may have millions of rows."""

    def __init__(self, make: Callable[[], list[Row]]) -> None:
        self._rows = cache(make)

    def __getitem__(self, place: Any) -> Any:
        return self._rows()[place]

    def __len__(self) -> int:
        return len(self._rows())


def profile_files(cases: Iterable[CaseResult]) -> dict[str, ProfileFiles]:
    """Return the files of each case that has a profile."""
    stems = {case.id: f"profiles/{slug(case.id, 60)}" for case in cases if breakdown(case)}
    return {case: ProfileFiles(f"{s}.svg", f"{s}.speedscope.json") for case, s in stems.items()}


def _figure_stem(benchmark: Benchmark, kind: str) -> str:
    stem = slug(benchmark.name)
    if stem != benchmark.name:  # two names may have one slug
        stem += f"-{key_of(benchmark.name, 6)}"
    return f"figures/{stem}-{kind}"


def all_derived_rows(results: Results, wording: Wording) -> dict[str, list[Row]]:
    """Return the rows of each table. Only results with a profile have `functions`."""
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

    def files(
        self, shared: Results, cpus: int = 1, canvas: Canvas | None = None
    ) -> dict[str, bytes]:
        """Render each file of the folder. summary.md is made to be posted, so it says `shared`."""
        benchmarks, canvas = self.overview.benchmarks, canvas or Canvas()
        drawn = draw_all(benchmarks, self.wording, canvas, cpus)
        stems = [
            {kind: _figure_stem(benchmark, kind) for kind in images}
            for benchmark, images in zip(benchmarks, drawn, strict=True)
        ]
        figures = {
            f"{names[kind]}.{form}": image
            for names, images in zip(stems, drawn, strict=True)
            for kind, by_form in images.items()
            for form, image in by_form.items()
        }
        others = self if shared is self.results else Report(shared, self.wording)
        pages = {"summary.md": others._page("summary.md", stems, canvas.forms[0])}
        for name in ("report.md", *self.wording.own_pages):
            pages[name] = self._page(name, stems, canvas.forms[-name.endswith(".tex")])
        # Templates that an earlier release stored do not show this figure, and lack its words.
        if any(_ALL_SPEEDUPS.encode() in page for page in pages.values()):
            figures |= self._all_speedups(canvas)
        return self.tables() | pages | figures | self._profiles() | self._campaign(canvas)

    def _all_speedups(self, canvas: Canvas) -> dict[str, bytes]:
        rows = [
            (each.full_label(comparison.candidate), comparison)
            for each in self.overview.benchmarks
            for comparison in each.comparisons
        ]
        with canvas.styled():
            axis = self.wording.phrase("figures", "all_speedups")
            images = canvas.images(speedup_figure(rows, axis, self.wording, canvas))
        return {f"{_ALL_SPEEDUPS}.{form}": image for form, image in images.items()}

    @cached_property
    def _values(self) -> dict[str, Any]:
        manifest, samples = self.results.manifest, self.results.samples
        return {
            **to_plain({"manifest": manifest, **self.rows}),
            "overview": self.overview,
            "samples": _LazyRows(lambda: to_plain(list(sample_rows(manifest, samples)))),
            "episodes": _LazyRows(lambda: episode_rows(manifest, samples)),
        }

    @cached_property
    def _sections(self) -> list[Section]:
        return list(map(self._section, self.overview.benchmarks))

    def _page(self, name: str, stems: list[dict[str, str]], form: str) -> bytes:
        sections = [
            replace(section, figures={kind: f"{stem}.{form}" for kind, stem in by_kind.items()})
            for section, by_kind in zip(self._sections, stems, strict=True)
        ]
        campaign = {"figure": f"{_CAMPAIGN_FIGURE}.{form}", "patches": list(self._patches)}
        own = [each.figures["speedup"] for each in sections if "speedup" in each.figures]
        speedups = f"{_ALL_SPEEDUPS}.{form}" if own[1:] else next(iter(own), None)
        names = {"sections": sections, "campaign": campaign, "speedups": speedups, **self._values}
        return self.wording.page(f"{name}.j2", **names).encode()

    @cached_property
    def _patches(self) -> dict[str, bytes]:
        """The patch of each edit that a campaign has kept, by its path."""
        ledger = self.results.manifest.campaign
        return {
            f"patches/{entry.attempt:04}-{slug(entry.description)}.patch": patch.encode()
            for entry, patch in (zip(ledger.kept, ledger.patches, strict=True) if ledger else ())
        }

    def _campaign(self, canvas: Canvas) -> dict[str, bytes]:
        if not (ledger := self.results.manifest.campaign):
            return {}
        images = campaign_figure(ledger, self.results.comparisons[0], self.wording, canvas)
        files = {f"{_CAMPAIGN_FIGURE}.{form}": image for form, image in images.items()}
        rows = [to_plain(entry) | {"kept": entry.kept} for entry in ledger.entries]
        files["ledger.json"] = f"{to_json(rows, indent=1, ensure_ascii=False)}\n".encode()
        return files | self._patches

    def _profiles(self) -> dict[str, bytes]:
        files, paths = {}, profile_files(self.results.cases)
        for found in filter(None, map(breakdown, self.results.cases)):
            title, names = self.overview.label(found.case), paths[found.case.id]
            files[names.flame_graph] = flame_graph(found, title, self.wording)
            files[names.speedscope] = speedscope_file(found, title, self.wording)
        return files

    def _section(self, benchmark: Benchmark) -> Section:
        wording, findings = self.wording, self.overview.headlines_by_benchmark[benchmark.name]
        return Section(
            benchmark,
            [wording.phrase("findings", "in_its_section", finding) for finding in findings],
            figures={},
            speed=wording.table("speed", benchmark),
            cost=wording.table("cost", benchmark),
            verdicts=wording.table("verdicts", benchmark),
            profiles=profile_files(benchmark.cases),
        )
