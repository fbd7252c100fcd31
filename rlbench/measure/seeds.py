"""A comparison under `outputs: learning`, put together from seeds that are kept one by one.

The seeds are read in their own order, and the stopping rule looks after each. So the verdict is
the same whichever finished first, and however many more were measured beside them.
"""

import logging
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from rlbench.model.codes import StopReason
from rlbench.model.estimates import Stopping
from rlbench.model.folders import Attempt
from rlbench.model.labels import roughly
from rlbench.model.observations import Facts
from rlbench.model.records import Instructions, Measurement, TimedArm, Warmup
from rlbench.model.specs import LearningRule
from rlbench.stats import learning, metrics
from rlbench.stats.paired import Work
from rlbench.stats.stopping import Budget, Pair, sample_until_settled
from rlbench.store.records import read_record, try_record
from rlbench.worker.tracking.facts import CHANGED_IN_USE
from rlbench.workspace.writes import would_meet

_LEAST_WAVE = 4
_log = logging.getLogger(__name__)


class _Missing(Exception):
    """The stopping rule wants a seed that has not been measured."""


def _work(arm: TimedArm) -> list[Work]:
    return [process.compared_work for process in arm.processes]


class LearningSeeds:
    """The seeds that have been trained for an experiment, as the stopping rule reads them."""

    def __init__(self, instructions: Instructions) -> None:
        self._experiment = experiment = instructions.experiment
        self._label, self._rule = instructions.label, experiment.criteria.learning or LearningRule()
        self.kept, self._arms = Attempt(Path(str(instructions.seeds))), range(len(experiment.arms))
        warmups = [read_record(self.kept.warmup(arm), Warmup) for arm in self._arms]
        self._warmup_seconds = sum(each.finished - each.started for each in warmups)
        self._would_meet = would_meet([each.found.workspace for each in warmups if each.found])
        self._read: list[Measurement] = []

    @property
    def _seconds(self) -> float:
        """Return the time of all seeds that were read, as if one machine had run them."""
        return self._warmup_seconds + sum(seed.finished - seed.started for seed in self._read)

    @property
    def _seconds_per_seed(self) -> float:
        spans = [seed.finished - seed.started for seed in self._read]
        return fmean(spans or [self._warmup_seconds])

    @property
    def _seeds_left(self) -> int:
        """Return the most seeds that can still be needed."""
        left = self._rule.max_seeds - len(self._read)
        if self._rule.max_seconds is None:
            return left
        fitting = (self._rule.max_seconds - self._seconds) / self._seconds_per_seed
        return min(left, max(int(fitting) + 1, 1))

    def _arm(self, index: int) -> TimedArm:
        seeds = [seed.arms[index] for seed in self._read]
        if failed := next((each for each in seeds if each.fault), None):
            return failed
        facts: Facts = {}
        for key, value in (item for each in seeds for item in (each.facts or {}).items()):
            facts[key] = value if facts.get(key, value) == value else CHANGED_IN_USE
        used = [seed for each in seeds for seed in each.seeds_used or []]
        processes = [process for each in seeds for process in each.processes]
        return replace(
            seeds[0], facts=facts, processes=processes, seeds_used=[min(used), max(used)]
        )

    def _pairs(self) -> list[tuple[TimedArm, TimedArm]]:
        baseline, *others = map(self._arm, self._arms)
        return [(baseline, each) for each in others if not (baseline.fault or each.fault)]

    def _is_open(self) -> bool:
        return any(
            learning.is_open(old.processes, new.processes, self._rule, len(self._arms) - 1)
            for old, new in self._pairs()
        )

    def _are_gates_decided(self, alpha: float) -> bool:
        limits = self._experiment.criteria.at_most or {}
        pairs = ((old.processes, new.processes) for old, new in self._pairs())
        return all(metrics.are_decided(limits, pair, alpha) for pair in pairs)

    def _stop(self, measure: Callable[[int], object]) -> Stopping:
        def add(number: int) -> list[Pair] | None:
            if not try_record(self.kept.seed(number), Measurement):
                measure(number)
            self._read.append(read_record(self.kept.seed(number), Measurement))
            return [(_work(old), _work(new)) for old, new in self._pairs()] or None

        def needs_more() -> bool:
            return self._is_open() and self._seconds < (self._rule.max_seconds or float("inf"))

        self._read, timing, most = [], self._experiment.timing, self._rule.max_seeds
        seconds = timing.max_seconds - self._warmup_seconds
        budget = Budget(min(timing.processes, most), most, seconds, len(self._arms) - 1)
        criteria = self._experiment.criteria
        found = sample_until_settled(
            add, budget, criteria, lambda: self._seconds, needs_more, self._are_gates_decided
        )
        is_cut = found.processes < most and self._is_open()
        return replace(found, reason=StopReason.MAX_SECONDS) if is_cut else found

    def _say(self, doing: str, at_once: int = 1) -> None:
        seconds = -(-self._seeds_left // at_once) * self._seconds_per_seed
        most = len(self._read) + self._seeds_left
        _log.info("%s: %s of at most %d, about %s left", self._label, doing, most, roughly(seconds))

    def next_wave(self) -> list[int]:
        """The seeds to measure side by side. All but the first may turn out to be needless."""

        def stop(number: int) -> None:
            raise _Missing

        try:
            self._stop(stop)
        except _Missing:
            done = len(self._read)
            size = max(learning.first_look_of(self._rule) - done, _LEAST_WAVE, done // 3)
            size = 1 if self._would_meet else size  # nodes may share the folder
            wanted = range(done, done + min(size, self._seeds_left))
            self._say(f"sending seeds {done + 1} to {wanted[-1] + 1}", len(wanted))
            return [n for n in wanted if not try_record(self.kept.seed(n), Measurement)]
        return []

    def gathered(self, attempt: Attempt, measure: Callable[[int], object]) -> Measurement:
        """Join the seeds as if `attempt` had timed them. `measure` makes the missing ones."""

        def say_and_measure(number: int) -> None:
            self._say(f"seed {number + 1}")
            measure(number)

        stopping, arms = self._stop(say_and_measure), list(map(self._arm, self._arms))
        for index, arm in enumerate(arms):
            shutil.copyfile(self.kept.warmup(index), attempt.warmup(index))
            for number in (n for n, each in enumerate(arm.processes) if each.episodes_file):
                shutil.copyfile(self.kept.episodes(index, number), attempt.episodes(index, number))
        return replace(
            self._read[0],
            started=min(seed.started for seed in self._read),
            finished=max(seed.finished for seed in self._read),
            stopping=stopping,
            arms=arms,
            timing=self._experiment.timing,
        )
