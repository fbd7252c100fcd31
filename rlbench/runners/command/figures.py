"""What follows from the record of a command's run: its training, counts, metrics and health."""

from __future__ import annotations

import functools
import math
from collections import Counter
from dataclasses import replace

import numpy as np

from rlbench.model import metrics
from rlbench.model.health import Health
from rlbench.model.observations import RunSummary, Sample
from rlbench.model.timeline import Timeline, Training
from rlbench.runners.command import durations
from rlbench.runners.command.activity import STEPS, RunActivity
from rlbench.runners.command.clock import RunClock
from rlbench.runners.command.returns import EpisodeReturns
from rlbench.runners.command.timelines import timeline_of
from rlbench.runners.record import RunRecord, SpanKind
from rlbench.stats import training as rules
from rlbench.stats.health import memory_health, slowing_of

# The probe has missed the training's env if the steps that it saw span under this share of the
# clock, as a smoke test's do. In a run of milliseconds that share is chance.
_SEEN_SHARE, _LEAST_UNSEEN_SECONDS = 0.1, 0.05
_MIX_GROUPS = 8  # the first few tell one mix of training and evaluation from another
_STEP_SECONDS, _BATCH_SECONDS = 2e-6, 30e-6  # about what the probe takes to record one call


class RunFigures:
    """`clock` and `steps` are the case's. Raises a PlainError if the run gives no rate.

    `is_mostly_unseen` is what the watched run found, so that all runs of a case count alike.
    """

    def __init__(
        self,
        record: RunRecord,
        clock: str | None = None,
        steps: float | None = None,
        is_mostly_unseen: bool | None = None,
    ) -> None:
        self.record, self.clock = record, RunClock(record, clock)
        self.activity = activity = RunActivity(record)
        given = None if self.clock.is_cut else steps
        self._given_steps = record.readings.get(metrics.PRINTED_STEPS, given)
        self.is_mostly_unseen = self._saw_little() if is_mostly_unseen is None else is_mostly_unseen
        places, self.is_sure = rules.training_groups([activity.uses[at] for at in activity.stepped])
        self.training = [activity.stepped[place] for place in places]  # the numbers of its groups
        self._envs = max((record.groups[group].most_alive for group in self.training), default=0)
        self.recording_seconds = (
            _STEP_SECONDS * activity.step_calls + _BATCH_SECONDS * record.notes.batch_calls
        )
        self.timeline = self._timeline()

    def _saw_little(self) -> bool:
        activity, clock, seen = self.activity, self.clock, math.inf
        if activity.first_step:
            seen = float(clock.read(activity.last_step) - clock.read(activity.first_step))
        return seen < min(_SEEN_SHARE * clock.seconds, clock.seconds - _LEAST_UNSEEN_SECONDS)

    def _timeline(self) -> Timeline:
        notes = self.record.notes
        spans = self.clock.spans(SpanKind.STEP, SpanKind.REPEAT, SpanKind.UPDATE)
        timeline = replace(
            timeline_of(spans, self.training, self.clock.seconds),
            expects_updates=notes.has_optimiser and not notes.has_unseen_updates,
            updates_overlap=self.activity.updates_overlap,
        )
        # A busy machine's stalls look like cycles, for whose sake a cheap env would keep the probe.
        # Real waits that are taken for stalls then cost the rate less than the probe would.
        off_cpu = self.record.readings.get(metrics.OFF_CPU_SECONDS, 0.0)
        return rules.without_stalls(timeline, min(off_cpu, self.recording_seconds))

    @functools.cached_property
    def summary(self) -> RunSummary:
        """What the supervisor is told of the run."""
        record, clock = self.record, self.clock
        returns = EpisodeReturns(record, self.activity, self.training)
        first_return, final_return = returns.first, returns.final
        if metrics.PRINTED_FINAL_RETURN in record.readings:
            final_return = record.readings[metrics.PRINTED_FINAL_RETURN]
            first_return = record.readings.get(metrics.PRINTED_FIRST_RETURN, first_return)
        sample = Sample(
            **clock.times(),
            runs=1,
            counts=self._counts(),
            digest=record.digest,
            first_return=first_return,
            final_return=final_return,
            training=self._training(returns) if self.activity.steps else None,
        )
        readings = {metrics.FINAL_RETURN: final_return, metrics.EVAL_RETURN: returns.final_eval}
        if first_step := self.activity.first_step:
            in_envs = durations.env_seconds(record.spans, first_step)
            readings[metrics.ENV_SHARE] = min(in_envs / clock.seconds, 1.0)
        return RunSummary(
            sample,
            clock.readings() | metrics.readings_of(readings),
            self._health(),
            returns.episodes(),
            rules.course_of(self.timeline, clock.is_cut),
        )

    def _counts(self) -> dict[str, float]:
        """Return the run's counts. The first is in the unit of its rate."""
        activity, given = self.activity, self._given_steps
        counts: dict[str, float] = {}
        if activity.steps:
            counts = {activity.unit: activity.steps, **activity.work}
            counts["episodes"] = len(self.record.episodes)
            counts["training_steps"] = self.timeline.end.steps
        is_printed = metrics.PRINTED_STEPS in self.record.readings
        if given and (is_printed or self.is_mostly_unseen or STEPS not in counts):
            counts = {STEPS: given} | counts | {STEPS: given}
        counts = counts or {"runs": 1}
        if activity.updates:
            counts["updates"] = activity.updates
        return {name: float(count) for name, count in counts.items()}

    def _training(self, returns: EpisodeReturns) -> Training:
        activity, timeline, readings = self.activity, self.timeline, self.record.readings
        ends, given = rules.cycle_ends(timeline), self._given_steps
        by_site: Counter[int] = Counter()
        for use in (activity.uses[group] for group in activity.stepped):
            by_site[-1 if use.are_copies else use.site] += use.steps
        # A script that counts its vector env's calls has those that only reset among them.
        resets, counted = len(self.record.episodes), (timeline.end.steps, activity.steps)
        agrees = given is None or any(0 <= given - count <= resets for count in counted)
        queued = readings.get(metrics.QUEUED_SECONDS)
        if queued and ends:  # a real overlap has one cycle's work under way
            queued = max(queued - self.clock.seconds / ends[-1][0], 0.0)
        return Training(
            steps=timeline.end.steps,
            seen_steps=activity.steps,
            envs=self._envs,
            mix=[round(steps / activity.steps, 4) for steps in by_site.values()][:_MIX_GROUPS],
            is_sure=self.is_sure,
            is_cut=self.clock.is_cut,
            cycles=None if ends is None or not self.training else ends[-1][0] if ends else 0,
            steady=rules.steady_part(timeline) if self.clock.is_cut else None,
            queued_seconds=queued or None,
            given_steps=None if agrees else given,
            episode_span=None if metrics.PRINTED_FINAL_RETURN in readings else returns.episode_span,
            first_eval_return=returns.first_eval,
            eval_return=returns.final_eval,
        )

    def _health(self) -> Health:
        timeline, steps = self.timeline, self.activity.steps
        progress = [(0.0, 0.0), (self.clock.seconds, steps)]
        if timeline.end.steps:
            marks = [*timeline.along, timeline.end]
            progress = [(m.seconds, m.steps / timeline.end.steps * steps) for m in marks]
        health = memory_along(self.record, self.clock, progress, len(self.record.episodes))
        if self.clock.has_a_compiled_env or not self.training:
            return health  # a compiled env's single steps take no time of their own
        calls = functools.partial(self.clock.spans, SpanKind.STEP, SpanKind.UPDATE)
        usual_reset, in_resets = durations.reset_times(self.record.spans, self.training)
        return replace(
            health,
            slowing=slowing_of(timeline),
            step_times=durations.step_times(calls(), self.training),
            reset_seconds=usual_reset,
            split=durations.split_of(
                calls, self.training, self._envs, self.clock.seconds, in_resets
            ),
        )


def memory_along(
    record: RunRecord, clock: RunClock, progress: list[tuple[float, float]], episodes: int
) -> Health:
    """Judge a run's memory along its work. `progress` has times on the clock, with their steps."""
    seconds, steps = zip(*progress, strict=True)
    points = [
        point._replace(work=round(float(np.interp(at, seconds, steps))))
        for point in record.memory
        if steps[-1] and 0 <= (at := clock.read(point.work)) <= clock.seconds
    ]
    health = memory_health(points, steps[-1] / episodes if episodes else None)
    return replace(health, peak_bytes=int(record.readings.get(metrics.PEAK_MEMORY, 0)) or None)
