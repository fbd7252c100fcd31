"""A handle on one worker process. Whatever the workload does, it ends in a reply or a Failure."""

import contextlib
import errno
import json
import os
import select
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from types import TracebackType
from typing import Any

from rlbench.locations import CORPORA, LAUNCHER
from rlbench.measure.environment import worker_environment
from rlbench.measure.guard import Guard
from rlbench.measure.prepared import Prepared
from rlbench.records import Record
from rlbench.specs import Subject
from rlbench.worker.facts import Facts

OUTPUT_LIMIT_BYTES = 16 * 2**20
_LOG_END_BYTES = 64 * 2**10  # kept from each end of a process's output
_START_SECONDS = 120.0


class Failure(Exception):
    """A case cannot be measured. `status` is failed, timeout, skipped or unknown."""

    def __init__(
        self, status: str, reason: str, facts: Facts | None = None, log: str | None = None
    ) -> None:
        super().__init__(reason)
        self.status, self.reason, self.facts = status, reason, facts
        self.log = log  # if the cause lies in an earlier stage

    def as_record(self, log: Path | None) -> Record:
        log = Path(self.log) if self.log else log
        lines = log.read_text(errors="replace").splitlines() if log and log.exists() else []
        return {
            "status": "failed" if self.status == "unknown" else self.status,
            "reason": self.reason,
            "facts": self.facts,
            "log": log and str(log),
            "log_tail": "\n".join(line[:300] for line in lines[-25:]),
        }


def require_prepared(needs: list[str]) -> None:
    for folder in needs:
        record = Prepared(Path(folder)).latest() or {
            "status": "failed",
            "reason": f"{folder} is missing",
        }
        if record["status"] != "ok":
            raise Failure(record["status"], record["reason"], log=record.get("log"))


class Worker:
    def __init__(
        self,
        subject: Subject,
        log: Path | None = None,
        compile_cache: Path | None = None,
        preload: bool = True,
    ) -> None:
        """Starts the interpreter and returns at once, so that several can start side by side."""
        require_prepared(subject.needs)
        self._log = log
        self._head, self._tail, self._output_bytes = b"", b"", 0
        self._is_ready = self._is_closed = self._is_paused = False
        self._guard = Guard()
        scratch = self._guard.scratch
        compile_cache = compile_cache or scratch
        self._channel, theirs = socket.socketpair()
        launch = {
            "channel": theirs.fileno(),
            "source": subject.source,
            "copy": subject.copy,
            "own_module": subject.target.partition(":")[0] if subject.revision else None,
            "scratch": [str(path) for path in (scratch, compile_cache, CORPORA)],
            "preload": ["rlbench.worker.session"] if preload else [],
        }
        environment = worker_environment(subject, scratch, compile_cache)
        python = subject.python or sys.executable
        try:
            self._process = subprocess.Popen(
                [python, str(LAUNCHER), "rlbench.worker.server", json.dumps(launch)],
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
            raise Failure("failed", f"cannot start {python}: {error.strerror}") from None
        finally:
            theirs.close()
        assert self._process.stdout is not None
        self._output = self._process.stdout
        os.set_blocking(self._output.fileno(), False)

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        self.close(patience=2.0 if error is None else 0.0)

    def wait_until_ready(self) -> None:
        if not self._is_ready:
            self._is_ready = True
            self.call("ready", _START_SECONDS)

    def call(self, name: str, timeout: float, **request: Any) -> Record:
        self.wait_until_ready()
        self._resume()
        with contextlib.suppress(BrokenPipeError, ConnectionResetError):  # explained below
            self._channel.sendall(json.dumps([name, request]).encode() + b"\n")
        reply = json.loads(self._receive(name.replace("_", " "), timeout))
        if reply.get("status") == "disk full":  # not the case's fault, and the next would fail too
            folders = (
                f"{self._log.parent if self._log else CORPORA} or {self._guard.scratch.parent}"
            )
            raise OSError(errno.ENOSPC, reply["reason"], folders)
        if "ok" not in reply:
            raise Failure(reply["status"], reply["reason"], reply["facts"])
        return reply["ok"]

    def _receive(self, activity: str, timeout: float) -> bytes:
        deadline, message = time.monotonic() + timeout, b""
        streams: list[Any] = [self._channel, self._output]
        while not message.endswith(b"\n"):
            left = deadline - time.monotonic()
            if left <= 0:
                self._process.send_signal(signal.SIGUSR1)
                time.sleep(0.2)
                raise Failure(
                    "timeout", f"{activity} took longer than timing.timeout ({timeout:g} s)"
                )
            readable = select.select(streams, [], [], min(left, 1.0))[0]
            if self._output in readable and self._drain_output() == b"":
                streams.remove(self._output)
            if self._output_bytes > OUTPUT_LIMIT_BYTES:
                raise Failure(
                    "failed",
                    f"the workload flooded its output with over {OUTPUT_LIMIT_BYTES >> 20} MiB; "
                    "print less, since printing is timed too",
                )
            if self._channel in readable:
                part = b""
                with contextlib.suppress(ConnectionResetError):
                    part = self._channel.recv(1 << 16)
                if not part:
                    raise self._death(activity)
                message += part
            elif self._process.poll() is not None:  # a forked child holds the channel open
                raise self._death(activity)
        return message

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

    def _death(self, activity: str) -> Failure:
        try:
            code = self._process.wait(5)
        except subprocess.TimeoutExpired:
            return Failure("failed", f"the workload closed the worker's channel during {activity}")
        if activity == "ready":
            self._drain_output()
            last_words = self._head.decode(errors="replace").strip().rpartition("\n")[2]
            return Failure("failed", f"the interpreter cannot run a worker: {last_words or code}")
        if code >= 0:
            return Failure("failed", f"the worker exited with status {code} during {activity}")
        hint = ", probably for lack of memory" if -code == signal.SIGKILL else ""
        cause = f"{signal.Signals(-code).name} ({signal.strsignal(-code)})"
        return Failure("failed", f"the worker died of {cause} during {activity}{hint}")

    def _signal_all(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, number)

    def pause(self) -> None:
        """Until the next call. Thread pools spin after their work ends, on the next arm's time."""
        self._is_paused = True
        self._signal_all(signal.SIGSTOP)

    def _resume(self) -> None:
        if self._is_paused:
            self._is_paused = False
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
