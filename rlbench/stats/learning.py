"""Whether a candidate still learns as the baseline does, from their returns over the same seeds.

Returns are often bimodal, so it takes interquartile means, and resamples the seeds.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import median
from typing import TYPE_CHECKING, Any

from rlbench.model.codes import Outputs
from rlbench.model.estimates import Estimate, Learning
from rlbench.model.manifest import ANALYSIS_VERSION
from rlbench.model.observations import Process, Sample
from rlbench.model.specs import LearningRule
from rlbench.stats.intervals import t_quantile
from rlbench.stats.stopping import look_alpha

if TYPE_CHECKING:
    from numpy.typing import NDArray

LEAST_SEEDS = 5  # with fewer, all can fall on one side by chance
# By the version of the analysis. A collapse in one seed of five hides in 12 seeds 7% of the time.
_FIRST_LOOK = {1: 10, 2: 12}
_COLLAPSE = 0.5  # of the baseline's gain, lost in one seed
_LONGEST_EPISODE = 0.2  # of the training. A longer one's return is that of an earlier policy.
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


def first_look_of(rule: LearningRule, version: int = ANALYSIS_VERSION) -> int:
    """The number of seeds before which nothing is decided."""
    return max(min(_FIRST_LOOK[version], rule.max_seeds), LEAST_SEEDS)


def judge(
    baseline: Sequence[Process],
    candidate: Sequence[Process],
    rule: LearningRule,
    candidates: int = 1,
    version: int = ANALYSIS_VERSION,
) -> Learning | None:
    """The worse of what training and evaluation show. None unless every run has a return."""
    first_look, found = first_look_of(rule, version), []
    for returns_of in (_training_returns, _evaluation_returns):
        old, new = (_by_seed(arm, returns_of) for arm in (baseline, candidate))
        if old and new:
            each = _of_returns(old, new, rule, candidates, first_look)
            each = _with_collapses(each, old, new, candidate) if version > 1 else each
            found.append(replace(each, of_evaluation=returns_of is _evaluation_returns or None))
        elif returns_of is _training_returns and _has_training_episodes(baseline):
            return None
    if found and not found[0].of_evaluation and _lags(baseline, candidate):
        found = found[1:] or [replace(found[0], outputs=Outputs.UNVERIFIED, is_lagging=True)]
    return max(found, key=lambda each: each.outputs.severity, default=None)


def _training_returns(run: Sample) -> tuple[float | None, float | None]:
    return run.first_return, run.final_return


def _evaluation_returns(run: Sample) -> tuple[float | None, float | None]:
    found = run.training
    return (found.first_eval_return, found.eval_return) if found else (None, None)


def _has_training_episodes(processes: Sequence[Process]) -> bool:
    return any(each.samples[0].final_return is not None for each in processes)


def _by_seed(
    processes: Sequence[Process], returns_of: Callable[[Sample], tuple[float | None, float | None]]
) -> list[Returns] | None:
    """Return None unless every run has returns. A lone score counts whole as its gain."""
    runs = [returns_of(each.samples[0]) for each in processes]
    known = [
        (final - abs(final) if first is None else first, final)
        for first, final in runs
        if final is not None
    ]
    is_whole = len(known) == len(runs) and all(math.isfinite(sum(run)) for run in known)
    return known if is_whole else None


def _lags(*arms: Sequence[Process]) -> bool:
    """Whether returns trail the policy by much, and by more in one arm since it has more envs."""
    runs = [[found for each in arm if (found := each.samples[0].training)] for arm in arms]
    if not all(runs) or len({arm[0].envs for arm in runs}) == 1:
        return False
    return any(median(run.episode_span or 0 for run in arm) > _LONGEST_EPISODE for arm in runs)


def _with_collapses(
    found: Learning, old: Sequence[Returns], new: Sequence[Returns], runs: Sequence[Process]
) -> Learning:
    """An interquartile mean leaves out the worst seeds, so those are counted."""
    floor = found.baseline - _COLLAPSE * found.gain.value
    theirs = sum(final < floor for _, final in old)
    ours = [run.seed for run, (_, final) in zip(runs, new, strict=True) if final < floor]
    if found.outputs == Outputs.DIFFER or not found.has_learned or len(ours) <= theirs:
        return found
    return replace(found, outputs=Outputs.UNVERIFIED, collapsed=ours, baseline_collapses=theirs)


def _of_returns(
    old: Sequence[Returns],
    new: Sequence[Returns],
    rule: LearningRule,
    candidates: int,
    first_look: int,
) -> Learning:
    """Both arms' final returns, the baseline's gain, and the difference with its interval."""
    import numpy as np

    (first, baseline), (_, candidate) = np.transpose(old), np.transpose(new)
    values = np.array([baseline, candidate, baseline - first])
    theirs, ours, gain = map(float, interquartile_mean(values))
    seeds, margin = len(old), rule.margin * gain
    if seeds < first_look:
        estimates = Estimate(gain), Estimate(ours - theirs)
        return Learning(Outputs.UNVERIFIED, seeds, theirs, ours, margin, *estimates)

    # Seeds are drawn in pairs: a small change leaves a seed's luck much as it was.
    old_means, new_means, gains = interquartile_mean(values[:, resamples(seeds)])
    tail = _tail(look_alpha(first_look, rule.max_seeds, candidates), seeds)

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


def is_open(
    baseline: Sequence[Process], candidate: Sequence[Process], rule: LearningRule, candidates: int
) -> bool:
    """Whether more seeds might decide it."""
    found = judge(baseline, candidate, rule, candidates)
    if found is None or found.is_lagging:
        return False
    surely_no_gain = found.gain.high is not None and found.gain.high <= 0
    return found.outputs == Outputs.UNVERIFIED and not surely_no_gain
