"""The config's `ratios`: the time that some cases take, over the time that another takes."""

from collections.abc import Sequence
from dataclasses import dataclass

from rlbench.analysis.benchmarks import Benchmark
from rlbench.analysis.rankings import is_tie
from rlbench.model.codes import Code
from rlbench.model.estimates import Estimate
from rlbench.model.labels import describe
from rlbench.model.manifest import RatioSide, RatioSpec
from rlbench.model.results import CaseResult, MeasuredCase


@dataclass(frozen=True)
class Cost:
    """One case's time for each unit, and its ratio to the case that it is set against."""

    label: str
    unit: str
    rate: Estimate  # in `unit`

    def over(self, other: "Cost") -> Estimate:
        """Its time per unit over the other's."""
        return other.rate.over(self.rate)

    def ties_with(self, other: "Cost") -> bool:
        """Whether the two rates are too close to be ordered."""
        return is_tie(self.rate, other.rate)


class Gap(Code):
    """Why a case has no ratio."""

    UNMEASURED = "unmeasured"
    NO_SUCH_COUNT = "no-such-count"
    OTHER_MACHINE = "other-machine"


@dataclass(frozen=True)
class LeftOut:
    """A case that a ratio names but cannot include."""

    label: str
    case: CaseResult
    unit: str | None
    why: Gap


@dataclass(frozen=True)
class Ratio:
    """One of the config's `ratios`, worked out."""

    name: str
    costs: list[Cost]  # the largest first
    over: Cost | None
    left_out: list[LeftOut]


def ratios_of(specs: Sequence[RatioSpec], benchmarks: Sequence[Benchmark]) -> list[Ratio]:
    """The value of each of the config's ratios, and the cases that it leaves out."""
    cases = {case.id: (benchmark, case) for benchmark in benchmarks for case in benchmark.cases}

    def cost(side: RatioSide, over: RatioSide) -> Cost | LeftOut:
        (benchmark, case), (_, below) = cases[side.case], cases[over.case]
        label = benchmark.full_label(case)
        if not isinstance(case, MeasuredCase):
            return LeftOut(label, case, side.per, Gap.UNMEASURED)
        unit = side.per or case.unit
        rate = case.rate_in(unit)
        if rate is None:
            return LeftOut(label, case, unit, Gap.NO_SUCH_COUNT)
        if isinstance(below, MeasuredCase) and below.notes.machine != case.notes.machine:
            return LeftOut(label, case, unit, Gap.OTHER_MACHINE)
        return Cost(label, unit, rate)

    def ratio(spec: RatioSpec) -> Ratio:
        above, over = [cost(side, spec.over) for side in spec.time_of], cost(spec.over, spec.over)
        where = describe(spec.by, spec.by)
        return Ratio(
            f"{spec.name} ({where})" if where else spec.name,
            sorted((c for c in above if isinstance(c, Cost)), key=lambda c: c.rate.value),
            over if isinstance(over, Cost) else None,
            [found for found in [*above, over] if isinstance(found, LeftOut)],
        )

    return list(map(ratio, specs))
