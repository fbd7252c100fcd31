"""manifest.json. With the samples, it is all that tables and reports are made from.

These classes are the stored format: a field may be added, but never renamed or removed.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from rlbench.model.campaign import Ledger
from rlbench.model.codes import CompileCache, Doubt, NewSeeds, OutputRule, Status, Turns
from rlbench.model.commands import Clock
from rlbench.model.estimates import Estimate, Stopping
from rlbench.model.fields import NamedId, Unpublished, UserText, optional
from rlbench.model.health import Health
from rlbench.model.observations import (
    Calibration,
    Carryover,
    Difference,
    GpuState,
    GpuUse,
    Load,
    Machine,
    Repeatability,
)
from rlbench.model.profiles import Profile
from rlbench.model.specs import Combination, Criteria, Timing, Tolerance
from rlbench.model.timeline import Course

FORMAT_VERSION = 3
# Raise it when the same samples would give other numbers, and keep the old way for old folders.
ANALYSIS_VERSION = 2
# Raise it when the same outputs would get another digest.
DIGEST_VERSION = 2
# Raise it when the same run of a command would get another rate.
RATE_VERSION = 2


@dataclass(frozen=True)
class GitState:
    commit: str | None
    dirty: bool


@dataclass(frozen=True)
class RatioSide:
    case: NamedId[str]
    per: str | None


@dataclass(frozen=True)
class RatioSpec:
    """One of the config's `ratios`, with the cases that it is between."""

    name: UserText[str]
    by: UserText[dict[str, Any]]
    time_of: list[RatioSide]
    over: RatioSide


@dataclass(frozen=True, kw_only=True)
class Header:
    """The part of a manifest that does not come from the measurements."""

    name: UserText[str]
    title: UserText[str]
    command: UserText[str]
    git: GitState | None
    python: str
    pipeline: dict[str, str]  # library versions
    config: UserText[dict[str, Any]]
    ratios: list[RatioSpec] = field(default_factory=list)
    packages: dict[str, str] | None = optional()


@dataclass(frozen=True, kw_only=True)
class CaseNotes:
    """All that is known of a case besides its samples."""

    case: NamedId[str]
    benchmark: UserText[str]
    arm: UserText[str | None]
    comparison: NamedId[str | None]
    peers: str | None = optional()  # the same for all cases that `paired` timed in turns
    params: UserText[dict[str, Any]]
    workload: UserText[str]
    workload_version: int
    digest_version: int
    device: str
    threads: int
    cpus: int | None = optional()
    tree: str | None
    commit: str | None = optional()
    borrowed: UserText[list[str] | None] = optional()  # from the work tree, as its copy lacks them
    repeatable: bool
    timing: Timing
    outputs: OutputRule | Tolerance
    status: Status
    reason: UserText[str | None] = None
    log: Unpublished[str | None] = None
    log_tail: Unpublished[str | None] = None
    seeds_used: list[int] | None = None
    unit: str | None = None
    metrics: UserText[Any] = None
    setup_seconds: float | None = None
    first_run_seconds: float | None = None
    compile_cache: CompileCache | None = None
    calibration: Calibration | None = None
    carryover: Carryover | None = optional()
    new_seeds: NewSeeds | None = optional()
    emptied_caches: UserText[list[str] | None] = optional()  # before each run, by function
    # Of a candidate: by a library of which one version served both arms, what each pins.
    other_requirements: UserText[dict[str, list[str]] | None] = optional()
    first_run_compiled: bool | None = optional()
    clock: Clock | None = optional()  # of a command
    rate_version: int | None = optional()  # of a command, unless it is the first
    rewards_unseen: str | None = optional()  # as in Script, as is the next
    unsupported: str | None = optional()
    lines_not_run: UserText[list[str] | None] = optional()  # that its change touches, by the cut
    slows_later: bool | None = optional()  # than its cut, where the baseline does not
    cut_at: int | None = optional()  # the steps that `max_steps: auto` came to
    health: Health | None = optional()  # its first process's, with the faults that all showed
    switches: UserText[dict[str, str] | None] = optional()  # as in Script
    is_bare: bool | None = optional()  # its timed runs took their counts from the watched run
    classes_that_step: UserText[list[str] | None] = optional()  # if the probe saw too little
    mostly_unseen: bool | None = optional()
    course: Course | None = optional()  # of its first timed run
    episodes: bool | None = optional()  # whether episodes.parquet has any of its
    warm_first_run_seconds: float | None = optional()  # the median of the timed processes'
    device_name: str | None = None
    card_use: GpuUse | None = optional()
    card_state: GpuState | None = optional()
    numerics: dict[str, bool] | None = optional()  # TF32 and the deterministic settings
    wished_for_a_gpu: bool | None = optional()  # that was hidden from it
    settings: UserText[dict[str, str]]
    exported: list[str] | None = optional()  # the names of the settings that came from the shell
    depended_on: str | None = optional()  # one digest of its files, libraries and variables
    corpus: list[str | None] = field(default_factory=list)
    peak_rss_bytes: int | None = None
    peak_memory_bytes: int | None = optional()
    crowd: int | None = optional()  # processes that usually wanted a CPU, if there were too few
    peak_device_bytes: int | None = None
    call_seconds_median: float | None = None
    call_seconds_p95: float | None = None
    outside_phases: float | None = None
    phases: UserText[dict[str, float] | None] = None
    profile: Profile | None = optional()
    integrity: Repeatability | None
    parity: UserText[dict[str, Any] | None]
    python: str | None
    libraries: dict[str, str]
    machine: str
    node: str | None = None
    load: Load | None = None
    warmup_span: list[float]
    measure_span: list[float]

    @property
    def exported_settings(self) -> list[str]:
        """List the settings that came from the shell, each as `NAME=value`."""
        return [f"{n}={value}" for n, value in self.settings.items() if n in (self.exported or ())]


