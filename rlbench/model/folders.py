"""The folders under results/cache/, and the files that the stages hand to each other in them."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class _PathIn:
    """A class attribute that gives the path of one fixed name within the instance's folder."""

    name: str

    def __get__(self, owner: StageFolder | Artifact, kind: type | None = None) -> Path:
        return owner.folder / self.name


@dataclass(frozen=True)
class StageFolder:
    """A numbered folder. The planner leaves instructions there, and stages add their records."""

    folder: Path
    instructions = _PathIn("instructions.json")


class Attempt(StageFolder):
    """One try at an experiment."""

    measure = _PathIn("measure.json")
    integrity = _PathIn("integrity.json")
    profile = _PathIn("profile.json")
    parts_of_its_batch = _PathIn("batch-parts.json")  # if one job times it with other experiments
    passing_outputs = _PathIn("outputs")  # kept only until the arms' processes have been compared
    checks = _PathIn("checks")  # has the runs that only compare the arms, and their queue

    def warmup(self, arm: int) -> Path:
        """The record of an arm's warm-up."""
        return self.folder / f"warmup-{arm}.json"

    def seed(self, number: int | None) -> Path:
        """Return the path of a seed's record, from 0. None stands for a cluster's warm-ups."""
        return self.folder / f"seed-{'warmup' if number is None else number}.json"

    def wave(self, number: int) -> Path:
        """The record of which seeds go to a cluster next."""
        return self.folder / f"wave-{number}.json"

    def reference(self, arm: int, seed: int) -> Path:
        """An arm's outputs for a seed, which later runs must match."""
        return self.folder / f"reference-{arm}-{seed}.npz"

    def sample_outputs(self, arm: int, sample: int) -> Path:
        """The outputs of one sample, kept until they are compared."""
        return self.passing_outputs / f"{arm}-{sample}.npz"

    def episodes(self, arm: int, process: int) -> Path:
        """A process's episodes. They are apart from its samples, so planning need not read them."""
        return self.folder / f"episodes-{arm}-{process}.json"

    def trace(self, arm: int) -> Path:
        """The steps that an env recorded for the parity check."""
        return self.folder / f"trace-{arm}.npz"

    def worker_log(self, arm: int) -> Path:
        """What an arm's workers printed."""
        return self.folder / f"worker-{arm}.log"

    def compile_cache(self, arm: int) -> Path:
        """Where an arm's workers keep compiled code."""
        return self.folder / f"compiled-{arm}"


class Corpus(StageFolder):
    """One try at a set of seeded inputs."""

    record = _PathIn("corpus.json")
    arrays = _PathIn("corpus.npz")


class ArtifactAttempt(StageFolder):
    """One try at making an artifact."""

    record = _PathIn("prepared.json")

    @property
    def artifact(self) -> Artifact:
        """The artifact that this is an attempt at."""
        return Artifact(self.folder.parent)


@dataclass(frozen=True)
class Artifact:
    """A checkout, a build or a Python environment, made once per content."""

    folder: Path
    product = _PathIn("product")  # lies beside the numbered tries, so that its path never changes
    copy = _PathIn("product/project")  # of the project, with nothing lent to it
    mirrored = _PathIn("mirrored.json")  # lists the files of the copy that follow the work tree

    def with_the_same_build(self) -> list[Artifact]:
        """List the copies that share this one's build. Each is named `source-BUILD-TREES-FILES`."""
        start = "-".join(self.folder.name.split("-")[:2])
        return [Artifact(folder) for folder in sorted(self.folder.parent.glob(f"{start}-*"))]


class Rendering(StageFolder):
    """Where a suite's tables and report are built before they are put in place.

    Snakemake deletes a job's outputs before it starts. Were they the files in results/<name>/, an
    interrupted run would lose the last report.
    """

    tables = _PathIn("tables.json")
    report = _PathIn("report.json")
    text = _PathIn("report.md")
    first_text = _PathIn("first.txt")  # printed once: how a new report differs from the one before

    @property
    def previous(self) -> Path:
        """Where the report before is kept."""
        return self.folder.parent / "previous"

    @property
    def destination(self) -> Path:
        """results/<name>/, for the folder results/cache/suites/<name>/<number>/."""
        return self.folder.parents[3] / self.suite

    @property
    def suite(self) -> str:
        """The name of the suite that is rendered."""
        return self.folder.parent.name
