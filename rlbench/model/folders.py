"""The folders under results/cache/, and the files that the stages hand to each other in them."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class StageFolder:
    """A numbered folder. The planner leaves instructions there, and stages add their records."""

    folder: Path

    @property
    def instructions(self) -> Path:
        """What the planner tells this folder's jobs to do."""
        return self.folder / "instructions.json"


class Attempt(StageFolder):
    """One try at an experiment."""

    def warmup(self, arm: int) -> Path:
        """The record of an arm's warm-up."""
        return self.folder / f"warmup-{arm}.json"

    @property
    def measure(self) -> Path:
        """The record of the timed runs."""
        return self.folder / "measure.json"

    @property
    def integrity(self) -> Path:
        """The record of the checks on outputs."""
        return self.folder / "integrity.json"

    @property
    def profile(self) -> Path:
        """The record of where the time went."""
        return self.folder / "profile.json"

    @property
    def parts_of_its_batch(self) -> Path:
        """What the job does that measures it with other small experiments."""
        return self.folder / "batch-parts.json"

    def seed(self, number: int | None) -> Path:
        """Return the path of a seed's record, from 0. None stands for a cluster's warm-ups."""
        return self.folder / f"seed-{'warmup' if number is None else number}.json"

    def wave(self, number: int) -> Path:
        """The record of which seeds go to a cluster next."""
        return self.folder / f"wave-{number}.json"

    def reference(self, arm: int, seed: int) -> Path:
        """An arm's outputs for a seed, which later runs must match."""
        return self.folder / f"reference-{arm}-{seed}.npz"

    def second_reference(self, seed: int) -> Path:
        """The baseline's outputs once more, to show which of them differ from themselves."""
        return self.folder / f"reference-again-{seed}.npz"

    @property
    def passing_outputs(self) -> Path:
        """Kept only until the arms' processes have been compared."""
        return self.folder / "outputs"

    def sample_outputs(self, arm: int, sample: int) -> Path:
        """The outputs of one sample, kept until they are compared."""
        return self.passing_outputs / f"{arm}-{sample}.npz"

    def episodes(self, arm: int, process: int) -> Path:
        """Apart from the samples, which the planner reads."""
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

    @property
    def record(self) -> Path:
        """The record of how the corpus was made."""
        return self.folder / "corpus.json"

    @property
    def arrays(self) -> Path:
        """The corpus itself."""
        return self.folder / "corpus.npz"


class ArtifactAttempt(StageFolder):
    """One try at making an artifact."""

    @property
    def record(self) -> Path:
        """The record of how preparing went."""
        return self.folder / "prepared.json"

    @property
    def artifact(self) -> Artifact:
        """The artifact that this is an attempt at."""
        return Artifact(self.folder.parent)


@dataclass(frozen=True)
class Artifact:
    """A checkout, a build or a Python environment, made once per content."""

    folder: Path

    @property
    def product(self) -> Path:
        """The product lies beside the numbered tries, so that its path never changes."""
        return self.folder / "product"

    @property
    def copy(self) -> Path:
        """Return the folder of the project's copy, which has nothing lent to it."""
        return self.product / "project"

    def with_the_same_build(self) -> list[Artifact]:
        """A copy's name is `source-BUILD-TREES-FILES`, with a key for each."""
        start = "-".join(self.folder.name.split("-")[:2])
        return [Artifact(folder) for folder in sorted(self.folder.parent.glob(f"{start}-*"))]

    @property
    def mirrored(self) -> Path:
        """Lists the files of the copy that follow the work tree."""
        return self.folder / "mirrored.json"


class Rendering(StageFolder):
    """Where a suite's tables and report are built before they are put in place.

    Snakemake deletes a job's outputs before it starts. Were they the files in results/<name>/, an
    interrupted run would lose the last report.
    """

    @property
    def tables(self) -> Path:
        """The record that the tables are written."""
        return self.folder / "tables.json"

    @property
    def report(self) -> Path:
        """The record that the report is written."""
        return self.folder / "report.json"

    @property
    def text(self) -> Path:
        """A copy of the report's Markdown."""
        return self.folder / "report.md"

    @property
    def first_text(self) -> Path:
        """What the terminal says of a new report, once: how it differs from the one before."""
        return self.folder / "first.txt"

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
