"""Under `timing.fresh_inputs` no run repeats another, so arms are compared seed by seed."""

from collections.abc import Iterator
from dataclasses import replace

from rlbench.model.folders import Attempt
from rlbench.model.observations import Difference, Process
from rlbench.model.specs import Tolerance


def differences(
    attempt: Attempt, arm: int, baseline: Process, candidate: Process, tolerance: Tolerance | None
) -> Iterator[Difference]:
    """Between the samples of two processes whose outputs are still on disk."""
    for number, (old, new) in enumerate(zip(baseline.samples, candidate.samples, strict=True)):
        if old.digest != new.digest:
            from rlbench.worker import reference  # NumPy only when there is something to explain

            kept = (reference.load(attempt.sample_outputs(index, number)) for index in (0, arm))
            yield replace(reference.compare(next(kept), next(kept), tolerance), seed=new.run_seed)
