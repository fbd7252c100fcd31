"""The config's `ratios`: the time that some cases take, over the time that another takes."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from rlbench.records import Record
from rlbench.report import numbers
from rlbench.report.grids import Grid, grid
from rlbench.report.layout import Benchmark, describe
from rlbench.report.rankings import is_tie
from rlbench.tables.results import Row

_RATES = ("per_second", "per_second_low", "per_second_high")


@dataclass(frozen=True)
class Cost:
    label: str
    unit: str
    rates: Row  # as in the summary, but in `unit`

    @property
    def text(self) -> str:
        rate, low = self.rates["per_second"], self.rates["per_second_low"]
        return f"{numbers.duration(1 / rate, low and 1 - low / rate)} {numbers.per(self.unit)}"

    def over(self, other: "Cost") -> tuple[str, str]:
        """The interval spans the extremes of both, so it errs on the wide side."""
        (rate, low, high), (to, to_low, to_high) = (
            [cost.rates[name] for name in _RATES] for cost in (self, other)
        )
        bounds = (to_low / high, to_high / low) if low and to_low else (None, None)
        return numbers.ratio(to / rate, *bounds)

    def ties_with(self, other: "Cost") -> bool:
        return is_tie(*sorted([self.rates, other.rates], key=lambda rates: -rates["per_second"]))


@dataclass(frozen=True)
class Ratio:
    name: str
    costs: list[Cost]  # the largest first
    over: Cost | None
    missing: list[str]  # why a case is left out

    def sentence(self) -> str:
        if self.over is None or not self.costs:
            return f"Not measured: {self.missing[0]}."
        largest, *others = self.costs
        value, interval = largest.over(self.over)
        notes = [interval, "unpaired", *(["a tie"] if largest.ties_with(self.over) else [])]
        note = ", ".join(note for note in notes if note != numbers.NOTHING)
        text = f"takes {largest.text}, {value} the time of {self.over.label} ({note})."
        if not others:
            return f"{largest.label} {text}"
        tie = f" It ties with {others[0].label}." if largest.ties_with(others[0]) else ""
        return f"The largest of {len(self.costs)} is {largest.label}, which {text}{tie}"


def ratios_of(manifest: Record, benchmarks: Sequence[Benchmark]) -> list[Ratio]:
    cases = {row["case"]: (b.full_label(row), row) for b in benchmarks for row in b.rows}

    def cost(side: Record, over: Record, missing: list[str]) -> Cost | None:
        label, row = cases[side["case"]]
        counts, unit = json.loads(row["counts"] or "{}"), side["per"] or row["unit"]
        if not counts.get(unit):
            missing.append(f"{label} " + (f"counts no {unit}" if counts else f"is {row['status']}"))
            return None
        below_label, below = cases[over["case"]]
        if below["status"] == "ok" and below["machine"] != row["machine"]:
            missing.append(f"{label} was timed on another machine than {below_label}")
            return None
        scale = counts[unit] / counts[row["unit"]]
        return Cost(label, unit, {name: row[name] and row[name] * scale for name in _RATES})

    found = []
    for ratio in manifest.get("ratios", []):
        missing: list[str] = []
        costs = [c for side in ratio["time_of"] if (c := cost(side, ratio["over"], missing))]
        costs.sort(key=lambda cost: cost.rates["per_second"])
        where = describe(ratio["by"], ratio["by"])
        name = f"{ratio['name']} ({where})" if where else ratio["name"]
        found.append(Ratio(name, costs, cost(ratio["over"], ratio["over"], missing), missing))
    return found


def ratio_grid(ratios: Sequence[Ratio]) -> Grid:
    return grid(
        [(r.name, cost, r.over) for r in ratios if r.over for cost in r.costs],
        {
            "ratio": lambda row: row[0],
            "time of": lambda row: f"{row[1].label}: {row[1].text}",
            "over": lambda row: f"{row[2].label}: {row[2].text}",
        },
        {
            "value": lambda row: row[1].over(row[2])[0],
            "95% interval": lambda row: row[1].over(row[2])[1],
        },
    )
