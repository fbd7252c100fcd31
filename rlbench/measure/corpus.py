"""The corpus stage: seeded inputs, built once and shared."""

from dataclasses import asdict, dataclass
from pathlib import Path

from rlbench.measure.machine import thread_count
from rlbench.measure.process import Failure, Worker
from rlbench.records import Record, read_record, write_record
from rlbench.specs import Subject


@dataclass(frozen=True)
class Corpus:
    folder: Path

    @property
    def order(self) -> Path:
        return self.folder / "order.json"

    @property
    def record(self) -> Path:
        return self.folder / "corpus.json"

    @property
    def arrays(self) -> Path:
        return self.folder / "corpus.npz"


def provided_values(subject: Subject) -> Record:
    """What the harness offers to a workload's static methods."""
    threads = thread_count(subject.threads)
    return {"seed": subject.seed, "device": subject.device, "threads": threads}


def build_corpus(corpus: Corpus) -> None:
    order = read_record(corpus.order)
    subject, log = Subject(**order["subject"]), corpus.folder / "worker.log"
    try:
        with Worker(subject, log) as worker:
            built = worker.call(
                "make_corpus",
                order["timeout"],
                target=subject.target,
                args=subject.args,
                provided=provided_values(subject),
                inputs=subject.inputs,
                path=str(corpus.arrays.absolute()),
            )
        record = {"status": "ok", **built}
    except Failure as failure:
        record = failure.as_record(log)
    write_record(corpus.record, {**record, "context": asdict(subject.import_context())})
