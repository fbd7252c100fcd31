"""What all parts of the probe share in one process. setup.py fills it in as the process starts.

These are globals, so that a watched class that is pickled by value does not carry them along.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from rlbench.probe.log import Log
from rlbench.probe.settings import ProbeSettings
from rlbench.worker.stopwatch import Stopwatch

settings: ProbeSettings
log: Log
clock: Stopwatch
# These follow from the settings. They are read at every step, so they are worked out once.
is_watched = is_compared = is_cut = False
named_envs: list[Any] = []  # the classes and functions that `probe.env` names, once defined
# Called with each amount of work in the run's unit. It counts towards the cut, among other things.
after_work: Callable[[int], None] | None = None
after_steps: Callable[[int], None] | None = None  # the same, unless the unit is another
heartbeat: Callable[[], None] | None = None
after_update: Callable[[], None] | None = None  # counts towards the cut, while the unit is unknown
# Whether torch.compile is tracing the caller, or a CUDA graph is capturing it. The call then does
# no work, and the probe must add nothing to the graph.
is_traced: Callable[[], bool] = bool
before_the_end: list[Callable[[], None]] = []  # called while the clock still runs
at_the_end: list[Callable[[], None]] = []  # called once the clock has stopped


def finish() -> None:
    """Do what had to wait until the clock had stopped."""
    while at_the_end:
        at_the_end.pop()()


def rank() -> str:
    """Return this process's rank in a distributed training, or else 0."""
    return str(log.rank or 0)  # noqa: F821, since setup.py assigns it


os.register_at_fork(after_in_child=before_the_end.clear)
os.register_at_fork(after_in_child=at_the_end.clear)
