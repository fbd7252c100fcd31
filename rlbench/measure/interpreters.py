"""Where a worker's process comes from: a fresh interpreter, or a parent that forks."""

import contextlib
import os
import select
import signal
import socket
import subprocess
import sys
from pathlib import Path
from typing import Protocol

from rlbench.locations import LAUNCHER
from rlbench.measure.artifacts import require_made
from rlbench.measure.environment import worker_environment
from rlbench.measure.failure import Failure
from rlbench.measure.guard import Guard
from rlbench.model.specs import CaseSpec
from rlbench.worker import tree
from rlbench.worker.messages import NUMBER, Preload, encoded

START_SECONDS = 120.0
_SWEEPS = 10  # a process may fork while we list them


class RunningProcess(Protocol):
    """A process that leads a session of its own."""

    pid: int
    channel: socket.socket
    output: int  # a descriptor
    guard: Guard

    def wait(self, seconds: float) -> int | None:
        """Its exit status, or None if it is still there."""

    def end(self) -> None:
        """With all that it started."""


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
    """A worker that is a newly started Python."""

    def __init__(
        self, module: str, spec: CaseSpec, compile_cache: Path | None, is_quiet: bool = False
    ) -> None:
        """Returns at once, so that several can start side by side."""
        require_made(spec.needs)
        self.guard = Guard()
        environment = worker_environment(
            spec, self.guard.scratch, compile_cache or self.guard.scratch
        )
        python = spec.python or sys.executable
        self.channel, theirs = socket.socketpair()
        self.output, their_output = os.pipe()
        try:
            self._process = subprocess.Popen(
                [python, str(LAUNCHER), module, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL if is_quiet else their_output,
                stderr=subprocess.STDOUT,
                env={**environment, **self.guard.mark},
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        except OSError as error:
            self.channel.close()
            os.close(self.output)
            self.guard.close()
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
        self.guard.close()  # first, while its children can still be found through it
        signal_group(self.pid, signal.SIGKILL)
        self._process.wait()


class Parent:
    """Has imported an arm's libraries and none of its code. It has one fork at a time."""

    def __init__(self, spec: CaseSpec, compile_cache: Path, preload: Preload) -> None:
        self._own = Interpreter("rlbench.worker.parent", spec, compile_cache, is_quiet=True)
        self.pid, self.guard = self._own.pid, self._own.guard
        self._is_ready: bool | None = None
        with contextlib.suppress(OSError):  # it has died, and will not be ready
            self._own.channel.sendall(encoded(preload))

    def answer(self, seconds: float) -> int | None:
        """None if there is none yet. A parent that has died took its fork with it."""
        if not select.select([self._own.channel], [], [], seconds)[0]:
            return None
        with contextlib.suppress(ConnectionResetError):
            if message := self._own.channel.recv(NUMBER.size, socket.MSG_WAITALL):
                return NUMBER.unpack(message)[0]
        return -signal.SIGKILL

    def fork(self) -> "Fork | None":
        """None if a fork would not be like a fresh worker."""
        if self._is_ready is None:
            self._is_ready = self.answer(START_SECONDS) == 1
        if not self._is_ready:
            return None
        (channel, theirs), (output, their_output) = socket.socketpair(), os.pipe()
        with theirs, contextlib.suppress(OSError):
            socket.send_fds(self._own.channel, [b"f"], [theirs.fileno(), their_output])
        os.close(their_output)
        pid = self.answer(START_SECONDS)
        if pid is None or pid < 0:
            channel.close()
            os.close(output)
            return None
        return Fork(self, pid, channel, output)

    def close(self) -> None:
        """End the parent, once no more forks are wanted."""
        self._own.end()
        self._own.channel.close()
        os.close(self._own.output)


class Fork:
    """A worker that a parent has forked."""

    def __init__(self, parent: Parent, pid: int, channel: socket.socket, output: int) -> None:
        self.pid, self.channel, self.output, self.guard = pid, channel, output, parent.guard
        self._parent = parent
        self._status: int | None = None

    def wait(self, seconds: float) -> int | None:
        """The exit status, or None if it still runs after so long."""
        if self._status is None:
            self._status = self._parent.answer(seconds)
        return self._status

    def end(self) -> None:
        """Kill it and all that it started."""
        signal_group(self.pid, signal.SIGKILL)
        for _ in range(_SWEEPS):
            signal_each(tree.descendants_of(self._parent.pid), signal.SIGKILL)
        self.wait(START_SECONDS)
