"""What can be said of cases that were not timed in turns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rlbench.records import canonical
from rlbench.report import numbers
from rlbench.report.layout import Benchmark, describe, grouped, show
from rlbench.tables.results import Row

TIE_GAP = 1.10
_MOST_FINDINGS = 6  # per benchmark
_FREE_POLICIES = ("random", "zero", "constant")
_POLICY_KEYS = ("policy", "hidden", "depth", "action")


def is_tie(faster: Row, slower: Row) -> bool:
    if faster["per_second_low"] is None or slower["per_second_high"] is None:
        return True
    overlap = faster["per_second_low"] <= slower["per_second_high"]
    return overlap or faster["per_second"] < TIE_GAP * slower["per_second"]


def rate_of(row: Row) -> tuple[str, str]:
    return numbers.rate(row["per_second"], row["per_second_low"], row["per_second_high"])


def _rate_in_words(row: Row) -> str:
    value, interval = rate_of(row)
    return f"{value} {row['unit']}/s" + ("" if interval == numbers.NOTHING else f" ({interval})")


@dataclass(frozen=True)
class Ranking:
    panel: str
    point: str
    rows: list[Row]  # the fastest first
    keys: Sequence[str]

    @property
    def where(self) -> str:
        return ", ".join(filter(None, [self.panel, self.point]))

    def name(self, row: Row) -> str:
        return describe(row["flat"], self.keys) or "the default"

    @property
    def tied(self) -> list[Row]:
        best, *others = self.rows
        return [best, *(row for row in others if is_tie(best, row))]

    @property
    def leaders(self) -> str:
        names = [self.name(row) for row in self.tied]
        more = f" and {len(names) - 3} more" if len(names) > 3 else ""
        return names[0] if len(names) == 1 else f"a tie: {'; '.join(names[:3])}{more}"

    @property
    def lead(self) -> str:
        """Over the best case that is clearly behind."""
        best = self.rows[0]
        behind = next((row for row in self.rows[1:] if not is_tie(best, row)), None)
        if behind is None:
            return ""
        low = best["per_second_low"] / behind["per_second_high"]
        high = best["per_second_high"] / behind["per_second_low"]
        times = numbers.ratio(best["per_second"] / behind["per_second"], low, high)[0]
        return f"{times} {self.name(behind)}"

    def sentence(self) -> str:
        opening = f"At {self.where}: " if self.where else ""
        rate = _rate_in_words(self.rows[0])
        if len(self.rows) == 1:
            return f"{opening}{rate}."
        lead = f", {self.lead}" if self.lead else ""
        if len(self.tied) == 1:
            return f"{opening}{self.leaders} is fastest, with {rate}{lead} (unpaired)."
        return f"{opening}{self.leaders}. The first reaches {rate}{lead} (unpaired)."


def rankings(benchmark: Benchmark) -> Iterator[Ranking]:
    """Per panel and point on the axis; or, if only the axis varies, along it."""
    axis, keys = benchmark.axis, benchmark.series_keys
    for (panel, _), rows in benchmark.panels().items():
        ranked = sorted(rows, key=lambda row: -row["per_second"])
        if axis is None or not keys:
            named_by = keys or [key for key in benchmark.varying if key not in benchmark.apart]
            yield Ranking(panel, "", ranked, named_by)
            continue
        points = grouped(ranked, lambda row: row["flat"][axis])
        for point in sorted(points):
            yield Ranking(panel, f"{axis}={show(point)}", points[point], keys)


def findings(benchmark: Benchmark) -> list[str]:
    """The largest batch of each panel, and the smallest if there is room."""
    panels: dict[str, list[Ranking]] = {}
    for ranking in rankings(benchmark):
        panels.setdefault(ranking.panel + ranking.rows[0]["unit"], []).append(ranking)
    chosen = [found[-1] for found in panels.values()]
    if len(panels) == 1:
        chosen += next(iter(panels.values()))[:-1][:1]
    sentences = [ranking.sentence() for ranking in chosen[:_MOST_FINDINGS]]
    left = len(chosen) - len(sentences)
    return sentences + ([f"{left} more in its section."] if left else [])


def plateaus(benchmark: Benchmark) -> Iterator[tuple[str, str, Row]]:
    """For each line of 3 points or more: its name, where it stops growing, and its best case."""
    axis = benchmark.axis
    keys = [*benchmark.panel_keys, *benchmark.series_keys]
    for name, line in grouped(benchmark.measured, lambda row: describe(row["flat"], keys)).items():
        if axis and len(line) >= 3:
            line.sort(key=lambda row: row["flat"][axis])
            best = max(line, key=lambda row: row["per_second"])
            # By the rates alone: a wide interval would make any size look like the plateau.
            first = next(row for row in line if row["per_second"] * TIE_GAP >= best["per_second"])
            growing = " (the largest tried)" if first is line[-1] else ""
            yield name, f"{axis}={show(first['flat'][axis])}{growing}", best


def policy_shares(benchmark: Benchmark) -> dict[str, str]:
    """By case: how much of the time goes to a policy, judged from a twin whose actions are free."""

    def twin_key(row: Row) -> str:
        return canonical({k: v for k, v in row["flat"].items() if not k.startswith(_POLICY_KEYS)})

    rows = [row for row in benchmark.measured if "policy" in row["flat"]]
    bare = {twin_key(row): row for row in rows if row["flat"]["policy"] in _FREE_POLICIES}
    shares = {}
    for row in rows:
        twin = bare.get(twin_key(row))
        if twin and row["flat"]["policy"] not in _FREE_POLICIES:
            share = 1 - row["per_second"] / twin["per_second"]
            shares[row["case"]] = "within noise" if is_tie(twin, row) else f"{share:.0%}"
    return shares
