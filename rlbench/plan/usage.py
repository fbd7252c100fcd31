"""Which cache entries each suite used when it last ran, for each machine or cluster."""

from collections.abc import Iterator
from pathlib import Path

from rlbench.locations import RESULTS, USAGE
from rlbench.plan.planner import Plan
from rlbench.records import key_of, try_record, write_record
from rlbench.specs import Attempt


def note_usage(plan: Plan, where: str) -> None:
    name, files = plan.suite.config.name, [str(file) for file in plan.suite.source.files]
    usage = {
        "owners": files or [str(RESULTS / name)],
        "attempts": sorted(str(progress.attempt.folder) for progress in plan.progress.values()),
        "others": sorted([*plan.preparations.folders, *map(str, plan.descriptions)]),
    }
    path = USAGE / f"{key_of([name, files, where])}.json"
    if try_record(path) != usage:
        write_record(path, usage)


def paths_in_use() -> Iterator[Path]:
    """A suite whose config is gone uses nothing."""
    for path in USAGE.glob("*.json"):
        usage = try_record(path)
        if usage and all(Path(owner).exists() for owner in usage["owners"]):
            yield path
            yield from map(Path, usage["others"])
            for attempt in map(Path, usage["attempts"]):
                yield attempt
                order = try_record(Attempt(attempt).order) or {"corpora": []}
                yield from (Path(f) for by_seed in order["corpora"] for f in by_seed.values())
