"""Which cache entries each suite used when it last ran, for each machine or cluster."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rlbench.locations import RESULTS, USAGE
from rlbench.model.folders import Attempt
from rlbench.model.keys import key_of
from rlbench.model.records import Instructions
from rlbench.plan.planner import Plan
from rlbench.store.records import try_record, write_record


@dataclass(frozen=True)
class _Usage:
    owners: list[str]  # the suite counts for as long as these exist
    attempts: list[str]
    others: list[str]


def note_usage(plan: Plan, where: str) -> None:
    """Record which cache entries this plan uses, so that `clean` keeps them."""
    name, files = plan.suite.config.name, [str(file) for file in plan.suite.source.files]
    usage = _Usage(
        files or [str(plan.results / name)],
        sorted(str(progress.attempt.folder) for progress in plan.progress.values()),
        sorted([*plan.artifacts.folders, *map(str, plan.descriptions)]),
    )
    prefixed = [] if plan.results == RESULTS else [str(plan.results)]
    path = USAGE / f"{key_of([name, files, where, *prefixed])}.json"
    if try_record(path, _Usage) != usage:
        write_record(path, usage)


def paths_in_use() -> Iterator[Path]:
    """Every cache entry that a suite which still exists used when it last ran."""
    for path in USAGE.glob("*.json"):
        usage = try_record(path, _Usage)
        if usage and all(Path(owner).exists() for owner in usage.owners):
            yield path
            yield from map(Path, usage.others)
            for attempt in map(Path, usage.attempts):
                yield attempt
                if found := try_record(Attempt(attempt).instructions, Instructions):
                    yield from (Path(f) for by_seed in found.corpora for f in by_seed.values())
                    yield from sorted(attempt.parents[1].glob(found.experiment.key_of_its_seeds))
