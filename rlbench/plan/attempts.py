"""Picks an experiment's attempt: the newest that still holds, or the next number."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rlbench.measure.environment import conditions
from rlbench.measure.unchanged import is_unchanged
from rlbench.model.codes import Fact, StopReason
from rlbench.model.folders import Attempt
from rlbench.model.records import Integrity, Measurement, Profiles, Warmup, WorkerRecord
from rlbench.model.specs import CaseSpec, Experiment
from rlbench.plan.changes import Circumstance, Invalidation, change_of
from rlbench.plan.validity import FactChecker
from rlbench.store.files import next_folder, numbered_folders
from rlbench.store.records import try_record
from rlbench.worker.files import file_digest

_SET_BY_SCHEDULERS = re.compile(r"(SLURMD?|PBS|LS[BF]|SGE)_\w+|HOSTNAME|JOB_ID|NCPUS|NSLOTS")
_KEEP_LOADED = "RLBENCH_KEEP_LOADED"
_ON_EACH_NODE = ("/usr/", "/opt/", "/var/")
_OF_A_PATH = (Fact.FILE, Fact.LARGE_FILE, Fact.EXISTS, Fact.LISTING)


@dataclass(frozen=True)
class AttemptState:
    """The attempt chosen for an experiment, and which of its stages are done."""

    attempt: Attempt
    warmed: frozenset[int] = frozenset()
    measured: float | None = None  # when, in Unix seconds
    checked: bool = False
    changes: tuple[Invalidation, ...] = ()  # since the last attempt
    profiled: bool = False


def choose_attempt(
    experiment: Experiment, cache: Path, seed_limit: int, checker: FactChecker, fresh: bool
) -> AttemptState:
    """The newest attempt that still holds, or else a new one with the reasons for it."""
    parent, since_newest = cache / experiment.key, None
    for age, folder in enumerate([] if fresh else numbered_folders(parent)):
        stored = _StoredAttempt(Attempt(folder), experiment)
        if not stored.is_whole():
            continue
        changes = stored.changes(checker, seed_limit)
        if stored.has_failed() and not changes:
            # It failed on the code that is here now, so no older success stands.
            since_newest = since_newest or [Invalidation(Circumstance.FAILURE)]
            if changes is not None:
                break
        if changes == [] and _is_due_on_a_quiet_machine(stored, folder, checker, seed_limit):
            since_newest = [Invalidation(Circumstance.LOAD)]
            break
        since_newest = since_newest or changes
        # Attempts are append-only: only the newest may be unfinished and go on.
        may_go_on = age == 0 and not experiment.is_judged_by_seeds  # which are kept elsewhere
        if changes == [] and (stored.integrity or (may_go_on and stored.has_its_arrays())):
            return stored.progress()
    return AttemptState(Attempt(next_folder(parent)), changes=tuple(since_newest or ()))


@dataclass(frozen=True)
class KeptSeeds:
    """The folder of an experiment's seeds, and what it holds."""

    attempt: Attempt
    warmed: frozenset[int] = frozenset()
    done: frozenset[int] = frozenset()
    spoilt: frozenset[int] = frozenset()  # they failed or are damaged, and are tried again


def choose_seeds(
    experiment: Experiment, cache: Path, seed_limit: int, checker: FactChecker, fresh: bool
) -> KeptSeeds:
    """The newest folder whose warm-ups still hold, or else a new one."""
    parent = cache / experiment.key_of_its_seeds
    for age, folder in enumerate([] if fresh else numbered_folders(parent)):
        stored = _StoredAttempt(Attempt(folder), experiment)
        is_begun = age == 0 or len(stored.warmups) == len(experiment.arms)
        is_sound = is_begun and stored.is_whole() and not stored.has_failed()
        if is_sound and stored.changes(checker, seed_limit) == [] and stored.has_its_arrays():
            return stored.seeds()
    return KeptSeeds(Attempt(next_folder(parent)))


def _is_due_on_a_quiet_machine(
    stored: "_StoredAttempt", folder: Path, checker: FactChecker, seed_limit: int
) -> bool:
    """Whether to repeat a disturbed timing. Once is the limit, as some machines are never quiet."""
    experiment = stored.experiment
    if experiment.criteria.learning or not stored.was_disturbed() or os.environ.get(_KEEP_LOADED):
        return False
    others = (
        _StoredAttempt(Attempt(each), experiment)
        for each in numbered_folders(folder.parent)
        if each != folder
    )
    if any(each.was_disturbed() and each.changes(checker, seed_limit) == [] for each in others):
        return False
    return bool(experiment.site) or checker.is_on_a_quiet_machine


