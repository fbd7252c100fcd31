"""What two commands' timelines add to their comparison: doubts, and one-off costs."""

from collections.abc import Callable
from dataclasses import replace
from itertools import zip_longest
from statistics import fmean, median

from rlbench.model.codes import Doubt, Verdict
from rlbench.model.cut import UPDATES
from rlbench.model.estimates import OneOff, Speedup
from rlbench.model.metrics import COMPILE
from rlbench.model.observations import Difference
from rlbench.model.results import CaseResult, MeasuredCase
from rlbench.model.timeline import Steady, Training
from rlbench.stats.paired import speed_verdict

_SAME_MIX = 0.02  # of all steps, for each group of envs
# A busy machine lengthens one run's cycles by a tenth at times, but not those of three.
_LENGTHENING, _RUNS_AGAINST_DRIFT, _LENGTHENING_OF_FEW_RUNS = 1.1, 3, 2.0
_LEAST_ONE_OFF_SHARE, _LEAST_ONE_OFF_SECONDS = 0.1, 0.02  # of the steady part


def trainings_of(case: CaseResult) -> list[Training]:
    """Return the training of each timed run in which the probe saw work."""
    samples = (sample for process in case.processes for sample in process.samples)
    return [sample.training for sample in samples if sample.training]


def in_every_run(case: CaseResult, shows: Callable[[Training], object]) -> bool:
    """A busy machine can make a symptom appear in one run, but not in all."""
    runs = trainings_of(case)
    return bool(runs) and all(map(shows, runs))


def is_cut_short(case: CaseResult) -> bool:
    """Whether `max_steps` came before any update, or left too few cycles for a steady rate."""
    return has_no_update(case) or in_every_run(case, lambda run: run.is_cut_short)


def has_no_update(case: CaseResult) -> bool:
    """Whether its runs were cut before the probe saw an update. Earlier releases did not ask."""
    samples = (sample for process in case.processes for sample in process.samples)
    is_cut = case.notes.rate_version and in_every_run(case, lambda run: run.is_cut)
    return bool(is_cut) and not any(each.counts.get(UPDATES) for each in samples)


def is_slowing(baseline: CaseResult, candidate: CaseResult) -> bool:
    """Whether the candidate's cycles lengthen beyond the baseline's, in every cut run or later."""
    old, new = ([e.lengthening or 1.0 for e in steady_parts(arm)] for arm in (baseline, candidate))
    pairs = list(zip(old, new, strict=False))
    least = _LENGTHENING if len(pairs) >= _RUNS_AGAINST_DRIFT else _LENGTHENING_OF_FEW_RUNS
    by_the_cut = pairs and all(ours >= least * max(theirs, 1) for theirs, ours in pairs)
    return bool(by_the_cut or candidate.notes.slows_later)


def doubts_about_training(
    arms: tuple[CaseResult, CaseResult],
    difference: Difference | None,
    speedup: Speedup,
    threshold: float,
) -> list[Doubt]:
    """Return the doubts that the arms' timelines raise. These hold whichever arm looks faster."""
    compared = difference and difference.compared
    found = {
        Doubt.CUT_SHORT: any(map(is_cut_short, arms)) or is_slowing(*arms),
        Doubt.CHANGE_NOT_RUN: arms[1].notes.lines_not_run,
        Doubt.OTHER_WORK: _may_be_other_work(*arms),
        Doubt.SHARED_BUFFER: compared and compared.shares_a_buffer,
        Doubt.COUNT_DISAGREES: _other_verdict(arms, speedup, threshold),
    }
    return [doubt for doubt, holds in found.items() if holds]


def _mix(case: CaseResult) -> list[float]:
    mixes = (run.mix for run in trainings_of(case))
    return [fmean(shares) for shares in zip_longest(*mixes, fillvalue=0.0)]


def _may_be_other_work(baseline: CaseResult, candidate: CaseResult) -> bool:
    digests = {arm.processes[0].samples[0].digest for arm in (baseline, candidate)}
    runs = [*trainings_of(baseline), *trainings_of(candidate)]
    if all(run.is_sure for run in runs) or (len(digests) == 1 and None not in digests):
        return False
    shares = zip_longest(_mix(baseline), _mix(candidate), fillvalue=0.0)
    return any(abs(theirs - ours) > _SAME_MIX for theirs, ours in shares)


def _other_verdict(arms: tuple[CaseResult, CaseResult], found: Speedup, threshold: float) -> bool:
    """Whether the verdict changes with the count that was not used: the user's, or the probe's."""

    def other_over_used(case: CaseResult) -> float:
        sample = case.processes[0].samples[0]
        run = sample.training
        if not (run and run.given_steps and run.steps) or case.notes.mostly_unseen:
            return 1.0
        ratio = run.given_steps / run.steps
        return 1 / ratio if run.given_steps == sample.count else ratio

    factor = other_over_used(arms[1]) / other_over_used(arms[0])
    other = replace(found, **vars(found.times(factor)), median=found.median * factor)
    verdicts = {speed_verdict(each, threshold) for each in (found, other)}
    return len(verdicts) > 1 and verdicts != {Verdict.SAME, Verdict.INCONCLUSIVE}


def steady_parts(case: CaseResult) -> list[Steady]:
    """Return the steady parts of the runs that a comparison judged by them."""
    samples = (sample for process in case.processes for sample in process.samples)
    parts = ((sample.training.steady, sample.work_seconds) for sample in samples if sample.training)
    return [steady for steady, seconds in parts if steady and steady.seconds == seconds]


def one_off_costs(baseline: CaseResult, candidate: CaseResult, speedup: Speedup) -> OneOff | None:
    """Return both arms' one-off costs, or None if neither has one that matters."""
    parts = steady_parts(baseline), steady_parts(candidate)
    if not all(parts):
        return None
    theirs, ours = (median(part.one_off_seconds for part in arm) for arm in parts)
    least = _LEAST_ONE_OFF_SHARE * median(part.seconds for part in parts[0])
    if max(theirs, ours) < max(least, _LEAST_ONE_OFF_SECONDS):
        return None
    pace = median(part.seconds / part.steps for part in parts[0])
    return _trade(theirs, ours, least, pace, speedup)


def compile_costs(
    baseline: MeasuredCase, candidate: MeasuredCase, speedup: Speedup
) -> OneOff | None:
    """Return the arms' compile times, if they are off the clock and either matters."""
    arms = baseline, candidate
    if not any(run.compile_seconds for arm in arms for run in trainings_of(arm)):
        return None
    theirs, ours = (arm.metrics[COMPILE].value if COMPILE in arm.metrics else 0.0 for arm in arms)
    rounds = [each for process in baseline.processes for each in process.compared_work]
    if max(theirs, ours) < _LEAST_ONE_OFF_SHARE * median(seconds for _, seconds in rounds):
        return None
    pace = median(seconds / work for work, seconds in rounds)
    return _trade(theirs, ours, _LEAST_ONE_OFF_SHARE * max(theirs, ours), pace, speedup)


def _trade(theirs: float, ours: float, least: float, pace: float, speedup: Speedup) -> OneOff:
    """`pace` is the baseline's seconds for each unit, and `least` a difference that matters."""
    saved = pace * (1 - 1 / speedup.value)
    is_a_trade = abs(ours - theirs) > least and (ours - theirs) * saved > 0
    steps = round((ours - theirs) / saved) if is_a_trade and not speedup.includes(1) else None
    return OneOff(theirs, ours, steps and int(float(f"{steps:.2g}")))
