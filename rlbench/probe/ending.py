"""Notes when a script's own code ends, and finishes the log however the process then leaves."""

from __future__ import annotations

import atexit
import os
import sys
import threading

from rlbench.probe import gpus, state
from rlbench.probe.log import EventKind

_ended: set[int] = set()  # by process, since a fork inherits it


def watch() -> None:
    """The script's own code includes the threads that Python waits for, but no exit hook."""
    join_threads, leave = threading._shutdown, os._exit  # type: ignore[attr-defined]

    def before_exit_hooks() -> None:
        _note_a_crash()
        join_threads()
        _end_the_script()

    def exit_without_hooks(status: int) -> None:
        try:
            _end_the_script()
            state.finish()
        finally:
            leave(status)

    threading._shutdown = before_exit_hooks  # type: ignore[attr-defined]
    os._exit = exit_without_hooks  # type: ignore[assignment]
    atexit.register(state.finish)  # the first to come is the last to run


def _note_a_crash() -> None:
    """A simulator's hook may end the process with status 0, whatever happened."""
    error, trace = getattr(sys, "last_value", None), getattr(sys, "last_traceback", None)
    if isinstance(error, Exception) and trace and trace.tb_frame.f_back is None:
        line = f"{type(error).__name__}: {error}".encode(errors="replace")
        state.log.write(EventKind.CRASH, 0, state.clock(), payload=line[:400])


def _end_the_script() -> None:
    if os.getpid() not in _ended:
        _ended.add(os.getpid())
        while state.before_the_end:
            state.before_the_end.pop()()
        gpus.wait_and_report()
        state.log.write(EventKind.EXIT, 0, state.clock())
