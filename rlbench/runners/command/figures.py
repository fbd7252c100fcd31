"""The figures of one run of a command: its clock, its counts, its metrics and its timeline."""

from __future__ import annotations

import contextlib
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from rlbench.model import metrics
from rlbench.model.commands import Clock
from rlbench.model.observations import Sample, ScriptRun
from rlbench.model.timeline import Course, Training
from rlbench.runners.command.marks import timeline_of
from rlbench.runners.command.reading import Reading
from rlbench.runners.command.returns import Returns
from rlbench.runners.command.workload import Command, Exit
from rlbench.stats.training import cycle_ends, steady_part, training_groups
from rlbench.worker.exceptions import PlainError

_SEEN_SHARE, _LEAST_UNSEEN_SECONDS = 0.1, 0.05
_MIX_GROUPS = 8


class Figures:
    """Raises a PlainError if the run gives no rate."""

    def __init__(
        self, command: Command, ended: Exit, reading: Reading, is_mostly_unseen: bool | None
    ) -> None:
        """`is_mostly_unseen` is what the watched run found, so that all runs count alike."""
        self._command, self._ended, self._reading = command, ended, reading
        self._refuse_a_hidden_crash()
        self._set_the_clock()
        seen = reading.last_step - reading.first_step if reading.first_step else math.inf
        self.is_mostly_unseen = is_mostly_unseen or (
            is_mostly_unseen is None
            and seen < min(_SEEN_SHARE * self._seconds, self._seconds - _LEAST_UNSEEN_SECONDS)
        )
        self._groups = [group for group in reading.tally.groups if group.steps]
        places, self._is_sure = training_groups([group.counted() for group in self._groups])
        self._training = [self._groups[place] for place in places]
        numbers = [group.number for group in self._training]
        self._timeline = replace(
            timeline_of(reading.tally.events(self._start), numbers, self._seconds),
            expects_updates=reading.has_optimiser and not reading.has_unseen_updates,
            updates_overlap=reading.updates_overlap,
        )
        self._steady = steady_part(self._timeline)
        self._returns = Returns(reading, self._training)
        self._episodes = self._returns.episodes(reading.first_step or 0.0)
        self._first_return, self._final_return = self._returns.first, self._returns.final
        if "final_return" in command.read:
            self._final_return = self._printed("final_return", ended.output.last)
            if ended.output.matches["final_return"] > 1:
                self._first_return = self._printed("final_return", ended.output.first)

    def _refuse_a_hidden_crash(self) -> None:
        for process, line in self._reading.crashes.items():
            if process == self._ended.pid or self._reading.has_stepped(process):
                raise PlainError(f"the command exited with status 0, but it had crashed: {line}")

    def _set_the_clock(self) -> None:
        reading, ended, asked = self._reading, self._ended, self._command.clock
        self._begun = min(filter(None, [reading.first_step, reading.first_update]), default=None)
        if asked == Clock.LOOP and self._begun is None:
            raise PlainError("the probe saw no env, so there is no loop to time; remove `clock`")
        self.clock = Clock(asked or (Clock.LOOP if reading.first_step else Clock.WHOLE))
        start, stop = ended.started, reading.cut or ended.ended
        self._whole_seconds = stop - start
        if self.clock == Clock.LOOP and self._begun:
            scripts_end = None if ended.was_outlived else reading.exits.get(ended.pid)
            start, stop = self._begun, reading.cut or scripts_end or stop
        self._start, self._seconds = start, max(stop - start, 1e-9)

    def sample(self, started: float, digest: str | None) -> Sample:
        """`started` is in Unix seconds."""
        ended = self._ended
        return Sample(
            started,
            runs=1,
            seconds=self._seconds,
            cpu_seconds=ended.cpu_seconds,
            cpu_wall_seconds=ended.ended - ended.started,
            counts=self._counts(),
            digest=digest,
            untimed_seconds=max(self._whole_seconds - self._seconds, 0.0),
            first_return=self._first_return,
            final_return=self._final_return,
            training=self._findings() if self._reading.tally.steps else None,
        )

    def details(self) -> ScriptRun:
        """What is kept of a process's first run alone."""
        readers: dict[metrics.Metric, Callable[[], float | None]] = {
            metrics.STARTUP: lambda: self._begun and self._begun - self._ended.started,
            metrics.ENV_SHARE: self._env_share,
            metrics.FINAL_RETURN: lambda: self._final_return,
            metrics.EVAL_RETURN: lambda: self._returns.final_eval,
        }
        found = {metric.name: readers[metric]() for metric in metrics.METRICS}
        finite = {k: v for k, v in found.items() if v is not None and math.isfinite(v)}
        return ScriptRun(finite, self._episodes, self._course())

    def _env_share(self) -> float | None:
        return self._reading.first_step and min(self._reading.env_seconds / self._seconds, 1.0)

    def _course(self) -> Course | None:
        timeline, ends = self._timeline, cycle_ends(self._timeline) or []
        if len(timeline.along) < 2:
            return None
        # Within a cycle the rate swings, so it is drawn over whole ones where there are some.
        marks = [mark for _, mark in ends] if len(ends) > 1 else timeline.along[1:]
        stride = max(timeline.end.steps // len(timeline.along), 1)
        by_stride = {mark.steps // stride: mark for mark in reversed(marks) if mark.steps}
        marks = [by_stride[key] for key in sorted(by_stride)]
        if not (ends and self._reading.cut):
            marks = [*(m for m in marks if m.steps < timeline.end.steps), timeline.end]
        return Course(
            [mark.steps for mark in marks],
            [round(mark.seconds, 6) for mark in marks],
            [mark.updates for mark in marks],
            [round(mark.other_seconds, 6) for mark in marks],
            self._steady,
        )

    def _given_steps(self) -> float | None:
        if "steps" in self._command.read:
            return self._printed("steps", self._ended.output.last)
        return None if self._reading.cut else self._command.steps

    def _counts(self) -> dict[str, float]:
        tally, given = self._reading.tally, self._given_steps()
        counts = {"runs": 1.0}
        if tally.steps:
            counts = {
                "steps": tally.steps,
                "episodes": len(self._episodes.steps),
                "training_steps": self._timeline.end.steps,
            }
        if given and ("steps" in self._command.read or self.is_mostly_unseen or not tally.steps):
            counts = {**counts, "steps": given} if tally.steps else {"steps": given}
        if tally.updates:
            counts["updates"] = tally.updates
        return {name: float(count) for name, count in counts.items()}

    def _findings(self) -> Training:
        reading, timeline, returns = self._reading, self._timeline, self._returns
        ends, is_cut, given = cycle_ends(timeline), reading.cut is not None, self._given_steps()
        by_site: Counter[int] = Counter()
        for group in self._groups:
            by_site[-1 if group.are_copies else group.site] += group.steps
        # A script that counts its vector env's calls has those that only reset among them.
        resets, counted = len(self._episodes.steps), (timeline.end.steps, reading.tally.steps)
        agrees = given is None or any(0 <= given - count <= resets for count in counted)
        queued = self._ended.queued_seconds
        if queued and ends:  # a real overlap has one cycle's work under way
            queued = max(queued - self._seconds / ends[-1][0], 0.0)
        return Training(
            steps=timeline.end.steps,
            seen_steps=reading.tally.steps,
            envs=max((group.most_alive for group in self._training), default=0),
            mix=[round(n / reading.tally.steps, 4) for n in by_site.values()][:_MIX_GROUPS],
            is_sure=self._is_sure,
            is_cut=is_cut,
            cycles=None if ends is None or not self._training else ends[-1][0] if ends else 0,
            steady=self._steady if is_cut else None,
            queued_seconds=queued or None,
            given_steps=None if agrees else given,
            episode_span=None if "final_return" in self._command.read else returns.episode_span,
            first_eval_return=returns.first_eval,
            eval_return=returns.final_eval,
        )

    def _printed(self, name: str, matches: dict[str, str]) -> float:
        pattern = self._command.read[name]
        if name not in matches:
            raise PlainError(f"nothing that the command printed matches read.{name}, {pattern}")
        with contextlib.suppress(ValueError):
            number = float(matches[name].replace(",", "").rstrip("."))
            if math.isfinite(number) and (number > 0 or name != "steps"):
                return number
        raise PlainError(
            f"read.{name} matched {matches[name]!r:.60}, which is no "
            f"{'count' if name == 'steps' else 'number'}; put brackets round it in {pattern}"
        )
