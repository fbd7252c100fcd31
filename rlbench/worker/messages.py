"""What a supervisor asks of a worker, and what it gets back.

Both ends run this very file, so messages travel as pickles. They hold plain values only: the
supervisor never has to import anything of the workload's.
"""

from __future__ import annotations

import enum
import itertools
import pickle
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

from rlbench.model.cut import Cut
from rlbench.model.health import Health
from rlbench.model.metrics import Readings
from rlbench.model.observations import Difference, Facts, Phases, RunSummary, Sample
from rlbench.model.script import RunPlan, Script, Statement
from rlbench.model.specs import CaseSpec, Tolerance
from rlbench.worker.profiling import Profiling
from rlbench.worker.tracking.tree_settings import TreeSettings
from rlbench.workspace.layout import Layout

Reply = TypeVar("Reply")

LENGTH = struct.Struct("!Q")  # comes before each message
_PICKLE_PROTOCOL = 5  # every Python that a worker may run under has it


def encoded(message: object) -> bytes:
    """A message as it goes over the socket: its length, then its pickle."""
    body = pickle.dumps(message, _PICKLE_PROTOCOL)
    return LENGTH.pack(len(body)) + body


class Request(Generic[Reply]):
    """A message to a worker. Its type argument is that of the reply."""

    activity: ClassVar[str]  # names it in the reason for a time-out or a crash
    is_runs: ClassVar[bool] = False  # and little else


class Cause(enum.Enum):
    ERROR = enum.auto()
    UNAVAILABLE = enum.auto()  # this machine lacks a device or a library
    NO_MODULE = enum.auto()
    NO_WORKLOAD = enum.auto()  # the module has nothing of that name that can be timed
    DISK_FULL = enum.auto()


@dataclass(frozen=True)
class Raised:
    """The reply to any request that ended in an exception."""

    cause: Cause
    reason: str
    facts: Facts


@dataclass(frozen=True)
class StoredArrays:
    path: str
    sha256: str


@dataclass(frozen=True)
class Arguments:
    """The arguments of a workload's static methods: the case's own, and those that we offer."""

    own: dict[str, Any]
    seed: int
    device: str
    threads: int
    cpus: int | str | None = None  # None: the config names none

    @property
    def offered(self) -> dict[str, Any]:
        """The arguments that a workload gets if it asks for them by name."""
        always = {"seed": self.seed, "device": self.device, "threads": self.threads}
        return always if self.cpus is None else always | {"cpus": self.cpus}


@dataclass(frozen=True)
class Launch(Request[None]):
    """The first message."""

    activity = "start-up"
    tree_settings: TreeSettings
    layout: Layout
    results: str  # the folder
    digests: str | None  # the folder where those of large files are remembered
    stopwatch: str  # the file that says how long it was stopped between slices
    scratch: str  # a folder that goes with the worker
    watcher: int | None  # its descriptor of the socket that takes the reports of its calls
    reports_reads: bool  # and not only writes
    session: str  # the `module:Class` that will run the workload
    holds_the_workload: bool  # if not, the guard is for its children and not for the worker
    loads_numpy: bool  # now, so that no set-up time includes it


@dataclass(frozen=True)
class Observe(Request[Facts]):
    """Ask for the present value of some facts."""

    activity = "checking its files"
    keys: list[str]


@dataclass(frozen=True)
class CorpusMaker:
    name: str
    parameters: list[str] | None  # None: it takes any


@dataclass(frozen=True)
class Signature:
    parameters: list[str]
    defaults: dict[str, str]  # as their reprs
    takes_any: bool
    corpus: CorpusMaker | None
    is_function: bool = False


@dataclass(frozen=True)
class RefusedCase:
    """A case that a workload's check_params() has refused."""

    index: int
    parameter: str
    reason: str


@dataclass(frozen=True)
class WorkloadDescription:
    facts: Facts
    signature: Signature | None = None  # None: its module needs something that is not here
    refused: RefusedCase | None = None


@dataclass(frozen=True)
class Describe(Request[WorkloadDescription]):
    """Ask which parameters a workload takes, and which cases it refuses."""

    activity = "import"
    target: str
    cases: list[Arguments] = field(default_factory=list)


@dataclass(frozen=True)
class MakesEnv(Request[bool]):
    """Whether a function's result has `step` or `reset`."""

    activity = "a first call"
    target: str
    arguments: Arguments


@dataclass(frozen=True)
class FindChanges(Request[list[tuple[str, ...]]]):
    """Ask which of the values that the API's caller has differ from those of a fresh import."""

    activity = "import"
    digests: dict[tuple[str, ...], bytes]  # by module and attributes
    modules: list[str]  # all of the user's
    path: list[str]  # the caller's import path
    folder: str  # and working directory


@dataclass(frozen=True)
class SavedCorpus:
    sha256: str | None  # None: the workload has none
    digest: str | None
    facts: Facts


@dataclass(frozen=True)
class MakeCorpus(Request[SavedCorpus]):
    """Build a corpus and store it."""

    activity = "make corpus"
    target: str
    arguments: Arguments
    inputs: list[str]
    path: str


@dataclass(frozen=True)
class Lengthening:
    """The reply to LookAhead."""

    steps: int  # at which it was cut, or ended
    factor: float  # its last cycles over its first; 1 if it has too few


@dataclass(frozen=True)
class Built:
    """The reply to SetUp."""

    seconds: float
    lowest_seed: int
    highest_seed: int
    gpu: str | None  # the bus id of the GPU that it would use
    visible_gpus: tuple[str, ...] = ()  # those of all, if it may use any


