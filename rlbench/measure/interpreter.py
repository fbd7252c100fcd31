"""A worker's process: a newly started Python, which leads a session of its own."""

import contextlib
import os
import signal
import socket
import subprocess
from collections.abc import Mapping

from rlbench.locations import LAUNCHER
from rlbench.measure.failure import Failure
from rlbench.measure.reaper import Reaper

START_SECONDS = 120.0


def signal_group(leader: int, number: int) -> None:
    """Signal a process group, which may have ended already."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)


def signal_each(pids: list[int], number: int) -> None:
    """Signal these processes, any of which may have ended already."""
    for pid in pids:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


class Interpreter:
    """The process, with its channel and its output."""

    def __init__(
        self, python: str, reaper: Reaper, variables: Mapping[str, str], shared: list[int]
    ) -> None:
        """Returns at once, so that several can start side by side. `shared` are descriptors."""
        self.reaper = reaper
        self.channel, theirs = socket.socketpair()
        self.output, their_output = os.pipe()
        try:
            self._process = subprocess.Popen(
                [python, str(LAUNCHER), "rlbench.worker.server", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=their_output,
                stderr=subprocess.STDOUT,
                env={**variables, **self.reaper.mark},
                pass_fds=[theirs.fileno(), *shared],
                start_new_session=True,
            )
        except OSError as error:
            self.channel.close()
            os.close(self.output)
            raise Failure(f"cannot start {python}: {error.strerror}") from None
        finally:
            theirs.close()
            os.close(their_output)
        self.pid = self._process.pid

    def wait(self, seconds: float) -> int | None:
        """The exit status, or None if it still runs after so long."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self._process.wait(seconds)
        return None

    def end(self) -> None:
        """Kill it and all that it started."""
        self.reaper.kill_marked()  # first, while its children can still be found through it
        signal_group(self.pid, signal.SIGKILL)
        self._process.wait()
