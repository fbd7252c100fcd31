"""What one process showed beside its rate: its memory, its single steps, and where time went."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from rlbench.model.fields import UserText, optional


class MemoryPoint(NamedTuple):
    work: float  # done so far, in the rate's unit
    resident: int  # bytes
    claimed: int  # bytes of data, whether or not they have been touched


@dataclass(frozen=True)
class Leak:
    """Memory that grows all along a run."""

    bytes_per_unit: float
    units_per_reset: float | None
    resident: int  # at the run's end
    seconds_left: float | None = optional()  # until the machine has no more


@dataclass(frozen=True)
class Slowing:
    """The training's steps per second, in the first and in the last quarter."""

    first: float
    last: float


@dataclass(frozen=True)
class StepTimes:
    """The times of the training envs' single calls."""

    shares: list[float]  # of the calls, rising
    seconds: list[float]  # within which each share is done

    def at(self, share: float) -> float:
        """Return the time within which a share of the calls is done. It must be one of `shares`."""
        return self.seconds[self.shares.index(share)]


@dataclass(frozen=True)
class Split:
    """Shares of a training's clock, which add up to 1."""

    env: float
    acting: float
    updating: float
    evaluation: float
    rest: float
    generating: float | None = optional()  # for a language model, in place of the first two
    scoring: float | None = optional()


@dataclass(frozen=True)
class Rank:
    """One process of a distributed training. Its shares are of the clock."""

    rate: float
    waiting: float | None = optional()  # for the others
    holding_up: float | None = optional()  # for which the others wait for it, on average


@dataclass(frozen=True)
class Recompiles:
    """A function that keeps compiling, so that its compiling is on the clock."""

    function: UserText[str]
    times: int


@dataclass(frozen=True)
class Health:
    """A process's memory and step times. A part is None or empty if it was not seen."""

    peak_bytes: int | None = optional()  # of the whole process tree
    memory: list[MemoryPoint] = field(default_factory=list)
    growth: float | None = optional()  # bytes for each unit of work, in the later half
    leak: Leak | None = optional()
    slowing: Slowing | None = optional()
    step_times: StepTimes | None = optional()
    reset_seconds: float | None = optional()  # the median
    split: Split | None = optional()
    ranks: list[Rank] | None = optional()
    straggler: int | None = optional()  # the rank that holds the others up
    recompiles: Recompiles | None = optional()
