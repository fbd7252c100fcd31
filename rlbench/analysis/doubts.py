"""Whether a candidate's speed may be an artefact of how it was measured.

A doubt needs a symptom that the candidate shows and the baseline does not, in every process, and
that is large enough to explain the verdict.
"""

import math
from collections.abc import Callable
from statistics import median

from rlbench.analysis.trainings import trainings_of
from rlbench.measure.runner import runner_of
from rlbench.model.codes import Doubt, NewSeeds, Verdict
from rlbench.model.estimates import Speedup
from rlbench.model.metrics import STARTUP
from rlbench.model.observations import Sample
from rlbench.model.results import MeasuredCase
from rlbench.stats.intervals import geometric_estimate

MOST_LEFT_QUEUED = 0.1  # of the clocked time
_JITTER_SECONDS = 0.005  # that idle helpers may take in a process, as when they are stopped
_EXPLAINS = 0.5  # of the gain
_LEAST_GAIN = 1.01  # of a whole run
_CLEARLY_MORE = 1.25  # than the baseline has
_LEAST_UNTIMED_SECONDS = 2e-6  # per run: an empty reset() with cold caches
_BELOW_SUSTAINED = 0.75  # the machine's own speed shifts between the warm-up and the samples

_FAR_SLOWER = 4.0  # such a first run builds or loads something
_LATER_RUNS_FASTER = 10.0
_LEAST_FIRST_RUN_SECONDS = 2.5e-4  # any code's first run may take this long
_LEAST_SINGLE_RUN_SECONDS = 0.02  # one timing is trusted only if no interruption could make it


def _shares(case: MeasuredCase, seconds_of: Callable[[Sample], float]) -> list[float]:
    """Return these seconds for each process, as a share of its clocked time."""
    return [
        sum(map(seconds_of, process.samples)) / sum(sample.seconds for sample in process.samples)
        for process in case.processes
    ]


def _queued_shares(case: MeasuredCase) -> list[float]:
    carryover, always = case.notes.carryover, 0.0
    if carryover and case.notes.calibration:
        always = (
            math.inf if carryover.never_rests else carryover.backlog_seconds / case.seconds.mean
        )
    return [always + share for share in _shares(case, lambda sample: sample.background_seconds)]


def _background_shares(case: MeasuredCase) -> list[float]:
    carryover, calibration, ahead = case.notes.carryover, case.notes.calibration, 0.0
    sustained = calibration.run_seconds if calibration and carryover and carryover.head_start else 0
    if case.seconds.mean < _BELOW_SUSTAINED * sustained:
        ahead = sustained / case.seconds.mean - 1  # one lead-in was not enough
    return [ahead + share for share in _queued_shares(case)]


def shares_queued_at_the_cut(case: MeasuredCase) -> list[float]:
    """Return the work that `max_steps` left undone in each process, over its clocked time."""
    return _shares(case, lambda s: (s.training and s.training.queued_seconds) or 0.0)


def leaves_work_queued(case: MeasuredCase) -> bool:
    """Tell whether the case leaves so much work queued that its rate would be false."""
    jitters = (_JITTER_SECONDS / sum(s.seconds for s in each.samples) for each in case.processes)
    if case.notes.carryover and case.notes.carryover.backlog_seconds:  # it was seen to pile up
        jitters = (0.0 for _ in case.processes)
    shares = zip(_queued_shares(case), jitters, strict=True)
    return all(share > MOST_LEFT_QUEUED + jitter for share, jitter in shares)


def background_share(case: MeasuredCase) -> float:
    """The work that goes on after its clock stops, over its clocked time."""
    return min(_background_shares(case))


def _untimed_shares(case: MeasuredCase) -> list[float]:
    return _shares(case, lambda s: max(s.untimed_seconds - s.runs * _LEAST_UNTIMED_SECONDS, 0.0))


def _explains(old: list[float], new: list[float], speedup: float, room: float) -> bool:
    """Whether the candidate hides more work than the baseline, by `room` of the baseline's time."""
    theirs, ours = median(old), min(new) / speedup
    return theirs < math.inf and ours >= max(theirs + room, theirs * _CLEARLY_MORE)


def _steps_of(sample: Sample) -> float:
    """A cut falls at the same count in both arms, however much of it is training."""
    is_cut = sample.training and sample.training.is_cut
    return sample.total if is_cut else sample.work or sample.count


def _around_the_loop(sample: Sample) -> float:
    """Return a command's start-up and shutdown. Its compiling is reported by itself."""
    return sample.untimed_seconds - ((sample.training and sample.training.compile_seconds) or 0)


