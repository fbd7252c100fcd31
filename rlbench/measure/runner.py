"""All that a supervisor needs to know about a kind of workload."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Protocol, TypeVar

from rlbench.model.built_in import runner_package
from rlbench.model.codes import Doubt
from rlbench.model.manifest import CaseNotes
from rlbench.model.observations import Calibration, Difference, Sample
from rlbench.model.profiles import Profile
from rlbench.model.records import TimedProcess, WarmupResult
from rlbench.model.results import Finding, MeasuredCase
from rlbench.model.specs import CaseSpec, Criteria, Experiment, Timing, Tolerance
from rlbench.worker.messages import Runs

T_co = TypeVar("T_co", covariant=True)


class Procedure(Protocol[T_co]):
    """Several requests to an arm's workers that give one result: a warm-up, or a profile."""

    def run(self) -> T_co:
        """Return the result, or raise a Failure."""


@dataclass(frozen=True)
class Rounds:
    """The number of rounds, and each arm's runs for a sample and before its first."""

    count: int
    runs: dict[int, Runs]  # by arm, in one sample
    warm_runs: dict[int, int]  # by arm, after a process's first run


class Runner(ABC):
    """What differs between kinds of workload. Each runner's `runner.py` has one as `RUNNER`."""

    session: str  # the `module:Class` that answers a worker's requests
    holds_the_workload: bool  # whether it runs in the worker itself, and not in a child
    has_parts: bool  # whether it may declare phases and calls, which have a pass of their own
    judge = "rlbench.measure.outputs:OutputsJudge"  # the `module:Class` that compares the arms
    has_lockstep = False
    off_the_clock_doubt: Doubt  # for work that a candidate has moved to where the clock is off
    warm_up: Callable[..., Procedure[WarmupResult]]  # a subclass of WarmUp
    passes: Callable[..., Procedure[Profile]]  # a subclass of Passes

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
    def compare(self, old: Path, new: Path, tolerance: Tolerance | None) -> Difference:
        """How two files of kept outputs differ."""

    def weigh(self, criteria: Criteria, arms: Sequence[tuple[WarmupResult, Sample]]) -> None:  # noqa: B027
        """Set the work of one round's samples, if not their counts. The baseline comes first."""

    def may_be_cut(self, spec: CaseSpec) -> bool:
        """Whether its runs may be ended early."""
        return False

    def finds_its_cut(self, spec: CaseSpec) -> bool:
        """Whether the baseline's warm-up must choose where the runs of all arms end."""
        return False

    @abstractmethod
    def with_own_notes(
        self, notes: CaseNotes, warm: WarmupResult, processes: Sequence[TimedProcess]
    ) -> CaseNotes:
        """Complete a case's notes in the manifest with what only this kind has."""

    def adapted(self, warning: Finding, case: MeasuredCase) -> Finding | None:
        """Return a warning under the code whose advice suits this kind, or None to drop it."""
        return warning


def runner_of(case: CaseSpec | CaseNotes) -> Runner:
    """Return a case's runner. The arms of an experiment all have the same one."""
    return import_module(f"{runner_package(case.workload)}.runner").RUNNER
