"""Timed runs that record no steps, because recording them would show in the rate.

That is so for a very cheap env, and for work in compiled code. Such a run has its own clock, and
takes its counts, episodes and digest from the watched run with the same seed.
"""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from rlbench.model import metrics
from rlbench.model.cut import STEPS, UPDATES, Cut
from rlbench.model.observations import Episodes, RunSummary, Sample
from rlbench.model.timeline import Mark, Steady, Timeline, Training
from rlbench.runners.command.clock import RunClock
from rlbench.runners.command.figures import RunFigures, memory_along
from rlbench.runners.record import RunRecord, SpanKind
from rlbench.stats.training import course_of, cycle_ends, steady_part
from rlbench.worker.exceptions import PlainError

# Recording may cost this share of the watched run, which is slower than any timed one. Under
# these seconds it is lost in the noise of starting a process.
_MOST_SHARE, _MOST_SECONDS = 0.05, 0.02
_MOST_UNSTEADY = 0.15  # of a cut run's time, in the partial cycles at both ends


def is_compiled(watched: RunFigures) -> bool:
    """Whether a script's work is in compiled code, where a timed run sees none of it."""
    if watched.unit == UPDATES:
        return watched.record.notes.has_compiled_updates
    return watched.clock.has_compiled_work and watched.unit == STEPS


def is_needed(watched: RunFigures) -> bool:
    """A timed run reads a GPU's values late, and would lose them if it ends with no exit hooks."""
    notes = watched.record.notes
    return is_compiled(watched) or (notes.is_on_a_gpu and notes.has_an_abrupt_end)


def is_called_for(watched: RunFigures) -> bool:
    """Whether a script's timed runs must, or can and should, do without recording its steps."""
    record, sample = watched.record, watched.summary.sample
    if is_needed(watched) or watched.unit != STEPS:
        return is_needed(watched)
    is_costly = watched.recording_seconds >= max(_MOST_SHARE * sample.seconds, _MOST_SECONDS)
    is_slowing = watched.summary.health.slowing  # only recorded steps can show how a rate falls
    if record.notes.stepping_processes != 1 or is_slowing or not is_costly:
        return False
    # Only a counter of calls is left to make a cut, and it gives no timeline.
    is_simple = not record.notes.batch_calls and len({each.name for each in record.groups}) == 1
    return not watched.clock.is_cut or (is_simple and _is_even(sample))


def _is_even(sample: Sample) -> bool:
    """Whether nothing in a cut run makes its steady rate another than its mean."""
    training = sample.training
    if not (training and training.steady):
        return False
    left_out = sample.seconds - training.steady.seconds
    return training.cycles is None or left_out < _MOST_UNSTEADY * sample.seconds


@dataclass(frozen=True)
class WatchedCounts:
    """What a watched run found that is no matter of time. Its outputs' index keeps it."""

    sample: Sample
    episodes: Episodes
    returns: metrics.Readings
    cut_points: list[tuple[int, int]]  # for each, the training's steps and the updates before it

    @staticmethod
    def of(watched: RunFigures) -> WatchedCounts:
        """Take the counts from a watched run."""
        summary, totals, points = watched.summary, np.zeros((1, 2)), []
        for spans in watched.progress(SpanKind.STEP, SpanKind.UPDATE, SpanKind.CUT_POINT):
            is_work = np.isin(spans["group"], watched.working_groups)
            kinds = is_work & (spans["kind"] == SpanKind.STEP), spans["kind"] == SpanKind.UPDATE
            totals = totals[-1] + np.cumsum(
                np.column_stack(kinds) * spans["count"][:, None], axis=0
            )
            points += totals[spans["kind"] == SpanKind.CUT_POINT].astype(int).tolist()
        training = summary.sample.training
        training = training and replace(training, steady=None, queued_seconds=None)
        kept = metrics.FINAL_RETURN, metrics.EVAL_RETURN
        returns = metrics.readings_of({metric: summary.readings.get(metric) for metric in kept})
        sample = replace(summary.sample, training=training)
        return WatchedCounts(sample, summary.episodes, returns, points)

    def plain(self) -> Any:
        """Turn the counts into values that JSON can hold."""
        return asdict(self.sample), vars(self.episodes), self.returns, self.cut_points

    @staticmethod
    def from_plain(plain: Any) -> WatchedCounts:
        """Rebuild the counts from the values that JSON held."""
        sample, episodes, returns, cut_points = plain
        training = sample["training"] and Training(**sample["training"])
        sample = Sample(**sample | {"training": training})
        return WatchedCounts(sample, Episodes(**episodes), returns, cut_points)

    def cut(self, asked: Cut) -> Cut:
        """Return the cut that ends a clock-only run where the watched run ended."""
        is_cut = self.sample.training and self.sample.training.is_cut
        return Cut(asked.steps, len(self.cut_points) or None) if is_cut else Cut()

    def timed_by(self, record: RunRecord, asked_clock: str | None) -> RunSummary:
        """Sum up a clock-only run. Raises a PlainError if it did not go as the watched one did."""
        training, course = self.sample.training, None
        clock = RunClock(record, asked_clock)
        if clock.is_cut != bool(training and training.is_cut) or not clock.has_work:
            raise PlainError(
                "a timed run did not repeat the watched one, whose steps it counts by; seed it"
            )
        if training and training.is_cut:
            steady: Steady | None = Steady(0, training.steps, clock.seconds, 0.0)
            if self.cut_points:
                timeline = self._timeline(clock)
                steady, course = steady_part(timeline), course_of(timeline, True)
                ends = cycle_ends(timeline)
                training = replace(training, cycles=ends[-1][0] if ends else 0)
            queued = record.readings.get(metrics.QUEUED_SECONDS) or None
            training = replace(training, steady=steady, queued_seconds=queued)
        training = training and replace(training, **clock.off_the_loop())
        sample = replace(self.sample, **clock.times(), training=training)
        # Its episodes end at the same steps, and are taken to be spread over its time alike.
        scale = clock.seconds / self.sample.seconds
        seconds = [round(each * scale, 6) for each in self.episodes.seconds]
        progress = [(0.0, 0.0), (clock.seconds, sample.count)]
        health = memory_along(record, clock, progress, len(seconds))
        episodes = replace(self.episodes, seconds=seconds)
        return RunSummary(sample, clock.readings() | self.returns, health, episodes, course)

    def _timeline(self, clock: RunClock) -> Timeline:
        """Build the timeline. A cut point after updates ends a cycle, or each if there are none."""
        marks, ends = [Mark()], []
        has_updates = any(updates for _, updates in self.cut_points)
        moments = (t for spans in clock.spans(SpanKind.CUT_POINT) for t in spans["start"].tolist())
        for moment, (steps, updates) in zip(moments, self.cut_points, strict=False):
            is_an_end = updates > marks[-1].updates or not has_updates
            marks.append(Mark(steps, moment, updates, marks[-1].rounds + is_an_end))
            ends += marks[-1:] * is_an_end
        return Timeline(marks[-1], marks, ends)
