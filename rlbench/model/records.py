"""What the planner tells each stage, and what each stage leaves in the cache."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from rlbench.model.codes import CompileCache, NewSeeds, Stage, Status
from rlbench.model.estimates import Stopping
from rlbench.model.fields import optional
from rlbench.model.health import Health
from rlbench.model.metrics import Readings
from rlbench.model.observations import (
    Calibration,
    Carryover,
    Difference,
    Facts,
    GpuState,
    GpuUse,
    Load,
    Machine,
    Phases,
    Process,
    Repeatability,
    Sample,
    TreeUse,
    WorkspaceNeeds,
)
from rlbench.model.profiles import Profile
from rlbench.model.script import Script
from rlbench.model.specs import CaseSpec, Experiment, Resources, Timing
from rlbench.model.timeline import Course


@dataclass(frozen=True)
class Fault:
    """Why a stage has no result for a case."""

    status: Status
    reason: str
    log: str | None = None
    log_tail: str = ""


@dataclass(frozen=True)
class WorkerRecord:
    """The part that every record of a worker's work has."""

    facts: Facts | None = None  # None: the worker died, so nobody knows what it depended on
    fault: Fault | None = None


@dataclass(frozen=True)
class Build:
    command: str
    cwd: str  # within the copy
    python: str | None
    environ: dict[str, str]
    writable: list[str] | None = optional()


@dataclass(frozen=True)
class GitTree:
    """The content of a revision, or of a submodule in it."""

    git_dir: str
    id: str
    path: str  # within the copy


@dataclass(frozen=True)
class SourceRecipe:
    """A copy of the project at `origin`: of git trees, of files in the work tree, or of both."""

    origin: str
    trees: list[GitTree]
    files: dict[str, str | None]  # that mirror the work tree, with their digests
    links: dict[str, str]  # with their targets
    build: Build | None


@dataclass(frozen=True)
class Recipe:
    """How to make an artifact: from source, or from a requirements or conda file."""

    source: SourceRecipe | None = None
    requirements: str | None = None
    needs: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class BuildTrace:
    """What a build used and made, by names within its copy."""

    present: list[str]  # when it began
    read: dict[str, str | None]  # with their digests
    listed: list[str]  # folders
    outputs: list[str]
    only_wrote_files: bool  # it made no link, and deleted nothing


@dataclass(frozen=True)
class MadeArtifact:
    files: dict[str, str | None] = field(default_factory=dict)  # that never change, with digests
    fault: Fault | None = None
    trace: BuildTrace | None = None
    from_work_tree: list[str] = field(default_factory=list)  # names, when it was made


@dataclass(frozen=True)
class CorpusInstructions:
    spec: CaseSpec
    timeout: float


@dataclass(frozen=True, kw_only=True)
class MadeCorpus(WorkerRecord):
    context: CaseSpec  # the import context that its facts are about
    sha256: str | None = None  # of the file; None if the workload has no corpus
    digest: str | None = None  # of the arrays


@dataclass(frozen=True)
class Instructions:
    """What the timed stages of one attempt are told to do."""

    experiment: Experiment
    seed_limit: int
    corpora: list[dict[int, str]]  # by arm and seed, the corpus's folder
    resources: Resources | None = None  # on a cluster
    checks_parity: bool = True
    profiles: bool = False
    seeds: str | None = None  # the folder of its seeds, if it is judged by them
    label: str = ""
    arm_names: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Conditions:
    """What a timing depends on outside the worker's own facts."""

    code: str
    machine: str | None = None
    settings: str | None = None


@dataclass(frozen=True)
class Reference:
    """The warm-up's outputs for one seed."""

    digest: str | None
    sha256: str | None  # of the file that keeps them
    corpus: str | None  # the digest of the inputs
    uncovered: str | None  # an output that no digest can cover
    counts: dict[str, float]


@dataclass(frozen=True)
class ColdStart:
    setup_seconds: float
    first_run_seconds: float


