"""Ends what a supervisor started, even if the supervisor is killed and cannot do it itself."""

import contextlib
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import psutil

from rlbench.locations import LAUNCHER
from rlbench.worker.tree import read_proc

_MARKER = "RLBENCH_WORKER"
_REMEMBERED = "stopped"
_SWEEPS = 10  # a process may fork while we list them


def _start_of(pid: int) -> str:
    return "".join(read_proc(pid, "stat").rpartition(")")[2].split()[19:20]) or "gone"


def _kill_marked(list_processes: Callable[[], Iterable[psutil.Process]], scratch: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        for line in Path(scratch, _REMEMBERED).read_text().splitlines():
            pid, _, started = line.partition(" ")
            if _start_of(int(pid)) == started:  # and not another that has its number now
                with contextlib.suppress(psutil.Error):
                    psutil.Process(int(pid)).kill()
    for _ in range(_SWEEPS):
        marked = []
        for process in list_processes():
            with contextlib.suppress(psutil.Error):
                if process.environ().get(_MARKER) == scratch:
                    process.kill()
                    marked.append(process)
        if not marked:
            break
        psutil.wait_procs(marked, timeout=2)
    shutil.rmtree(scratch, ignore_errors=True)


class Reaper:
    """A scratch folder, and a mark that every descendant inherits, whatever its process group."""

    def __init__(self) -> None:
        self.scratch = Path(tempfile.mkdtemp(prefix="rlbench-"))
        self.mark = {_MARKER: str(self.scratch)}
        self._remembered: set[int] = set()
        # It sleeps on a pipe that only this process writes to, so it wakes when we die.
        sweep = [sys.executable, str(LAUNCHER), __name__, str(self.scratch)]
        self._watcher = subprocess.Popen(
            ["/bin/sh", "-c", 'read -r line || exec "$@"', "rlbench-reaper", *sweep],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,
        )

    def remember(self, pids: Iterable[int]) -> None:
        """One that has dropped the mark would be left behind, and perhaps stopped for ever."""
        if new := set(pids) - self._remembered:
            self._remembered |= new
            with (self.scratch / _REMEMBERED).open("a") as file:
                file.writelines(f"{pid} {_start_of(pid)}\n" for pid in new)

    def close(self) -> None:
        """Kill the marked processes, and let the reaper process go."""
        _kill_marked(lambda: psutil.Process().children(recursive=True), str(self.scratch))
        self._watcher.communicate(b"\n")


def main(arguments: list[str]) -> None:
    """Kill every process that carries the given marker."""
    _kill_marked(psutil.process_iter, arguments[0])
