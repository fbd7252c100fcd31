"""Whether a candidate still learns as the baseline does, from their returns over the same seeds.

Returns are often bimodal, so it takes interquartile means, and resamples the seeds.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from rlbench.model.codes import Outputs
from rlbench.model.estimates import Estimate, Learning
from rlbench.model.observations import Process
from rlbench.model.specs import LearningRule
from rlbench.stats.intervals import t_quantile
from rlbench.stats.stopping import look_alpha

if TYPE_CHECKING:
    from numpy.typing import NDArray

LEAST_SEEDS = 5  # with fewer, all can fall on one side by chance
_FIRST_LOOK = 10  # before it, a candidate that fails in one seed of three may show no failure
_RESAMPLES = 4000

Returns = tuple[float, float]  # of one run: at its start, and at its end


def interquartile_mean(values: Any) -> Any:
    """Along the last axis. A value that straddles a quartile counts in part."""
    import numpy as np

    count = np.shape(values)[-1]
    weights = np.diff(np.clip(np.arange(count + 1) / count, 0.25, 0.75)) * 2
    return np.sort(values)[..., weights > 0] @ weights[weights > 0]


def resamples(count: int, draws: int = _RESAMPLES) -> "NDArray[Any]":
    """Indices for a bootstrap over `count` seeds. They are seeded, so verdicts repeat."""
    import numpy as np

    # The legacy generator never changes its stream, so a published interval can be checked.
    return np.random.RandomState(0).randint(count, size=(draws, count))


def _first_look(rule: LearningRule) -> int:
    return max(min(_FIRST_LOOK, rule.max_seeds), LEAST_SEEDS)


def judge(
    old: Sequence[Returns], new: Sequence[Returns], rule: LearningRule, candidates: int = 1
) -> Learning:
    """Both arms' final returns, the baseline's gain, and the difference with its interval."""
    import numpy as np

    (first, baseline), (_, candidate) = np.transpose(old), np.transpose(new)
    values = np.array([baseline, candidate, baseline - first])
    theirs, ours, gain = map(float, interquartile_mean(values))
    seeds, margin = len(old), rule.margin * gain
    if seeds < _first_look(rule):
        estimates = Estimate(gain), Estimate(ours - theirs)
        return Learning(Outputs.UNVERIFIED, seeds, theirs, ours, margin, *estimates)

    # Seeds are drawn in pairs: a small change leaves a seed's luck much as it was.
    old_means, new_means, gains = interquartile_mean(values[:, resamples(seeds)])
    tail = _tail(look_alpha(_first_look(rule), rule.max_seeds, candidates), seeds)

    def estimate(value: float, resampled: Any) -> Estimate:
        return Estimate(value, *map(float, np.quantile(resampled, [tail, 1 - tail])))

    difference, learned = estimate(ours - theirs, new_means - old_means), estimate(gain, gains)
    # The margin is an estimate too, so it is resampled with the rest.
    is_ruled_out = np.quantile(new_means - old_means + rule.margin * gains, tail) > 0
    outputs = Outputs.UNVERIFIED
    if learned.bounds[0] > 0 and is_ruled_out:
        outputs = Outputs.LEARNS_ALIKE
    elif learned.bounds[0] > 0 and difference.bounds[1] < 0 and difference.value < -margin:
        outputs = Outputs.DIFFER
    return Learning(outputs, seeds, theirs, ours, margin, learned, difference)


def _tail(alpha: float, seeds: int) -> float:
    """Resampling makes too narrow an interval of few seeds; Student's quantile widens it."""
    return 0.5 * math.erfc(t_quantile(alpha, 2 * seeds - 2) / math.sqrt(2))


def returns_of(processes: Sequence[Process]) -> list[Returns] | None:
    """By seed. None unless every run has them."""
    runs = [(each.samples[0].first_return, each.samples[0].final_return) for each in processes]
    known = [(first, final) for first, final in runs if first is not None and final is not None]
    is_whole = len(known) == len(runs) and all(math.isfinite(sum(run)) for run in known)
    return known if is_whole else None


def is_open(
    baseline: Sequence[Process], candidate: Sequence[Process], rule: LearningRule, candidates: int
) -> bool:
    """Whether more seeds might decide it."""
    old, new = returns_of(baseline), returns_of(candidate)
    if not (old and new):
        return False
    found = judge(old, new, rule, candidates)
    surely_no_gain = found.gain.high is not None and found.gain.high <= 0
    return found.outputs == Outputs.UNVERIFIED and not surely_no_gain
