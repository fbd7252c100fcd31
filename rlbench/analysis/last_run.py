"""What has changed since a suite last ran."""

import math

from rlbench.analysis.differences import CasePair, Digests
from rlbench.model.estimates import Estimate
from rlbench.model.manifest import Manifest, Moved, SinceLastRun
from rlbench.model.observations import Load
from rlbench.model.results import MeasuredCase, Results

# Two runs are not timed in turns, and a shared machine's speed drifts by tens of percents.
_CLEARLY = 1.3  # from one interval to the other
_SHARED_CACHES = 1.5  # what a busy neighbour costs, besides the time that it takes


def has_the_same_samples(old: Manifest, new: Manifest) -> bool:
    """Whether the new report is only the old one, rendered again."""
    spans = ({tuple(notes.measure_span) for notes in each.cases} for each in (old, new))
    return next(spans) == next(spans)


def since_last_run(old: Results, new: Results) -> SinceLastRun | None:
    """Return what has changed, or None if no outputs have and no rate has clearly moved."""
    before = {case.id: case for case in old.cases if isinstance(case, MeasuredCase)}
    is_same_harness = old.manifest.pipeline["rlbench"] == new.manifest.pipeline["rlbench"]
    moved = []
    for now in new.cases:
        then = before.get(now.id)
        if then and isinstance(now, MeasuredCase) and _task(then) == _task(now):
            has_other_outputs = CasePair("", then, now).digests == Digests.DIFFER
            speed = _clear_move(then, now) if is_same_harness else None
            if has_other_outputs or speed:
                moved.append(Moved(now.id, has_other_outputs, speed))
    moved.sort(key=lambda each: not each.has_other_outputs)
    measured = max(notes.measure_span[1] for notes in old.manifest.cases)
    return SinceLastRun(measured, old.manifest.git, moved) if moved else None


def _task(case: MeasuredCase) -> tuple[object, ...]:
    notes = case.notes
    seeds = case.processes[0].seed, notes.timing.seeds
    return notes.workload, notes.params, notes.device, notes.machine, seeds


def _clear_move(then: MeasuredCase, now: MeasuredCase) -> Estimate | None:
    """The same work at another rate is the machine's doing, however large the gap."""
    old, new = then.notes, now.notes
    is_other_work = (old.depended_on, old.settings) != (new.depended_on, new.settings)
    is_timed_alike = then.unit == now.unit and old.timing.fresh_inputs == new.timing.fresh_inputs
    is_timed_alike &= old.cut_at == new.cut_at
    if not (is_other_work and is_timed_alike and old.depended_on):
        return None
    slow, fast = sorted((then, now), key=lambda case: case.rate.value)
    at_best = (slow.rate.high or math.inf) * _most_slowed(slow.notes.load)
    return now.rate.over(then.rate) if (fast.rate.low or 0) >= _CLEARLY * at_best else None


def _most_slowed(load: Load | None) -> float:
    """The factor by which other programs may have lowered a rate."""
    if not (load and load.was_disturbed):
        return 1.0
    return _SHARED_CACHES / max(1 - load.on_its_cpus / load.seconds, 0.01)