def _is_mostly_shutdown(baseline: MeasuredCase, candidate: MeasuredCase) -> bool:
    """Whether the shutdown has grown by more than the start-up."""

    def excess(case: MeasuredCase) -> float:
        samples = [sample for process in case.processes for sample in process.samples]
        shutdown = median((s.training and s.training.shutdown_seconds) or 0.0 for s in samples)
        return 2 * shutdown - median(map(_around_the_loop, samples)) if shutdown else math.nan

    return excess(candidate) > excess(baseline)


def _moved_off_the_loop(
    baseline: MeasuredCase, candidate: MeasuredCase, verdict: Verdict, room: float, margin: float
) -> bool:
    """Whether start-up and shutdown grew enough to explain a verdict that whole runs do not."""

    def per_step(case: MeasuredCase, seconds_of: Callable[[Sample], float]) -> list[float]:
        by_process = (process.samples for process in case.processes)
        return [sum(map(seconds_of, each)) / sum(map(_steps_of, each)) for each in by_process]

    loops = per_step(baseline, lambda sample: sample.seconds)
    old, new = (per_step(arm, _around_the_loop) for arm in (baseline, candidate))
    grown = [(ours - theirs) / loop for theirs, ours, loop in zip(old, new, loops, strict=True)]
    wholes = (
        per_step(arm, lambda s: s.seconds + _around_the_loop(s)) for arm in (baseline, candidate)
    )
    whole = geometric_estimate([theirs / ours for theirs, ours in zip(*wholes, strict=True)])
    if verdict == Verdict.FASTER:
        is_borne_out = whole.low is not None and whole.low > 1 and whole.value >= _LEAST_GAIN
    else:
        is_borne_out = whole.high is None or whole.high >= 1 / margin
    # Arms that start side by side disturb each other by more than a short run's gain.
    timed = [
        e for e, run in zip(grown, candidate.processes, strict=True) if STARTUP in run.readings
    ]
    return min(grown) > 0 and median(timed or grown) >= room and not is_borne_out


def _remembers(baseline: MeasuredCase, candidate: MeasuredCase) -> bool:
    old, new = baseline.notes, candidate.notes
    usual, later = baseline.seconds.median, candidate.seconds.median
    if new.first_run_compiled is not False or usual < _LATER_RUNS_FASTER * later:
        return False
    if new.new_seeds == NewSeeds.AS_QUICK:
        return False
    samples = (sample for process in baseline.processes for sample in process.samples)
    if len({sample.digest for sample in samples if sample.run_seed is not None}) > 1:
        return False  # every run had inputs that it had not seen

    def did_the_work(theirs: float | None, ours: float | None, least: float) -> bool:
        """Compare two first runs. What the baseline also does only once is no sign."""
        if not (theirs and ours) or theirs > _FAR_SLOWER * usual:
            return False
        return max(theirs - _EXPLAINS * min(usual, theirs), least) <= ours <= _FAR_SLOWER * theirs

    return did_the_work(
        old.warm_first_run_seconds, new.warm_first_run_seconds, _LEAST_FIRST_RUN_SECONDS
    ) or did_the_work(  # an answer that is kept on disk was worked out in the warm-up alone
        old.first_run_seconds, new.first_run_seconds, _LEAST_SINGLE_RUN_SECONDS
    )


def doubts_about(
    baseline: MeasuredCase,
    candidate: MeasuredCase,
    speedup: Speedup,
    verdict: Verdict,
    passed: bool | None,
    margin: float,
) -> list[Doubt]:
    """The doubts whose symptom is large enough to explain the gain, or a passed gate."""
    untried = [Doubt.OTHER_REQUIREMENTS] * bool(candidate.notes.other_requirements)
    if verdict in (Verdict.MISMATCH, Verdict.SLOWER) and not passed:
        return untried  # it is refused already
    # Without a gain, the claim to protect is that it is no slower.
    room = (
        _EXPLAINS * (1 - 1 / speedup.value) if verdict == Verdict.FASTER else max(margin - 1, 0.01)
    )

    def explains(shares: Callable[[MeasuredCase], list[float]]) -> bool:
        return _explains(shares(baseline), shares(candidate), speedup.value, room)

    is_cut = any(run.is_cut for run in trainings_of(candidate))
    symptoms = {
        Doubt.BACKGROUND_WORK: lambda: explains(
            shares_queued_at_the_cut if is_cut else _background_shares
        ),
        Doubt.UNTIMED_WORK: lambda: explains(_untimed_shares),
        Doubt.STARTUP_WORK: lambda: _moved_off_the_loop(baseline, candidate, verdict, room, margin),
    }
    possible = Doubt.BACKGROUND_WORK, runner_of(candidate.notes).off_the_clock_doubt
    doubts = [doubt for doubt in possible if symptoms[doubt]()]
    if Doubt.STARTUP_WORK in doubts and _is_mostly_shutdown(baseline, candidate):
        doubts[-1] = Doubt.SHUTDOWN_WORK
    return (doubts or [Doubt.REMEMBERED] * _remembers(baseline, candidate)) + untried
