"""The work that is left when a command ends, or when `max_steps` cuts it."""

from __future__ import annotations

import contextlib
import glob
import math
import os
import signal
import time
import zlib
from collections import deque
from collections.abc import Callable
from pathlib import Path

from rlbench.probe import backlog
from rlbench.probe.log import SUFFIX, latest_bytes, process_of
from rlbench.processes import tree
from rlbench.worker.exceptions import PlainError

_LOOK_SECONDS = 0.01
_BUSY_SHARE = 0.1  # of a CPU
_IDLE_SECONDS = 0.5
_IDLE_ENV_SECONDS = 2.0  # one may wait that long for a simulator
_TIDYING_SECONDS = 0.05  # of CPU time, that helpers may take to end without being at work
_SPIN_SECONDS = 0.25  # for which an idle pool of threads may go on spinning
_LONGEST_WATCH_SECONDS = 1.0  # or a third of the run, which is at least a cycle
_ANSWER_SECONDS = 2.0


def wait_for_leftovers(logs: str, clock: Callable[[], float]) -> float | None:
    """The moment at which the last stopped working. None if they only idled or tidied up."""
    start = last_busy = last_step = clock()
    at_start = tree.children_cpu_seconds()
    recent, progress = deque([(start, at_start)]), _progress(logs)
    has_worked, left = False, _own_children()
    statuses: dict[int, int] = {}
    stepped: set[int] = set()
    lasted: set[int] = set()  # those that did not just end along with the command
    while tree.own_descendants():
        time.sleep(_LOOK_SECONDS)
        statuses |= _reap()
        now, cpu, before, progress = clock(), tree.children_cpu_seconds(), progress, _progress(logs)
        if cpu - recent[-1][1] > _BUSY_SHARE * (now - recent[-1][0]):
            last_busy = now
        for log in (log for log, mark in progress.items() if before.get(log) != mark):
            last_step = now
            stepped.add(process_of(log)[0])
        if now - start >= _IDLE_SECONDS:
            lasted |= left - statuses.keys()
        recent.append((now, cpu))
        while now - recent[1][0] >= _IDLE_SECONDS:
            recent.popleft()
        is_busy = cpu - recent[0][1] > max(_BUSY_SHARE * _IDLE_SECONDS, _TIDYING_SECONDS)
        if (is_busy or stepped) and not has_worked:
            has_worked = True
            print(
                "The command has ended, and rlbench waits for the processes that it left at work."
            )
        patience = _IDLE_ENV_SECONDS if progress else _IDLE_SECONDS
        if not is_busy and now - last_step >= patience:
            break
    if not has_worked:
        return None
    # A signal is how a trainer ends its helpers, so only the trainer's own death is a failure.
    trainers = left & stepped or lasted
    for pid, status in statuses.items():
        if status > 0 or (status < 0 and pid in trainers):
            raise PlainError(f"a process that the command left at work {fate(status)}")
    return max(last_busy, last_step)


def fate(status: int) -> str:
    """Say how a process failed. A negative status is a signal."""
    if status > 0:
        return f"exited with status {status}"
    hint = ", probably for lack of memory" if -status == signal.SIGKILL else ""
    return f"died of {signal.Signals(-status).name} ({signal.strsignal(-status)}){hint}"


def queued_at_the_cut(logs: str, clock: Callable[[], float], run_seconds: float) -> float:
    """The seconds of work that go on while the steps are held. Infinite if it never ends."""
    start = now = clock()
    cpu, is_busy = tree.children_cpu_seconds(), True
    while is_busy:
        if now - start > max(_LONGEST_WATCH_SECONDS, run_seconds / 3):
            return math.inf
        time.sleep(2 * _LOOK_SECONDS)
        (before, old_cpu), now, cpu = (now, cpu), clock(), tree.children_cpu_seconds()
        is_busy = cpu - old_cpu > (now - before) / 2
    answers = {
        pid: os.path.join(logs, f"{backlog.ANSWER}{pid}")
        for pid in (process_of(log)[0] for log in _progress(logs))
    }
    tree.signal_each(answers, backlog.SIGNAL)
    while not all(map(os.path.exists, answers.values())) and clock() - now < _ANSWER_SECONDS:
        time.sleep(_LOOK_SECONDS / 4)
    queued = [float(Path(path).read_text()) for path in answers.values() if os.path.exists(path)]
    return max([*queued, now - start if now - start > _SPIN_SECONDS else 0.0])


def _own_children() -> set[int]:
    descendants = set(tree.own_descendants())
    return descendants.difference(*map(tree.descendants_of, descendants))


def _reap() -> dict[int, int]:
    statuses = {}
    with contextlib.suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            statuses[ended[0]] = os.waitstatus_to_exitcode(ended[1])
    return statuses


def _progress(folder: str) -> dict[str, int]:
    """Return a number that changes with every step, for each live process that has an env."""
    alive, logs = set(tree.own_descendants()), glob.glob(f"{glob.escape(folder)}/*{SUFFIX}")
    return {log: zlib.crc32(latest_bytes(log)) for log in logs if process_of(log)[0] in alive}
