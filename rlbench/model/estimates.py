"""Numbers with their intervals."""

from __future__ import annotations

from dataclasses import dataclass

from rlbench.model.codes import Outputs, StopReason
from rlbench.model.fields import optional


@dataclass(frozen=True)
class Estimate:
    """A value, and its interval where there is one."""

    value: float
    low: float | None = None  # None with a single process
    high: float | None = None

    @property
    def bounds(self) -> list[float]:
        """The ends of the interval, if it has any."""
        return [bound for bound in (self.low, self.high) if bound is not None]

    @property
    def is_vague(self) -> bool:
        """Whether its interval spans over tenfold, so that not even its first digit is known."""
        return bool(self.bounds) and self.bounds[1] > 10 * self.bounds[0]

    @property
    def spread(self) -> float | None:
        """How far the interval reaches down, as a share of the value."""
        return None if self.low is None else 1 - self.low / self.value

    def includes(self, value: float) -> bool:
        """Whether the interval allows this value. With no interval, any is allowed."""
        return self.low is None or self.high is None or self.low <= value <= self.high

    def times(self, factor: float) -> Estimate:
        """The estimate and its interval in another unit."""
        return Estimate(self.value * factor, *(bound * factor for bound in self.bounds))

    def over(self, other: Estimate) -> Estimate:
        """An unpaired ratio. Its interval spans the extremes of both, so it is a wide one."""
        if not (self.low and self.high and other.low and other.high):
            return Estimate(self.value / other.value)
        return Estimate(self.value / other.value, self.low / other.high, self.high / other.low)


@dataclass(frozen=True)
class Speedup(Estimate):
    """A paired ratio of rates: the candidate's over the baseline's."""

    median: float = 1.0  # of the rounds' ratios
    process_ratios: tuple[float, ...] = ()


@dataclass(frozen=True)
class Stopping:
    """How the stopping rule ended. With the samples, it gives the same interval again."""

    processes: int
    alpha: float  # of each look's two-sided interval
    reason: StopReason


@dataclass(frozen=True)
class Learning:
    """A candidate's final returns against the baseline's: interquartile means over seeds."""

    outputs: Outputs
    seeds: int
    baseline: float
    candidate: float
    margin: float  # in units of return
    gain: Estimate  # the baseline's
    difference: Estimate
    of_evaluation: bool | None = optional()  # and not of the training's own episodes
    collapsed: list[int] | None = optional()  # its seeds, if they are more than the baseline's
    baseline_collapses: int | None = optional()
    is_lagging: bool | None = optional()  # episodes last too long to say how the arms end

    @property
    def has_learned(self) -> bool:
        """Whether the baseline's return has surely risen during its training."""
        return self.gain.low is not None and self.gain.low > 0


@dataclass(frozen=True)
class OneOff:
    """What each arm spent once, before it was steady: medians over its runs."""

    baseline: float
    candidate: float
    break_even: int | None  # the step at which the arm that pays more has made up for it


@dataclass(frozen=True)
class Arrival:
    """The time and steps until an arm reaches the target; None if too many runs never do."""

    runs: int
    reached: int
    seconds: float | None
    steps: float | None
