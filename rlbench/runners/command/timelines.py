"""Makes the timeline from a run's steps and updates, a block at a time."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from rlbench.model.timeline import Mark, Timeline
from rlbench.runners.record import SpanKind
from rlbench.stats.training import MOST_GAPS

_FIRST_ROUNDS = 32  # are all kept, since one-off costs lie there
_MOST_ROUNDS, _MOST_ALONG = 256, 64  # enough marks to find the steady part, and to draw the rate
_STEPS, _SECONDS, _UPDATES, _ROUNDS, _OTHER, _GAP = range(6)  # the columns of marks


def timeline_of(blocks: Iterable[Any], training: Collection[int], seconds: float) -> Timeline:
    """Take blocks of steps, repeats and updates, timed by a clock that ran for `seconds`."""
    builder = _TimelineBuilder(list(training))
    for block in blocks:
        builder.add(block)
    return builder.finish(seconds)


class _Thinned:
    """Keeps the rows at which a count first reaches a multiple of a stride, which doubles."""

    def __init__(self, column: int, most: int) -> None:
        self._column, self._most, self._stride = column, most, 1
        self.rows = np.zeros((0, 6))

    def add(self, rows: Any) -> None:
        rows = np.vstack([self.rows, rows])
        while True:
            rows = rows[np.unique(rows[:, self._column] // self._stride, return_index=True)[1]]
            if len(rows) <= self._most:
                break
            self._stride *= 2
        self.rows = rows


class _TimelineBuilder:
    def __init__(self, training: list[int]) -> None:
        self._training = training
        self._totals = np.zeros(6)
        self._steps_end = self._spans_end = 0.0
        self._updates_at_last_step: float | None = None
        self._along, self._rounds = _Thinned(_STEPS, _MOST_ALONG), _Thinned(_ROUNDS, _MOST_ROUNDS)
        self._first_rounds = self._last_round = self._gaps = np.zeros((0, 6))

    def add(self, spans: Any) -> None:
        start, end, kinds = spans["start"], spans["end"], spans["kind"]
        is_update, is_training = kinds == SpanKind.UPDATE, np.isin(spans["group"], self._training)
        decisions = np.where(kinds == SpanKind.REPEAT, -spans["count"], spans["count"])
        is_other = ~(is_update | is_training)
        steps_end = np.maximum.accumulate(np.r_[self._steps_end, np.where(is_update, 0, end)])
        spans_end = np.maximum.accumulate(np.r_[self._spans_end, end])
        self._steps_end, self._spans_end = steps_end[-1], spans_end[-1]

        marks = np.zeros((len(spans), 6))
        added = decisions * is_training, is_update, np.diff(spans_end) * is_other
        for column, amounts in zip((_STEPS, _UPDATES, _OTHER), added, strict=True):
            sums = np.cumsum(np.r_[self._totals[column], amounts])
            marks[:, column], self._totals[column] = sums[:-1], sums[-1]
        marks[:, _SECONDS], marks[:, _GAP] = start, np.maximum(start - steps_end[:-1], 0)
        is_step = kinds == SpanKind.STEP
        gaps, marks = marks[is_step], marks[is_step & is_training]
        gaps = np.vstack([self._gaps, gaps])
        self._gaps = gaps[np.sort(np.argsort(-gaps[:, _GAP], kind="stable")[:MOST_GAPS])]
        if len(marks):
            self._add_training(marks)

    def _add_training(self, marks: Any) -> None:
        before = self._updates_at_last_step
        is_new = np.diff(
            np.r_[marks[0, _UPDATES] if before is None else before, marks[:, _UPDATES]]
        )
        marks[:, _ROUNDS] = self._totals[_ROUNDS] + np.cumsum(is_new > 0)
        self._totals[_ROUNDS], self._updates_at_last_step = marks[-1, [_ROUNDS, _UPDATES]]
        ends = marks[is_new > 0]
        self._along.add(marks)
        self._rounds.add(ends)
        self._first_rounds = np.vstack([self._first_rounds, ends])[:_FIRST_ROUNDS]
        self._last_round = np.vstack([self._last_round, ends])[-1:]

    def finish(self, seconds: float) -> Timeline:
        rounds = np.vstack([self._first_rounds, self._rounds.rows, self._last_round])
        rounds = rounds[np.unique(rounds[:, _ROUNDS], return_index=True)[1]]
        along, after_updates, after_gaps = (
            list(map(_mark, rows.tolist())) for rows in (self._along.rows, rounds, self._gaps)
        )
        end = replace(_mark(self._totals.tolist()), seconds=seconds)
        return Timeline(end, along, after_updates, after_gaps)


def _mark(row: list[float]) -> Mark:
    steps, seconds, updates, rounds, other_seconds, gap = row
    return Mark(int(steps), seconds, int(updates), int(rounds), other_seconds, gap)
