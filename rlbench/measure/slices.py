"""Has several workers answer at once, each in turn for a slice of time while the rest are stopped.

The machine's speed shifts within a long run, and only turns shorter than that shift cancel it.
"""

import time
from collections.abc import Mapping
from typing import Any

from rlbench.measure.failure import Failure
from rlbench.measure.process import Worker
from rlbench.worker.messages import Request


def ask_in_slices(
    asked: Mapping[int, tuple[Worker, Request[Any]]], slice_seconds: float, timeout: float
) -> dict[int, Any]:
    """By arm, its reply or its Failure. The workers are paused before and after."""
    answers: dict[int, Any] = {}
    used = dict.fromkeys(asked, 0.0)
    for worker, request in asked.values():
        worker.send(request)
    while waiting := [index for index in asked if index not in answers]:
        for index in waiting:
            worker, start = asked[index][0], time.monotonic()
            worker.resume()
            try:
                if worker.has_replied_within(slice_seconds):
                    answers[index] = worker.reply()
                elif used[index] >= timeout:
                    raise worker.timed_out(timeout)
            except Failure as failure:
                answers[index] = failure
            worker.pause()
            used[index] += time.monotonic() - start
    return answers
