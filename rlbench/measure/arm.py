"""Starting an arm's workload: the steps that a warm-up and a timed process have in common."""

from dataclasses import asdict
from pathlib import Path

from rlbench.measure.corpus import Corpus
from rlbench.measure.machine import thread_count
from rlbench.measure.process import Failure, Worker
from rlbench.records import Record, read_record
from rlbench.specs import Attempt, Order
from rlbench.worker.facts import CHANGED_IN_USE, Facts


class Arm:
    def __init__(self, attempt: Attempt, order: Order, index: int, cpus: list[int]) -> None:
        self.index = index
        self.subject = order.job.arms[index]
        self.log = attempt.worker_log(index)
        self.timeout = order.job.timing.timeout
        self.facts: Facts = {}
        self.corpus_origins: list[Record] = []  # facts, which may be from another import context
        self.seeds_used: list[int] = []
        self._attempt, self._order, self._cpus = attempt, order, cpus

    @property
    def cpus(self) -> list[int]:
        return self._cpus[: thread_count(self.subject.threads)]

    def corpus(self, seed: int) -> tuple[Corpus, Record] | None:
        folder = self._order.corpora[self.index].get(str(seed))
        if folder is None:
            return None
        corpus = Corpus(Path(folder))
        return corpus, read_record(corpus.record)

    def start(self) -> Worker:
        threads, job = thread_count(self.subject.threads), self._order.job
        if job.place and not job.on_cluster:
            reason = f"the target {job.target!r} is on a cluster; run with a cluster's --profile"
            raise Failure("skipped", reason, {})
        if threads > len(self._cpus):
            reason = f"needs {threads} CPUs, and this machine offers {len(self._cpus)}"
            raise Failure("skipped", reason, {})
        return Worker(self.subject, self.log, self._attempt.compile_cache(self.index))

    def set_up(self, worker: Worker, seed: int, watch_files: bool) -> float:
        """Build the workload. Returns the seconds that it took."""
        threads, arrays = thread_count(self.subject.threads), None
        if found := self.corpus(seed):
            corpus, record = found
            origin = {"context": record["context"], "facts": record["facts"]}
            self.corpus_origins += [] if origin in self.corpus_origins else [origin]
            if record["status"] != "ok":
                raise Failure(record["status"], record["reason"], {}, record["log"])
            if record["sha256"]:
                arrays = {"path": str(corpus.arrays.absolute()), "sha256": record["sha256"]}
        reply = worker.call(
            "set_up",
            self.timeout,
            cpus=self.cpus,
            watch_files=watch_files,
            target=self.subject.target,
            subject={**asdict(self.subject), "seed": seed, "threads": threads},
            corpus=arrays,
        )
        low, high = reply["seeds_used"]
        if low < 0 or high >= self._order.seed_limit:
            raise Failure(
                "failed",
                f"refused: it would use seeds {low:,} to {high:,}, and only 0 to "
                f"{self._order.seed_limit - 1:,} lie below seed_limit; lower `seed`",
            )
        self.seeds_used = [min([low, *self.seeds_used]), max([high, *self.seeds_used])]
        return reply["seconds"]

    def finish(self, worker: Worker) -> Record:
        reply = worker.call("finish", self.timeout)
        self._note(reply.pop("facts"))
        return reply

    def confirm_files(self, worker: Worker) -> None:
        """A timed process does not watch what it opens, so look at the warm-up's files again."""
        keys = [
            key
            for key, value in self.facts.items()
            if key.startswith(("file:", "inputs:")) and value != CHANGED_IN_USE
        ]
        self._note(worker.call("observe", self.timeout, keys=keys))

    def _note(self, facts: Facts) -> None:
        for key, value in facts.items():
            if self.facts.setdefault(key, value) != value:
                name = key.partition(":")[2] or "Python"
                raise Failure("failed", f"{name} changed while the case was being measured")

    def failed(self, failure: Failure) -> Record:
        if failure.facts is not None:
            failure.facts = {**failure.facts, **self.facts}
        return {**failure.as_record(self.log), "corpus_origins": self.corpus_origins}