class _StoredAttempt:
    def __init__(self, attempt: Attempt, experiment: Experiment) -> None:
        self._attempt, self.experiment = attempt, experiment
        arms = range(len(experiment.arms))
        found = {index: try_record(attempt.warmup(index), Warmup) for index in arms}
        self.warmups = {index: warmup for index, warmup in found.items() if warmup}
        self.measurement = try_record(attempt.measure, Measurement)
        self.integrity = try_record(attempt.integrity, Integrity)

    def is_whole(self) -> bool:
        """No record is damaged, and none is there without those that come before it."""
        attempt = self._attempt
        unwarmed = [i for i in range(len(self.experiment.arms)) if i not in self.warmups]
        if unwarmed and (self.measurement or any(attempt.warmup(i).exists() for i in unwarmed)):
            return False
        if self.measurement is None:
            return not (attempt.measure.exists() or attempt.integrity.exists())
        has_episodes = self._has_episodes_of(self.measurement, 0)
        return has_episodes and (self.integrity is not None or not attempt.integrity.exists())

    def _has_episodes_of(self, measurement: Measurement, first_process: int) -> bool:
        return all(
            file_digest(self._attempt.episodes(index, number)) == process.episodes_file
            for index, arm in enumerate(measurement.arms)
            for number, process in enumerate(arm.processes, first_process)
            if process.episodes_file
        )

    def seeds(self) -> KeptSeeds:
        def holds(number: int) -> bool:
            seed = try_record(self._attempt.seed(number), Measurement)
            if not seed or seed.conditions != now or any(arm.fault for arm in seed.arms):
                return False
            return self._has_episodes_of(seed, number)

        now, files = conditions(self.experiment), self._attempt.folder.glob("seed-[0-9]*.json")
        there = frozenset(int(path.stem.rpartition("-")[2]) for path in files)
        done = frozenset(filter(holds, there))
        return KeptSeeds(self._attempt, frozenset(self.warmups), done, there - done)

    def _worker_records(self) -> Iterator[tuple[CaseSpec, WorkerRecord]]:
        arms = self.experiment.arms
        if self.measurement:  # it repeats the facts of its warm-ups
            yield from zip(arms, self.measurement.arms, strict=True)
        else:
            yield from ((arms[index], warmup) for index, warmup in self.warmups.items())
        if self.integrity:
            yield from ((arms[i], check) for i, check in enumerate(self.integrity.parity) if check)

    def changes(self, checker: FactChecker, seed_limit: int) -> list[Invalidation] | None:
        """List what has changed since it was made, or return None if nobody can tell."""
        warmups, now = list(self.warmups.values()), conditions(self.experiment)
        seeds = [seed for each in warmups if each.found for seed in each.found.seeds_used]
        thens = [each.conditions for each in warmups]
        if self.measurement:
            seeds += [seed for arm in self.measurement.arms for seed in arm.seeds_used or []]
            thens.append(self.measurement.conditions)
        differing = {
            name for then in thens for name in vars(now) if vars(then)[name] != vars(now)[name]
        }
        if differing:
            return [Invalidation(Circumstance(name)) for name in sorted(differing)]
        if max(seeds, default=0) >= seed_limit:
            return [Invalidation(Circumstance.SEED_LIMIT)]
        found: set[Invalidation] = set()
        corpora = [(corpus.context, corpus) for each in warmups for corpus in each.corpora]
        for spec, made in [*self._worker_records(), *corpora]:
            keys = checker.changed(spec, made.facts)
            if keys is None:
                return None
            found.update(change_of(key, spec) for key in keys)
        found = {change for change in found if not self._is_a_nodes_own(change)}
        if not found and self._needs_timing_now():
            return [Invalidation(Fact.PROJECT)]
        return sorted(found)

    def _needs_timing_now(self) -> bool:
        """Whether nothing was timed, and a file has changed since that the runs might use later."""
        stopping = self.measurement and self.measurement.stopping
        if not (stopping and stopping.reason == StopReason.UNCHANGED):
            return False
        return not is_unchanged(self.experiment, list(self.warmups.values()))

    def _is_a_nodes_own(self, change: Invalidation) -> bool:
        """A file or a variable of a cluster's job, which its login node cannot see."""
        if not self.experiment.site:
            return False
        if change.kind is Fact.VARIABLE:
            return bool(_SET_BY_SCHEDULERS.fullmatch(change.subject))
        if change.kind not in _OF_A_PATH or not os.path.isabs(change.subject):
            return False
        return change.subject.startswith(_ON_EACH_NODE) or not os.path.exists(change.subject)

    def was_disturbed(self) -> bool:
        arms = self.measurement.arms if self.measurement and self.integrity else []
        return any(arm.load.was_disturbed for arm in arms)

    def has_failed(self) -> bool:
        return any(each.fault and each.fault.status.is_broken for _, each in self._worker_records())

    def has_its_arrays(self) -> bool:
        expected = {}
        for index, warmup in self.warmups.items():
            if warmup.found:
                expected[self._attempt.trace(index)] = warmup.found.trace
                for seed, reference in warmup.found.references.items():
                    expected[self._attempt.reference(index, seed)] = reference.sha256
        return all(file_digest(path) == sha256 for path, sha256 in expected.items())

    def progress(self) -> AttemptState:
        measured = self.measurement.finished if self.measurement else None
        profiles = try_record(self._attempt.profile, Profiles)
        # On a cluster, another try would mean timing it all again.
        is_due_again = profiles and profiles.has_failed and not self.experiment.site
        return AttemptState(
            self._attempt,
            frozenset(self.warmups),
            measured,
            checked=bool(self.integrity),
            profiled=bool(profiles and not is_due_again),
        )
