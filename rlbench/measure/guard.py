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

_MARKER = "RLBENCH_WORKER"
_SWEEPS = 10  # a process may fork while we list them


def _kill_marked(list_processes: Callable[[], Iterable[psutil.Process]], scratch: str) -> None:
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


class Guard:
    """A scratch folder, and a mark that every descendant inherits, whatever its process group."""

    def __init__(self) -> None:
        self.scratch = Path(tempfile.mkdtemp(prefix="rlbench-"))
        self.mark = {_MARKER: str(self.scratch)}
        # It sleeps on a pipe that only this process writes to, so it wakes when we die.
        sweep = [sys.executable, str(LAUNCHER), __name__, str(self.scratch)]
        self._watcher = subprocess.Popen(
            ["/bin/sh", "-c", 'read -r line || exec "$@"', "rlbench-guard", *sweep],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,
        )

    def close(self) -> None:
        _kill_marked(lambda: psutil.Process().children(recursive=True), str(self.scratch))
        self._watcher.communicate(b"\n")


def main(arguments: list[str]) -> None:
    _kill_marked(psutil.process_iter, arguments[0])
