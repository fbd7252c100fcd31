"""The log in which one process records what its envs and optimisers do.

Events have one size, so a reader takes them as columns; their payloads go to a second file. Both
files are written through memory maps, so an event costs no system call and outlives a kill.
"""

from __future__ import annotations

import enum
import mmap
import os
import posix  # has the functions and variables of `os` as they were before any was wrapped
import struct
import threading
from time import time_ns

EVENT_FIELDS = [
    ("start", "d"),
    ("seconds", "f"),
    ("subject", "I"),
    ("value", "d"),
    ("second_value", "d"),
    ("offset", "Q"),  # of its payload
    ("size", "I"),
    ("flag", "B"),
    ("kind", "B"),  # comes last, so an event that a kill cut short has none
]
_EVENT = struct.Struct("=" + "".join(code for _, code in EVENT_FIELDS))
pack_event = _EVENT.pack
_WINDOW_BYTES = 2**18  # of a file that are mapped at a time, so that memory stays constant
SUFFIX = ".log"


class EventKind(enum.IntEnum):
    """What an event says. Its `subject` is the number of an env, unless noted otherwise."""

    ENV = 1  # a new env; the payload is its name
    RESET = 2  # `value` is the seed, or NaN; `flag` marks a batch, whose payload has places
    STEP = 3  # the two values are its action and reward, and `flag` is how the episode ended
    ARRAY_STEP = 4  # `value` steps, for which the payload has rows: see values.py
    OPAQUE_STEP = 5  # `value` steps, whose actions or rewards are not numbers
    BATCH = 6  # the env is a batch of `value` envs
    ENDED = 7  # a wrapper's word on the last step: `flag`, or for a batch a byte for each env
    BUSY = 8  # time in an env that made no transition
    EXIT = 9  # the script's own code has ended, and its exit hooks are yet to run
    FIRST_STEP = 10  # `value` stands for its call stack, and `flag` is an Origin; see registry.py
    REPEATS = 11  # `value` of the last steps were a wrapper's, and no decisions of the agent
    GONE = 12  # the env has been deleted
    OBSERVED = 13  # `value` is the place in a batch, and `flag` a Phase; see observations.py
    SHARED_BUFFER = 14  # the env overwrote an observation that it had returned
    OPTIMISER = 15  # one was built
    UPDATE = 16  # `flag` is set off the main thread, and `value` in a program of JAX's
    WEIGHTS_MOVED = 17  # by an optimiser; `value` may be a checksum of all weights
    HEARTBEAT = 18  # of the last `seconds`, `value` were work and `second_value` were off the CPU
    CRASH = 19  # an exception ended the script; the payload is its last line
    SAMPLING = 20  # some observations are not recorded
    COMPILING = 21  # for these `seconds`; the payload names the function
    COMPILED_WORK = 22  # newly compiled code begins to run, whose work only a watched run can count
    CUT_POINT = 23  # a place at which a run that records no steps can be cut
    HAS_A_STEP = 24  # the payload names a class of the project whose `step` was called
    SWITCH = 25  # the payload names one that applies, and where the script would undo it
    VECTOR = 26  # `subject` is a vector env, `flag` marks a wrapper, the payload is the user's line
    VECTOR_OBSERVED = 27  # after `value` steps; `flag` is set for a step, and not for a reset
    TOKENS = 28  # an ARRAY_STEP with a row for each token; the prompts had `second_value` tokens
    REWARDS_UNSEEN = 29  # the payload names a trainer's method that is missing
    FINISHED_LANES = 30  # `value` envs of a batch were stepped on after their loop had ended
    COLLECTIVE = 31  # this rank has reached a call that all ranks make together
    UNSUPPORTED = 32  # the payload has a library, its version, and the oldest that can be watched
    ENV_ON_A_GPU = 33  # its calls only launch kernels
    KEPT_PROGRAM = 34  # one that an earlier run compiled was loaded


class Origin(enum.IntFlag):
    """What is known of an env at its first step."""

    NEVER_RESET = 1  # as a planner's copy is
    NAMED = 2  # by `probe.env`, or by a trainer that says when it is training


