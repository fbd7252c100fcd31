"""Counts a run's work as its events are read, and finds the event at which it is cut."""

from __future__ import annotations

import math
from collections import Counter
from typing import Any

import numpy as np

from rlbench.model.cut import STEPS, TOKENS, UPDATES
from rlbench.probe.detach import SAMPLE_STEPS
from rlbench.probe.log import EventKind
from rlbench.probe.settings import Detail, ProbeSettings
from rlbench.runners.command.events import NO_ENV

STEP_KINDS = EventKind.STEP, EventKind.ARRAY_STEP, EventKind.OPAQUE_STEP, EventKind.TOKENS
IN_AN_ENV = (*STEP_KINDS, EventKind.RESET, EventKind.BUSY)


class WorkCounter:
    """It applies to the logs the rule by which the probe's `Limit` stopped the run."""

    def __init__(self, settings: ProbeSettings) -> None:
        self._unit, self._most = settings.unit, settings.cut.steps or math.inf
        self._most_cut_points = math.inf
        if settings.detail == Detail.SAMPLE:
            self._most = SAMPLE_STEPS
        elif settings.detail == Detail.CLOCK_ONLY and settings.cut.steps:
            self._most, self._most_cut_points = math.inf, settings.cut.cut_points or 1
        # While the unit is unknown, updates count if they come before any other work.
        self._counts_updates = None if settings.unit is None else settings.unit == UPDATES
        self.steps = 0  # of all envs, with a token as a step
        self.updates_by_rank: Counter[int] = Counter()
        self._work = self._updates = self._cut_points = 0
        self._is_compiled, self._idle_from = False, 0.0

    def until_the_cut(self, events: Any) -> tuple[Any, float | None]:
        """Count the steps, and return the events up to the cut with its moment, if it is here."""
        events = self._without_repeated_updates(events)
        if not len(events):
            return events, None
        kinds, is_of_an_env = events["kind"], events["env"] != NO_ENV
        counts = np.where(kinds == EventKind.STEP, 1, events["value"])
        events["count"] = np.where(is_of_an_env & np.isin(kinds, STEP_KINDS), counts, 0)
        events["steps"] = self.steps + np.cumsum(events["count"])
        work, is_update = self._work_of(events), kinds == EventKind.UPDATE
        if self._counts_updates is None and (is_work := is_update | (work > 0)).any():
            self._counts_updates = bool(is_update[is_work.argmax()])
        is_update &= bool(self._counts_updates)
        is_a_point = kinds == EventKind.CUT_POINT
        done, updates = self._work + np.cumsum(work), self._updates + np.cumsum(is_update)
        points = self._cut_points + np.cumsum(is_a_point)
        is_compiled = self._is_compiled | (np.cumsum(kinds == EventKind.COMPILED_WORK) > 0)
        is_busy = is_update | (is_of_an_env & np.isin(kinds, IN_AN_ENV))
        ends = np.maximum.accumulate((events["start"] + events["seconds"]) * is_busy)
        idle_from = np.maximum(ends, self._idle_from)
        # Compiled code can stop only at a cut point, and other code after any work.
        may_stop = is_a_point | (((work > 0) | is_update) & ~is_compiled)
        is_due = (np.maximum(done, updates) >= self._most) | (points >= self._most_cut_points)
        stops = np.flatnonzero(may_stop & is_due)
        last = stops[0] if len(stops) else len(events) - 1
        self.steps, self._work = int(events["steps"][last]), int(done[last])
        self._updates, self._cut_points = int(updates[last]), int(points[last])
        self._is_compiled, self._idle_from = bool(is_compiled[last]), idle_from[last]
        moment = events["start"][last] if is_a_point[last] else idle_from[last]
        return events[: last + 1], float(moment) if len(stops) else None

    def _work_of(self, events: Any) -> Any:
        """Return the steps or tokens of each event that count towards the cut."""
        if self._unit is None:
            return events["count"]
        are_tokens = events["kind"] == EventKind.TOKENS
        return events["count"] * {STEPS: ~are_tokens, TOKENS: are_tokens}.get(self._unit, 0)

    def _without_repeated_updates(self, events: Any) -> Any:
        """An update that all ranks make counts once, when the first of them makes it."""
        places = np.flatnonzero(events["kind"] == EventKind.UPDATE)
        ranks, numbers = events["rank"][places], np.zeros(len(places), int)
        before = max(self.updates_by_rank.values(), default=0)
        for rank, count in zip(*np.unique(ranks, return_counts=True), strict=True):
            numbers[ranks == rank] = self.updates_by_rank[int(rank)] + 1 + np.arange(count)
            self.updates_by_rank[int(rank)] += int(count)
        repeated = places[numbers <= np.maximum.accumulate(np.r_[before, numbers])[:-1]]
        return np.delete(events, repeated) if len(repeated) else events
