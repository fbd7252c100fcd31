"""The table that opens a report of several backends: which is fastest, where."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rlbench.report import numbers
from rlbench.report.decisions import speedup_of
from rlbench.report.grids import Grid, grid
from rlbench.report.layout import Benchmark, describe, grouped
from rlbench.report.rankings import rankings, rate_of
from rlbench.tables.results import Row

_MOST_ROWS = 16


@dataclass(frozen=True)
class Contest:
    where: str
    leaders: list[tuple[str, Row]]  # the fastest and those that tie with it, by name
    lead: str


@dataclass(frozen=True)
class Choice:
    sentence: str
    devices: str
    table: Grid
    omitted: int


def _backends(rows: Sequence[Row]) -> set[str]:
    return {str(row["flat"]["backend"]) for row in rows if "backend" in row["flat"]}


def _where(benchmark: Benchmark, setting: str) -> str:
    if "num_envs" not in benchmark.varying:  # the answer depends on it more than on anything
        batch = describe(benchmark.rows[0]["flat"], ["num_envs"])
        setting = ", ".join(filter(None, [setting, batch]))
    return f"{benchmark.name}: {setting}" if setting else benchmark.name


def _unpaired(benchmark: Benchmark) -> Iterator[Contest]:
    for ranking in rankings(benchmark):
        if len(_backends(ranking.rows)) > 1:
            leaders = [(ranking.name(row), row) for row in ranking.tied]
            yield Contest(_where(benchmark, ranking.where), leaders, ranking.lead)


def _paired(benchmark: Benchmark) -> Iterator[Contest]:
    cases = {row["case"]: row for row in benchmark.measured}
    for rows in grouped(benchmark.comparisons, lambda row: row["comparison"]).values():
        rows = [row for row in rows if row["verdict"] not in ("unmeasured", "mismatch")]
        arms = [cases[row[side]] for row in rows for side in ("baseline_case", "candidate_case")]
        if len(_backends(arms)) < 2:
            continue
        best = max(rows, key=lambda row: row["speedup"])
        if best["verdict"] == "faster":
            tied = [r for r in rows if r is not best and r["high"] >= best["low"]]
            leaders = [cases[row["candidate_case"]] for row in [best, *tied]]
            lead = f"{speedup_of(best)[0]} {best['baseline']} (paired)"
        else:
            leaders = [
                arms[0],
                *(cases[r["candidate_case"]] for r in rows if r["verdict"] != "slower"),
            ]
            inverse = (
                value and 1 / value for value in (best["speedup"], best["high"], best["low"])
            )
            lead = f"{numbers.ratio(*inverse)[0]} {best['candidate']} (paired)"
            lead = lead if best["verdict"] == "slower" else ""
        named = [(row["arm"], row) for row in leaders]
        yield Contest(_where(benchmark, benchmark.setting(best)), named, lead)


def _device(row: Row) -> str:
    threads = f" with {numbers.plural(row['threads'], 'thread')}" if row["device"] == "cpu" else ""
    return f"{row['device_name']}{threads}"


def _names(contest: Contest) -> str:
    names = [n + " (a different task)" * (row["parity"] == "differs") for n, row in contest.leaders]
    return names[0] if len(names) == 1 else f"a tie: {'; '.join(names)}"


def backend_choice(benchmarks: Sequence[Benchmark]) -> Choice | None:
    """None unless several benchmarks compare backends; one says it in its own findings."""
    found = [list((_paired if b.comparisons else _unpaired)(b)) for b in benchmarks]
    contests = [contest for group in found for contest in group]
    if sum(map(bool, found)) < 2:
        return None
    winners = (_backends([row for _, row in contest.leaders]) for contest in contests)
    wins = Counter(next(iter(names)) if len(names) == 1 else None for names in winners)
    ties = wins.pop(None, 0)
    parts = [f"{name} is fastest in {count}" for name, count in wins.most_common(1)]
    parts += [f"{name} in {count}" for name, count in wins.most_common()[1:]]
    parts += [f"and {ties} {'is a tie' if ties == 1 else 'are ties'}"] if ties else []
    sentence = f"Of {len(contests)} settings, {', '.join(parts).removeprefix('and ')}"

    def best(contest: Contest) -> Row:
        return contest.leaders[0][1]

    units = {best(contest)["unit"] for contest in contests}
    unit = units.pop() if len(units) == 1 else None
    devices = dict.fromkeys(_device(row) for contest in contests for _, row in contest.leaders)
    table = grid(
        contests[:_MOST_ROWS],
        {"at": lambda c: c.where, "fastest": _names, "its lead": lambda c: c.lead},
        {
            f"{unit}/s" if unit else "rate": lambda c: (
                rate_of(best(c))[0] + ("" if unit else f" {best(c)['unit']}/s")
            ),
            "cold start": lambda c: numbers.duration(
                best(c)["setup_seconds"] + best(c)["first_run_seconds"]
            ),
        },
    )
    return Choice(f"{sentence}.", ", or ".join(devices), table, max(len(contests) - _MOST_ROWS, 0))