@dataclass(frozen=True)
class ComparisonNotes:
    """What the manifest keeps of a comparison, besides its samples."""

    comparison: NamedId[str]
    benchmark: UserText[str]
    params: UserText[dict[str, Any]]
    rules: Criteria
    stopping: Stopping | None
    baseline: NamedId[str]
    candidates: NamedId[dict[str, Difference | None]]
    allow: list[Doubt] | None = optional()
    turns: Turns | None = optional()
    slice_seconds: float | None = optional()
    target_return: float | None = optional()


@dataclass(frozen=True)
class Seeds:
    limit: int
    lowest_used: int | None
    highest_used: int | None
    reserved_seeds_used: bool


@dataclass(frozen=True)
class Publication:
    name: str
    redacted: list[str]  # the kinds of things that were taken out
    rendered_with: dict[str, str]


@dataclass(frozen=True)
class TakenOut:
    """What redaction removed, so that `reproduce` can put the user's own in its place."""

    kinds: list[str]
    variables: dict[str, str]  # by a secret's marker, the variable that held it


@dataclass(frozen=True)
class MeasuredFile:
    """One of the project's files that a case used."""

    path: UserText[str]  # from the working directory
    sha256: str


@dataclass(frozen=True)
class Environment:
    """A Python other than rlbench's own, with the libraries that its cases loaded."""

    python: str
    libraries: dict[str, str]
    benchmarks: UserText[list[str]]


@dataclass(frozen=True)
class Moved:
    """A case that differs from the suite's last run."""

    case: NamedId[str]
    has_other_outputs: bool
    speed: Estimate | None  # over its last rate, if it has clearly moved


@dataclass(frozen=True)
class SinceLastRun:
    measured: float  # when the last run ended, in Unix seconds
    git: GitState | None  # of the last run
    moved: list[Moved]


@dataclass(frozen=True, kw_only=True)
class Manifest(Header):
    """Everything about a suite's run but its samples."""

    format_version: int = FORMAT_VERSION
    analysis_version: int = ANALYSIS_VERSION
    columns: dict[str, list[str]]  # by table
    machines: dict[str, Machine]
    libraries: dict[str, str]
    seeds: Seeds
    cases: list[CaseNotes]
    comparisons: list[ComparisonNotes]
    files: list[MeasuredFile] | None = optional()
    environments: list[Environment] | None = optional()
    since_last_run: SinceLastRun | None = optional()
    published: Publication | None = optional()
    taken_out: TakenOut | None = optional()
    campaign: Ledger | None = optional()


@dataclass(frozen=True)
class SuiteInstructions:
    """What the aggregate stage is told about a suite."""

    identity: str  # of all that the report follows from
    header: Header
    combinations: tuple[Combination, ...]
    attempts: dict[str, str]  # by experiment, its folder
