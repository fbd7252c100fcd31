"""The pipeline's own stages, called in turn without Snakemake, in a folder that is thrown away."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlbench.config.expand import expand
from rlbench.config.source import Source
from rlbench.measure.corpus import build_corpus
from rlbench.measure.integrity import check_integrity
from rlbench.measure.sampling import measure
from rlbench.measure.warmup import warm_up
from rlbench.pipeline.prepare import prepare
from rlbench.plan.planner import Plan, make_plan

if TYPE_CHECKING:
    from rlbench.tables.results import Results


@contextmanager
def planned(config: Mapping[str, Any], origin: str) -> Iterator[Plan]:
    """A plan whose corpora are built. `origin` stands for the config in error messages."""
    suite = expand(Source(dict(config), {(): origin}, names_places=False))
    with tempfile.TemporaryDirectory(prefix="rlbench-") as folder:
        plan = make_plan(suite, may_write=False, cache=Path(folder))
        plan.write_orders()
        for attempt in sorted(plan.preparations.to_make):  # python-… sorts before source-…
            prepare(attempt / "prepared.json")
        for corpus in plan.corpora:
            build_corpus(corpus)
        yield plan


def warm_up_all(plan: Plan) -> None:
    for key, order in plan.orders.items():
        for index in range(len(order.job.arms)):
            warm_up(plan.progress[key].attempt, index, with_trace=False)


def measure_all(plan: Plan) -> "Results":
    for progress in plan.progress.values():
        measure(progress.attempt)
    return results_of(plan)


def results_of(plan: Plan) -> "Results":
    """Of a plan whose jobs have been measured."""
    from rlbench.tables.collect import collect

    attempts = {key: progress.attempt for key, progress in plan.progress.items()}
    for attempt in attempts.values():
        check_integrity(attempt)
    return collect(plan.suite.entries, attempts, {"config": plan.suite.config.model_dump()})
