"""Intervals over processes. Samples of one process are not independent; processes are."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean

ALPHA = 0.05


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float | None  # None with a single process
    high: float | None

    @property
    def bounds(self) -> list[float]:
        return [bound for bound in (self.low, self.high) if bound is not None]

    def includes(self, value: float) -> bool:
        return self.low is None or self.high is None or self.low <= value <= self.high


@cache
def t_quantile(alpha: float, degrees: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(degrees, 1 - alpha / 2))


def geometric_estimate(values: Sequence[float], alpha: float = ALPHA) -> Estimate:
    """The geometric mean of one positive value per process, with Student's interval."""
    logs = [math.log(value) for value in values]
    centre = fmean(logs)
    if len(logs) < 2:
        return Estimate(math.exp(centre), None, None)
    variance = math.fsum((log - centre) ** 2 for log in logs) / (len(logs) - 1)
    reach = t_quantile(alpha, len(logs) - 1) * math.sqrt(variance / len(logs))
    reach = min(reach, 100.0)  # as good as unbounded, and still finite
    return Estimate(math.exp(centre), math.exp(centre - reach), math.exp(centre + reach))
