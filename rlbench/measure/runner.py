"""All that a supervisor needs to know about a kind of workload."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from rlbench.model.observations import Calibration, Difference, Sample
from rlbench.model.records import TimedProcess, WarmupResult
from rlbench.model.specs import CaseSpec, Criteria, Experiment, Timing, Tolerance
from rlbench.worker.messages import Runs

if TYPE_CHECKING:
    from rlbench.measure.profiler.passes import Passes
    from rlbench.measure.warming import WarmUp


@dataclass(frozen=True)
class Rounds:
    """The number of rounds, and each arm's runs for a sample and before its first."""

    count: int
    runs: dict[int, Runs]  # by arm, in one sample
    warm_runs: dict[int, int]  # by arm, after a process's first run


class Runner(ABC):
    """`runners/` has one for each kind."""

    session: str  # the `module:Class` that answers a worker's requests
    holds_the_workload: bool  # whether it runs in the worker itself, and not in a child
    has_parts: bool  # whether it may declare phases and calls, which have a pass of their own
    digest_covers_all: bool  # of the outputs that arms are compared by
    warm_up: "type[WarmUp]"
    passes: "type[Passes]"

    @abstractmethod
    def variables(self, spec: CaseSpec, compile_cache: Path) -> dict[str, str]:
        """The environment variables that only this kind gets."""

    @abstractmethod
    def named_files(self, spec: CaseSpec) -> set[str]:
        """The work tree's files that a case asks for before it runs, and a revision is lent."""

    @abstractmethod
    def why_unlike(self, arm: WarmupResult, baseline: WarmupResult) -> str | None:
        """Why an arm's rate cannot be held against its baseline's, if it cannot."""

    @abstractmethod
    def plan_rounds(
        self,
        experiment: Experiment,
        arms: Mapping[int, Calibration],
        with_head_start: frozenset[int],
        cpu_is_shared: bool,
        is_sliced: bool,
    ) -> Rounds:
        """How many rounds a set of processes takes, and how many runs each arm's sample has."""

    @abstractmethod
    def first_runs_count(
        self, timing: Timing, arms: Sequence[tuple[WarmupResult, Sequence[TimedProcess]]]
    ) -> bool:
        """Whether the next processes' first runs may be samples."""

    @abstractmethod
    def compare(
        self, old: Path, new: Path, tolerance: Tolerance | None, again: Path | None = None
    ) -> Difference:
        """How two files of kept outputs differ. `again` is of a second run like the old one."""

    def weigh(self, criteria: Criteria, arms: Sequence[tuple[WarmupResult, Sample]]) -> None:  # noqa: B027
        """Set the work of one round's samples, if not their counts. The baseline comes first."""


def runner_of(spec: CaseSpec) -> Runner:
    """The arms of an experiment all have the same one."""
    return _runner("command" if spec.is_a_command else "callable")


@cache
def _runner(kind: str) -> Runner:
    return import_module(f"rlbench.runners.{kind}.runner").RUNNER
