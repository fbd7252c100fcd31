"""A candidate against the baseline: the speed-up, its interval, the verdict and the gate."""

import math
from collections.abc import Sequence
from statistics import median, stdev

from rlbench.model.codes import Gate, Outputs, Verdict
from rlbench.model.estimates import Speedup
from rlbench.model.specs import Criteria
from rlbench.stats.intervals import geometric_estimate, t_quantile

# One process's samples, by round, as (count, seconds).
Work = Sequence[tuple[float, float]]

_UNEVEN_ALPHA = 0.2  # generous: a false sign costs a little precision, a missed one costs truth


def rate(process: Work) -> float:
    """Totals, not a median: a cost that comes every tenth run is still a cost."""
    return sum(count for count, _ in process) / sum(seconds for _, seconds in process)


def _round_ratios(old: Work, new: Work) -> list[float]:
    return [
        (new_count / new_seconds) / (old_count / old_seconds)
        for (old_count, old_seconds), (new_count, new_seconds) in zip(old, new, strict=True)
        if old_count > 0 and new_count > 0
    ]


def speedup(baseline: Sequence[Work], candidate: Sequence[Work], alpha: float) -> Speedup:
    """Each pair of processes gives one ratio: of its typical round, or of its totals.

    The typical round shrugs off a neighbour's interruptions, but is blind to an arm's own uneven
    costs. So the totals take over at the first sign that the two disagree, and the interval
    always includes their mean and their median: one disturbed process can hide that sign.
    """
    pairs = list(zip(baseline, candidate, strict=True))
    totals = [rate(new) / rate(old) for old, new in pairs]
    rounds = [_round_ratios(*pair) or [total] for pair, total in zip(pairs, totals, strict=True)]
    typical = [math.exp(median(map(math.log, ratios))) for ratios in rounds]
    middle = median(ratio for ratios in rounds for ratio in ratios)
    by_totals, by_rounds = (geometric_estimate(ratios, alpha) for ratios in (totals, typical))
    if len(pairs) < 2:
        return Speedup(by_totals.value, None, None, middle, tuple(totals))

    gap = geometric_estimate([a / b for a, b in zip(totals, typical, strict=True)], _UNEVEN_ALPHA)
    if gap.includes(1.0):
        value, ratios, bounds = by_rounds.value, typical, [by_totals.value, median(totals)]
    else:
        value, ratios, bounds = by_totals.value, totals, by_totals.bounds
    bounds += by_rounds.bounds if ratios is typical else [by_rounds.value]
    return Speedup(value, min(bounds), max(bounds), middle, tuple(ratios))


def speed_verdict(found: Speedup, threshold: float, same_within: float | None = None) -> Verdict:
    """Faster, slower, the same or inconclusive, going by speed alone."""
    if found.low is None or found.high is None:
        return Verdict.INCONCLUSIVE
    if found.low > 1 and min(found.value, found.median) >= threshold:
        return Verdict.FASTER
    if found.high < 1 and max(found.value, found.median) <= 1 / threshold:
        return Verdict.SLOWER
    band = max(threshold, same_within) if same_within and found.includes(1) else threshold
    return Verdict.SAME if 1 / band <= found.low and found.high <= band else Verdict.INCONCLUSIVE


def is_settled(found: Speedup, criteria: Criteria) -> bool:
    """Whether all that was asked is answered, so that timing may stop."""
    if criteria.require == Gate.NOT_SLOWER and found.includes(1 / criteria.margin):
        return False
    if speed_verdict(found, criteria.threshold, criteria.same_within) != Verdict.INCONCLUSIVE:
        return True
    # A change of known size is ruled out much sooner than two speeds are shown to be the same.
    suspected = criteria.suspected_speedup
    is_small = 1 / criteria.threshold < found.value < criteria.threshold
    return suspected is not None and is_small and not found.includes(suspected)


def verdict(
    found: Speedup | None, outputs: Outputs, threshold: float, same_within: float | None = None
) -> Verdict:
    """The verdict on a candidate. Outputs that differ outweigh any speed."""
    if found is None:
        return Verdict.UNMEASURED
    if outputs == Outputs.DIFFER:
        return Verdict.MISMATCH
    return speed_verdict(found, threshold, same_within)


def passes(
    require: Gate, decision: Verdict, outputs: Outputs, low: float | None, margin: float
) -> bool:
    """Whether a candidate passes its gate."""
    if decision in (Verdict.UNMEASURED, Verdict.MISMATCH) or outputs == Outputs.UNVERIFIED:
        return False
    if require == Gate.FASTER:
        return decision == Verdict.FASTER
    return low is not None and low > 1 / margin


def is_undecided(decision: Verdict, outputs: Outputs, found: Speedup, rules: Criteria) -> bool:
    """Whether only more timing stands between a candidate and its gate, with no loss in sight."""
    if outputs == Outputs.UNVERIFIED or rules.require is None:
        return False
    is_open = decision == Verdict.INCONCLUSIVE and (found.high is None or found.high >= 1)
    return is_open and not passes(rules.require, decision, outputs, found.low, rules.margin)


def processes_to_decide(found: Speedup, threshold: float, alpha: float) -> int | None:
    """About how many processes would settle it, if the effect and the noise stay as they are."""
    done = len(found.process_ratios)
    if done < 2:
        return None
    effect, band = abs(math.log(found.value)), math.log(threshold)
    room = effect if effect >= band else band - effect
    noise = stdev(math.log(ratio) for ratio in found.process_ratios)
    count = done + 1
    while count <= 10_000:
        # 0.84 standard errors more make success 80% likely, not 50%.
        if (t_quantile(alpha, count - 1) + 0.84) * noise / math.sqrt(count) < room:
            return count
        count = math.ceil(count * 1.1)
    return None
