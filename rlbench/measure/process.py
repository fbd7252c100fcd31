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
from collections.abc import Callable, Mapping
from pathlib import Path
from types import TracebackType
from typing import Any

from rlbench.locations import CORPORA, LAUNCHER, RESULTS
from rlbench.measure.arm_workspace import ArmWorkspace
from rlbench.measure.call_watch import CallWatch
from rlbench.measure.environment import tree_settings_of, worker_environment
from rlbench.measure.failure import Failure
from rlbench.measure.machine import thread_count
from rlbench.measure.runner import runner_of
from rlbench.measure.tree_watch import TreeWatch
from rlbench.model.codes import Status
from rlbench.model.specs import CaseSpec
from rlbench.processes import tree
from rlbench.processes.reaper import Reaper
from rlbench.worker import messages
from rlbench.worker.messages import Arguments, Cause, Launch, Raised, Reply, Request
from rlbench.worker.stopwatch import HAS_BEGUN, shared_seconds

OUTPUT_LIMIT_BYTES = 16 * 2**20
_START_SECONDS = 120.0
_LOG_END_BYTES = 64 * 2**10  # kept from each end of a process's output


def arguments_of(spec: CaseSpec) -> Arguments:
    """What a case's workload is constructed with."""
    return Arguments(spec.args, spec.seed, spec.device, thread_count(spec.threads), spec.cpus)


def _is_whole(message: bytearray) -> bool:
    size = messages.LENGTH.size
    return len(message) >= size and len(message) >= size + messages.LENGTH.unpack_from(message)[0]


