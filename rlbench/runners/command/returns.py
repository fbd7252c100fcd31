"""A run's episodes, and the returns of its training and its evaluation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from rlbench.model.observations import Episodes
from rlbench.runners.command.reading import Reading
from rlbench.runners.command.tally import Group

_LANE, _STEP, _TIME, _RETURN, _LENGTH, _GROUP, _GROUP_STEPS, _TURN = range(8)
_END_SHARE = 0.1  # of the steps, at the start and at the end


class EpisodeReturns:
    """Each figure is None where no episode gives it."""

    def __init__(self, reading: Reading, training: Sequence[Group]) -> None:
        self._reading, self._training = reading, training
        table = np.array(reading.tally.episodes).reshape(-1, 8)
        self._table = table[np.argsort(table[:, _STEP], kind="stable")]
        self._is_training = np.isin(self._table[:, _GROUP], [each.number for each in training])
        first, late = self._ends_of_the_training()
        self.first, self.final = _mean(first), _mean(late)
        self.episode_span = self._span(late)
        self.first_eval, self.final_eval = self._of_evaluation()

    def episodes(self, start: float) -> Episodes:
        """Return the episodes, with times that count from `start`."""
        numbers = np.zeros(len(self._reading.tally.lanes), int)
        numbers[[lane.serial for lane in self._reading.lanes]] = range(len(self._reading.lanes))
        lanes, steps, moments, returns, lengths = self._table.T[:5]
        return Episodes(
            envs=numbers[lanes.astype(int)].tolist(),
            steps=steps.astype(int).tolist(),
            seconds=(moments - start).round(6).tolist(),
            returns=returns.tolist(),
            lengths=lengths.astype(int).tolist(),
            training=self._is_training.tolist(),
        )

    def _ends_of_the_training(self) -> tuple[Any, Any]:
        """The episodes of its first and its last tenth. If none ends there, the nearest."""
        rows = self._table[self._is_training]
        done = np.zeros(len(rows))  # the training's steps, until each ended
        for group in self._training:
            own = rows[rows[:, _GROUP] == group.number]
            known = (np.r_[group.first, own[:, _STEP], group.last],)
            done += np.interp(rows[:, _STEP], *known, np.r_[0, own[:, _GROUP_STEPS], group.steps])
        total = sum(group.steps for group in self._training)
        first, late = rows[done <= _END_SHARE * total], rows[done > (1 - _END_SHARE) * total]
        return first if len(first) else rows[:1], late if len(late) else rows[-1:]

    def _span(self, late: Any) -> float | None:
        """With many envs, an episode lasts for much of the training, and long ones never end."""
        if not len(late):
            return None
        ages = [age for group in self._training for age in self._reading.unfinished.get(group, [])]
        length = max(late[:, _LENGTH].mean(), np.mean(ages or [0]))
        envs = max(group.most_alive for group in self._training)
        return float(length * envs / sum(group.steps for group in self._training))

    def _of_evaluation(self) -> tuple[float | None, float | None]:
        """What it would have scored at the start, and its last score."""
        tally = self._reading.tally
        others = [
            group
            for group in tally.groups
            if not (group in self._training or group.are_copies)
            and group.number in self._table[:, _GROUP]
            and group.last > max((each.first for each in self._training), default=0)
        ]
        if not others:
            return None, None
        group = max(others, key=lambda each: each.last)
        rows = self._table[self._table[:, _GROUP] == group.number]
        turns, tenth = rows[:, _TURN], max(round(_END_SHARE * len(rows)), 1)
        final = _mean(rows[turns >= turns[-tenth]])
        if self.first is not None and any(each.name == group.name for each in self._training):
            return self.first, final
        return _mean(rows[turns <= turns[tenth - 1]]) if turns[0] < turns[-1] else None, final


def _mean(rows: Any) -> float | None:
    return float(rows[:, _RETURN].mean()) if len(rows) else None
