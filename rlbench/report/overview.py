"""What the report and the terminal say about a suite as a whole."""

import json
from collections import Counter
from dataclasses import dataclass

from rlbench.report import numbers
from rlbench.report.decisions import decision, difference_in_words
from rlbench.report.grids import headline_grid, speed_grid
from rlbench.report.layout import Benchmark, benchmarks_of
from rlbench.report.rankings import findings
from rlbench.report.ratios import ratios_of
from rlbench.tables.results import Results, Row

_MOST_TERMINAL_ROWS = 60


@dataclass(frozen=True)
class Shared:
    """One remark, and the cases that it is about."""

    text: str
    cases: list[str]


class Overview:
    def __init__(self, results: Results) -> None:
        self.benchmarks = benchmarks_of(results)
        self.cases = {row["case"]: row for row in results.summary}
        self.notes = {case["case"]: case for case in results.manifest["cases"]}
        self.ratios = ratios_of(results.manifest, self.benchmarks)
        self._machines = results.manifest["machines"]
        self.statuses = Counter(row["status"] for row in results.summary)

    def _named(self, *statuses: str) -> list[tuple[str, Row]]:
        return [
            (benchmark.full_label(row), row)
            for benchmark in self.benchmarks
            for row in benchmark.rows
            if row["status"] in statuses
        ]

    @staticmethod
    def _shared(remarks: list[tuple[str, str]]) -> list[Shared]:
        cases: dict[str, list[str]] = {}
        for text, name in remarks:
            cases.setdefault(text, []).append(name)
        return [Shared(text, names) for text, names in cases.items()]

    def findings(self, benchmark: Benchmark) -> list[str]:
        if not benchmark.comparisons:
            return findings(benchmark) or ["Nothing was measured."]
        return [
            (f"At {setting}: " if (setting := benchmark.setting(row)) else "")
            + decision(row, self.cases)
            for row in benchmark.comparisons
        ]

    @property
    def warnings(self) -> list[Shared]:
        named = self._named("ok")
        return self._shared([(w, name) for name, row in named for w in json.loads(row["warnings"])])

    @property
    def skipped(self) -> list[Shared]:
        return self._shared([(row["reason"], name) for name, row in self._named("skipped")])

    @property
    def failures(self) -> list[Row]:
        named = self._named("failed", "timeout")
        return [{**self.notes[row["case"]], "name": name} for name, row in named]

    @property
    def unrepeatable(self) -> list[tuple[str, str]]:
        found = [
            (n, self.notes[r["case"]]["integrity"]["difference"]) for n, r in self._named("ok")
        ]
        return [
            (name, difference_in_words(difference, "the reference run", "a later run"))
            for name, difference in found
            if difference and difference["outputs"] == "differ"
        ]

    @property
    def parity_notes(self) -> list[Shared]:
        found = [(name, self.notes[row["case"]]["parity"] or {}) for name, row in self._named("ok")]
        return self._shared(
            [(parity["note"], name) for name, parity in found if parity.get("note")]
        )

    @property
    def machines(self) -> list[Row]:
        """Those that timed something, or else all; each with the number of its nodes."""
        nodes: dict[str, set[str | None]] = {}
        timed = [case for case in self.notes.values() if case["status"] == "ok"]
        for case in timed or self.notes.values():
            nodes.setdefault(case["machine"], set()).add(case.get("node"))
        return [{**self._machines[name], "nodes": len(found)} for name, found in nodes.items()]

    @property
    def tally(self) -> str:
        words = {"ok": "measured", "skipped": "skipped", "failed": "failed", "timeout": "timed out"}
        parts = [f"{self.statuses[s]:,} {word}" for s, word in words.items() if self.statuses[s]]
        warned = sum(row["warnings"] != "[]" for row in self.cases.values())
        note = f"; {warned:,} with warnings" if warned else ""
        if differing := sum(row["parity"] == "differs" for row in self.cases.values()):
            note += f", {differing:,} of them for a task that differs from its reference"
        return f"{numbers.plural(len(self.cases), 'case')}: {', '.join(parts)}{note}."

    def terminal_text(self) -> str:
        table = headline_grid(self.benchmarks)
        lines = table.as_text().splitlines() if table.rows else []
        if (left := len(table.rows) - _MOST_TERMINAL_ROWS) > 0:
            lines[-left:] = [f"… and {left:,} more"]
        lines.append("")
        for benchmark in self.benchmarks:
            if benchmark.comparisons:
                lines += [f"{benchmark.name}: {text}" for text in self.findings(benchmark)]
        lines += [f"{ratio.name}: {ratio.sentence()}" for ratio in self.ratios if ratio.costs]
        return "\n".join([*lines, *self._remarks(with_logs=True), self.tally])

    def one_off_text(self) -> str:
        (benchmark,) = self.benchmarks
        table = [speed_grid(benchmark).as_text()] if benchmark.measured else []
        heading = f"{benchmark.rows[0]['workload']}: {benchmark.constants}".rstrip(": ")
        return "\n".join([heading, *table, *self._remarks(with_logs=False)])

    def _remarks(self, with_logs: bool) -> list[str]:
        lines = [f"warning: {w.text} ({_some(w.cases)})" for w in self.warnings]
        lines += [
            f"note: {b.name} was timed on {len(b.machines)} machines; compare only within one"
            for b in self.benchmarks
            if b.apart
        ]
        lines += [f"skipped: {s.text} ({_some(s.cases)})" for s in self.skipped]
        for case in self.failures[:_MOST_TERMINAL_ROWS]:
            log = f" (log: {case['log']})" if case["log"] and with_logs else ""
            lines.append(f"{case['status']}: {case['name']}: {case['reason']}{log}")
        return lines


def _some(cases: list[str]) -> str:
    return cases[0] if len(cases) == 1 else numbers.plural(len(cases), "case")
