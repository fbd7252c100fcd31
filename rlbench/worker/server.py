"""A worker's main loop: one request in, one reply out, on a socket of its own."""

from __future__ import annotations

import atexit
import faulthandler
import importlib
import io
import os
import pickle
import signal
import socket
import sys
from collections.abc import Iterator
from functools import singledispatchmethod
from typing import TYPE_CHECKING, Any, NoReturn

from rlbench.model.observations import Facts, Parts
from rlbench.worker import exceptions, lifetime, protocol
from rlbench.worker import messages as m
from rlbench.worker.redirect import Redirect
from rlbench.worker.tracking import Tracker, compile_from_source

if TYPE_CHECKING:
    from rlbench.worker.session import Session


class Server:
    """Answers each kind of request. A worker that only plans never imports NumPy."""

    _session: Session

    def __init__(self, launch: m.Launch) -> None:
        sys.path[:0] = map(os.path.abspath, launch.source)
        self._redirect = None
        if launch.copy:
            self._redirect = Redirect(launch.copy.origin, launch.copy.folder, launch.own_module)
        self._tracker = Tracker(launch.scratch)
        if self._redirect:
            self._redirect.install()
        if launch.loads_numpy:
            importlib.import_module("rlbench.worker.session")

    def reply_to(self, request: m.Request[Any]) -> object:
        try:
            return self._answer(request)
        except BaseException as error:
            exceptions.print_traceback(error)
            cause, reason = exceptions.explain(error, is_timing=isinstance(request, m.TakeSample))
            return m.Raised(cause, reason, self._tracker.facts())

    @singledispatchmethod
    def _answer(self, request: object) -> object:
        raise NotImplementedError(request)

    @_answer.register(m.Observe)
    def _observe(self, request: m.Observe) -> Facts:
        return {key: self._tracker.observer.observe(key) for key in request.keys}

    @_answer.register(m.Describe)
    def _describe(self, request: m.Describe) -> m.Description:
        self._tracker.watch_files()
        cls = protocol.load_class(request.target)
        refused = protocol.first_refused(cls, request.cases)
        return m.Description(self._tracker.facts(), protocol.signature_of(cls), refused)

    @_answer.register(m.MakeCorpus)
    def _make_corpus(self, request: m.MakeCorpus) -> m.SavedCorpus:
        from rlbench.worker.session import make_corpus

        self._tracker.watch_files()
        self._tracker.declare(request.inputs)
        sha256, digest = make_corpus(request)
        return m.SavedCorpus(sha256, digest, self._tracker.facts())

    @_answer.register(m.SetUp)
    def _set_up(self, request: m.SetUp) -> m.Built:
        from rlbench.worker.session import Session

        lifetime.pin(request.cpus)
        if request.watch_files:
            self._tracker.declare(request.spec.inputs)
            self._tracker.watch_files()
        self._session = Session(request)
        if request.watch_files:
            self._tracker.declare(self._session.declared_inputs())
        return self._session.built

    @_answer.register(m.ReferenceRun)
    def _reference_run(self, request: m.ReferenceRun) -> m.KeptOutputs:
        reply = self._session.reference_run(request)
        self._require_the_copy_ran()
        return reply

    @_answer.register(m.FirstRun)
    def _first_run(self, request: m.FirstRun) -> m.Sampled:
        reply = self._session.first_run(request.expected)
        self._require_the_copy_ran()
        return reply

    def _require_the_copy_ran(self) -> None:
        if self._redirect:
            self._redirect.verify(self._tracker.modules())

    @_answer.register(m.TakeSample)
    def _sample(self, request: m.TakeSample) -> m.Sampled:
        return self._session.sample(request)

    @_answer.register(m.WatchBackground)
    def _watch_background(self, request: m.WatchBackground) -> m.Activity:
        return self._session.watch_background(request)

    @_answer.register(m.TimeParts)
    def _time_parts(self, request: m.TimeParts) -> Parts:
        return self._session.time_parts()

    @_answer.register(m.SaveTrace)
    def _save_trace(self, request: m.SaveTrace) -> str | None:
        return self._session.save_trace(request.path)

    @_answer.register(m.CheckTrace)
    def _check_trace(self, request: m.CheckTrace) -> m.CheckedTrace:
        from rlbench.worker.session import check_trace

        self._tracker.watch_files()
        return m.CheckedTrace(check_trace(request), self._tracker.facts())

    @_answer.register(m.Finish)
    def _finish(self, request: m.Finish) -> m.Finished:
        peaks, device_name = self._session.finish()
        return m.Finished(peaks, device_name, self._tracker.facts())


def prepare_child() -> None:
    """A process that a workload spawned must see the same code as the workload."""
    compile_from_source({})
    if redirect := Redirect.inherited():
        redirect.install()


def _requests(channel: socket.socket) -> Iterator[Any]:
    stream = channel.makefile("rb")
    while header := stream.read(m.LENGTH.size):
        yield pickle.loads(stream.read(*m.LENGTH.unpack(header)))


def main(arguments: list[str]) -> NoReturn:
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

    requests = _requests(channel)
    server = Server(next(requests))
    channel.sendall(m.encoded(None))
    for request in requests:
        channel.sendall(m.encoded(server.reply_to(request)))

    # Libraries release shared memory and semaphores here. The rest of a normal exit takes a second.
    atexit._run_exitfuncs()
    sys.stdout.flush()
    os._exit(0)
