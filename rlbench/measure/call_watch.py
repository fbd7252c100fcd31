"""Answers the calls that the kernel reports of a workload, beside its supervisor's other work."""

import contextlib
import errno
import os
import select
import socket
import stat
import threading
import time
from array import array
from collections import deque

from rlbench.measure.failure import Failure
from rlbench.worker.tracking.journal import Journal, Use
from rlbench.worker.tracking.shared_flags import SharedFlags
from rlbench.worker.tracking.tree_settings import TreeSettings
from rlbench.worker.tracking.uses import FileUses, is_installed, use_of_opening
from rlbench.workspace.calls import Action, Call
from rlbench.workspace.made import MadeFiles
from rlbench.workspace.paths import moved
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


class ReadRecorder:
    """Records what one worker reads, and all that it starts."""

    def __init__(self, tree_settings: TreeSettings, journal: Journal) -> None:
        self._uses = FileUses(tree_settings, journal)
        # The new name and the old, of the latest few: a run may save a checkpoint so in every step.
        self._renamed: deque[tuple[str, str]] = deque(maxlen=200)

    def record(self, call: Call) -> None:
        """Note what a call will read, before the call is made."""
        given = call.paths[-1 if call.action is Action.LINK else 0]
        if is_installed(given):  # most calls are an import's, and must be quick
            if call.action is Action.OPEN and call.only_reads:
                self._note_if_a_file(given, call.root)
            return
        # Git looks at every file, for a commit's name that a logger wants.
        if call.program == "git" and call.action is not Action.START:
            return
        paths = [_absolute(call, path) for path in call.paths]
        if call.action is Action.RENAME:
            self._note(Use.LOOKED_FOR, paths[0], call)
            for path in paths:
                self._uses.note(Use.CHANGED, path)
            self._renamed.appendleft((paths[1], paths[0]))
        elif call.action in (Action.MAKE, Action.MAKE_FOLDER, Action.LINK, Action.BIND):
            if not os.path.exists(call.root + paths[-1]):
                self._note(Use.WROTE, paths[-1], call)
        elif use := _use_of(call, paths[0]):
            self._note(use, paths[0], call)
            # The run itself may have made the link.
            if use is Use.READ and os.path.islink(call.root + paths[0]):
                self._note(use, call.resolved(paths[0]), call)

    def _note_if_a_file(self, path: str, root: str) -> None:
        if path.endswith((".py", ".pyc")) or os.path.isfile(root + path):
            self._uses.note(Use.READ, os.path.normpath(path), root)

    def _note(self, use: Use, path: str, call: Call) -> None:
        self._uses.note(use, path, call.root)
        first = path
        for new, old in self._renamed:
            first = moved(first, new, old)
        if first != path and use in (Use.READ, Use.OPENED, Use.LISTED):
            self._uses.note(use, first, call.root)


def _absolute(call: Call, path: str) -> str:
    """Make a path absolute but keep its links, so that one that is redirected is noticed."""
    return call.resolved(path) if os.pardir in path.split(os.sep) else os.path.normpath(path)


def _use_of(call: Call, path: str) -> Use | None:
    try:
        mode = os.stat(call.root + path).st_mode
    except OSError:
        mode = 0
    if call.action is Action.START:
        return Use.READ if mode else Use.LOOKED_FOR
    if call.action is Action.LOOK or (call.action is Action.OPEN and call.flags & os.O_PATH):
        return Use.LOOKED_FOR
    if call.action is not Action.OPEN:
        return None
    if stat.S_ISDIR(mode):
        if not (call.only_reads and call.flags & os.O_DIRECTORY):
            return None
        return Use.LISTED_IN_PYTHON if call.program.startswith("python") else Use.LISTED
    return use_of_opening(call.flags, bool(mode)) if stat.S_ISREG(mode) or not mode else None
