"""Compares outputs that two arms have left on disk."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from rlbench.measure.runner import runner_of
from rlbench.model.codes import Obstacle, Outputs
from rlbench.model.folders import Attempt
from rlbench.model.observations import Difference, Process
from rlbench.model.records import WarmupResult
from rlbench.model.specs import Experiment
from rlbench.store.records import DamagedRecordError
from rlbench.worker.files import file_digest


def _compare(experiment: Experiment, old: Path, new: Path, again: Path | None = None) -> Difference:
    return runner_of(experiment.arms[0]).compare(old, new, experiment.criteria.tolerance, again)


def between_references(
    attempt: Attempt, experiment: Experiment, pair: dict[int, WarmupResult]
) -> Iterator[Difference]:
    """One for each seed. `pair` is by arm, the baseline first."""
    for seeds in zip(*map(experiment.seeds, pair), strict=True):
        sides = [
            (attempt.reference(index, seed), warm.references[seed])
            for (index, warm), seed in zip(pair.items(), seeds, strict=True)
        ]
        digests = [kept.digest for _, kept in sides]
        digests_decide = runner_of(experiment.arms[0]).digest_covers_all
        if digests_decide and any(not (kept.digest or kept.uncovered) for _, kept in sides):
            yield Difference(Outputs.UNVERIFIED, note=Obstacle.NO_OUTPUTS)
        elif digests_decide and digests[0] and digests[0] == digests[1]:
            yield Difference(Outputs.IDENTICAL)
        else:
            for path, kept in sides:
                if file_digest(path) != kept.sha256:
                    raise DamagedRecordError(f"{path} is damaged; run again to rebuild it")
            again = attempt.second_reference(seeds[0])
            found = _compare(
                experiment, sides[0][0], sides[1][0], again if again.exists() else None
            )
            yield found if found.outputs == Outputs.IDENTICAL else replace(found, seed=seeds[1])


def between_samples(
    attempt: Attempt, experiment: Experiment, arm: int, baseline: Process, candidate: Process
) -> Iterator[Difference]:
    """Compare two arms seed by seed, since under `timing.fresh_inputs` no run repeats another."""
    for number, (old, new) in enumerate(zip(baseline.samples, candidate.samples, strict=True)):
        if old.digest != new.digest:
            paths = (attempt.sample_outputs(index, number) for index in (0, arm))
            yield replace(_compare(experiment, *paths), seed=new.run_seed)
