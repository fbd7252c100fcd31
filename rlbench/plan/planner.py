"""A suite's plan: for each job its attempt, and what that attempt still lacks."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from pathlib import Path

from rlbench.config.expand import Suite
from rlbench.locations import CACHE, CORPORA
from rlbench.measure.corpus import Corpus
from rlbench.plan.attempts import Progress, choose_attempt
from rlbench.plan.corpora import Corpora
from rlbench.plan.describe import Descriptions
from rlbench.plan.validity import FactChecker
from rlbench.records import Record, write_record
from rlbench.specs import Order


@dataclass(frozen=True)
class Plan:
    suite: Suite
    progress: dict[str, Progress]  # by job key
    orders: dict[str, Order]  # of the unfinished jobs
    corpora: dict[Corpus, Record]  # to build, with their orders

    def missing_corpora(self, key: str, arms: Collection[int]) -> list[Corpus]:
        folders = {folder for arm in arms for folder in self.orders[key].corpora[arm].values()}
        corpora = (Corpus(Path(folder)) for folder in sorted(folders))
        return [corpus for corpus in corpora if corpus in self.corpora]

    def write_orders(self) -> None:
        for key, order in self.orders.items():
            write_record(self.progress[key].attempt.order, asdict(order))
        for corpus, record in self.corpora.items():
            write_record(corpus.order, record)


def make_plan(
    suite: Suite, fresh: Collection[str] = (), may_write: bool = True, cache: Path = CACHE
) -> Plan:
    """`fresh` names the benchmarks to measure again, whatever the cache holds."""
    jobs = {entry.job.key: entry.job for entry in suite.entries}
    again = {entry.job.key for entry in suite.entries if entry.benchmark in fresh}
    limit = suite.config.seed_limit
    with FactChecker() as checker:
        descriptions = Descriptions(suite, checker, may_write)
        corpora = Corpora(cache / CORPORA.name, descriptions, checker)
        progress = {
            key: choose_attempt(job, cache, limit, checker, key in again) for key, job in jobs.items()
        }
        orders = {
            key: Order(job, limit, [] if progress[key].measured else corpora.for_job(job))
            for key, job in jobs.items()
            if not progress[key].checked
        }
    return Plan(suite, progress, orders, corpora.to_build)
