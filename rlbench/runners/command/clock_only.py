"""Timed runs that record no steps, because that would show in their rate.

That is so for a very cheap env, and for one in compiled code. They have their own clock, and
take their counts, episodes and digest from the watched run with the same seed.
"""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from typing import Any

from rlbench.model import metrics
from rlbench.model.observations import Episodes, Sample
from rlbench.model.run import RunSummary
from rlbench.model.timeline import Mark, Steady, Timeline, Training
from rlbench.runners.command.clock import RunClock
from rlbench.runners.command.reading import Reading
from rlbench.stats.training import course_of, cycle_ends, steady_part

_STEP_SECONDS, _BATCH_SECONDS = 2e-6, 30e-6  # about what recording one call costs
_MOST_SHARE, _MOST_SECONDS = 0.05, 0.02  # of the watched run, which is slower than any timed one
_MOST_UNSTEADY = 0.15  # of its time, in the partial cycles at both ends
_TIMES = (metrics.STARTUP, metrics.COMPILE, metrics.ENV_SHARE)


def recording_seconds(reading: Reading) -> float:
    """About how much time it took to record a run's steps."""
    return _STEP_SECONDS * reading.step_calls + _BATCH_SECONDS * reading.batch_calls


def would_show(reading: Reading, sample: Sample) -> bool:
    """Whether recording a watched run's steps costs much, and a bare run could do without."""
    least = max(_MOST_SHARE * sample.seconds, _MOST_SECONDS)
    if len(reading.stepping) != 1 or recording_seconds(reading) < least:
        return False
    # Only a counter is left to make the cut, and it gives no timeline.
    is_simple = not reading.batch_calls and len({g.name for g in reading.tally.groups}) == 1
    return not reading.cut or (is_simple and _is_even(sample))


def _is_even(sample: Sample) -> bool:
    """Whether nothing in a cut run makes its steady rate another than its mean."""
    training = sample.training
    if not (training and training.steady):
        return False
    left_out = sample.seconds - training.steady.seconds
    return training.cycles is None or left_out < _MOST_UNSTEADY * sample.seconds


@dataclass(frozen=True)
class Counted:
    """What a watched run found that is no matter of time."""

    sample: Sample
    episodes: Episodes
    metrics: metrics.Readings
    beats: list[tuple[int, int]]  # the training's steps and the updates, at each

    @staticmethod
    def of(sample: Sample, details: RunSummary, beats: list[tuple[int, int]]) -> Counted:
        """Take the counts from a watched run."""
        training = sample.training and replace(sample.training, steady=None, queued_seconds=None)
        kept = {name: value for name, value in details.readings.items() if name not in _TIMES}
        return Counted(replace(sample, training=training), details.episodes, kept, beats)

    def plain(self) -> Any:
        """Turn it into values that JSON can hold."""
        return asdict(self.sample), vars(self.episodes), self.metrics, self.beats

    @staticmethod
    def from_plain(plain: Any) -> Counted:
        """Rebuild it from the values that JSON held."""
        sample, episodes, found, beats = plain
        training = sample["training"] and Training(**sample["training"])
        return Counted(
            Sample(**sample | {"training": training}), Episodes(**episodes), found, beats
        )

    def timed_by(
        self, clock: RunClock, reading: Reading, started: float, queued_seconds: float | None
    ) -> tuple[Sample, RunSummary]:
        """A bare run's sample and details."""
        own, training, course = clock.sample(started), self.sample.training, None
        if training and training.is_cut:
            steady: Steady | None = Steady(0, training.steps, clock.seconds, 0.0)
            if self.beats:
                timeline = self._timeline(clock, reading)
                ends, steady, course = (
                    cycle_ends(timeline),
                    steady_part(timeline),
                    course_of(timeline, True),
                )
                training = replace(training, cycles=ends[-1][0] if ends else 0)
            training = replace(training, steady=steady, queued_seconds=queued_seconds or None)
        times = {name: getattr(own, name) for name in _OWN}
        # Its episodes end at the same steps, and are taken to be spread over its time alike.
        scale = clock.seconds / self.sample.seconds
        episodes = replace(
            self.episodes, seconds=[round(t * scale, 6) for t in self.episodes.seconds]
        )
        sample = replace(self.sample, **times, training=training)
        readings = metrics.readings_of(clock.metrics()) | self.metrics
        return sample, RunSummary(sample, readings, episodes=episodes, course=course)

    def _timeline(self, clock: RunClock, reading: Reading) -> Timeline:
        """Build the timeline. Once updates have begun, a cycle is from one beat to the next."""
        marks: list[Mark] = []
        has_updates = any(updates for _, updates in self.beats)
        for (moment, *_), (steps, updates) in zip(reading.beats, self.beats, strict=False):
            rounds = (marks[-1].rounds if marks else 0) + bool(updates or not has_updates)
            marks.append(Mark(steps, float(clock.read(moment)), updates, rounds))
        return Timeline(marks[-1], [Mark(), *marks], [mark for mark in marks if mark.rounds])


_OWN = ("started", "seconds", "cpu_seconds", "cpu_wall_seconds", "untimed_seconds")
