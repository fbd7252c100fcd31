"""A worker's main loop: one JSON request in, one JSON reply out, on a socket of its own."""

from __future__ import annotations

import atexit
import errno
import faulthandler
import importlib
import io
import json
import os
import signal
import socket
import sys
import textwrap
import traceback
from typing import TYPE_CHECKING, Any, NoReturn

from rlbench.worker import lifetime, protocol
from rlbench.worker.aside import Redirect
from rlbench.worker.tracking import Tracker, compile_from_source

if TYPE_CHECKING:
    from rlbench.worker.session import Session

Reply = dict[str, Any]
REDIRECT_VARIABLE = "RLBENCH_REDIRECT"
_OUT_OF_MEMORY = ("DefaultCPUAllocator", "RESOURCE_EXHAUSTED")  # torch and XLA raise plain errors


class Server:
    """Each public method is a request."""

    _session: Session

    def __init__(self, tracker: Tracker, redirect: Redirect | None) -> None:
        self._tracker, self._redirect = tracker, redirect

    def ready(self) -> Reply:
        return {}

    def observe(self, keys: list[str]) -> Reply:
        return {key: self._tracker.observer.observe(key) for key in keys}

    def describe(self, target: str, cases: list[Reply]) -> Reply:
        self._tracker.watch_files()
        cls = protocol.load_class(target)
        description = protocol.describe(cls)
        for index, case in enumerate(cases if protocol.is_static(cls, "check_params") else []):
            if description["takes_any"] or set(case["args"]) <= set(description["parameters"]):
                try:
                    protocol.call_static(cls, "check_params", case["args"], case["provided"])
                except (ValueError, TypeError) as error:
                    description["refused"] = {"case": index, "reason": str(error)}
                    break
        return {**description, "facts": self._tracker.facts()}

    def make_corpus(self, inputs: list[str], **request: Any) -> Reply:
        from rlbench.worker.session import make_corpus

        self._tracker.watch_files()
        self._tracker.declare(inputs)
        return {**make_corpus(**request), "facts": self._tracker.facts()}

    def set_up(self, cpus: list[int], watch_files: bool, **request: Any) -> Reply:
        from rlbench.worker.session import Session

        lifetime.pin(cpus)
        if watch_files:
            self._tracker.declare(request["subject"]["inputs"])
            self._tracker.watch_files()
        self._session = Session(self._tracker, **request)
        if watch_files:
            self._session.declare_inputs()
        return {"seconds": self._session.setup_seconds, "seeds_used": self._session.seeds_used}

    def first_run(self, **request: Any) -> Reply:
        reply = self._session.first_run(**request)
        if self._redirect:
            self._redirect.verify(self._tracker.modules())
        return reply

    def sample(self, **request: Any) -> Reply:
        return self._session.sample(**request)

    def time_parts(self) -> Reply:
        return self._session.time_parts()

    def trace(self, path: str) -> Reply:
        return self._session.trace(path)

    def check_trace(self, **request: Any) -> Reply:
        from rlbench.worker.session import check_trace

        self._tracker.watch_files()
        return {"found": check_trace(**request), "facts": self._tracker.facts()}

    def finish(self) -> Reply:
        return {**self._session.finish(), "facts": self._tracker.facts()}


def _classify(error: BaseException, request: str) -> tuple[str, str]:
    """A status and a one-line reason."""
    names = {cls.__name__ for cls in type(error).__mro__}
    if names & {"UnavailableError", "SkipTest"}:
        return "skipped", str(error)
    if isinstance(error, protocol.UnknownWorkloadError):
        return "unknown", str(error)
    if isinstance(error, ModuleNotFoundError) and request != "sample":
        library = error.name or ""
        if library and "." not in library:
            return "skipped", f"the module {library!r} is not installed here"
    if isinstance(error, SystemExit):
        return "failed", f"the workload called exit({error.code!r})"
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "disk full", str(error.strerror)
    said_so = any(words in str(error) for words in _OUT_OF_MEMORY)
    if isinstance(error, MemoryError) or "OutOfMemoryError" in names or said_so:
        return "failed", f"out of memory: {error}"
    return "failed", f"{type(error).__name__}: {error}"


def prepare_child() -> None:
    """A process that a workload spawned must see the same code as the workload."""
    compile_from_source({})
    if redirect := os.environ.get(REDIRECT_VARIABLE):
        sys.meta_path.insert(0, Redirect(**json.loads(redirect)))


def main(arguments: list[str]) -> NoReturn:
    launch = json.loads(arguments[0])
    lifetime.die_with_parent(signal.SIGKILL)
    lifetime.die_first_when_memory_runs_out()
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)  # the supervisor asks where a hung workload is
    channel = socket.socket(fileno=launch["channel"])
    channel.set_inheritable(False)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # the last words before a crash reach the log
    del sys.argv[1:]  # a workload's module may parse them
    sys.path[:0] = map(os.path.abspath, launch["source"])
    redirect = launch["copy"] and Redirect(**launch["copy"], own_module=launch["own_module"])
    tracker = Tracker(launch["scratch"])
    if redirect:
        sys.meta_path.insert(0, redirect)
        os.environ[REDIRECT_VARIABLE] = json.dumps(
            {**launch["copy"], "own_module": launch["own_module"]}
        )
    server = Server(tracker, redirect)
    for module in launch["preload"]:
        importlib.import_module(module)

    for line in channel.makefile("rb"):
        name, request = json.loads(line)
        try:
            reply = {"ok": getattr(server, name)(**request)}
        except BaseException as error:
            traceback.print_exc()
            status, reason = _classify(error, name)
            reason = textwrap.shorten(reason, 600, placeholder=" …")  # the log has all of it
            reply = {"status": status, "reason": reason, "facts": tracker.facts()}
        channel.sendall(json.dumps(reply).encode() + b"\n")

    # Libraries release shared memory and semaphores here. The rest of a normal exit takes a second.
    atexit._run_exitfuncs()
    sys.stdout.flush()
    os._exit(0)
