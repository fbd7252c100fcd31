"""Answers the calls that the kernel reports of a workload, beside its supervisor's other work."""

import contextlib
import errno
import os
import select
import socket
import threading
import time
from array import array

from rlbench.measure.failure import Failure
from rlbench.measure.reads import ReadRecorder
from rlbench.worker.tracking.journal import Journal
from rlbench.worker.tracking.shared_flags import SharedFlags
from rlbench.worker.tracking.tree_settings import TreeSettings
from rlbench.workspace.calls import Call
from rlbench.workspace.made import MadeFiles
from rlbench.workspace.writes import Refused, WriteJudge


class CallWatch(threading.Thread):
    """Watches one worker's system calls. One that ends the run is never answered."""

    def __init__(
        self, scratch: str, judge: WriteJudge | None, reads_of: TreeSettings | None = None
    ) -> None:
        """Given a warm-up's settings as `reads_of`, it also records what the workload reads."""
        super().__init__(daemon=True)
        self._judge, self._made = judge, MadeFiles(scratch)
        self._flags = self._recorder = None
        if reads_of and reads_of.journal:
            self._flags = SharedFlags(reads_of.journal)
            self._recorder = ReadRecorder(reads_of, Journal(reads_of.journal))
        self._starts, self._ends = array("d"), array("d")  # of each answer, in Unix seconds
        # Listeners come in over this pair. Its other direction wakes the supervisor.
        self._ours, self.theirs = socket.socketpair()
        self._listeners: list[int] = []
        self.stop: Exception | None = None

    def __enter__(self) -> "CallWatch":
        self.start()
        return self

    def run(self) -> None:
        """Answer calls until the run must end, or the context is left."""
        waiting = select.poll()
        waiting.register(self._ours, select.POLLIN)
        try:
            while True:
                for descriptor, event in waiting.poll():
                    if descriptor == self._ours.fileno():
                        message, listeners, *_ = socket.recv_fds(self._ours, 1, 1)
                        if not message:
                            return
                        self._made.paths.clear()  # the worker has removed the last run's
                        self._listeners += listeners
                        waiting.register(listeners[0], select.POLLIN)
                    elif event & select.POLLIN:
                        self._answer(descriptor)
                    else:  # the last process of a run has ended
                        waiting.unregister(descriptor)
                        self._listeners.remove(descriptor)
                        os.close(descriptor)
        except Refused as refusal:
            self._end_the_run(Failure(str(refusal)))
        except Exception as stop:  # a fault of our own must not leave the workload waiting either
            self._end_the_run(stop)

    def _end_the_run(self, stop: Exception) -> None:
        self.stop = stop
        self._ours.send(b"\0")

    def _answer(self, listener: int) -> None:
        self._starts.append(time.time())
        call, error = None, 0
        try:
            call = Call(listener)
            is_the_programs = not (self._flags and self._flags.is_ours(call.thread))
            if self._judge and (is_the_programs or not call.only_reads):
                # Where we stand in for the guard, a write that cannot be judged must fail.
                error = errno.EACCES * bool(self._judge.needs.granted and not call.only_reads)
                error = self._judge.judge(call, self._made)
            if self._flags and self._recorder and call.paths:
                self._flags.note_a_report(was_understood=True)
                if is_the_programs:
                    self._recorder.record(call)
        except PermissionError:
            if self._flags:
                self._flags.note_a_report(was_understood=False)
        except OSError:  # its process has gone, or the kernel will refuse its arguments
            pass
        self._ends.append(time.time())
        if call:
            call.answer(error)

    def seconds_between(self, start: float, end: float) -> float:
        """Return how long it kept the workload waiting between two moments in Unix seconds."""
        spans = zip(self._starts, self._ends, strict=False)
        return sum(stop - begun for begun, stop in spans if start <= begun <= end)

    def has_held_up_within(self, seconds: float) -> bool:
        """Whether a call has waited for it in the last so many, or still does."""
        moment = time.time() - seconds
        with contextlib.suppress(OSError):  # one has just been closed
            if select.select(self._listeners, [], [], 0)[0]:
                return True
        return len(self._starts) > len(self._ends) or any(end >= moment for end in self._ends[-1:])

    def __exit__(self, *error: object) -> None:
        self._ours.shutdown(socket.SHUT_RD)
        self.join()
        for listener in self._listeners:
            os.close(listener)
        self._ours.close()
        self.theirs.close()
