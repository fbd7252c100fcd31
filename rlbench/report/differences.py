"""Two result sets side by side: rates, digests, verdicts and rankings."""

import json
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

from rlbench.records import Record, canonical
from rlbench.report import numbers
from rlbench.report.decisions import speedup_of
from rlbench.report.layout import benchmarks_of
from rlbench.report.rankings import is_tie, rankings
from rlbench.report.ratios import Cost
from rlbench.tables.results import Results, Row

# Regressions first.
CHANGES = (
    *("now fails", "slower", "now skipped", "faster", "tie"),
    *("other machine", "other unit", "now measured", "not measured", "removed", "added"),
)
_DECISIVE = ("faster", "slower", "same", "mismatch")


@dataclass(frozen=True)
class CasePair:
    label: str
    old: Row | None
    new: Row | None

    @property
    def change(self) -> str:
        old, new = self.old, self.new
        if old is None or new is None:
            return "added" if old is None else "removed"
        if old["status"] != "ok":
            return "now measured" if new["status"] == "ok" else "not measured"
        if new["status"] != "ok":
            return "now skipped" if new["status"] == "skipped" else "now fails"
        if old["machine"] != new["machine"] or old["unit"] != new["unit"]:
            return "other machine" if old["unit"] == new["unit"] else "other unit"
        faster, slower = sorted([old, new], key=lambda row: -row["per_second"])
        return "tie" if is_tie(faster, slower) else "faster" if faster is new else "slower"

    @property
    def speed(self) -> tuple[float, str] | None:
        """The new rate over the old, where one machine timed both."""
        if not (self.old and self.new and self.change in ("slower", "faster", "tie")):
            return None
        value, interval = Cost("", "", self.old).over(Cost("", "", self.new))
        text = value if interval == numbers.NOTHING else f"{value} ({interval})"
        return self.new["per_second"] / self.old["per_second"], text

    @property
    def outputs(self) -> str | None:
        if not (self.old and self.new and self.old["digest"] and self.new["digest"]):
            return None
        if self.old["digest"] == self.new["digest"]:
            return "same"
        repeatable = self.old["deterministic"] and self.new["deterministic"]
        return "differ" if repeatable else "not repeatable"


@dataclass(frozen=True)
class Claim:
    """A verdict or a ranking of the old results, and how it fares in the new."""

    label: str
    old: str
    new: str
    outcome: str  # holds, contradicted, not confirmed, now decided or not measured


def _identity(row: Row) -> str:
    return canonical([row["benchmark"], row["arm"], json.loads(row["params"])])


