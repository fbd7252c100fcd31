"""The workers that are alive together, one for each arm. An arm that fails drops out."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from rlbench.measure.failure import Failure
from rlbench.measure.live_arm import LiveArm
from rlbench.measure.process import Worker
from rlbench.measure.slices import ask_in_slices
from rlbench.worker import messages as m

_NOTICEABLE_WAIT_SECONDS = 0.05


class ArmWorkers(contextlib.ExitStack):
    """One running worker for each arm. Leaving the context ends them all."""

    def __init__(
        self, arms: Mapping[int, LiveArm], drop: Callable[[int, Failure], None], timeout: float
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

    def for_each(self, step: Callable[[LiveArm, Worker], object], order: Sequence[int]) -> None:
        """Do a step with each worker in turn. The others stay stopped meanwhile."""
        for index in order:
            if worker := self.workers.get(index):
                with self._guarded(index):
                    step(self._arms[index], worker)
                    if len(self._arms) > 1:
                        worker.pause()

    def ask_all(
        self,
        request_of: Callable[[LiveArm], m.FirstRun | m.TakeSample],
        order: Sequence[int],
        slice_seconds: float | None,
    ) -> dict[int, m.Sampled]:
        """By arm, of those that answered."""
        answers: dict[int, m.Sampled] = {}
        asked: dict[int, tuple[Worker, m.FirstRun | m.TakeSample]] = {}

        def ask(live: LiveArm, worker: Worker) -> None:
            if slice_seconds:
                asked[live.arm.index] = worker, replace(request_of(live), is_sliced=True)
            else:
                answers[live.arm.index] = worker.ask(request_of(live), self._timeout)

        self.for_each(ask, order)
        for index, answer in ask_in_slices(asked, slice_seconds or 0.0, self._timeout).items():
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