class Worker:
    """Sends requests to one worker process, and holds it to its time limits."""

    def __init__(
        self,
        spec: CaseSpec,
        log: Path | None = None,
        compile_cache: Path | None = None,
        loads_numpy: bool = True,
        is_watched: bool = True,
        needs_hooks: bool = False,
        workspace: ArmWorkspace | None = None,
    ) -> None:
        """Start an interpreter, and return at once. It makes a `workspace` if it is given none."""
        with contextlib.ExitStack() as stack:
            self._workspace = workspace = workspace or stack.enter_context(ArmWorkspace(spec))
            watching = stack.enter_context(contextlib.ExitStack())  # it must outlive the tree
            self._reaper = reaper = stack.enter_context(contextlib.closing(Reaper()))
            paths = workspace.layout.paths
            self._log, self.scratch = log, reaper.scratch
            self._calls: CallWatch | None = None
            records = log.parent if log else None
            tree_settings = tree_settings_of(
                spec, paths, self.scratch, records, compile_cache, is_watched, needs_hooks
            )
            reports_reads = is_watched and workspace.reports_reads
            if workspace.reports_calls and (is_watched or workspace.judges_every_run):
                reads_of = tree_settings if reports_reads else None
                watch = CallWatch(str(self.scratch), workspace.judge, reads_of)
                self._calls = watching.enter_context(watch)
            shared = [self._calls.theirs.fileno()] if self._calls else []
            variables = worker_environment(spec, paths, self.scratch, compile_cache)
            self._start(spec.python or sys.executable, variables, shared)
            self._resources = stack.pop_all()
        self.pid = self._process.pid
        self._head, self._tail, self._output_bytes = b"", b"", 0
        self._is_ready = self._is_closed = False
        self._paused_at: float | None = None
        self.longest_wait = 0.0
        self.tree_watch: TreeWatch | None = None
        os.set_blocking(self._output, False)
        stopwatch = str(self.scratch / f"stopwatch-{self.pid}")
        self._stopped_seconds = shared_seconds(stopwatch)
        launch = Launch(
            tree_settings,
            workspace.layout,
            os.path.realpath(RESULTS),
            workspace.digests,
            stopwatch,
            str(self.scratch),
            watcher=next(iter(shared), None),
            reports_reads=reports_reads,
            session=runner_of(spec).session,
            holds_the_workload=runner_of(spec).holds_the_workload,
            loads_numpy=loads_numpy,
        )
        self.send(launch)

    def _start(self, python: str, variables: Mapping[str, str], shared: list[int]) -> None:
        self._channel, theirs = socket.socketpair()
        self._output, their_output = os.pipe()
        command = [python, str(LAUNCHER), "rlbench.runners.server", str(theirs.fileno())]
        try:
            self._process = self._reaper.start(
                command, variables, stdout=their_output, pass_fds=[theirs.fileno(), *shared]
            )
        except OSError as error:
            self._channel.close()
            os.close(self._output)
            raise Failure(f"cannot start {python}: {error.strerror}; check `python`") from None
        finally:
            theirs.close()
            os.close(their_output)

    def _status_within(self, seconds: float) -> int | None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self._process.wait(seconds)
        return None

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        self.close(patience=2.0 if error is None else 0.0)

    def wait_until_ready(self) -> None:
        """Wait for the worker's first message. Later calls return at once."""
        if not self._is_ready:
            self._is_ready = True
            self._reply(_START_SECONDS)

    def ask(self, request: Request[Reply], timeout: float) -> Reply:
        """Send a request and wait for its reply."""
        self.wait_until_ready()
        self.resume()
        self.send(request)
        return self._reply(timeout)

    def _reply(self, timeout: float) -> Any:
        if not self.has_replied_within(timeout):
            raise self.timed_out(timeout)
        return self.reply()

    def send(self, request: Request[Any]) -> None:
        """Send a request. If the worker has died, waiting for the reply says so."""
        self._asked, self._message = type(request), bytearray()
        with contextlib.suppress(BrokenPipeError, ConnectionResetError):  # receiving says why
            self._channel.sendall(messages.encoded(request))

    def has_replied_within(self, seconds: float) -> bool:
        """Wait so long for a whole reply, reading what the worker prints meanwhile."""
        deadline = time.monotonic() + seconds
        streams: list[Any] = [self._channel, self._output]
        streams += [self._calls.theirs] if self._calls else []
        while not _is_whole(self._message):
            left = deadline - time.monotonic()
            if left <= 0:
                return False
            watch = self.tree_watch
            patience = watch.look(self.pid, self._asked.is_runs, self._calls) if watch else 1.0
            readable = select.select(streams, [], [], min(left, patience))[0]
            if self._calls and self._calls.stop:
                raise self._calls.stop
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
                    raise self._death()
                self._message += part
            elif self._process.poll() is not None:  # a forked child holds the channel open
                raise self._death()
        return True

    def reply(self) -> Any:
        """The reply that has come. An error in the worker is raised here."""
        reply = pickle.loads(self._message[messages.LENGTH.size :])
        if not isinstance(reply, Raised):
            return reply
        if reply.cause is Cause.DISK_FULL:  # not the case's fault, and the next would fail too
            folders = f"{self._log.parent if self._log else CORPORA} or {self.scratch.parent}"
            raise OSError(errno.ENOSPC, reply.reason, folders)
        status = Status.SKIPPED if reply.cause is Cause.UNAVAILABLE else Status.FAILED
        reason = self._workspace.layout.paths.in_the_users_words(reply.reason)
        raise Failure(reason, status, reply.facts, cause=reply.cause)

    def watchers_seconds(self, start: float, seconds: float) -> float:
        """The part of a span, from a moment in Unix seconds, in which its calls waited for us."""
        waited = self._calls.seconds_between(start, start + seconds) if self._calls else 0.0
        return min(waited, seconds)

    def timed_out(self, timeout: float) -> Failure:
        """The failure to raise, once the worker has logged where it is stuck."""
        tree.signal_each([self.pid], signal.SIGUSR1)
        time.sleep(0.2)
        reason = f"{self._asked.activity} took longer than timing.timeout ({timeout:g} s)"
        return Failure(reason, Status.TIMEOUT, cause=Cause.ERROR)

    def _drain_output(self) -> bytes | None:
        """What was waiting; None if nothing, and empty once every writer has gone."""
        try:
            text = os.read(self._output, 1 << 16)
        except BlockingIOError:
            return None
        room = max(_LOG_END_BYTES - len(self._head), 0)
        self._head += text[:room]
        self._tail = (self._tail + text[room:])[-_LOG_END_BYTES:]
        self._output_bytes += len(text)
        return text

    def _death(self) -> Failure:
        asked, activity, code = self._asked, self._asked.activity, self._status_within(5)
        if code is None:
            return Failure(
                f"the workload closed the worker's channel during {activity}; "
                "have it close only the files that it opened"
            )
        if asked is Launch:
            self._drain_output()
            last_words = self._head.decode(errors="replace").strip().rpartition("\n")[2]
            if os.strerror(errno.ENOSPC) in last_words:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self.scratch.parent))
            return Failure(f"the interpreter cannot run a worker: {last_words or code}")
        if code >= 0:
            reason = f"the worker exited with status {code} during {activity}"
            return Failure(reason, cause=Cause.ERROR)
        hint = ", probably for lack of memory" if -code == signal.SIGKILL else ""
        name = f"{signal.Signals(-code).name} ({signal.strsignal(-code)})"
        return Failure(f"the worker died of {name} during {activity}{hint}", cause=Cause.ERROR)

    @property
    def has_begun(self) -> bool:
        """Whether its first run, if that is to be cut, has got past its start-up."""
        return bool(self._stopped_seconds[HAS_BEGUN])

    def pause(self) -> None:
        """Stop it until the next call. Idle thread pools would spin on the next arm's time."""
        if self._paused_at is None:
            self._reaper.remember(tree.signal_tree(self.pid, signal.SIGSTOP))
            self._paused_at = time.monotonic()

    def resume(self) -> None:
        """Let a paused worker go on, and tell it how long it was stopped."""
        if self._paused_at is not None:
            waited, self._paused_at = time.monotonic() - self._paused_at, None
            self.longest_wait = max(self.longest_wait, waited)
            self._stopped_seconds[0] += waited
            tree.signal_tree(self.pid, signal.SIGCONT)

    def close(self, patience: float = 0.0) -> None:
        """End the worker and all that it started, and append its output to the log."""
        if self._is_closed:
            return
        self._is_closed = True
        self._reaper.remember(tree.descendants_of(self.pid))  # while it leads to them
        self._channel.close()
        try:
            if patience:
                self.resume()
                self._status_within(patience)
        finally:
            self._resources.close()
        for _ in range(32):
            if not self._drain_output():
                break
        os.close(self._output)
        self._append_log()

    def _append_log(self) -> None:
        if self._log is not None:
            cut = self._output_bytes - len(self._head) - len(self._tail)
            text = self._head + (b"\n[%d bytes cut]\n" % cut if cut else b"") + self._tail
            with self._log.open("ab") as file:
                paths = self._workspace.layout.paths
                file.write(os.fsencode(paths.in_the_users_words(os.fsdecode(text))))


def ask_once(
    spec: CaseSpec,
    request: Callable[[ArmWorkspace], Request[Reply]],
    timeout: float,
    log: Path | None = None,
    loads_numpy: bool = True,
) -> Reply:
    """Make one request to a new, watched worker, which may write beside its `log`."""
    is_loaded = runner_of(spec).holds_the_workload  # or else only its description is
    with ArmWorkspace(spec, log and log.parent, loads_the_workload=is_loaded) as workspace:

        def ask() -> Reply:
            with Worker(spec, log, loads_numpy=loads_numpy, workspace=workspace) as worker:
                return worker.ask(request(workspace), timeout)

        return workspace.widen_and_retry(ask, log)
