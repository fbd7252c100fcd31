"""What a worker and its supervisor observe while a workload runs."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import compress

from rlbench.model.codes import Obstacle, Outputs, Part, Reason, Side, Throttle
from rlbench.model.fields import UserText, optional
from rlbench.model.health import Health
from rlbench.model.metrics import Readings
from rlbench.model.timeline import Compared, Course, ErrorCurve, Steady, Training

# What a result depended on, as statements that can be checked again: see worker/tracking/facts.py.
Facts = dict[str, str | None]

_LOAD_ON_ITS_CPUS, _LOAD_ON_ALL_CPUS = 0.10, 0.25  # shares of the wall time
_LEAST_LOAD = 0.1  # seconds: the kernel counts in ticks of 10 ms


@dataclass(slots=True)
class Sample:
    """One or more runs, timed together."""

    started: float  # Unix seconds
    runs: int = 0
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    cpu_wall_seconds: float = 0.0  # the span of cpu_seconds: a little more than the clock's
    counts: dict[str, float] = field(default_factory=dict)  # summed over the runs
    digest: str | None = None  # of the last run's outputs
    compiles: int = 0
    position: int = 0  # of its arm in the round
    untimed_seconds: float = 0.0  # in reset(), in counts(), and in lazy outputs; or starting up
    background_seconds: float = 0.0  # its helpers' CPU time since the sample before
    run_seed: int | None = None  # of the last run, where each has its own
    first_return: float | None = optional()  # of a command, in the first tenth of its steps
    final_return: float | None = optional()
    training: Training | None = optional()  # of a command whose work the probe saw
    # What a comparison of commands judges: an amount of the training, and the time that it took.
    work: float | None = optional()
    work_seconds: float | None = optional()

    @property
    def total(self) -> float:
        """All the work in the rate's unit, with a training's evaluation."""
        return next(iter(self.counts.values()))

    @property
    def count(self) -> float:
        """The work that makes the rate."""
        return float(self.training.steps) if self.training and self.training.unit else self.total

    @property
    def steady(self) -> Steady | None:
        """The part of a cut run that makes its rate."""
        return self.training.steady if self.training and self.training.unit else None

    @property
    def seconds_per_run(self) -> float:
        """The mean over the runs that this sample timed together."""
        return self.seconds / self.runs


@dataclass(frozen=True)
class Episodes:
    """The episodes of one run of a command, in the order that they ended."""

    envs: list[int] = field(default_factory=list)
    steps: list[int] = field(default_factory=list)  # of all envs, until it ended
    seconds: list[float] = field(default_factory=list)  # since the first transition
    returns: list[float] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    training: list[bool] = field(default_factory=list)  # empty in an older folder

    def of_the_training(self) -> Episodes:
        """Leave out the episodes of evaluation, unless there are no others."""
        if not any(self.training):
            return self
        return Episodes(*(list(compress(each, self.training)) for each in vars(self).values()))


@dataclass
class Process:
    """The samples of one fresh process."""

    seed: int
    samples: list[Sample]
    episodes: Episodes | None = field(default=None, kw_only=True)  # of its first run
    readings: Readings = field(default_factory=dict, kw_only=True)

    @property
    def work(self) -> list[tuple[float, float]]:
        """Each round's count and seconds, as the statistics take them."""
        return [
            (s.steady.steps, s.steady.seconds) if s.steady else (s.count, s.seconds)
            for s in self.samples
        ]

    @property
    def compared_work(self) -> list[tuple[float, float]]:
        """The same for a comparison, which judges a command by the time for the same training."""
        return [(s.work or s.count, s.work_seconds or s.seconds) for s in self.samples]


@dataclass(frozen=True)
class Difference:
    """How two sets of outputs compare, and where they first part."""

    outputs: Outputs
    path: UserText[str | None] = optional()
    index: list[int] | None = optional()
    expected: UserText[str | None] = optional()
    actual: UserText[str | None] = optional()
    elements: int | None = optional()  # that differ
    of: int | None = optional()
    note: Obstacle | None = optional()
    largest_error: float | None = optional()
    covering_atol: float | None = optional()  # on a GPU, where only floats differ
    process: int | None = optional()
    within: Side | None = optional()  # an arm that differs from itself
    seed: int | None = optional()
    # Of a command. In its transitions, `path` is action, reward or end.
    part: Part | None = optional()
    update: int | None = optional()  # among those of all optimisers, from 1
    env: int | None = optional()
    env_name: UserText[str | None] = optional()
    step: int | None = optional()  # of that env, from 1
    round: int | None = optional()  # of a language model's generating, from 1
    completion: int | None = optional()  # in that round, from 1
    rank: int | None = optional()  # unless it is 0
    compared: Compared | None = optional()  # where they agree
    line: UserText[str | None] = optional()  # of the user's code, as `file:number`
    reason: Reason | None = optional()
    crashed: Side | None = optional()  # in lockstep
    errors: ErrorCurve | None = optional()
    rounded_updates: int | None = optional()  # only stored folders and their templates have it

    @property
    def severity(self) -> tuple[int, float]:
        """A rank for keeping the worst of several differences."""
        error = -1.0 if self.largest_error is None else self.largest_error
        return self.outputs.severity, error


