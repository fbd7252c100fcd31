"""Finds out whether a workload is quick only because every run replays the same inputs."""

from rlbench.measure.arm import Arm
from rlbench.measure.calibration import LONG_RUN_SECONDS
from rlbench.measure.process import Worker
from rlbench.model.codes import NewSeeds
from rlbench.model.observations import Sample
from rlbench.worker import messages as m

_MUCH_SLOWER = 1.5
_JITTER_SECONDS = 2e-5
_TRIALS = 3


def _is_much_slower(first: Sample, later: Sample) -> bool:
    return first.seconds_per_run > _MUCH_SLOWER * later.seconds_per_run + _JITTER_SECONDS


def try_new_seeds(
    arm: Arm, worker: Worker, cold: m.KeptOutputs, last: Sample | None
) -> NewSeeds | None:
    """Each is run twice, since seeds differ in their work too. None if that says nothing."""
    if not (cold.uses_the_seed and arm.has_seeds_for(_TRIALS)):
        return None
    # Long runs are costly, and one that remembers shows it in its first.
    if last and last.seconds_per_run >= LONG_RUN_SECONDS and not _is_much_slower(cold.sample, last):
        return None
    for _ in range(_TRIALS):
        request = arm.with_fresh_seeds(m.TakeSample(m.Runs(), check=True))
        new, replayed = (worker.ask(request, arm.timeout).sample for _ in range(2))
        if not _is_much_slower(new, replayed):
            return NewSeeds.AS_QUICK if new.digest != cold.sample.digest else None
    return NewSeeds.SLOWER


def caches_to_empty(arm: Arm, worker: Worker, cold: m.KeptOutputs) -> tuple[str, ...]:
    """Where no new seed can change its inputs, those that save much of a replayed run's time."""
    if not cold.filled_caches:
        return ()
    requests = [m.TakeSample(m.Runs(forgets=names)) for names in (cold.filled_caches, ())]
    for _ in range(_TRIALS):
        if not _is_much_slower(*(worker.ask(each, arm.timeout).sample for each in requests)):
            return ()
    return cold.filled_caches
