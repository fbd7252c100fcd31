"""A suite's plan: for each job its attempt, and what that attempt still lacks."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from pathlib import Path

from rlbench.config.expand import Suite
from rlbench.locations import CACHE, CORPORA, PREPARED
from rlbench.measure.corpus import Corpus
from rlbench.plan.attempts import Progress, choose_attempt
from rlbench.plan.cluster import Cluster
from rlbench.plan.corpora import Corpora
from rlbench.plan.describe import Descriptions
from rlbench.plan.preparations import Preparations
from rlbench.plan.validity import FactChecker
from rlbench.records import Record, write_record
from rlbench.specs import Entry, Order


@dataclass(frozen=True)
class Plan:
    suite: Suite
    progress: dict[str, Progress]  # by job key
    orders: dict[str, Order]  # of the unfinished jobs
    corpora: dict[Corpus, Record]  # to build, with their orders
    preparations: Preparations
    descriptions: Collection[Path]

    def missing_inputs(self, key: str, arms: Collection[int]) -> list[Path]:
        """The records of the corpora and prepared folders that these arms still lack."""
        order = self.orders[key]
        folders = {
            folder for arm in arms if order.corpora for folder in order.corpora[arm].values()
        }
        corpora = (Corpus(Path(folder)) for folder in sorted(folders))
        prepared = self.preparations.missing(n for arm in arms for n in order.job.arms[arm].needs)
        return [corpus.record for corpus in corpora if corpus in self.corpora] + prepared

    def write_orders(self) -> None:
        for key, order in self.orders.items():
            write_record(self.progress[key].attempt.order, asdict(order))
        for corpus, record in self.corpora.items():
            write_record(corpus.order, record)
        for folder, record in self.preparations.to_make.items():
            write_record(folder / "order.json", record)


def make_plan(
    suite: Suite,
    fresh: Collection[str] = (),
    may_write: bool = True,
    cache: Path = CACHE,
    cluster: Cluster | None = None,
    python: str | None = None,
) -> Plan:
    """`fresh` names the benchmarks to measure again, whatever the cache holds."""
    suite = cluster.placed(suite) if cluster else suite
    preparations = Preparations(suite, cache / PREPARED.name, python)
    suite = preparations.resolved_suite()
    sharing: dict[str, list[Entry]] = {}
    for entry in suite.entries:
        sharing.setdefault(entry.job.key, []).append(entry)
    jobs = {key: entries[0].job for key, entries in sharing.items()}
    again = {entry.job.key for entry in suite.entries if entry.benchmark in fresh}
    limit = suite.config.seed_limit
    with FactChecker() as checker:
        descriptions = Descriptions(suite, preparations, checker, may_write)
        corpora = Corpora(cache / CORPORA.name, preparations, descriptions, checker)
        progress = {
            key: choose_attempt(job, cache, limit, checker, key in again)
            for key, job in jobs.items()
        }
        orders = {
            key: Order(
                job,
                limit,
                [] if progress[key].measured else corpora.for_job(job),
                cluster.request(sharing[key]) if cluster else {},
            )
            for key, job in jobs.items()
            if not progress[key].checked
        }
    preparations.require(
        n for order in orders.values() for arm in order.job.arms for n in arm.needs
    )
    preparations.require(
        n for order in corpora.to_build.values() for n in order["subject"]["needs"]
    )
    return Plan(suite, progress, orders, corpora.to_build, preparations, descriptions.files)
