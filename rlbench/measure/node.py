"""A cluster job: every timed stage of one attempt, so that all of them see the same node."""

import contextlib
import fcntl
from dataclasses import asdict, replace
from pathlib import Path

from rlbench.measure.corpus import Corpus, build_corpus
from rlbench.measure.integrity import check_integrity
from rlbench.measure.sampling import measure
from rlbench.measure.warmup import warm_up
from rlbench.records import read_record, try_record, write_record
from rlbench.specs import Attempt, Order


def measure_on_node(attempt: Attempt) -> None:
    with (attempt.folder / "lock").open("a") as lock:
        # A job whose Snakemake was killed may still be at work here.
        with contextlib.suppress(OSError):  # some cluster file systems have no locks
            fcntl.flock(lock, fcntl.LOCK_EX)
        if try_record(attempt.measure) and try_record(attempt.integrity):
            return
        attempt.integrity.unlink(missing_ok=True)
        order = _with_working_corpora(attempt, Order.read(attempt))
        for index in range(len(order.job.arms)):
            warm_up(attempt, index)
        measure(attempt)
        check_integrity(attempt)


def _with_working_corpora(attempt: Attempt, order: Order) -> Order:
    """A corpus that the login node could not make may need this node's device or libraries."""
    folders = {folder: folder for by_seed in order.corpora for folder in by_seed.values()}
    for folder in folders:
        shared = Corpus(Path(folder))
        if read_record(shared.record)["status"] != "ok":
            own = Corpus(shared.folder / f"{attempt.folder.parent.name}-{attempt.folder.name}")
            write_record(own.order, read_record(shared.order))
            build_corpus(own)
            folders[folder] = str(own.folder)
    corpora = [{seed: folders[f] for seed, f in by_seed.items()} for by_seed in order.corpora]
    if corpora != order.corpora:
        order = replace(order, corpora=corpora)
        write_record(attempt.order, asdict(order))
    return order
