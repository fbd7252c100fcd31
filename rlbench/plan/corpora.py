"""Picks the corpus for each arm and seed, so that all that need the same inputs share them."""

from dataclasses import asdict, replace
from pathlib import Path

from rlbench.measure.corpus import Corpus, provided_values
from rlbench.measure.environment import measuring_code
from rlbench.plan.describe import Descriptions
from rlbench.plan.preparations import Preparations
from rlbench.plan.validity import FactChecker
from rlbench.records import Record, key_of, next_folder, numbered_folders, try_record
from rlbench.specs import Job, Subject, slug
from rlbench.worker.facts import file_digest


class Corpora:
    def __init__(
        self,
        folder: Path,
        preparations: Preparations,
        descriptions: Descriptions,
        checker: FactChecker,
    ) -> None:
        self._folder, self._preparations = folder, preparations
        self._descriptions, self._checker = descriptions, checker
        self._chosen: dict[str, Corpus] = {}
        self.to_build: dict[Corpus, Record] = {}  # with their orders

    def for_job(self, job: Job) -> list[dict[str, str]]:
        """By arm, the folder for each seed."""
        return [
            {
                str(seed): str(corpus.folder)
                for seed in job.seeds(index)
                if (corpus := self._for_arm(job, index, seed))
            }
            for index in range(len(job.arms))
        ]

    def _for_arm(self, job: Job, index: int, seed: int) -> Corpus | None:
        subject, baseline = (self._preparations.in_work_tree(job.arms[i]) for i in (index, 0))
        if subject.workload == baseline.workload:
            # Arms that differ only in where and how they run get the very same arrays.
            own = {key: getattr(subject, key) for key in ("args", "device", "threads", "inputs")}
            subject = replace(baseline, **own)
        subject = replace(subject, seed=seed)
        described = self._descriptions.of(subject)
        if described is None:  # its own corpus job will find out whether it has one
            return self._choose(subject, asdict(subject), job)
        if described["corpus"] is None:
            borrows = index > 0 and "corpus" in described["parameters"]
            return self._for_arm(job, 0, seed) if borrows else None
        names = described["corpus"]["parameters"]
        values = {**provided_values(subject), **subject.args}
        values = {**described["defaults"], **{name: repr(v) for name, v in values.items()}}
        identity = {
            "maker": described["corpus"]["maker"],
            "values": {name: v for name, v in values.items() if names is None or name in names},
            "seed": seed,  # it also seeds the global generators
            "inputs": subject.inputs,
        }
        identity |= {"context": vars(subject.import_context()), "environ": subject.environ}
        return self._choose(subject, identity, job)

    def _choose(self, subject: Subject, identity: Record, job: Job) -> Corpus:
        name = slug(subject.workload.rpartition(":")[2])
        key = f"{name}-{key_of([identity, measuring_code()])}"
        if key not in self._chosen:
            candidates = map(Corpus, numbered_folders(self._folder / key))
            corpus = next((found for found in candidates if self._holds(found, subject)), None)
            if corpus is None:
                corpus = Corpus(next_folder(self._folder / key))
                self.to_build[corpus] = {"subject": asdict(subject), "timeout": job.timing.timeout}
            self._chosen[key] = corpus
        return self._chosen[key]

    def _holds(self, corpus: Corpus, subject: Subject) -> bool:
        record = try_record(corpus.record)
        return (
            record is not None
            and record["status"] == "ok"
            and self._checker.hold(subject, record["facts"])
            and file_digest(corpus.arrays) == record["sha256"]
        )
