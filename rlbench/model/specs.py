"""What a config asks for. No name or title is part of an experiment, or so of its cache key."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from rlbench.model.built_in import target_of
from rlbench.model.codes import Doubt, Gate, OutputRule, Turns
from rlbench.model.fields import UserText, optional
from rlbench.model.keys import key_of, slug

# The resources that decide which nodes a job may get, and so are part of its result.
PLACING = ("partition", "gpu_model", "constraint", "extra")


@dataclass(frozen=True)
class Resources:
    """What to ask of a cluster's scheduler. None is "not said"."""

    partition: str | None = None
    gpu_model: str | None = None
    constraint: str | None = None
    extra: str | None = None
    account: str | None = None
    cpus: int | None = None
    gpus: int | None = None
    mem_mb: int | None = None
    runtime: int | None = None
    qos: str | None = None
    # Only a Snakemake profile gives these.
    gres: str | None = None
    mem_mb_per_cpu: int | None = None

    @property
    def given(self) -> dict[str, Any]:
        """The resources that have a value, by name."""
        return {name: value for name, value in vars(self).items() if value is not None}

    @property
    def placing(self) -> dict[str, str]:
        """The given resources that decide which nodes a job may get."""
        return {name: value for name, value in self.given.items() if name in PLACING}


@dataclass(frozen=True)
class Timing:
    """The config's `timing`. config/README.md explains each key."""

    processes: int = 3
    max_processes: int = 12
    seconds: float = 1.0
    samples: int | None = None  # None: auto
    warmup: int | None = None  # None: auto
    max_seconds: float = 600.0
    timeout: float = 600.0
    seeds: int = 1
    resident: str = "all"
    fresh_inputs: bool = False
    turns: Turns | None = optional()  # None: auto


@dataclass(frozen=True)
class ProjectCopy:
    """A checkout or a build in `folder`, which stands in for the work tree at `origin`."""

    origin: str
    folder: str
    lends_named_files_only: bool | None = optional()  # and no data that a run asks for later


@dataclass(frozen=True)
class CaseSpec:
    """Everything that a worker needs to build one case's workload."""

    workload: str
    args: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    device: str = "cpu"
    threads: int | str = 1
    environ: dict[str, str] = field(default_factory=dict)
    repeatable: bool = True
    source: list[str] = field(default_factory=lambda: ["."])
    inputs: list[str] = field(default_factory=list)
    revision: str | None = None
    build: str | None = None
    python: str | None = None
    cpus: int | str | None = optional()  # None: as many as `threads`
    as_in_shell: list[str] | None = optional()  # of device, threads and cpus: those left alone
    writable: list[str] | None = optional()  # paths that it may really change
    assignments: dict[str, str] | None = optional()  # the variables that its command line sets
    # Set by the planner, which also replaces `revision` and `python` with what they resolve to.
    copy: ProjectCopy | None = None
    tools: str | None = optional()  # the folder of the project's Python, first on a command's PATH
    needs: list[str] = field(default_factory=list)  # artifacts' folders; the copy's is the last

    def import_context(self) -> CaseSpec:
        """The part that decides what imports resolve to."""
        environ = {name: value for name, value in self.environ.items() if name.startswith("PYTHON")}
        return CaseSpec(
            "",
            environ=environ,
            source=self.source,
            python=self.python,
            copy=self.copy,
            needs=self.needs,
        )

    @property
    def target(self) -> str:
        """The `module:name` that the workload stands for."""
        return target_of(self.workload)

    def leaves_alone(self, key: str) -> bool:
        """Whether this setting stays as it is in the user's shell."""
        return key in (self.as_in_shell or ())


@dataclass(frozen=True)
class Tolerance:
    rtol: float = 0.0
    atol: float = 0.0


@dataclass(frozen=True)
class LearningRule:
    margin: float = 0.1  # of the baseline's gain
    max_seeds: int = 20
    max_seconds: float | None = optional()  # only if the user has set `timing.max_seconds`


