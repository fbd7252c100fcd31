"""Ends what a supervisor started, even if the supervisor is killed and cannot do it itself."""

import contextlib
import fcntl
import os
import secrets
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import psutil

from rlbench.locations import LAUNCHER
from rlbench.processes import tree
from rlbench.workspace.made import remove_made
from rlbench.workspace.removal import remove

_MARKER = "RLBENCH_WORKER"
_REMEMBERED = "stopped"
# By host, since a temporary folder may be shared by machines that cannot see each other's locks.
_IN_USE = f"in-use-on-{socket.gethostname()}"
_DYING_SECONDS = 10.0
_SWEEPS = 10  # a process may fork while we list them


def _start_of(pid: int) -> str:
    try:
        return (
            f"{psutil.Process(pid).create_time() - psutil.boot_time():.2f}"  # the date may be set
        )
    except psutil.Error:
        return "gone"


def _kill_marked(list_processes: Callable[[], Iterable[psutil.Process]], scratch: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        for line in Path(scratch, _REMEMBERED).read_text().splitlines():
            pid, _, started = line.partition(" ")
            if _start_of(int(pid)) == started:  # and not another that has its number now
                tree.signal_each([int(pid)])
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


def _remove_scratch(scratch: Path, is_late: bool = False) -> None:
    """Its lock goes last, so that the next run finds whatever could not be removed now."""
    with contextlib.suppress(OSError):
        remove_made(scratch, is_late)
        for path in sorted(scratch.iterdir(), key=lambda path: path.name == _IN_USE):
            remove(path)
        scratch.rmdir()


def _remove_if_abandoned(scratch: Path, waits: bool = False) -> None:
    with contextlib.suppress(OSError), (scratch / _IN_USE).open() as lock:
        if scratch.lstat().st_uid == os.geteuid() and not scratch.is_symlink():
            fcntl.flock(lock, fcntl.LOCK_EX | (0 if waits else fcntl.LOCK_NB))
            _remove_scratch(scratch, is_late=True)


@cache
def _remove_abandoned(temporary: Path) -> None:
    """What is left when a reaper is killed too, as a scheduler does to a whole job."""
    for scratch in temporary.glob("rlbench-*"):
        _remove_if_abandoned(scratch)


def _locked(scratch: Path) -> int:
    """The lock has its name only once it is held, or another run would take it for abandoned."""
    lock = os.open(scratch / "lock", os.O_RDWR | os.O_CREAT, 0o600)
    with contextlib.suppress(OSError):  # some file systems have no locks
        fcntl.flock(lock, fcntl.LOCK_EX)
        (scratch / "lock").rename(scratch / _IN_USE)
    return lock


class Reaper:
    """A scratch folder, and a mark that every descendant inherits, whatever its process group."""

    def __init__(self, name: str | None = None) -> None:
        """Reapers that have the same `name` get the same folder, one after another."""
        temporary = Path(tempfile.gettempdir()).resolve()
        _remove_abandoned(temporary)
        self.scratch = temporary / f"rlbench-{name or secrets.token_hex(4)}"
        _remove_if_abandoned(self.scratch, waits=True)
        self.scratch.mkdir(mode=0o700)
        self._lock = _locked(self.scratch)
        self._mark = {_MARKER: str(self.scratch)}
        self._remembered: set[int] = set()
        self._started: list[subprocess.Popen[bytes]] = []
        # It sleeps on a pipe that only this process writes to, so it wakes when we die.
        sweep = [sys.executable, str(LAUNCHER), __name__, str(self.scratch)]
        self._watcher = subprocess.Popen(
            ["/bin/sh", "-c", 'read -r line || exec "$@"', "rlbench-reaper", *sweep],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            pass_fds=[self._lock],
            start_new_session=True,
        )

    def start(
        self, command: Sequence[str], variables: Mapping[str, str], **options: Any
    ) -> subprocess.Popen[bytes]:
        """Start a marked program in a session of its own, with its errors among its output."""
        options |= {"stdin": subprocess.DEVNULL, "stderr": subprocess.STDOUT}
        env = {**variables, **self._mark}
        self._started.append(subprocess.Popen(command, env=env, start_new_session=True, **options))
        return self._started[-1]

    def remember(self, pids: Iterable[int]) -> None:
        """One that has dropped the mark would be left behind, and perhaps stopped for ever."""
        if new := set(pids) - self._remembered:
            self._remembered |= new
            with (self.scratch / _REMEMBERED).open("a") as file:
                file.writelines(f"{pid} {_start_of(pid)}\n" for pid in new)

    def close(self) -> None:
        """Kill all that it started, remove the folder, and let the reaper's own process go."""
        # The unmarked ones can be found only through their parents, so before those end.
        self.remember(pid for each in self._started for pid in tree.descendants_of(each.pid))
        _kill_marked(lambda: psutil.Process().children(recursive=True), str(self.scratch))
        for process in self._started:
            tree.signal_tree(process.pid)
            # A signal that interrupted `poll` may have left its lock held, so the wait has a limit.
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_DYING_SECONDS)
        _remove_scratch(self.scratch)
        self._watcher.communicate(b"\n")
        os.close(self._lock)


def main(arguments: list[str]) -> None:
    """Kill every process that carries the given marker, and remove that folder."""
    _kill_marked(psutil.process_iter, arguments[0])
    _remove_scratch(Path(arguments[0]))
