"""Sums up how a run's envs and its learner took turns, in one pass over its spans."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection

import numpy as np

from rlbench.model.cut import STEPS
from rlbench.model.timeline import GroupUse
from rlbench.runners.record import RunRecord, SpanKind

_MOSTLY_OVERLAPPING = 0.1  # of the updates; fewer may be a learner's stray call in a thread
_MOST_TURNS = 256  # of an evaluation, which are enough to show its schedule
_UPDATES = -2  # stands for the learner among the numbers of groups


class RunActivity:
    """A *round* is the updates that follow some steps. Its moments are on the stopwatch."""

    def __init__(self, record: RunRecord) -> None:
        self.uses = [GroupUse(each.site, each.are_copies, each.is_named) for each in record.groups]
        self.all_steps = self.step_calls = self.updates = self.longest_round = 0
        self.first_step: float | None = None
        self.last_step = 0.0  # when it ended
        self._rounds = self._round_updates = self._overlapping_updates = 0
        self._update_ends: dict[int, float] = {}  # by rank, as is the next
        self._current: dict[int, int] = {}  # the group whose turn it is
        self._since_update: dict[int, None] = {}  # the groups that have had a turn, the latest last
        for spans in record.spans.blocks(SpanKind.STEP, SpanKind.UPDATE):
            actors = np.where(spans["kind"] == SpanKind.UPDATE, _UPDATES, spans["group"])
            steps = spans[actors != _UPDATES]
            if len(steps):
                self.first_step = self.first_step or float(steps["start"][0])
                self.last_step = float(steps["end"].max(initial=self.last_step))
            self.step_calls += len(steps)
            self._overlapping_updates += int(spans["is_background"].sum())
            # Each series of spans by one actor is taken in as a whole.
            changes = (np.diff(actors) != 0) | (np.diff(spans["rank"]) != 0)
            firsts = np.flatnonzero(np.r_[True, changes])
            lasts = np.r_[firsts[1:], len(spans)] - 1
            columns = (
                actors[firsts],
                spans["rank"][firsts],
                np.add.reduceat(spans["count"], firsts).astype(int),
                np.minimum.reduceat(spans["start"], firsts),
                np.where(spans["is_background"], -math.inf, spans["end"])[lasts],
                spans["resumes"][firsts],
            )
            series = zip(*(each.tolist() for each in columns), strict=True)
            for actor, rank, count, start, end, resumes in series:
                if actor == _UPDATES:
                    self._add_updates(rank, count, end)
                else:
                    self._add_steps(actor, rank, count, start, resumes)

        self.work = record.spans.totals(SpanKind.STEP)  # by unit
        # Of its steps. The run's own unit is `updates` if no group of these is the training.
        self.unit = STEPS if STEPS in self.work else next(iter(self.work), STEPS)
        self.steps = int(self.work.get(self.unit, 0))
        # Work in another unit is counted, but says nothing of the training's progress.
        groups = enumerate(zip(record.groups, self.uses, strict=True))
        self.stepped = [at for at, (group, use) in groups if use.steps and group.unit == self.unit]

    @property
    def updates_overlap(self) -> bool:
        """Whether the learner runs beside the steps, in another thread or process."""
        return self._overlapping_updates > _MOSTLY_OVERLAPPING * self.updates

    def _add_steps(self, group: int, rank: int, count: int, start: float, resumes: bool) -> None:
        use, current = self.uses[group], self._current.get(rank)
        if not use.steps:
            use.first, use.rounds_before = self.all_steps, self._rounds
            use.updates_before = self.updates
        use.rounds_within = self._rounds - use.rounds_before
        # A planner's copies are stepped within the turn of the env that they plan for.
        is_planning = use.are_copies and current is not None and not self.uses[current].are_copies
        if group != current and not is_planning:
            self._current[rank] = group
            use.resumed += resumes
            self._since_update.pop(group, None)
            self._since_update[group] = None
        self.all_steps += count
        use.steps, use.last = use.steps + count, self.all_steps
        if start < self._update_ends.get(rank, -math.inf):
            self._overlapping_updates += 1
            del self._update_ends[rank]

    def _add_updates(self, rank: int, count: int, end: float) -> None:
        if self._since_update:
            self._rounds, self._round_updates = self._rounds + 1, 0
            for group in self._since_update:
                self.uses[group].rounds_fed += 1
            self.uses[group].rounds_led += 1
        self._since_update, self._current, self._update_ends[rank] = {}, {}, end
        self.updates += count
        self._round_updates += count
        self.longest_round = max(self._round_updates, self.longest_round)


def turns_between(record: RunRecord, training: Collection[int]) -> dict[int, list[int]]:
    """Return for each other group of envs the training's steps at its first turns."""
    turns: dict[int, dict[int, None]] = defaultdict(dict)
    before = 0
    for spans in record.spans.blocks(SpanKind.STEP):
        is_training = np.isin(spans["group"], list(training))
        steps = before + np.cumsum(spans["count"] * is_training).astype(int)
        others = np.column_stack([spans["group"], steps])[~is_training]
        for group, at in np.unique(others, axis=0).tolist():
            if len(turns[group]) < _MOST_TURNS:
                turns[group][at] = None
        before = int(steps[-1])
    return {group: list(each) for group, each in turns.items()}
