"""How much work a process still has queued for its other threads when `max_steps` cuts the run."""

from __future__ import annotations

import functools
import gc
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from rlbench.probe import gpus, state

SIGNAL = signal.SIGURG  # asks a process for its backlog; one without the probe ignores it
ANSWER = "backlog-"  # with the process's id, the name of the file that has the seconds
# Queues are watched long enough to show a pace, and briefly enough to add little to each run.
_LOOK_SECONDS, _PATIENCE_SECONDS = 0.005, 0.2
_LEAST_ITEMS = 2  # a queue with one item is a handover, and no backlog
_MOST_HELPERS = 16  # more threads than this may each be one piece of work
_has_answered = threading.Lock()


def answer(*_: object) -> None:
    """Finish the log, and write down how many seconds the queues would take to drain."""
    if _has_answered.acquire(blocking=False):
        gpus.wait_and_report()
        seconds = _seconds_to_drain() if threading.active_count() > 1 else 0.0
        state.finish()
        path = os.path.join(state.settings.folder, f"{ANSWER}{os.getpid()}")
        with open(f"{path}.new", "w") as file:
            file.write(repr(seconds))
        os.replace(f"{path}.new", path)


def _lengths() -> list[Callable[[], int]]:
    """Find the length of all that could be a queue: a `Queue`'s deque, or a `SimpleQueue`."""
    sizes: dict[Any, Any] = {deque: len}
    for module, name in (("queue", "SimpleQueue"), ("multiprocessing.queues", "Queue")):
        if kind := getattr(sys.modules.get(module), name, None):
            sizes[kind] = kind.qsize if sys.platform == "linux" else None
    found = [(sizes[type(each)], each) for each in gc.get_objects() if sizes.get(type(each))]
    lengths = [functools.partial(size, each) for size, each in found if size(each) >= _LEAST_ITEMS]
    return lengths + [threading.active_count] * (threading.active_count() > _MOST_HELPERS)


def _seconds_to_drain() -> float:
    """Time the queues that shrink. No more steps are made, so those are being worked off."""
    lengths, start = _lengths(), state.clock()
    before = latest = [length() for length in lengths]
    seconds = [0.0] * len(lengths)
    while any(latest) and state.clock() - start < _PATIENCE_SECONDS:
        time.sleep(_LOOK_SECONDS)
        earlier, latest = latest, [length() for length in lengths]
        for index, (first, old, new) in enumerate(zip(before, earlier, latest)):
            if new < min(old, first - 1):  # one item says nothing of a pace
                seconds[index] = (state.clock() - start) * first / (first - new)
    return max(seconds, default=0.0)
