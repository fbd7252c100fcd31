"""One run of a command, from its start until nothing of it is left."""

from __future__ import annotations

import contextlib
import mmap
import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from rlbench.model.commands import AUTO, filled, settings_in, split
from rlbench.probe import limit
from rlbench.processes import tree
from rlbench.runners.command.console import Console
from rlbench.runners.command.leftovers import fate, queued_at_the_cut, wait_for_leftovers
from rlbench.worker.exceptions import PlainError
from rlbench.worker.usage import peak_rss_bytes

_TRACKER_SECONDS = 0.5


class RunMonitor(Protocol):
    """A thread that goes along with one run."""

    def start(self) -> None:
        """The program has started."""

    def end(self) -> None:
        """It has ended."""


@dataclass(frozen=True)
class Lifetime:
    """The start and the end of one run of a command."""

    pid: int
    started: float  # by the clock
    ended: float
    cpu_seconds: float
    was_outlived: bool  # by processes that went on working, until `ended`


@dataclass(frozen=True)
class Exit(Lifetime):
    """How one run of a command went."""

    peak_rss_bytes: int | None
    output: Console
    queued_seconds: float | None  # of work, if `max_steps` cut it


class Command:
    """Any program, such as a training script. Other parameters fill in the command's {names}."""

    def __init__(self, /, **values: Any) -> None:
        settings = settings_in(values)
        self.clock: str | None = settings.get("clock")
        self.steps: float | None = settings.get("steps")
        self.read: Mapping[str, str] = settings.get("read") or {}
        max_steps, probe = settings.get("max_steps"), settings.get("probe") or {}
        self.finds_its_cut = str(max_steps).lower() == AUTO
        self.max_steps = None if self.finds_its_cut or not max_steps else int(max_steps)
        self.envs, self.update = _texts(probe.get("env")), probe.get("update")
        self.switches = _texts(settings.get("switches"))
        self._results = _texts(settings.get("result"))
        self._variables, self._words = split(values["command"])
        self._values = values

    def _filled(self, text: str, seed: int) -> str:
        values = {name: value for name, value in self._values.items() if value is not None}
        return filled(text, values | {"seed": seed})

    def words(self, seed: int) -> list[str]:
        """The program and its arguments for this seed."""
        return [self._filled(word, seed) for word in self._words]

    def variables(self, seed: int) -> dict[str, str]:
        """The configured environment variables for this seed."""
        return {name: self._filled(value, seed) for name, value in self._variables.items()}

    def results(self, seed: int) -> list[str]:
        """The patterns of its result files for this seed."""
        return [self._filled(pattern, seed) for pattern in self._results]

    def run(
        self,
        words: list[str],
        folder: str,
        variables: dict[str, str],
        clock: Callable[[], float],
        confine: Callable[[], object],
        logs: str,
        watchers: Sequence[RunMonitor] = (),
        holds_its_steps: bool = True,
    ) -> Exit:
        """Run the program once, on the clock. Its process calls `confine` before it starts.

        `logs` is the probe's folder. Only a run that `holds_its_steps` at a cut can show a queue.
        """
        output, cpu_before = Console(self.read), tree.own_reaped_cpu_seconds()
        cuts: list[float] = []  # the seconds of work that were queued
        start = memoryview(mmap.mmap(-1, 8)).cast("d")

        def cut(*_: object) -> None:
            if not cuts:  # the signal is repeated until its sender is killed
                cuts.append(0.0)
                if holds_its_steps:
                    cuts[0] = queued_at_the_cut(logs, clock, clock() - start[0])
                _kill_all_but_trackers()

        signal.signal(limit.SIGNAL, cut)
        signal.signal(signal.SIGUSR1, lambda *_: output.show_end())  # it has timed out

        def prepare() -> None:
            confine()
            start[0] = clock()  # only now: neither the fork nor the guard is the program's doing

        try:
            process = _start(words, folder, variables, output.descriptor, prepare)
        finally:
            os.close(output.descriptor)
            output.start()  # not before: a process with threads cannot safely run Python in a fork
        for watcher in watchers:
            watcher.start()
        _, status, usage = os.wait4(process.pid, 0)
        ended, process.returncode = clock(), os.waitstatus_to_exitcode(status)
        try:
            last_work = None if cuts or process.returncode else wait_for_leftovers(logs, clock)
        finally:
            for watcher in watchers:
                watcher.end()
            _end_descendants()
            output.join()
            output.show_end()
        if process.returncode and not cuts:
            raise PlainError(f"the command {fate(process.returncode)}")
        # On Linux a process's peak starts from its parent's size, which hides a smaller one.
        peak = tree.peak_bytes_of(usage)
        return Exit(
            process.pid,
            start[0],
            last_work or ended,
            tree.own_reaped_cpu_seconds() - cpu_before,
            last_work is not None,
            peak if peak > peak_rss_bytes() else None,
            output,
            cuts[0] if cuts else None,
        )


def _texts(value: str | Sequence[str] | None) -> list[str]:
    return [value] if isinstance(value, str) else list(value or ())


def _start(
    words: list[str],
    folder: str,
    variables: dict[str, str],
    output: int,
    prepare: Callable[[], None],
) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(
            words, cwd=folder, env=variables, stdout=output, stderr=output, preexec_fn=prepare
        )
    except FileNotFoundError:
        where = "was not found" if os.sep in words[0] else "was not found on PATH"
        hint = f"; write `python {words[0]}`" if words[0].endswith(".py") else ""
        raise PlainError(f"the command {words[0]!r} {where}{hint}") from None
    except OSError as error:
        raise PlainError(f"the command {words[0]!r} cannot start: {error.strerror}") from None


def _kill_all_but_trackers() -> None:
    """Spare multiprocessing's trackers, which end once they have freed the others' semaphores."""
    pids = tree.descendants_of(os.getpid())
    tracker = "from multiprocessing.resource_tracker import main"
    tree.signal_each(pid for pid in pids if tracker not in tree.command_line(pid))


def _end_descendants() -> None:
    deadline = time.monotonic() + _TRACKER_SECONDS
    with contextlib.suppress(ChildProcessError):
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                _kill_all_but_trackers()
                if time.monotonic() > deadline:
                    tree.signal_each(tree.own_descendants())
                time.sleep(0.002)
