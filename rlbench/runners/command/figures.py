"""What follows from the record of a command's run: its training, counts, metrics and health."""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from rlbench.model import metrics
from rlbench.model.commands import Clock
from rlbench.model.cut import STEPS, TOKENS, UPDATES
from rlbench.model.health import Health
from rlbench.model.observations import RunSummary, Sample
from rlbench.model.timeline import Timeline, Training
from rlbench.runners.command import durations
from rlbench.runners.command.activity import RunActivity
from rlbench.runners.command.clock import RunClock
from rlbench.runners.command.ranks import ranks_of, straggler_among
from rlbench.runners.command.returns import EpisodeReturns
from rlbench.runners.command.timelines import timeline_of
from rlbench.runners.record import NO_GROUP, RunRecord, SpanKind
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
        self.record, self.activity = record, (activity := RunActivity(record))
        is_cut = record.spans.first(SpanKind.CUT) is not None
        self._given_steps = record.readings.get(metrics.PRINTED_STEPS, None if is_cut else steps)
        places, self.is_sure = rules.training_groups([activity.uses[at] for at in activity.stepped])
        self.training = [activity.stepped[place] for place in places]  # the numbers of its groups
        self.unit: str | None = activity.unit if activity.steps else None  # of its progress
        if not self.training and activity.updates > 1:  # a single update shows no pace
            self.unit, self.is_sure = UPDATES, True
        has_an_env = STEPS in activity.work
        if self._given_steps and not has_an_env:
            self.unit = None
        has_a_loop = self.unit or record.spans.first(SpanKind.COMPILED_WORK)
        self.clock = RunClock(record, clock, Clock.LOOP if has_a_loop else Clock.WHOLE)
        self.is_mostly_unseen = self._saw_little() if is_mostly_unseen is None else is_mostly_unseen
        self._envs = max((record.groups[group].most_alive for group in self.training), default=0)
        self.recording_seconds = (
            _STEP_SECONDS * activity.step_calls + _BATCH_SECONDS * record.notes.batch_calls
        )
        # The groups that make its progress, in the spans that `progress` yields.
        self.working_groups = [NO_GROUP] if self.unit == UPDATES else self.training
        self.timeline = self._timeline()

    @property
    def work(self) -> int:
        """All that counts towards its cut."""
        return self.activity.updates if self.unit == UPDATES else self.activity.steps

    def progress(self, *kinds: SpanKind) -> Iterator[Any]:
        """Yield spans on the clock. Where updates are the unit, they stand in for steps."""
        for spans in self.clock.spans(*kinds):
            if self.unit == UPDATES:
                spans["kind"][spans["kind"] == SpanKind.UPDATE] = SpanKind.STEP
            yield spans

    def _saw_little(self) -> bool:
        activity, clock, seen = self.activity, self.clock, math.inf
        if activity.first_step and self.unit == STEPS:
            seen = float(clock.read(activity.last_step) - clock.read(activity.first_step))
        return seen < min(_SEEN_SHARE * clock.seconds, clock.seconds - _LEAST_UNSEEN_SECONDS)

    def _timeline(self) -> Timeline:
        spans = self.progress(SpanKind.STEP, SpanKind.REPEAT, SpanKind.UPDATE)
        timeline = replace(
            timeline_of(spans, self.working_groups, self.clock.seconds),
            expects_updates=self.record.notes.has_optimiser and self.unit != UPDATES,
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
            training=self._training(returns) if self.unit else None,
        )
        readings = {metrics.FINAL_RETURN: final_return, metrics.EVAL_RETURN: returns.final_eval}
        first_step = self.activity.first_step
        if first_step and self.unit == STEPS and not record.notes.is_on_a_gpu:
            in_envs = durations.env_seconds(record.spans, first_step)
            readings[metrics.ENV_SHARE] = min(in_envs / clock.seconds, 1.0)
        return RunSummary(
            sample,
            clock.readings() | metrics.readings_of(readings),
            self._health(),
            returns.episodes(),
            rules.course_of(self.timeline, clock.is_cut),
        )

    @property
    def _takes_the_given_steps(self) -> bool:
        is_printed = metrics.PRINTED_STEPS in self.record.readings
        is_needed = self.is_mostly_unseen or self.unit != STEPS
        return bool(self._given_steps and (is_printed or is_needed))

    def _counts(self) -> dict[str, float]:
        """Return the run's counts. The first is in the unit of its rate."""
        activity, notes = self.activity, self.record.notes
        counts: dict[str, float] = {self.unit: self.work} if self.unit else {}
        if activity.steps:
            counts |= activity.work
            counts[activity.unit] += notes.finished_lanes
            counts |= {"prompt_tokens": notes.prompt_tokens} if TOKENS in counts else {}
            counts["episodes"] = len(self.record.episodes)
            counts[f"training_{activity.unit}"] = self.timeline.end.steps
        if self._given_steps and self._takes_the_given_steps:
            counts = {STEPS: 0} | counts | {STEPS: self._given_steps}
        counts = counts or {"runs": 1}
        if activity.updates:
            counts[UPDATES] = activity.updates
        if notes.updates_by_rank:
            counts["ranks"] = len(notes.updates_by_rank)
        return {name: float(count or 0) for name, count in counts.items()}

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
            cycles=None if ends is None or not self.working_groups else ends[-1][0] if ends else 0,
            steady=rules.steady_part(timeline) if self.clock.is_cut else None,
            queued_seconds=queued or None,
            given_steps=None if agrees else given,
            episode_span=None if metrics.PRINTED_FINAL_RETURN in readings else returns.episode_span,
            first_eval_return=returns.first_eval,
            eval_return=returns.final_eval,
            unit=self.unit if timeline.end.steps and not self._takes_the_given_steps else None,
            **self.clock.off_the_loop(),
        )

    def _health(self) -> Health:
        timeline, count = self.timeline, self.timeline.end.steps or self.work
        progress = [(0.0, 0.0), (self.clock.seconds, count)]
        if timeline.end.steps:
            progress = [(m.seconds, m.steps) for m in (*timeline.along, timeline.end)]
        health = memory_along(self.record, self.clock, progress, len(self.record.episodes))
        if self.clock.has_compiled_work or not self.unit:
            return health  # a compiled env's single steps take no time of their own
        if self.record.notes.updates_by_rank:
            ranks = ranks_of(self.record, self.clock, self._work_by_rank())
            health = replace(health, ranks=ranks, straggler=straggler_among(ranks))
        health = replace(health, slowing=slowing_of(timeline))
        if not self.training or self.record.notes.is_on_a_gpu:
            return health  # there a step's time is only that of launching its kernels
        calls = functools.partial(self._of_one_rank, SpanKind.STEP, SpanKind.UPDATE)
        if self.unit == TOKENS:
            spans = self._of_one_rank(SpanKind.STEP, SpanKind.ENV_CALL, SpanKind.UPDATE)
            split = durations.split_of_tokens(spans, self.training, self.clock.seconds)
            return replace(health, split=split)
        usual_reset, in_resets = durations.reset_times(self.record.spans, self.training)
        split = durations.split_of(calls, self.training, self._envs, self.clock.seconds, in_resets)
        return replace(
            health,
            step_times=durations.step_times(calls(), self.training),
            reset_seconds=usual_reset,
            split=None if self.record.notes.gpus else split,
        )

    def _of_one_rank(self, *kinds: SpanKind) -> Iterator[Any]:
        """Yield the spans of the first rank, and the updates, which are those of all."""
        for spans in self.clock.spans(*kinds):
            if len(spans := spans[(spans["rank"] == 0) | (spans["kind"] == SpanKind.UPDATE)]):
                yield spans

    def _work_by_rank(self) -> list[float]:
        updates = self.record.notes.updates_by_rank
        if self.unit == UPDATES:
            return [float(min(each, self.work)) for each in updates]
        work = np.zeros(len(updates))
        for spans in self.record.spans.blocks(SpanKind.STEP, SpanKind.REPEAT):
            signs = np.where(spans["kind"] == SpanKind.REPEAT, -1, 1)
            counts = signs * spans["count"] * np.isin(spans["group"], self.training)
            work += np.bincount(spans["rank"], counts, len(work))
        return work.tolist()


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
    peak = int(record.readings.get(metrics.PEAK_MEMORY, 0)) or None
    return replace(health, peak_bytes=peak, recompiles=clock.recompiles)
