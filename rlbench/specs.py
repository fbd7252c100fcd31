"""What the stages hand to each other. Nothing here knows about names or titles in the cache key."""

from __future__ import annotations

import re
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from rlbench.records import Record, key_of, read_record

BUILT_IN_WORKLOADS = {
    "steps": "rlbench.workloads.steps.workload:Steps",
    "pesten-rollout": "rlbench.workloads.pesten.workload:PestenRollout",
    "traversal": "rlbench.workloads.cfr.workload:Traversal",
    "policy-boundary": "rlbench.workloads.cfr.boundary:PolicyBoundary",
}
# The resources that decide which nodes a job may get, and so are part of its result.
PLACING = ("partition", "gpu_model", "constraint", "extra")


def slug(text: str, length: int = 40) -> str:
    """Text that is safe as a file name, a wildcard and a cluster job's name."""
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:length].strip("-") or "x"


@dataclass(frozen=True)
class Timing:
    processes: int = 3
    max_processes: int = 12
    seconds: float = 1.0
    samples: int | None = None  # None: auto
    warmup: int | None = None  # None: auto
    max_seconds: float = 600.0
    timeout: float = 600.0
    seeds: int = 1
    resident: str = "all"


@dataclass(frozen=True)
class Subject:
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
    # Set by the planner, which also replaces `revision` and `python` with what they resolve to.
    copy: dict[str, str] | None = None  # a checkout or build (`copy`) that stands in for `origin`
    needs: list[str] = field(default_factory=list)  # prepared folders; the copy's is the last

    def import_context(self) -> Subject:
        """The part that decides what imports resolve to."""
        environ = {name: value for name, value in self.environ.items() if name.startswith("PYTHON")}
        return Subject(
            "",
            environ=environ,
            source=self.source,
            python=self.python,
            copy=self.copy,
            needs=self.needs,
        )

    @property
    def target(self) -> str:
        return BUILT_IN_WORKLOADS.get(self.workload, self.workload)


@dataclass(frozen=True)
class Rules:
    """How a comparison is judged."""

    outputs: str | dict[str, float] = "identical"
    threshold: float = 1.01
    require: str | None = None
    margin: float = 1.03

    @property
    def tolerance(self) -> dict[str, float] | None:
        return self.outputs if isinstance(self.outputs, dict) else None


@dataclass(frozen=True)
class Job:
    """Arms that are timed in turns, the baseline first. A lone case is a job with one arm."""

    arms: tuple[Subject, ...]
    timing: Timing = Timing()
    rules: Rules = Rules()
    target: str | None = None
    # What picks the hardware. The planner adds `site` when the job goes to a cluster.
    place: dict[str, str] = field(default_factory=dict)

    @property
    def on_cluster(self) -> bool:
        return "site" in self.place

    @cached_property
    def key(self) -> str:
        first = self.arms[0]
        words = [first.workload.rpartition(":")[2]]
        words += [str(v) for _, v in sorted(first.args.items()) if isinstance(v, str | int)]
        return f"{slug('-'.join(words))}-{key_of(asdict(self))}"

    def seeds(self, arm: int) -> range:
        return range(self.arms[arm].seed, self.arms[arm].seed + self.timing.seeds)

    @staticmethod
    def from_record(record: Record) -> Job:
        arms = tuple(Subject(**arm) for arm in record["arms"])
        timing, rules = Timing(**record["timing"]), Rules(**record["rules"])
        return Job(arms, timing, rules, record["target"], record["place"])


@dataclass(frozen=True)
class Case:
    """One row of the summary: an arm of a job, under the names that the config gave it."""

    id: str
    benchmark: str
    arm: str | None
    params: dict[str, Any]
    index: int  # into Job.arms


@dataclass(frozen=True)
class Entry:
    """One combination of a benchmark's values: a lone case, or a comparison."""

    id: str
    benchmark: str
    params: dict[str, Any]
    job: Job
    cases: tuple[Case, ...]
    resources: dict[str, Any] = field(default_factory=dict)  # those that the config sets

    @property
    def is_comparison(self) -> bool:
        return len(self.cases) > 1

    @staticmethod
    def from_record(record: Record) -> Entry:
        cases = tuple(Case(**case) for case in record["cases"])
        return Entry(**{**record, "job": Job.from_record(record["job"]), "cases": cases})


@dataclass(frozen=True)
class Attempt:
    """The folder of one try at a job."""

    folder: Path

    @property
    def order(self) -> Path:
        return self.folder / "order.json"

    def warmup(self, arm: int) -> Path:
        return self.folder / f"warmup-{arm}.json"

    @property
    def measure(self) -> Path:
        return self.folder / "measure.json"

    @property
    def integrity(self) -> Path:
        return self.folder / "integrity.json"

    def reference(self, arm: int, seed: int | str) -> Path:
        return self.folder / f"reference-{arm}-{seed}.npz"

    def trace(self, arm: int) -> Path:
        return self.folder / f"trace-{arm}.npz"

    def worker_log(self, arm: int) -> Path:
        return self.folder / f"worker-{arm}.log"

    def compile_cache(self, arm: int) -> Path:
        return self.folder / f"compiled-{arm}"


@dataclass(frozen=True)
class Order:
    """What the planner leaves in an attempt's folder for the timed stages."""

    job: Job
    seed_limit: int
    corpora: list[dict[str, str]]  # per arm: seed -> the corpus's folder
    request: dict[str, Any] = field(default_factory=dict)  # to a cluster's scheduler

    @staticmethod
    def read(attempt: Attempt) -> Order:
        record = read_record(attempt.order)
        return Order(**{**record, "job": Job.from_record(record["job"])})
