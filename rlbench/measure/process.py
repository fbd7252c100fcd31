"""A handle on one worker process. Whatever the workload does, it ends in a reply or a Failure."""

import contextlib
import errno
import os
import pickle
import select
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from types import TracebackType
from typing import Any

from rlbench.locations import CORPORA, DIGESTS, LAUNCHER, RESULTS
from rlbench.measure.artifacts import require_made
from rlbench.measure.environment import scene_of, worker_environment
from rlbench.measure.failure import Failure
from rlbench.measure.guard import Guard
from rlbench.measure.machine import thread_count
from rlbench.measure.tree_watch import TreeWatch
from rlbench.model.codes import Status
from rlbench.model.specs import CaseSpec
from rlbench.worker import messages
from rlbench.worker.messages import Arguments, Cause, Launch, Raised, Reply, Request

OUTPUT_LIMIT_BYTES = 16 * 2**20
_LOG_END_BYTES = 64 * 2**10  # kept from each end of a process's output
_START_SECONDS = 120.0


def arguments_of(spec: CaseSpec) -> Arguments:
    return Arguments(spec.args, spec.seed, spec.device, thread_count(spec.threads), spec.cpus)


def _is_whole(message: bytearray) -> bool:
    size = messages.LENGTH.size
    return len(message) >= size and len(message) >= size + messages.LENGTH.unpack_from(message)[0]


