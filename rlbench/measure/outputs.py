"""Compares the outputs of an experiment's arms, once, before any of them is timed."""

import shutil
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from rlbench.measure.arm_workers import RunningArm
from rlbench.measure.runner import runner_of
from rlbench.model.codes import Obstacle, Outputs
from rlbench.model.folders import Attempt
from rlbench.model.observations import Difference
from rlbench.model.specs import Experiment
from rlbench.store.records import DamagedRecordError
from rlbench.worker.files import file_digest


def worst_of(differences: Iterable[Difference]) -> Difference:
    """Return the first of the worst kind, or of several that are close the furthest."""
    found = list(differences)
    worst = max(found, key=lambda each: each.outputs.severity)
    return max(found, key=lambda each: each.severity) if worst.outputs == Outputs.CLOSE else worst


class OutputsJudge:
    """It goes by the outputs that the warm-ups kept. A runner's own judge may make further runs."""

    def __init__(
        self,
        attempt: Attempt,
        experiment: Experiment,
        arms: Mapping[int, RunningArm],
        needs_hooks: bool,
    ) -> None:
        self._attempt, self._experiment, self._criteria = attempt, experiment, experiment.criteria
        self._arms, self._needs_hooks = dict(arms), needs_hooks
        self._compare = runner_of(experiment.arms[0]).compare
        self._found: dict[int, Difference] = {}  # by candidate

    def of_references(self, candidate: int) -> Difference:
        """Compare a candidate with the baseline, seed by seed. Raises a Failure if a run fails."""
        if candidate not in self._found:
            self._found[candidate] = worst_of(self._by_seed(candidate))
        return self._found[candidate]

    def _by_seed(self, candidate: int) -> Iterator[Difference]:
        for seeds in zip(*map(self._experiment.seeds, (0, candidate)), strict=True):
            found = self._of_one_seed((self._arms[0], self._arms[candidate]), (seeds[0], seeds[1]))
            yield found if found.outputs == Outputs.IDENTICAL else replace(found, seed=seeds[1])
            if found.outputs == Outputs.DIFFER:
                return

    def _of_one_seed(
        self, pair: tuple[RunningArm, RunningArm], seeds: tuple[int, int]
    ) -> Difference:
        old, new = (each.warm.references[seed] for each, seed in zip(pair, seeds, strict=True))
        if any(not (each.digest or each.uncovered) for each in (old, new)):
            return Difference(Outputs.UNVERIFIED, note=Obstacle.NO_OUTPUTS)
        if old.digest and old.digest == new.digest:
            return Difference(Outputs.IDENTICAL)
        paths = (self._reference(each, seed) for each, seed in zip(pair, seeds, strict=True))
        return self._compare(*paths, self._criteria.tolerance)  # type: ignore[call-arg, arg-type]

    def _reference(self, live: RunningArm, seed: int) -> Path:
        path = self._attempt.reference(live.arm.index, seed)
        if file_digest(path) != live.warm.references[seed].sha256:
            raise DamagedRecordError(f"{path} is damaged; run again to rebuild it")
        return path

    def of_timed_runs(self, live: RunningArm) -> Difference | None:
        """Return how an arm's timed runs so far differ from its own warm-up."""
        return live.difference

    def compares_fresh_samples(self, candidate: int) -> bool:
        """Whether samples with fresh seeds can be held against the baseline's."""
        return True

    def of_fresh_samples(self, baseline: RunningArm, live: RunningArm) -> Iterator[Difference]:
        """Compare the last processes seed by seed, as under `fresh_inputs` no run repeats one."""
        index, samples = live.arm.index, (each.processes[-1].samples for each in (baseline, live))
        for number, (old, new) in enumerate(zip(*samples, strict=True)):
            if old.digest != new.digest and self.compares_fresh_samples(index):
                theirs, ours = (self._attempt.sample_outputs(each, number) for each in (0, index))
                found = self._compare(theirs, ours, self._criteria.tolerance)
                yield replace(found, seed=new.run_seed)

    def close(self) -> None:
        """Remove the outputs of its own runs."""
        shutil.rmtree(self._attempt.checks, ignore_errors=True)
