"""Puts the probe into one process. Until an env library arrives it needs only the standard one."""

from __future__ import annotations

import atexit
import functools
import importlib
import io
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from rlbench.probe.limit import Limit
from rlbench.probe.log import Log, RecordKind
from rlbench.worker.arrivals import when_imported
from rlbench.worker.following.interpose import unwatched
from rlbench.worker.profiling import Profiling, admit_profiler, wait_at_gate
from rlbench.worker.stopwatch import Stopwatch

# By library module, our module that watches it, and the class that its envs derive from.
_LIBRARIES = {
    "gymnasium.core": ("gym_envs", "Env"),
    "gymnasium.vector.vector_env": ("gym_envs", "VectorEnv"),
    "gym.core": ("gym_envs", "Env"),
    "envpool.python.envpool": ("envpool_envs", "EnvPoolMixin"),
}


class Settings(NamedTuple):
    folder: str  # for the logs
    stopwatch: str
    worker: int  # its process id
    max_steps: int | None
    profiling: list[Any] | None = None  # the fields of a Profiling


# Set once in each process. Globals, so that a class that is pickled by value does not hold them.
log: Log
clock: Stopwatch
after_steps: Callable[[int], None] | None = None  # told how many


def install(settings: Settings) -> None:
    """Open this process's log, and watch each env library once it is imported."""
    global log, clock, after_steps
    log, clock = Log(settings.folder), Stopwatch(settings.stopwatch)
    if settings.max_steps:
        after_steps = Limit(settings.folder, settings.max_steps, settings.worker).count
    if settings.profiling:
        _await_profiler(Profiling(*settings.profiling))
    for library, (watcher, base) in _LIBRARIES.items():
        when_imported(library, functools.partial(_watch, watcher, base))
    atexit.register(
        lambda: log.write(RecordKind.EXIT, 0, clock())
    )  # the first to come is the last to run
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # as in a terminal; a kill loses no output


def _await_profiler(profiling: Profiling) -> None:
    global after_steps
    admit_profiler(profiling)
    afterwards = after_steps

    def after_first_step(steps: int) -> None:
        global after_steps
        after_steps = afterwards
        wait_at_gate(profiling)
        if afterwards:
            afterwards(steps)

    if profiling.waits_at_first_step:
        after_steps = after_first_step
    else:
        wait_at_gate(profiling)


def _watch(watcher: str, base: str, library: Any) -> None:
    """Every class that derives from `base`, now and later."""
    with unwatched():
        watch_class = importlib.import_module(f"{__package__}.{watcher}").watch_class
    root = getattr(library, base)
    own_hook = vars(root).get("__init_subclass__")

    def on_subclass(cls: Any, /, **options: Any) -> None:
        hook = own_hook.__get__(None, cls) if own_hook else super(root, cls).__init_subclass__
        hook(**options)
        watch_class(cls)

    root.__init_subclass__ = classmethod(on_subclass)
