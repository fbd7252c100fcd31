"""Answers the calls that the kernel reports of a warm-up, beside its supervisor's other work."""

import os
import select
import socket
import threading

from rlbench.workspace.calls import Call
from rlbench.workspace.writes import WriteJudge


class CallWatch(threading.Thread):
    """For one worker. A call that ends the run gets no answer, so the workload goes no further."""

    def __init__(self, judge: WriteJudge, scratch: str) -> None:
        super().__init__(daemon=True)
        self._judge, self._scratch = judge, scratch
        # Listeners come in over this pair. Its other direction wakes the supervisor.
        self._ours, self.theirs = socket.socketpair()
        self._listeners: list[int] = []
        self.stop: Exception | None = None

    def __enter__(self) -> "CallWatch":
        self.start()
        return self

    def run(self) -> None:
        """Until the run must end, or the context is left."""
        waiting = select.poll()
        waiting.register(self._ours, select.POLLIN)
        try:
            while True:
                for descriptor, event in waiting.poll():
                    if descriptor == self._ours.fileno():
                        message, listeners, *_ = socket.recv_fds(self._ours, 1, 1)
                        if not message:
                            return
                        self._listeners += listeners
                        waiting.register(listeners[0], select.POLLIN)
                    elif event & select.POLLIN:
                        self._answer(descriptor)
                    else:  # the last process of a run has ended
                        waiting.unregister(descriptor)
                        self._listeners.remove(descriptor)
                        os.close(descriptor)
        except Exception as stop:  # a fault of our own must not leave the workload waiting either
            self.stop = stop
            self._ours.send(b"\0")

    def _answer(self, listener: int) -> None:
        call, error = None, 0
        try:
            call = Call(listener)
            error = self._judge.judge(call, self._scratch)
        except OSError:  # its process has gone, or the kernel will refuse its arguments
            pass
        if call:
            call.answer(error)

    def __exit__(self, *error: object) -> None:
        self._ours.shutdown(socket.SHUT_RD)
        self.join()
        for listener in self._listeners:
            os.close(listener)
        self._ours.close()
        self.theirs.close()