@dataclass(frozen=True)
class WarmupResult:
    """What a warm-up that succeeded found."""

    cold_start: ColdStart | None  # None: the first timed process has one too
    first_run_compiled: bool
    calibration: Calibration
    carryover: Carryover
    new_seeds: NewSeeds | None
    emptied_caches: list[str] | None  # before each run, by function
    unit: str
    metrics: Any
    device_name: str
    compile_cache: CompileCache
    trace: str | None  # the SHA-256 of its file
    references: dict[int, Reference]  # by seed
    seeds_used: list[int]
    tree: TreeUse
    borrowed: list[str] | None  # files of the work tree that its copy lacks
    needs_hooks: bool  # some process would have missed its workspace, or run stale bytecode
    workspace: WorkspaceNeeds
    may_be_sliced: bool
    may_collect_garbage: bool  # its runs could set off a full collection
    first_over_second_run: float | None  # of their times
    script: Script | None = None
    gpu: str | None = None  # the bus id of the GPU that it used
    card_use: GpuUse | None = None
    readings: Readings = field(default_factory=dict)
    peak_tree_bytes: int = 0  # with children that come and go, which timed runs do not look for
    numerics: dict[str, bool] | None = None
    wished_for_a_gpu: bool | None = None  # that was hidden from it


@dataclass(frozen=True, kw_only=True)
class Warmup(WorkerRecord):
    """The record of one arm's warm-up."""

    conditions: Conditions
    threads: int
    cpus: int
    settings: dict[str, str]
    exported: list[str]  # the names of those that came from the shell
    started: float
    finished: float
    corpora: list[MadeCorpus]
    found: WarmupResult | None


@dataclass
class TimedProcess(Process):
    first_run: Sample
    setup_seconds: float
    load: Load = field(default_factory=Load)
    phases: Phases | None = None
    is_clock_only: bool = False  # its runs took their counts and digest from the watched one
    course: Course | None = None  # of the first process alone
    health: Health = field(default_factory=Health)
    episodes_file: str | None = None  # the SHA-256 of the record that has its episodes


@dataclass(frozen=True)
class TimedArm(WorkerRecord):
    processes: list[TimedProcess] = field(default_factory=list)
    difference: Difference | None = None  # the worst, between a run and the arm's reference
    seeds_used: list[int] | None = None
    against_baseline: Difference | None = None  # the worst, among references and fresh seeds
    card_state: GpuState | None = None
    lines_not_run: list[str] | None = None  # that its change touches, before the cut
    slows_later: bool | None = None  # than its cut, where the baseline does not

    @property
    def load(self) -> Load:
        """Return the load of other programs, over all of its processes."""
        loads = [process.load for process in self.processes]
        return Load(
            round(sum(load.seconds for load in loads), 3),
            round(sum(load.on_its_cpus for load in loads), 3),
            round(sum(load.on_all_cpus for load in loads), 3),
            shared_cores=max(filter(None, (load.shared_cores for load in loads)), default=None),
            throttled=round(sum(load.throttled or 0 for load in loads), 3) or None,
            quota=next((load.quota for load in loads if load.quota), None),
        )


@dataclass(frozen=True)
class Measurement:
    """The record of the measure stage."""

    conditions: Conditions
    machine: Machine
    node: str
    started: float
    finished: float
    stopping: Stopping | None
    arms: list[TimedArm]
    timing: Timing  # with `fresh_inputs` on, if an arm remembers its answers
    slice_seconds: float | None = None  # None: the arms took turns by whole runs


@dataclass(frozen=True)
class Batch:
    """The stages that one job runs in turn, each with its output."""

    parts: list[tuple[Stage, str]]


@dataclass(frozen=True)
class Wave:
    """The seeds that go to a cluster together. There are none once the comparison is decided."""

    seeds: list[int]


@dataclass(frozen=True)
class ParityCheck(WorkerRecord):
    found: dict[str, Any] | None = None  # whatever the workload's check_trace() returned


@dataclass(frozen=True)
class Integrity:
    """The checks on an attempt's outputs, by arm, with None where there is nothing to check."""

    against_itself: list[Repeatability | None]
    against_baseline: list[Difference | None]
    parity: list[ParityCheck | None]


@dataclass(frozen=True)
class Profiles:
    """The profile of each arm, with None for one that was not measured."""

    arms: list[Profile | None]
    has_failed: bool  # so the next run tries again


@dataclass(frozen=True)
class Aggregated:
    """What a suite's tables were made from."""

    identity: str
    measured: dict[str, float]  # by experiment, when


@dataclass(frozen=True)
class Reported:
    made_from: Aggregated
    files: dict[str, str]  # with their digests
    terminal_text: str
    exit_status: int