class Phase(enum.IntEnum):
    """Which call gave an observation."""

    STEP = 0
    END_IN_A_BATCH = 1  # libraries differ in whether that is the last observation or the next first
    RESET = 2


TERMINATED, TRUNCATED = 1, 2
NO_STEP = -1  # among a batch's ends


def _mapped(path: str, position: int, size: int) -> mmap.mmap:
    """Give a file `size` new bytes from `position` on, and return a map for writing them."""
    file = posix.open(path, os.O_RDWR | os.O_CREAT | os.O_CLOEXEC, 0o600)
    try:
        # Not a sparse file: on a full disk that would be a SIGBUS, and no error.
        os.lseek(file, position, os.SEEK_SET)
        left = size
        while left:
            left -= os.write(file, bytes(left))
        skipped = position % mmap.ALLOCATIONGRANULARITY
        window = mmap.mmap(file, skipped + size, offset=position - skipped)
    finally:
        os.close(file)
    window.seek(skipped)
    return window


class Log:
    def __init__(self, folder: str, rank: int | None = None) -> None:
        self._folder = folder
        # torchrun and accelerate set both variables. RANK alone may be the script's own.
        given = posix.environ.get(b"RANK", b"") if b"WORLD_SIZE" in posix.environ else b""
        self.rank = int(given) if rank is None and given.isdigit() else rank
        self._start_anew()
        os.register_at_fork(after_in_child=self._start_anew)

    def go_on_as(self, rank: int) -> None:
        """Note this process's rank in a distributed training. A log's name holds it."""
        if rank != self.rank:
            self.rank = rank
            self._start_anew()

    def _start_anew(self) -> None:
        name = f"{os.getpid()}-{os.getppid()}-{time_ns()}-{self.rank}"
        self._path, self._lock = os.path.join(self._folder, name + SUFFIX), threading.RLock()
        # Any thread may write a packed event to this window. If it is full, that is a ValueError.
        self.window = self._payload_window = mmap.mmap(-1, 1)
        self._events_end = self._payloads_end = self._payloads_mapped = 0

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
        """Append one event."""
        offset, size = self._add_payload(payload) if payload else 0, len(payload)
        event = pack_event(start, seconds, subject, value, second_value, offset, size, flag, kind)
        while True:
            window = self.window
            try:
                window.write(event)
                return
            except ValueError:
                self._move_window(window)

    def _move_window(self, full: mmap.mmap) -> None:
        with self._lock:
            if self.window is full:  # or else another thread has moved it
                size = _WINDOW_BYTES // _EVENT.size * _EVENT.size
                self.window = _mapped(self._path, self._events_end, size)
                self._events_end += size

    def _add_payload(self, payload: bytes) -> int:
        """Return the payload's offset in its file."""
        size = len(payload)
        with self._lock:
            if self._payloads_end + size > self._payloads_mapped:
                room = size + _WINDOW_BYTES
                self._payload_window = _mapped(payloads_of(self._path), self._payloads_end, room)
                self._payloads_mapped = self._payloads_end + room
            offset = self._payloads_end
            self._payloads_end = offset + size
            self._payload_window.write(payload)
        return offset


def payloads_of(path: str) -> str:
    """Return the path of the file that has a log's payloads."""
    return f"{path}.payloads"


def rank_of(path: str) -> int | None:
    """Return the rank of the process that wrote a log, if it is part of a distributed training."""
    rank = path[: -len(SUFFIX)].rpartition("-")[2]
    return int(rank) if rank.isdigit() else None


def process_of(path: str) -> tuple[int, int]:
    """The ids of the process that wrote a log, and of its parent."""
    pid, parent, *_ = os.path.basename(path).split("-")
    return int(pid), int(parent)


def start_of(path: str) -> int:
    """Return when a log's process started, in nanoseconds."""
    return int(os.path.basename(path).split("-")[2])


def latest_bytes(path: str) -> bytes:
    """The part of a log that its process is writing to."""
    with open(path, "rb") as file:
        file.seek(max(os.path.getsize(path) - 2 * _WINDOW_BYTES, 0))
        return file.read()
