"""The returns of a run's training and of its evaluation."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from rlbench.model.observations import Episodes
from rlbench.runners.command.activity import RunActivity
from rlbench.runners.record import RunRecord, SpanKind

_END_SHARE = 0.1  # of the training, at its start and at its end, over which returns are averaged


class EpisodeReturns:
    """`training` has the numbers of its groups. A figure is None where no episode gives it."""

    def __init__(self, record: RunRecord, activity: RunActivity, training: list[int]) -> None:
        scored = [at for at, group in enumerate(record.groups) if group.has_rewards]
        record = replace(
            record, episodes=record.episodes[np.isin(record.episodes["group"], scored)]
        )
        self._record, self._activity, self._training = record, activity, training
        self._is_training = np.isin(record.episodes["group"], training)
        self._training_steps = sum(activity.uses[group].steps for group in training)
        first, late = self._ends_of_the_training()
        self.first, self.final = _mean(first), _mean(late)
        self.episode_span = self._span(late)
        self.first_eval, self.final_eval = self._of_evaluation()

    def episodes(self) -> Episodes:
        """Return all episodes, with times that count from the first step."""
        episodes = self._record.episodes
        return Episodes(
            envs=episodes["env"].tolist(),
            steps=episodes["step"].tolist(),
            seconds=(episodes["end"] - (self._activity.first_step or 0.0)).round(6).tolist(),
            returns=episodes["return"].tolist(),
            lengths=episodes["length"].tolist(),
            training=self._is_training.tolist(),
        )

    def _summed_until(self, episodes: Any, amounts_of: Callable[[Any], Any]) -> Any:
        """Sum some amount of each step and update, from the run's start to each episode's end."""
        sums, steps, total = np.zeros(len(episodes)), 0, 0
        for spans in self._record.spans.blocks(SpanKind.STEP, SpanKind.UPDATE):
            made = steps + np.cumsum(spans["count"] * (spans["kind"] == SpanKind.STEP))
            running = total + np.cumsum(amounts_of(spans))
            here = slice(*np.searchsorted(episodes["step"], [steps, made[-1]], side="right"))
            sums[here] = running[np.searchsorted(made, episodes["step"][here])]
            steps, total = made[-1], running[-1]
        return sums

    def _ends_of_the_training(self) -> tuple[Any, Any]:
        """Return the episodes of its first and its last tenth. If none ends there, the nearest."""
        rows, total = self._record.episodes[self._is_training], self._training_steps
        done = self._summed_until(rows, lambda s: s["count"] * np.isin(s["group"], self._training))
        first, late = rows[done <= _END_SHARE * total], rows[done > (1 - _END_SHARE) * total]
        return first if len(first) else rows[:1], late if len(late) else rows[-1:]

    def _span(self, late: Any) -> float | None:
        """Return the share of the training that a late episode lasts, which many envs stretch.

        The longest episodes never end, so those that are under way count too.
        """
        if not len(late):
            return None
        groups = [self._record.groups[group] for group in self._training]
        ages = [age for group in groups for age in group.unfinished_lengths]
        length = max(late["length"].mean(), np.mean(ages or [0]))
        return float(length * max(group.most_alive for group in groups) / self._training_steps)

    def _of_evaluation(self) -> tuple[float | None, float | None]:
        """Return what the evaluation would have scored at the start, and its last score."""
        groups, uses, episodes = self._record.groups, self._activity.uses, self._record.episodes
        began = max((uses[group].first for group in self._training), default=0)
        others = [
            group
            for group in np.unique(episodes["group"]).tolist()
            if not (group in self._training or groups[group].are_copies)
            and uses[group].last > began
        ]
        if not others:
            return None, None
        group = max(others, key=lambda each: uses[each].last)
        rows = episodes[episodes["group"] == group]
        # Episodes are of one evaluation if no update and no other env's step comes between them.
        own = [group, *(at for at, each in enumerate(groups) if each.are_copies)]
        turns = self._summed_until(rows, lambda spans: ~np.isin(spans["group"], own))
        tenth = max(round(_END_SHARE * len(rows)), 1)
        final = _mean(rows[turns >= turns[-tenth]])
        is_of_the_same_env = any(groups[at].name == groups[group].name for at in self._training)
        if self.first is not None and is_of_the_same_env:
            return self.first, final
        return _mean(rows[turns <= turns[tenth - 1]]) if turns[0] < turns[-1] else None, final


def _mean(episodes: Any) -> float | None:
    return float(episodes["return"].mean()) if len(episodes) else None