@dataclass(frozen=True)
class SetUp(Request[Built]):
    """Construct the workload."""

    activity = "set up"
    spec: CaseSpec
    arguments: Arguments
    cpus: list[int]
    corpus: StoredArrays | None = None
    hides_a_gpu: bool = False
    profiling: Profiling | None = None
    plan: RunPlan | None = None  # of a command, once it is warmed up
    reference: str | None = None  # the outputs that its warm-up kept for this seed
    measures: list[str] | None = None  # the metrics that cost runs, and are asked for


@dataclass(frozen=True)
class RunReply:
    """A worker's answer to a request for runs."""

    run: RunSummary
    clock_reads: int = field(default=0, kw_only=True)  # by the workload, in a warm-up

    @property
    def sample(self) -> Sample:
        """The time and the counts of the runs."""
        return self.run.sample


@dataclass(frozen=True)
class Sampled(RunReply):
    can_share_clock: bool
    difference: Difference | None = None  # from the reference
    promotes: bool = False  # objects reached the garbage collector's oldest generation


@dataclass(frozen=True)
class KeptOutputs(RunReply):
    sha256: str | None
    uncovered: str | None  # an output that no digest can cover
    metrics: Any = None  # what the workload's metrics() returned
    script: Script | None = None
    uses_the_seed: bool = False  # one that can change from run to run
    filled_caches: tuple[str, ...] = ()  # by function, those that this run filled with answers


@dataclass(frozen=True)
class OutputsFile:
    path: str
    cap_bytes: int  # of outputs beyond this, only the digests are kept


@dataclass(frozen=True)
class ReferenceRun(Request[KeptOutputs]):
    """A warm-up's first run."""

    activity = "first run"
    is_runs = True
    keep_in: OutputsFile
    is_compared: bool = False  # with another arm's, value by value
    only_looks: bool = False  # for what it uses, and nothing will be timed
    cut: Cut | None = None  # for the warm-up of a command under `max_steps: auto`
    statements: tuple[Statement, ...] = ()  # of which it is to say whether they ran


@dataclass(frozen=True)
class LookAhead(Request[Lengthening]):
    """Run a command until another cut than its own."""

    activity = "a run beyond its cut"
    is_runs = True
    cut: Cut


@dataclass(frozen=True)
class LockstepRun(Request[None]):
    """Run a command as the leader or the follower of another."""

    activity = "a run in lockstep"
    is_runs = True
    role: str  # the file that says more
    leads: bool
    outputs: str


@dataclass(frozen=True)
class Expected:
    """The reference that a process's runs are held against."""

    path: str
    digest: str | None
    tolerance: Tolerance | None


@dataclass(frozen=True)
class FirstRun(Request[Sampled]):
    """Make this process's first run, and check it against the reference."""

    activity = "first run"
    is_runs = True
    expected: Expected | None = None
    collects_garbage: bool = True  # afterwards
    is_sliced: bool = False


@dataclass(frozen=True)
class Runs:
    """The runs of one sample."""

    count: int = 1
    share_clock: bool = False
    lead_in: bool = False  # one more comes first, untimed
    fresh_seed: int | None = None  # the first of consecutive ones; None: all have the case's
    forgets: tuple[str, ...] = ()  # the functions whose caches are emptied before each

    def seeds(self) -> Iterator[int | None]:
        """A seed for each run, or None for each where the seed stays the same."""
        first = self.fresh_seed
        return itertools.repeat(None) if first is None else itertools.count(first)


@dataclass(frozen=True)
class TakeSample(Request[Sampled]):
    """Time some runs."""

    activity = "sample"
    is_runs = True
    runs: Runs
    check: bool = False
    keep_in: OutputsFile | None = None
    is_sliced: bool = False


@dataclass(frozen=True)
class BackgroundActivity:
    """What the rest of a worker's process tree did after a run had returned."""

    helpers: int = 0  # Python threads and child processes
    busy_seconds: float = 0.0  # of CPU time
    came_to_rest: bool = True
    awake_seconds: float = 0.0  # until the helpers stopped waking up
    fell_silent: bool = True


@dataclass(frozen=True)
class WatchBackground(Request[BackgroundActivity]):
    """Watch what the workload's threads and children do after a run."""

    activity = "a pause between runs"
    busy_limit: float
    awake_limit: float


class TimeParts(Request[tuple[Phases | None, Readings]]):
    """Time the workload's phases and calls."""

    activity = "profile or calls"


@dataclass(frozen=True)
class SaveTrace(Request[str | None]):
    """The reply is the file's SHA-256, if the workload has a trace."""

    activity = "trace"
    path: str


@dataclass(frozen=True)
class CheckedTrace:
    found: dict[str, Any]
    facts: Facts


@dataclass(frozen=True)
class CheckTrace(Request[CheckedTrace]):
    """Have the workload check a stored trace."""

    activity = "check trace"
    target: str
    arguments: Arguments
    trace: StoredArrays


@dataclass(frozen=True)
class ProcessSummary:
    """What a workload used over all the runs of one process."""

    readings: Readings
    health: Health | None = None  # None: that of its first run stands
    device_name: str | None = None
    numerics: dict[str, bool] = field(default_factory=dict)
    wished_for_a_gpu: bool = False


@dataclass(frozen=True)
class Finished:
    process: ProcessSummary
    facts: Facts
    borrowed: list[str]  # files of the work tree that the revision lacks
    lent: list[str]  # those that it was given only because it asked for them
    needs_hooks: bool


class Finish(Request[Finished]):
    """Close the workload, and say what the process used."""

    activity = "finish"
