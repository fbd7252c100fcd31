"""What a command's warm-up found, and the plan for its later runs that follows from that."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from rlbench.model.commands import Clock
from rlbench.model.cut import Cut
from rlbench.model.observations import Difference


class Statement(NamedTuple):
    """A Python statement that a change touches, or the heading of one that has a block."""

    file: str  # the SHA-256 of its content, which is the same in any workspace
    first: int  # line, as is the next
    last: int
    column: int  # where it begins, if that line also has its block's heading; or else 0


@dataclass(frozen=True)
class RunPlan:
    """How a worker makes a command's runs after the warm-up. The defaults are the warm-up's."""

    cut: Cut | None = None  # that `max_steps: auto` came to
    is_clock_only: bool = False  # timed runs record no steps, and take the watched run's counts
    is_compiled: bool = False
    unit: str | None = None
    is_mostly_unseen: bool | None = None  # None: each run decides for itself
    shims: list[str] = field(default_factory=list)
    updates: int = 0  # for timed runs in which compiled code hides them
    difference: Difference | None = None  # for clock-only runs to report, as they can find none


@dataclass(frozen=True)
class Script:
    """What a command's warm-up showed of it."""

    clock: Clock
    python: str | None  # the version of the first that it started
    waits: bool  # or works to a deadline, so time would pass for it while it is stopped
    is_mostly_unseen: bool  # the probe saw no more than a smoke test
    unit: str | None  # of its progress, if the probe saw any
    is_compiled: bool  # its work is, so a timed run sees none of it
    needs_watched_counts: bool  # for that reason or another
    is_clock_only: bool  # its timed runs can and should do without recording steps
    shims: list[str]  # the programs that must be given the probe again as they start
    classes_that_step: list[str]  # of the project, as `module:Class`
    updates: int
    has_weights: bool  # that the probe can read
    difference: Difference | None = None  # between two watched runs of a compiled env
    rewards_unseen: str | None = None  # for lack of this method of a trainer
    unsupported: str | None = None  # a library, its version, and the oldest that can be watched
    is_cut: bool = False  # the watched run was
    statements_run: list[Statement] = field(default_factory=list)  # of those that it had to trace
    compile_seconds: float | None = None  # in its first run, whose caches were empty
    gpus: list[str] = field(default_factory=list)  # the PCI addresses of those that it used
    max_steps: int | None = None  # the cut that `auto` came to; None if the script ended first
    # The switches that would change something, each with the line at which it would undo them.
    switches: dict[str, str] = field(default_factory=dict)

    def plan(self, arms: Iterable[Script] = ()) -> RunPlan:
        """The probe's cost must not look like a difference, so all arms bear it or none does."""
        return RunPlan(
            Cut(self.max_steps) if self.max_steps else None,
            self.needs_watched_counts or all(arm.is_clock_only for arm in (self, *arms)),
            self.is_compiled,
            self.unit,
            self.is_mostly_unseen,
            self.shims,
            self.updates,
            self.difference,
        )
