"""Runs a much faster candidate on past the cut, to see whether it stays so fast.

The cut is chosen for the baseline, so such a candidate is seen for only a moment. A cost that grows
with its history, as a copy of its buffer does, may not show in that.
"""

from rlbench.measure.arm_workers import RunningArm
from rlbench.model.cut import Cut
from rlbench.stats.intervals import ALPHA
from rlbench.stats.paired import speedup
from rlbench.worker import messages as m

_MUCH = 1.3  # for a gain and for a lengthening. One run's drift is less.
# Seconds of training, and the lengthening below which the candidate has settled by then.
_LOOKS = (8.0, 1.08), (25.0, _MUCH)


def _ask(live: RunningArm, cut: Cut, needs_hooks: bool) -> m.Lengthening:
    with live.arm.start(is_watched=False, needs_hooks=needs_hooks) as worker:
        live.arm.set_up(worker, live.arm.spec.seed)
        return worker.ask(m.LookAhead(cut), live.arm.timeout)


def slows_after_the_cut(baseline: RunningArm, candidate: RunningArm, needs_hooks: bool) -> bool:
    """Raises a Failure if an arm fails after the cut."""
    script = candidate.warm.script
    if not (script and script.max_steps) or script.is_compiled:  # whose shapes cannot grow
        return False
    if speedup(baseline.work, candidate.work, ALPHA).value < _MUCH:
        return False
    for seconds, settled in _LOOKS:
        further = Cut(search_seconds=candidate.arm.timeout / 2, least_seconds=seconds)
        ours = _ask(candidate, further, needs_hooks)
        if ours.factor < settled:
            return False
    return ours.factor >= _MUCH * _ask(baseline, Cut(ours.steps), needs_hooks).factor
