"""Picks a job's attempt: the newest that still holds, or the next number."""

from dataclasses import dataclass
from pathlib import Path

from rlbench.measure.environment import conditions
from rlbench.plan.validity import FactChecker
from rlbench.records import Record, next_folder, numbered_folders, try_record
from rlbench.specs import Attempt, Job, Subject
from rlbench.worker.facts import file_digest


@dataclass(frozen=True)
class Progress:
    attempt: Attempt
    warmed: frozenset[int] = frozenset()
    measured: float | None = None  # when, in Unix seconds
    checked: bool = False


def choose_attempt(
    job: Job, cache: Path, seed_limit: int, checker: FactChecker, fresh: bool
) -> Progress:
    parent = cache / job.key
    for age, folder in enumerate([] if fresh else numbered_folders(parent)):
        found = _inspect(Attempt(folder), job, seed_limit, checker)
        if found == "retry":
            break
        # Attempts are append-only: only the newest may be unfinished and go on.
        if isinstance(found, Progress) and (found.checked or age == 0):
            return found
    return Progress(Attempt(next_folder(parent)))


def _inspect(attempt: Attempt, job: Job, seed_limit: int, checker: FactChecker) -> Progress | str:
    """Its progress; "stale"; or "retry" if it failed on the code that is here now."""
    paths = [*map(attempt.warmup, range(len(job.arms))), attempt.measure, attempt.integrity]
    records = [try_record(path) for path in paths]
    if any(record is None and path.exists() for path, record in zip(paths, records, strict=True)):
        return "stale"
    *warmups, measured, checked = records
    if (measured and None in warmups) or (checked and not measured):
        return "stale"
    if any(record and record["conditions"] != conditions(job) for record in (*warmups, measured)):
        return "stale"

    # A measure record repeats the facts of its warm-ups.
    arms: list[Record | None] = measured["arms"] if measured else warmups
    stages = list(zip(job.arms, arms, strict=True))
    stages += zip(job.arms, checked["parity"], strict=True) if checked else []
    origins = [origin for warmup in warmups if warmup for origin in warmup["corpus_origins"]]
    for subject, arm in [*stages, *((Subject(**o["context"]), o) for o in origins)]:
        if arm and (arm["facts"] is None or not checker.hold(subject, arm["facts"])):
            return "stale"
        if arm and max(arm.get("seeds_used", [0])) >= seed_limit:
            return "stale"
    if any(arm and arm["status"] in ("failed", "timeout") for _, arm in stages):
        return "retry"
    if not checked and not _arrays_are_whole(attempt, warmups):
        return "stale"
    warmed = frozenset(index for index, warmup in enumerate(warmups) if warmup)
    return Progress(
        attempt, warmed, measured["finished"] if measured else None, checked is not None
    )


def _arrays_are_whole(attempt: Attempt, warmups: list[Record | None]) -> bool:
    expected = {}
    for index, warmup in enumerate(warmups):
        if warmup and warmup["status"] == "ok":
            expected[attempt.trace(index)] = warmup["trace"]
            for seed, entry in warmup["references"].items():
                expected[attempt.reference(index, seed)] = entry["sha256"]
    return all(file_digest(path) == sha256 for path, sha256 in expected.items())