@dataclass(frozen=True)
class Calibration:
    """What the warm-up learned about a workload's timing."""

    run_seconds: float
    overhead_seconds: float  # untimed, per run
    share_clock: bool
    settle_runs: int = 0  # after the first, until timings reached their final level
    steady: bool | None = None  # None: the config fixed the number of warm-up runs


@dataclass(frozen=True)
class Carryover:
    """What one run leaves to the time after it."""

    backlog_seconds: float = 0.0  # per run: work that piles up in the background
    never_rests: bool = False  # the background cannot keep up, or was at work when we gave up
    head_start: bool = False  # a run is quicker after a pause than after another run


@dataclass(frozen=True)
class Phases:
    """Seconds per run, from a pass of the workload's `profile`."""

    inside: dict[str, float]
    outside: float


@dataclass(frozen=True)
class WorkspaceNeeds:
    """What a warm-up showed that its arm's workspace must provide. All paths are real ones."""

    copy: bool = False  # it does what an overlay refuses
    outside: list[str] = field(default_factory=list)  # folders that need a throwaway layer
    granted: list[str] = field(default_factory=list)  # folders in which it really makes files
    made: list[str] = field(default_factory=list)  # the first of those files
    linked: list[str] = field(default_factory=list)  # what links deep in the project lead to
    written: list[str] = field(default_factory=list)  # changed in place, or behind a copy's link
    lent: list[str] = field(default_factory=list)  # data that a class asked for by name


@dataclass(frozen=True)
class TreeUse:
    """What a worker and its descendants took together."""

    crowd: int | None = None  # how many processes usually wanted a CPU, if there were too few
    keeps_busy: bool = False  # in its runs, it never waited for anything but a CPU
    uses_gpu: bool = False


@dataclass(frozen=True)
class GpuUse:
    """How hard runs that follow each other drive a GPU. None where NVML does not say."""

    busy: float | None = None  # the share of the clocked time in which a kernel ran
    watts: float | None = None


@dataclass(frozen=True)
class GpuState:
    """A GPU while it was being timed. None where NVML does not say."""

    driver: str | None
    clock_mhz: int | None  # the median
    max_clock_mhz: int | None
    memory_clock_mhz: int | None
    throttled: list[Throttle]
    other_processes: int | None


@dataclass(frozen=True)
class Load:
    """A span of wall time, and the seconds per CPU that other programs took of it."""

    seconds: float = 0.0
    on_its_cpus: float = 0.0
    on_all_cpus: float = 0.0
    shared_cores: int | None = optional()  # the physical cores under its CPUs, if they are fewer
    throttled: float | None = optional()  # seconds per CPU for which a quota paused it
    quota: float | None = optional()  # in CPUs, if it was paused

    @property
    def was_disturbed(self) -> bool:
        """Whether other programs took enough to show in a rate."""
        limits = (self.on_its_cpus, _LOAD_ON_ITS_CPUS), (self.on_all_cpus, _LOAD_ON_ALL_CPUS)
        return any(taken >= max(share * self.seconds, _LEAST_LOAD) for taken, share in limits)


@dataclass(frozen=True)
class Repeatability:
    """An arm's timed outputs against those of its own warm-up."""

    digest: str | None
    deterministic: bool | None  # None: there were no outputs
    runs_checked: int
    difference: Difference | None
    first_runs_agree: bool | None = optional()
    uncovered: UserText[str | None] = optional()  # an output that no digest can cover


@dataclass(frozen=True)
class Machine:
    id: str  # this very machine, without naming the host
    kind: str  # all that have this hardware
    cpu: str
    cpus: int
    memory_gib: int
    gpus: list[str]
    os: str
    target: UserText[str | None] = optional()


@dataclass(frozen=True)
class RunSummary:
    """All that follows from a run's record. The record itself is large, and stays in the worker."""

    sample: Sample
    readings: Readings = field(default_factory=dict)
    health: Health = field(default_factory=Health)
    episodes: Episodes = field(default_factory=Episodes)
    course: Course | None = None