class Differences:
    def __init__(self, old: Results, new: Results, same_config: bool = False) -> None:
        """Under `same_config` the cases are in one order, even where publishing changed names."""
        self.old, self.new = old, new
        self._benchmarks = benchmarks_of(old)
        known = {key: row for row in new.summary for key in (row["case"], _identity(row))}
        twins = [known.get(row["case"]) or known.get(_identity(row)) for row in old.summary]
        twins = list(new.summary) if same_config else twins
        self._twins = {row["case"]: twin for row, twin in zip(old.summary, twins, strict=True)}

    @property
    def cases(self) -> list[CasePair]:
        matched = {twin["case"] for twin in self._twins.values() if twin}
        pairs = [
            CasePair(b.full_label(row), row, self._twins[row["case"]])
            for b in self._benchmarks
            for row in b.rows
        ]
        pairs += [
            CasePair(b.full_label(row), None, row)
            for b in benchmarks_of(self.new)
            for row in b.rows
            if row["case"] not in matched
        ]

        def order(pair: CasePair) -> tuple[int, bool, float]:
            rank, differs = CHANGES.index(pair.change), pair.outputs == "differ"
            rank = min(rank, CHANGES.index("now skipped")) if differs else rank
            return rank, not differs, (pair.speed or (1,))[0]

        return sorted(pairs, key=order)

    @property
    def verdicts(self) -> Iterator[Claim]:
        def in_words(row: Row | None) -> str:
            if row is None or row["speedup"] is None:
                return numbers.NOTHING
            return f"{row['verdict']}, {speedup_of(row)[0]} ({speedup_of(row)[1]})"

        new_rows = {(r["baseline_case"], r["candidate_case"]): r for r in self.new.comparisons}
        for benchmark in self._benchmarks:
            arms = {row["case"]: row for row in benchmark.rows}
            for old in benchmark.comparisons:
                twins = (self._twins[old[f"{side}_case"]] for side in ("baseline", "candidate"))
                baseline, candidate = (twin and twin["case"] for twin in twins)
                new = new_rows.get((baseline, candidate))
                label = benchmark.full_label(arms[old["candidate_case"]])
                outcome = _verdict_outcome(old["verdict"], new["verdict"] if new else "unmeasured")
                yield Claim(label, in_words(old), in_words(new), outcome)

    @property
    def rankings(self) -> Iterator[Claim]:
        """A ranking claims only the order of the pairs that were no tie."""
        for benchmark in (b for b in self._benchmarks if not b.comparisons):
            for ranking in rankings(benchmark):
                ordered = [pair for pair in combinations(ranking.rows, 2) if not is_tie(*pair)]
                now = [self._order_now(*pair) for pair in ordered]
                if not ordered:
                    continue
                outcome = next(
                    (o for o in ("contradicted", "not measured", "not confirmed") if o in now),
                    "holds",
                )
                turned = [
                    f"; {ranking.name(slower)} now beats {ranking.name(faster)}"
                    for (faster, slower), found in zip(ordered, now, strict=True)
                    if found == "contradicted"
                ]
                yield Claim(
                    f"{benchmark.name} ({ranking.where})" if ranking.where else benchmark.name,
                    ranking.leaders,
                    "".join(
                        [f"{now.count('holds')} of {len(now)} pairs keep their order", *turned[:1]]
                    ),
                    outcome,
                )

    def _order_now(self, faster: Row, slower: Row) -> str:
        first, second = self._twins[faster["case"]], self._twins[slower["case"]]
        if not (first and second and first["status"] == second["status"] == "ok"):
            return "not measured"
        if first["machine"] != second["machine"]:
            return "not measured"
        if not is_tie(first, second):
            return "holds"
        return "not confirmed" if is_tie(second, first) else "contradicted"

    @property
    def setup(self) -> list[tuple[str, str, str]]:
        """What differs in machine and versions: its name, and the two values."""
        old, new = _setup(self.old.manifest), _setup(self.new.manifest)
        rows = [
            (name, old[name], new[name]) for name in old if new.get(name, old[name]) != old[name]
        ]
        only = [sorted(mine.keys() - theirs.keys()) for mine, theirs in ((old, new), (new, old))]
        if any(only):
            before, after = (
                textwrap.shorten(", ".join(names), 60, placeholder=" …") for names in only
            )
            rows.append(("loaded by one side", before, after))
        return rows

    def is_like_setup(self, pair: CasePair) -> bool:
        """Only then must floating-point outputs be equal."""

        def setup(results: Results, row: Row | None) -> list[object]:
            (case,) = (c for c in results.manifest["cases"] if row and c["case"] == row["case"])
            kind = results.manifest["machines"][case["machine"]]["kind"]
            return [kind, case["python"], case["libraries"]]

        return setup(self.old, pair.old) == setup(self.new, pair.new)


def _verdict_outcome(old: str, new: str) -> str:
    if "unmeasured" in (old, new):
        return "not measured"
    if old == new:
        return "holds"
    if new == "mismatch" or (old in _DECISIVE and new in _DECISIVE):
        return "contradicted"
    return "not confirmed" if old in _DECISIVE else "now decided"


def _setup(manifest: Record) -> dict[str, str]:
    def joined(values: Iterator[object]) -> str:
        return "; ".join(sorted({str(value) for value in values if value})) or "none"

    machines, git = manifest["machines"].values(), manifest["git"] or {}
    names = {"id": "machine", "cpu": "CPU", "cpus": "CPUs", "memory_gib": "memory, GiB", "os": "OS"}
    return {
        **{name: joined(machine[key] for machine in machines) for key, name in names.items()},
        "GPUs": joined(gpu for machine in machines for gpu in machine["gpus"]),
        "commit": (git.get("commit") or "none")[:12] + (", dirty" if git.get("dirty") else ""),
        "Python": joined(case["python"] for case in manifest["cases"]),
        "rlbench": manifest["pipeline"]["rlbench"],
        **manifest["libraries"],
    }
