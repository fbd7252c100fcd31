"""The file in which one process records what its envs and optimisers do.

It is written through a memory map, so a record costs no system call and outlives a kill.
"""

from __future__ import annotations

import enum
import mmap
import os
import posix  # has the functions of `os` as they were before any was wrapped
import struct
import threading
from time import time_ns

# Its start, seconds, env, payload's size, action, reward, end and kind.
# The kind comes last: a record that a kill cut short has none, and ends the log.
HEADER = struct.Struct("<dfIIddBB")
_WINDOW_BYTES = 2**18
SUFFIX = ".log"


class EventKind(enum.IntEnum):
    """What an event says. Its `subject` is the number of an env, unless noted otherwise."""

    ENV = 1  # a new env; the payload is its name
    RESET = 2  # `value` is the seed, or NaN; a batch's payload says which of its envs
    STEP = 3  # the two values are its action and reward, and `flag` is how the episode ended
    WIDE_STEP = 4  # the payload has the size of the action, the action and the reward
    OPAQUE_STEP = 5  # `value` steps, whose actions or rewards are not numbers
    BATCH_STEP = 6  # the payload has arrays: see values.py
    ENDED = 7  # a wrapper ended the episode, in the way that `flag` says
    BUSY = 8  # time in an env that made no transition
    EXIT = 9  # the script has ended
    FIRST_STEP = 10  # comes before it; `value` stands for its call stack, and `flag` is an Origin
    REPEATS = 11  # `value` of the last steps were a wrapper's, and no decisions of the agent
    GONE = 12  # the env has been deleted
    OBSERVED = 13  # `value` is the place in a batch, and `flag` a Phase; see observations.py
    SHARED_BUFFER = 14  # the env overwrote an observation that it had returned
    OPTIMISER = 15  # one was built; `flag` is set if its steps cannot be seen
    UPDATE = 16  # `subject` is the optimiser, and `flag` is set off the main thread
    MOVE = 17  # how an update moved the tensor of weights whose number is `value`
    HEARTBEAT = 18  # of the last `seconds`, `value` were work and `second_value` were off the CPU
    CRASH = 19  # an exception ended the script; the payload is its last line
    SAMPLING = 20  # some observations are not recorded
    COMPILING = 21  # JAX traced or compiled for these `seconds`
    COMPILED_ENV = 22  # compiled code that steps an env begins to run
    CUT_POINT = 23  # a place at which a run that records no steps can be cut
    HAS_A_STEP = 24  # the payload names a class of the project whose `step` was called
    SWITCH = 25  # the payload names one that applies, and where the script would undo it


class Origin(enum.IntFlag):
    """What is known of an env at its first step."""

    NEVER_RESET = 1  # as a planner's copy is
    NAMED = 2  # by `probe.env`


class Phase(enum.IntEnum):
    """Which call gave an observation."""

    STEP = 0
    END_IN_A_BATCH = 1  # libraries differ in whether that is the last observation or the next first
    RESET = 2


TERMINATED, TRUNCATED = 1, 2
NO_STEP = -1  # among a batch's ends
_HEADER_BYTES, _pack_header, _STEP = HEADER.size, HEADER.pack_into, int(EventKind.STEP)


class Log:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._start_anew()
        os.register_at_fork(after_in_child=self._start_anew)

    def _start_anew(self) -> None:
        name = f"{os.getpid()}-{os.getppid()}-{time_ns()}{SUFFIX}"
        self._path, self._lock = os.path.join(self._folder, name), threading.RLock()
        self._offset = self._at = self._room = 0

    def write(
        self,
        kind: int,
        subject: int,
        start: float,
        seconds: float = 0.0,
        value: float = 0.0,
        second_value: float = 0.0,
        flag: int = 0,
        payload: bytes = b"",
    ) -> None:
        """Append one record. This runs at every env step, so it must stay cheap."""
        size = len(payload)
        length = HEADER.size + size
        with self._lock:
            if self._at + length > self._room:
                self._move_window(length)
            at = self._at
            self._at = at + length
            if size:
                self._window[at + HEADER.size : at + length] = payload
            HEADER.pack_into(
                self._window, at, start, seconds, subject, size, value, second_value, flag, kind
            )

    def write_step(
        self, env: int, start: float, seconds: float, action: float, reward: float
    ) -> None:
        """Write a step that ends no episode, in half the time that `write` takes."""
        with self._lock:
            if self._at + _HEADER_BYTES > self._room:
                self._move_window(_HEADER_BYTES)
            at = self._at
            self._at = at + _HEADER_BYTES
            _pack_header(self._window, at, start, seconds, env, 0, action, reward, 0, _STEP)

    def _move_window(self, needed: int) -> None:
        """Map the next part of the log. Only a window is mapped, so memory stays constant."""
        position = self._offset + self._at
        self._at = position % mmap.ALLOCATIONGRANULARITY
        self._offset, self._room = position - self._at, self._at + needed + _WINDOW_BYTES
        file = posix.open(self._path, os.O_RDWR | os.O_CREAT | os.O_CLOEXEC, 0o600)
        try:
            # Not a sparse file: on a full disk that would be a SIGBUS, and no error.
            os.lseek(file, position, os.SEEK_SET)
            left = self._room - self._at
            while left:
                left -= os.write(file, bytes(left))
            self._window = mmap.mmap(file, self._room, offset=self._offset)
        finally:
            os.close(file)


def process_of(path: str) -> tuple[int, int]:
    """The ids of the process that wrote a log, and of its parent."""
    pid, parent, _ = os.path.basename(path).split("-")
    return int(pid), int(parent)


def latest_bytes(path: str) -> bytes:
    """The part of a log that its process is writing to."""
    with open(path, "rb") as file:
        file.seek(max(os.path.getsize(path) - 2 * _WINDOW_BYTES, 0))
        return file.read()