class Worker:
    def __init__(
        self,
        spec: CaseSpec,
        log: Path | None = None,
        compile_cache: Path | None = None,
        loads_numpy: bool = True,
        is_watched: bool = True,
        reroutes: bool = False,
    ) -> None:
        """Starts the interpreter and returns at once, so that several can start side by side."""
        require_made(spec.needs)
        self._log = log
        self._head, self._tail, self._output_bytes = b"", b"", 0
        self._is_ready = self._is_closed = False
        self._paused_at: float | None = None
        self.longest_wait = 0.0
        self.tree_watch: TreeWatch | None = None
        self._guard = Guard()
        scratch = self._guard.scratch
        compile_cache = compile_cache or scratch
        self._channel, theirs = socket.socketpair()
        environment = worker_environment(spec, scratch, compile_cache)
        python = spec.python or sys.executable
        try:
            self._process = subprocess.Popen(
                [python, str(LAUNCHER), "rlbench.worker.server", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env={**environment, **self._guard.mark},
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        except OSError as error:
            self._channel.close()
            self._guard.close()
            raise Failure(f"cannot start {python}: {error.strerror}") from None
        finally:
            theirs.close()
        assert self._process.stdout is not None
        self._output = self._process.stdout
        os.set_blocking(self._output.fileno(), False)
        scene = scene_of(spec, scratch, [compile_cache, *([log.parent] if log else [])], is_watched)
        folders = str(RESULTS.absolute()), str(DIGESTS.absolute())
        self._send(Launch(scene, *folders, reroutes, loads_numpy))

    @property
    def pid(self) -> int:
        return self._process.pid

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        self.close(patience=2.0 if error is None else 0.0)

    def wait_until_ready(self) -> None:
        if not self._is_ready:
            self._is_ready = True
            self._receive(Launch, _START_SECONDS)

    def ask(self, request: Request[Reply], timeout: float) -> Reply:
        self.wait_until_ready()
        self._resume()
        self._send(request)
        reply = self._receive(type(request), timeout)
        if not isinstance(reply, Raised):
            return reply
        if reply.cause is Cause.DISK_FULL:  # not the case's fault, and the next would fail too
            folders = (
                f"{self._log.parent if self._log else CORPORA} or {self._guard.scratch.parent}"
            )
            raise OSError(errno.ENOSPC, reply.reason, folders)
        status = Status.SKIPPED if reply.cause is Cause.UNAVAILABLE else Status.FAILED
        raise Failure(reply.reason, status, reply.facts, cause=reply.cause)

    def _send(self, request: Request[Any]) -> None:
        with contextlib.suppress(BrokenPipeError, ConnectionResetError):  # receiving says why
            self._channel.sendall(messages.encoded(request))

    def _receive(self, asked: type[Request[Any]], timeout: float) -> Any:
        deadline, message = time.monotonic() + timeout, bytearray()
        streams: list[Any] = [self._channel, self._output]
        while not _is_whole(message):
            left = deadline - time.monotonic()
            if left <= 0:
                self._process.send_signal(signal.SIGUSR1)
                time.sleep(0.2)
                reason = f"{asked.activity} took longer than timing.timeout ({timeout:g} s)"
                raise Failure(reason, Status.TIMEOUT, cause=Cause.ERROR)
            patience = self.tree_watch.look(self.pid) if self.tree_watch else 1.0
            readable = select.select(streams, [], [], min(left, patience))[0]
            if self._output in readable and self._drain_output() == b"":
                streams.remove(self._output)
            if self._output_bytes > OUTPUT_LIMIT_BYTES:
                raise Failure(
                    f"the workload flooded its output with over {OUTPUT_LIMIT_BYTES >> 20} MiB; "
                    "print less, since printing is timed too",
                )
            if self._channel in readable:
                part = b""
                with contextlib.suppress(ConnectionResetError):
                    part = self._channel.recv(1 << 16)
                if not part:
                    raise self._death(asked)
                message += part
            elif self._process.poll() is not None:  # a forked child holds the channel open
                raise self._death(asked)
        return pickle.loads(message[messages.LENGTH.size :])

    def _drain_output(self) -> bytes | None:
        """What was waiting; None if nothing, and empty once every writer has gone."""
        try:
            text = os.read(self._output.fileno(), 1 << 16)
        except BlockingIOError:
            return None
        room = max(_LOG_END_BYTES - len(self._head), 0)
        self._head += text[:room]
        self._tail = (self._tail + text[room:])[-_LOG_END_BYTES:]
        self._output_bytes += len(text)
        return text

    def _death(self, asked: type[Request[Any]]) -> Failure:
        activity = asked.activity
        try:
            code = self._process.wait(5)
        except subprocess.TimeoutExpired:
            return Failure(f"the workload closed the worker's channel during {activity}")
        if asked is Launch:
            self._drain_output()
            last_words = self._head.decode(errors="replace").strip().rpartition("\n")[2]
            return Failure(f"the interpreter cannot run a worker: {last_words or code}")
        if code >= 0:
            reason = f"the worker exited with status {code} during {activity}"
            return Failure(reason, cause=Cause.ERROR)
        hint = ", probably for lack of memory" if -code == signal.SIGKILL else ""
        name = f"{signal.Signals(-code).name} ({signal.strsignal(-code)})"
        return Failure(f"the worker died of {name} during {activity}{hint}", cause=Cause.ERROR)

    def _signal_all(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, number)

    def pause(self) -> None:
        """Until the next call. Thread pools spin after their work ends, on the next arm's time."""
        if self._paused_at is None:
            self._paused_at = time.monotonic()
            self._signal_all(signal.SIGSTOP)

    def _resume(self) -> None:
        if self._paused_at is not None:
            self.longest_wait = max(self.longest_wait, time.monotonic() - self._paused_at)
            self._paused_at = None
            self._signal_all(signal.SIGCONT)

    def close(self, patience: float = 0.0) -> None:
        """End the worker and all that it started, and append its output to the log."""
        if self._is_closed:
            return
        self._is_closed = True
        self._channel.close()
        if patience:
            self._resume()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(patience)
        self._guard.close()  # first, while the worker's children can still be found through it
        self._signal_all(signal.SIGKILL)
        self._process.wait()
        for _ in range(32):
            if not self._drain_output():
                break
        self._output.close()
        self._append_log()

    def _append_log(self) -> None:
        if self._log is not None:
            cut = self._output_bytes - len(self._head) - len(self._tail)
            with self._log.open("ab") as file:
                file.write(self._head + (b"\n[%d bytes cut]\n" % cut if cut else b"") + self._tail)
