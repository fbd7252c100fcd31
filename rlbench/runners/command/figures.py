"""The figures of one run of a command: its clock, its counts, its metrics and its timeline."""

from __future__ import annotations

import contextlib
import functools
import math
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from rlbench.model import metrics
from rlbench.model.health import Health
from rlbench.model.observations import Sample
from rlbench.model.run import RunSummary
from rlbench.model.timeline import Timeline, Training
from rlbench.runners.command.clock import RunClock
from rlbench.runners.command.clock_only import recording_seconds
from rlbench.runners.command.durations import split_of, step_times
from rlbench.runners.command.memory_watch import MemoryWatch, memory_along
from rlbench.runners.command.reading import Reading
from rlbench.runners.command.returns import EpisodeReturns
from rlbench.runners.command.tally import Group
from rlbench.runners.command.timelines import timeline_of
from rlbench.runners.command.workload import Command, Exit
from rlbench.stats.health import slowing_of
from rlbench.stats.training import (
    course_of,
    cycle_ends,
    steady_part,
    training_groups,
    without_stalls,
)
from rlbench.worker.exceptions import PlainError

_SEEN_SHARE, _LEAST_UNSEEN_SECONDS = 0.1, 0.05
_MIX_GROUPS = 8


class Trained(NamedTuple):
    groups: list[Group]  # of envs that have made a step
    training: list[Group]
    is_sure: bool  # of which those are
    timeline: Timeline


def training_in(reading: Reading, clock: RunClock) -> Trained:
    """Picks the training's envs, and makes their timeline."""
    groups = [group for group in reading.tally.groups if group.steps]
    places, is_sure = training_groups([group.counted() for group in groups])
    numbers = [groups[place].number for place in places]
    timeline = replace(
        timeline_of(reading.tally.events(clock.read), numbers, clock.seconds),
        expects_updates=reading.has_optimiser and not reading.has_unseen_updates,
        updates_overlap=reading.updates_overlap,
    )
    # A busy machine's stalls look like cycles, for whose sake a cheap env would keep the probe.
    # Real waits that are taken for stalls then cost the rate less than the probe would.
    stalled = min(reading.most_off_cpu_seconds, recording_seconds(reading))
    timeline = without_stalls(timeline, stalled)
    return Trained(groups, [groups[place] for place in places], is_sure, timeline)


class RunFigures:
    """Raises a PlainError if the run gives no rate."""

    def __init__(
        self, command: Command, ended: Exit, reading: Reading, is_mostly_unseen: bool | None
    ) -> None:
        """`is_mostly_unseen` is what the watched run found, so that all runs count alike."""
        self._command, self._ended, self._reading = command, ended, reading
        self.clock = clock = RunClock(command.clock, ended, reading)
        self._seconds = clock.seconds
        seen = math.inf
        if reading.first_step:
            seen = float(clock.read(reading.last_step) - clock.read(reading.first_step))
        self.is_mostly_unseen = is_mostly_unseen or (
            is_mostly_unseen is None
            and seen < min(_SEEN_SHARE * self._seconds, self._seconds - _LEAST_UNSEEN_SECONDS)
        )
        self._groups, self._training, self._is_sure, self._timeline = training_in(reading, clock)
        self._steady = steady_part(self._timeline)
        self._returns = EpisodeReturns(reading, self._training)
        self._episodes = self._returns.episodes(reading.first_step or 0.0)
        self._first_return, self._final_return = self._returns.first, self._returns.final
        if "final_return" in command.read:
            self._final_return = self._printed("final_return", ended.output.last)
            if ended.output.matches["final_return"] > 1:
                self._first_return = self._printed("final_return", ended.output.first)

    def sample(self, started: float, digest: str | None) -> Sample:
        """`started` is in Unix seconds."""
        return replace(
            self.clock.sample(started),
            counts=self._counts(),
            digest=digest,
            first_return=self._first_return,
            final_return=self._final_return,
            training=self._findings() if self._reading.tally.steps else None,
        )

    def _health(self, memory: MemoryWatch) -> Health:
        reading, timeline, steps = self._reading, self._timeline, self._reading.tally.steps
        marks = [*timeline.along, timeline.end]
        shares = [mark.steps / max(timeline.end.steps, 1) for mark in marks]
        if timeline.end.steps:
            course = [mark.seconds for mark in marks], [share * steps for share in shares]
        else:
            course = [0.0, self._seconds], [0.0, steps]
        found = memory_along(memory, self.clock, *course, len(self._episodes.steps))
        if (
            reading.compiled_env or not self._training
        ):  # whose single steps take no time of their own
            return found
        numbers = [group.number for group in self._training]
        events = functools.partial(reading.tally.events, self.clock.read)
        envs = max(group.most_alive for group in self._training)
        resets = sum(reading.reset_seconds[group] for group in self._training)
        return replace(
            found,
            slowing=slowing_of(timeline),
            step_times=step_times(events(), numbers),
            reset_seconds=reading.resets.at(0.5),
            split=split_of(events, numbers, envs, self._seconds, resets),
        )

    def details(self, sample: Sample, memory: MemoryWatch) -> RunSummary:
        """What is kept of a process's first run alone."""
        in_envs = self._reading.env_seconds if self._reading.first_step else None
        found = self.clock.metrics() | {
            metrics.ENV_SHARE: in_envs and min(in_envs / self._seconds, 1.0),
            metrics.FINAL_RETURN: self._final_return,
            metrics.EVAL_RETURN: self._returns.final_eval,
        }
        course = course_of(self._timeline, self._reading.cut is not None)
        return RunSummary(
            sample, metrics.readings_of(found), self._health(memory), self._episodes, course
        )

    def beats(self) -> list[tuple[int, int]]:
        """The training's steps and the updates, at each."""
        numbers = [group.number for group in self._training]
        return [
            (sum(steps[number] for number in numbers if number < len(steps)), updates)
            for _, updates, steps in self._reading.beats
        ]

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
