"""The arms that are being timed, and their workers. An arm that fails drops out."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from rlbench.measure.arm import Arm
from rlbench.measure.failure import Failure
from rlbench.measure.process import Worker
from rlbench.model.observations import Calibration, Difference, GpuState
from rlbench.model.records import TimedArm, TimedProcess, WarmupResult
from rlbench.stats.paired import Work
from rlbench.worker import messages as m
from rlbench.worker.messages import Request

_NOTICEABLE_WAIT_SECONDS = 0.05
_LOOK_SECONDS = 0.002


def worse(old: Difference | None, new: Difference | None) -> Difference | None:
    """The more severe of two differences, or the older one if they are alike."""
    return new if new and (old is None or new.severity > old.severity) else old


@dataclass
class RunningArm:
    """One arm's state while its experiment is timed."""

    arm: Arm
    warm: WarmupResult
    processes: list[TimedProcess] = field(default_factory=list)
    difference: Difference | None = None  # the worst, between a run and the arm's reference
    against_baseline: Difference | None = None  # the worst, among references and fresh seeds
    card_state: GpuState | None = None
    slows_later: bool = False  # than its cut, where the baseline does not

    @property
    def work(self) -> list[Work]:
        """The work by which each of its processes is compared."""
        return [process.compared_work for process in self.processes]

    @property
    def calibration(self) -> Calibration:
        """Return the pace of its last process, which unlike its warm-up ran beside the others."""
        samples = self.processes[-1].samples if self.processes else []
        if not samples:
            return self.warm.calibration
        seconds = sum(s.seconds for s in samples) / sum(s.runs for s in samples)
        return replace(self.warm.calibration, run_seconds=max(seconds, 1e-9))

    def note_difference(self, found: Difference | None) -> None:
        """Keep the worst difference in outputs so far, with the process that showed it."""
        found = found and replace(found, process=len(self.processes) - 1)
        self.difference = worse(self.difference, found)

    def record(self) -> TimedArm:
        """What is stored of this arm."""
        facts, seeds = self.arm.facts, self.arm.seeds_used
        return TimedArm(
            facts,
            None,
            self.processes,
            self.difference,
            seeds,
            self.against_baseline,
            self.card_state,
            slows_later=self.slows_later or None,
        )


@dataclass(frozen=True)
class Slicing:
    """How one round is taken in slices."""

    seconds: float
    # Cut runs wait for each other at their first work, so that they train in the same spell.
    waits_at_first_work: bool = False
    starts_together: bool = False  # and not in slices, where nothing of a start is timed
    shares: Mapping[int, float] = field(default_factory=dict)  # of `seconds`, by arm; or else 1


def ask_in_slices(
    asked: Mapping[int, tuple[Worker, Request[Any]]], slicing: Slicing, timeout: float
) -> dict[int, Any]:
    """Have each arm work for a slice in turn, and return each one's reply or Failure.

    The machine's speed shifts within a long run, and only turns shorter than that shift cancel it.
    """
    answers: dict[int, Any] = {}
    used = dict.fromkeys(asked, 0.0)
    starting = set(asked) if slicing.waits_at_first_work else set()
    for worker, request in asked.values():
        worker.send(request)

    def take_turn(running: list[int], seconds: float) -> None:
        """A turn ends early for an arm that answers, and for one that has just started up."""
        start, step = time.monotonic(), _LOOK_SECONDS / len(running) if starting else seconds
        for index in running:
            asked[index][0].resume()
        while running:
            for index in list(running):
                worker = asked[index][0]
                try:
                    if worker.has_replied_within(step):
                        answers[index] = worker.reply()
                    elif used[index] + time.monotonic() - start >= timeout:
                        raise worker.timed_out(timeout)
                except Failure as failure:
                    answers[index] = failure
                has_arrived = index in answers or (index in starting and worker.has_begun)
                if has_arrived or time.monotonic() - start >= seconds:
                    worker.pause()
                    running.remove(index)
                    used[index] += time.monotonic() - start
                if has_arrived:
                    starting.discard(index)

    if starting and slicing.starts_together:
        take_turn(list(asked), math.inf)
    while starting:
        for index in [each for each in asked if each in starting]:
            take_turn([index], slicing.seconds)
    while waiting := [index for index in asked if index not in answers]:
        for index in waiting:
            take_turn([index], slicing.seconds * slicing.shares.get(index, 1.0))
    return answers


class ArmWorkers(contextlib.ExitStack):
    """One running worker for each arm. Leaving the context ends them all."""

    def __init__(
        self, arms: Mapping[int, RunningArm], drop: Callable[[int, Failure], None], timeout: float
    ) -> None:
        super().__init__()
        self._arms, self._drop, self._timeout = dict(arms), drop, timeout
        self.workers: dict[int, Worker] = {}

    def start(self, order: Sequence[int], needs_hooks: bool) -> None:
        """Start a worker for each of these arms, and wait until all are ready."""
        for index in order:
            with self._guarded(index):
                worker = self._arms[index].arm.start(is_watched=False, needs_hooks=needs_hooks)
                self.workers[index] = self.enter_context(worker)
        self.for_each(lambda live, worker: worker.wait_until_ready(), order)

    @contextlib.contextmanager
    def _guarded(self, index: int) -> Iterator[None]:
        try:
            yield
        except Failure as failure:
            if worker := self.workers.pop(index, None):
                worker.close()
                _name_the_wait(failure, worker.longest_wait)
            self._drop(index, failure)

    def for_each(self, step: Callable[[RunningArm, Worker], object], order: Sequence[int]) -> None:
        """Do a step with each worker in turn. The others stay stopped meanwhile."""
        for index in order:
            if worker := self.workers.get(index):
                with self._guarded(index):
                    step(self._arms[index], worker)
                    if len(self._arms) > 1:
                        worker.pause()

    def ask_all(
        self,
        request_of: Callable[[RunningArm], m.FirstRun | m.TakeSample],
        order: Sequence[int],
        slicing: Slicing | None,
    ) -> dict[int, m.Sampled]:
        """Ask each arm for a sample, and return the replies of those that answered."""
        answers: dict[int, m.Sampled] = {}
        asked: dict[int, tuple[Worker, m.FirstRun | m.TakeSample]] = {}

        def ask(live: RunningArm, worker: Worker) -> None:
            if slicing:
                asked[live.arm.index] = worker, replace(request_of(live), is_sliced=True)
            else:
                answers[live.arm.index] = worker.ask(request_of(live), self._timeout)

        self.for_each(ask, order)
        sliced = ask_in_slices(asked, slicing, self._timeout) if slicing else {}
        for index, answer in sliced.items():
            with self._guarded(index):
                if isinstance(answer, Failure):
                    raise answer
                answers[index] = answer
        for index, answer in answers.items():
            answer.sample.position = order.index(index)
        return answers


def _name_the_wait(failure: Failure, seconds: float) -> None:
    if seconds >= _NOTICEABLE_WAIT_SECONDS and failure.is_the_workloads:
        failure.reason += (
            f" (it passed its warm-up, and was then kept waiting for up to {seconds:.2g} s while "
            "other arms ran; if something in it times out, set `resident: one` in `timing`)"
        )