@dataclass(frozen=True)
class Criteria:
    """How a comparison is judged."""

    outputs: OutputRule | Tolerance = OutputRule.IDENTICAL
    threshold: float = 1.01
    require: Gate | None = None
    margin: float = 1.03
    learning: LearningRule | None = optional()
    passes_undecided: bool | None = optional()  # a gate that ran out of time
    at_most: UserText[dict[str, float] | None] = optional()  # by metric, a limit on the ratio
    times_mismatches: bool | None = optional()  # goes on timing arms whose outputs differ
    skips_mismatches: bool | None = optional()  # times nothing if the outputs differ
    only_checks: bool | None = optional()  # the outputs, and times nothing
    same_within: float | None = optional()  # an interval inside this that holds 1 is `same`
    suspected_speedup: float | None = optional()  # timing may stop once this is ruled out

    @property
    def compares_values(self) -> bool:
        """Whether outputs are compared value by value."""
        return self.outputs not in (OutputRule.IGNORE, OutputRule.LEARNING)

    @property
    def tolerance(self) -> Tolerance | None:
        """How far values may differ, if the config allows that."""
        return self.outputs if isinstance(self.outputs, Tolerance) else None

    @property
    def kept_bytes(self) -> int:
        """Limit the outputs that are kept. Without a tolerance they only explain a mismatch."""
        return 2**30 if self.tolerance else 64 * 2**20


@dataclass(frozen=True)
class Experiment:
    """Arms that are timed in turns, the baseline first. A lone case is one with a single arm."""

    arms: tuple[CaseSpec, ...]
    timing: Timing = Timing()
    criteria: Criteria = Criteria()
    target: str | None = None
    placing: dict[str, str] = field(default_factory=dict)  # what picks the hardware
    site: str | None = None  # the cluster that the planner sends it to
    are_peers: bool | None = optional()  # lone cases under `paired`, so none is a baseline
    measures: list[str] | None = optional()  # the metrics that cost runs, and are asked for
    looks_first: bool | None = optional()  # in one run, at whether it uses what has changed

    @property
    def candidates(self) -> range:
        """The arms that are judged against the first. Peers have none."""
        return range(0) if self.are_peers else range(1, len(self.arms))

    @property
    def is_judged_by_seeds(self) -> bool:
        """Whether it is made of seeds that are each measured and kept by themselves."""
        return bool(self.criteria.learning and self.candidates)

    @cached_property
    def key(self) -> str:
        """The experiment's folder in the cache: a readable start and a hash of everything."""
        return self._key_of(self)

    @property
    def key_of_its_seeds(self) -> str:
        """The cache folder of its seeds, which leaves out how they are judged and for how long."""
        timing = Timing(resident=self.timing.resident, turns=self.timing.turns)
        return self._key_of(
            ["seeds", replace(self, timing=timing, criteria=Criteria(), looks_first=None)]
        )

    def _key_of(self, value: object) -> str:
        first = self.arms[0]
        words = [first.workload.rpartition(":")[2]]
        words += [str(v) for _, v in sorted(first.args.items()) if isinstance(v, str | int)]
        return f"{slug('-'.join(words))}-{key_of(value)}"

    def seeds(self, arm: int) -> range:
        """Return the seeds that have a warm-up, and so a reference."""
        return range(self.arms[arm].seed, self.arms[arm].seed + self.timing.seeds)

    def seed_of(self, arm: int, process: int) -> int:
        """The seed that an arm runs with in this process."""
        offset = process if self.criteria.learning else process % self.timing.seeds
        return self.arms[arm].seed + offset


@dataclass(frozen=True)
class Case:
    """One row of the summary: an arm of an experiment, under the names that the config gave it."""

    id: str
    benchmark: str
    arm: str | None
    params: dict[str, Any]
    index: int  # into Experiment.arms
    commit: str | None = None  # of its `revision`; only the content is part of the experiment
    pins: dict[str, list[str]] | None = optional()  # by library, where its arms' files disagree


@dataclass(frozen=True)
class Combination:
    """One combination of a benchmark's values: a lone case, or a comparison."""

    id: str
    benchmark: str
    params: dict[str, Any]
    experiment: Experiment
    cases: tuple[Case, ...]
    resources: Resources = field(default_factory=Resources)
    allow: tuple[Doubt, ...] = ()
    target_return: float | None = None
    profile: bool = False

    @property
    def is_comparison(self) -> bool:
        """Whether it has several arms."""
        return len(self.cases) > 1
