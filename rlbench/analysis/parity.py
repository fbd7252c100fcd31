"""Sums up what workloads' check_trace() returned. Only its `status` is required of them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rlbench.analysis.benchmarks import Benchmark
from rlbench.model.codes import ParityStatus


@dataclass(frozen=True)
class ParitySummary:
    """The parity checks of a benchmark's cases that differ only in batch size and policy."""

    label: str
    status: ParityStatus
    against: list[str]
    disagreements: Counter[str]
    reached: list[str]
    missed: list[str]
    largest_error: float | None
    transitions: int


def _summary(label: str, status: ParityStatus, checks: list[dict[str, Any]]) -> ParitySummary:
    def values(key: str) -> list[Any]:
        return [check[key] for check in checks if check.get(key) is not None]

    def merged(key: str) -> list[str]:
        return list(dict.fromkeys(name for names in values(key) for name in names))

    return ParitySummary(
        label,
        status,
        against=list(dict.fromkeys(values("against"))),
        disagreements=sum(map(Counter, values("disagreements")), Counter[str]()),
        reached=merged("reached"),
        missed=merged("missed"),
        largest_error=max(map(float, values("largest_error")), default=None),
        transitions=sum(values("transitions")),
    )


def parity_summaries(benchmarks: Sequence[Benchmark]) -> list[ParitySummary]:
    """One summary for each note and status that the parity checks gave."""
    groups: dict[tuple[str, ParityStatus], list[dict[str, Any]]] = {}
    for benchmark in benchmarks:
        keys = [key for key in benchmark.varying if key not in (benchmark.axis, "policy")]
        for case in benchmark.measured:
            if check := case.notes.parity:
                label = benchmark.label(case) if case.notes.arm else benchmark.describe(case, keys)
                groups.setdefault((benchmark.qualified(label), case.parity), []).append(check)
    return [_summary(label, status, checks) for (label, status), checks in groups.items()]
