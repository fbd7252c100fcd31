"""A worker's main loop: one request in, one reply out, on a socket of its own."""

from __future__ import annotations

import atexit
import contextlib
import faulthandler
import io
import os
import pickle
import pkgutil
import signal
import socket
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import singledispatchmethod
from typing import Any, NoReturn

from rlbench.model.observations import Facts
from rlbench.processes import lifetime
from rlbench.worker import exceptions, protocol
from rlbench.worker import messages as m
from rlbench.worker.profiling import admit_profiler
from rlbench.worker.tracking.interpose import unwatched
from rlbench.worker.tracking.program import Program
from rlbench.workspace.workspace import Workspace

# The requests that a runner's session answers, with the name of its method for each.
_SESSION_METHODS: dict[type, str] = {
    m.ReferenceRun: "reference_run",
    m.LockstepRun: "lockstep_run",
    m.LookAhead: "look_ahead",
    m.FirstRun: "first_run",
    m.TakeSample: "sample",
    m.WatchBackground: "watch_background",
    m.TimeParts: "time_parts",
    m.SaveTrace: "save_trace",
}


class Server:
    """Answers each kind of request. A worker that only plans never imports NumPy."""

    _session: Any  # of its runner's kind

    def __init__(self, launch: m.Launch) -> None:
        self._launch, self._is_watched = launch, launch.tree_settings.journal is not None
        self._workspace = workspace = Workspace(
            launch.layout, launch.scratch, launch.watcher, launch.reports_reads
        )
        if launch.layout.kind:
            workspace.renew()
        self._program = Program(launch)
        if launch.holds_the_workload:
            if launch.layout.kind:
                self._program.move_into_the_workspace()
            with workspace.confinement() as confine:
                confine()
        if launch.loads_numpy:
            with unwatched():
                pkgutil.resolve_name(launch.session)

    def reply_to(self, request: m.Request[Any]) -> object:
        """The answer to a request, or what was raised on the way."""
        try:
            return self._answer(request)
        except BaseException as error:
            with unwatched():
                exceptions.print_traceback(error)
                cause, reason = exceptions.explain(error, isinstance(request, m.TakeSample))
            return m.Raised(cause, reason, self._program.facts())
        finally:
            if not self._launch.holds_the_workload:  # and so its run has ended
                self._workspace.clean_up()

    @singledispatchmethod
    def _answer(self, request: object) -> object:
        before = self._program.clock_reads.count
        reply = getattr(self._session, _SESSION_METHODS[type(request)])(request)
        if isinstance(request, m.ReferenceRun):
            self._program.borrowed()  # raises now, rather than after the whole warm-up
        if isinstance(reply, m.RunReply):
            return replace(reply, clock_reads=self._program.clock_reads.count - before)
        return reply

    @_answer.register(m.Observe)
    def _observe(self, request: m.Observe) -> Facts:
        return self._program.observe(request.keys)

    @_answer.register(m.Describe)
    def _describe(self, request: m.Describe) -> m.WorkloadDescription:
        cls = self._program.load(request.target)
        refused = protocol.first_refused(cls, request.cases)
        return m.WorkloadDescription(self._program.facts(), protocol.signature_of(cls), refused)

    @_answer.register(m.MakesEnv)
    def _makes_env(self, request: m.MakesEnv) -> bool:
        result = protocol.construct(self._program.load(request.target), request.arguments).run()
        env = result[0] if isinstance(result, tuple) and result else result  # gymnax's come paired
        return hasattr(env, "step") or hasattr(env, "reset")

    @_answer.register(m.FindChanges)
    def _find_changes(self, request: m.FindChanges) -> list[tuple[str, ...]]:
        from rlbench.worker.module_state import changed_places

        return changed_places(request)

    def _in_the_workspace(self, arguments: m.Arguments) -> m.Arguments:
        return replace(arguments, own=self._program.in_the_workspace(arguments.own))

    @_answer.register(m.MakeCorpus)
    def _make_corpus(self, request: m.MakeCorpus) -> m.SavedCorpus:
        from rlbench.runners.callable.session import make_corpus

        self._program.declare(request.inputs)
        cls, arguments = (
            self._program.load(request.target),
            self._in_the_workspace(request.arguments),
        )
        sha256, digest = make_corpus(cls, arguments, request.path)
        return m.SavedCorpus(sha256, digest, self._program.facts())

    @_answer.register(m.SetUp)
    def _set_up(self, request: m.SetUp) -> m.Built:
        lifetime.pin(request.cpus)
        if request.profiling:
            admit_profiler(request.profiling)
        if self._is_watched:
            self._program.declare(request.spec.inputs)
        request = replace(request, arguments=self._in_the_workspace(request.arguments))
        session = pkgutil.resolve_name(self._launch.session)
        self._session = session(request, self._launch, self._program, self._workspace)
        return self._session.built

    @_answer.register(m.CheckTrace)
    def _check_trace(self, request: m.CheckTrace) -> m.CheckedTrace:
        from rlbench.runners.callable.session import check_trace

        cls, arguments = (
            self._program.load(request.target),
            self._in_the_workspace(request.arguments),
        )
        return m.CheckedTrace(check_trace(cls, arguments, request.trace), self._program.facts())

    @_answer.register(m.Finish)
    def _finish(self, request: m.Finish) -> m.Finished:
        program = self._program
        borrowed = program.borrowed()  # while its children are alive
        process = self._session.finish()
        return m.Finished(process, program.facts(), borrowed, program.lent(), program.needs_hooks())


def requests_from(channel: socket.socket) -> Iterator[Any]:
    """The supervisor's requests, until it closes the socket."""
    stream = channel.makefile("rb")
    while header := stream.read(m.LENGTH.size):
        yield pickle.loads(stream.read(*m.LENGTH.unpack(header)))


def main(arguments: list[str]) -> NoReturn:
    """Answer requests on the inherited socket, and then exit."""
    lifetime.die_with_parent(signal.SIGKILL)
    lifetime.adopt_orphans()  # so that a daemon stays in the tree that is measured
    lifetime.die_first_when_memory_runs_out()
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)  # the supervisor asks where a hung workload is
    channel = socket.socket(fileno=int(arguments[0]))
    channel.set_inheritable(False)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # the last words before a crash reach the log
    del sys.argv[1:]  # a workload's module may parse them

    requests = requests_from(channel)
    server = Server(next(requests))
    channel.sendall(m.encoded(None))
    with contextlib.suppress(ConnectionError):  # the supervisor has given up on a reply
        for request in requests:
            channel.sendall(m.encoded(server.reply_to(request)))

    # Libraries release shared memory and semaphores here. The rest of a normal exit takes a second.
    atexit._run_exitfuncs()
    sys.stdout.flush()
    os._exit(0)
