"""The bounded queue from the leader's processes to the follower's, as files in one folder.

Each env and each tensor has a stream of messages of one size, so any process can find the nth.
A few numbers in shared memory say how far the follower has come, and the leader waits for it.
"""

from __future__ import annotations

import contextlib
import enum
import mmap
import os
import posix
import struct
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

_AHEAD_BYTES = 2**24  # the leader's usual lead, which evens out the two arms' pauses
_FILE_BYTES = 2**20  # a stream is split into files of about this size, to be deleted one by one
_STAMP = struct.Struct("<d")  # begins each message: when it was sent
_POLL_SECONDS = 0.002
_WAITING_SECONDS = 0.1  # a follower that waits says so more often than this
_GRAIN_SECONDS = 0.01  # of the leader's account of what it has sent


class Signal(enum.IntEnum):
    """The places of the numbers that both arms share. All begin as 0."""

    REACHED = 0  # the stamp of the latest message that the follower has taken
    WAITED_AT = 1  # when the follower last waited for a message
    FULL_AT = 2  # REACHED plus 1, while the leader has no more room
    LEADER_ENDED = 3
    FOLLOWER_ENDED = 4
    STOP = 5  # both are to end now
    CAPPED = 6  # the leader ran alone, and has filled its room
    UPDATES = 7  # that the follower has made
    STEPS = 8  # of the follower's env that stepped last
    SENT = 9  # the stamp of the leader's latest message


def signals_in(folder: str) -> Any:
    """Map the shared numbers. Whoever comes first makes them."""
    file = posix.open(os.path.join(folder, "signals"), os.O_RDWR | os.O_CREAT | os.O_CLOEXEC, 0o600)
    try:
        os.ftruncate(file, 8 * len(Signal))
        return memoryview(mmap.mmap(file, 8 * len(Signal))).cast("d")
    finally:
        os.close(file)


class Topic(NamedTuple):
    """A stream of messages."""

    name: str
    size: int  # of each message, in bytes

    def place(self, folder: str, index: int) -> tuple[str, int, bool]:
        """Return a message's file and offset, and whether it is the last in that file."""
        size = _STAMP.size + self.size
        in_a_file = max(_FILE_BYTES // size, 1)
        number, row = divmod(index, in_a_file)
        return f"{folder}/{self.name}-{self.size}.{number}", row * size, row == in_a_file - 1


class Sender:
    """One process of the leader."""

    def __init__(self, folder: str, room_bytes: int, is_alone: bool) -> None:
        """It gets ahead by `room_bytes` only while the follower waits, or has yet to start."""
        self._folder, self._signals, self._is_alone = folder, signals_in(folder), is_alone
        self.room_bytes = room_bytes
        self._start_anew()
        os.register_at_fork(after_in_child=self._start_anew)

    def _start_anew(self) -> None:
        self._lock = threading.RLock()
        self._sent = self._passed = 0  # bytes
        self._in_flight: deque[list[float]] = deque()  # stamps, with the bytes sent until then
        self._files: OrderedDict[str, int] = OrderedDict()  # with the bytes sent at their last use

    def send(self, topic: Topic, index: int, *parts: Any) -> None:
        """Write a message, once the follower is near enough. The parts are buffers of bytes."""
        with self._lock:
            if not self._wait_for_room():
                return
            path, offset, _ = topic.place(self._folder, index)
            stamp = self._signals[Signal.SENT] = time.time()
            _write(path, offset, [_STAMP.pack(stamp), *parts])
            self._sent += _STAMP.size + topic.size
            self._files[path] = self._sent
            self._files.move_to_end(path)
            if not self._in_flight or stamp - self._in_flight[-1][0] > _GRAIN_SECONDS:
                self._in_flight.append([stamp, 0])
            self._in_flight[-1][1] = self._sent

    def _wait_for_room(self) -> bool:
        """Return False if nobody will read any more."""
        signals = self._signals
        while not (signals[Signal.FOLLOWER_ENDED] or signals[Signal.CAPPED]):
            reached = signals[Signal.REACHED]
            while self._in_flight and self._in_flight[0][0] <= reached:
                self._passed = int(self._in_flight.popleft()[1])
                self._delete_what_was_left_behind()
            lead = self._sent - self._passed
            if lead <= _AHEAD_BYTES:
                return True
            if lead > self.room_bytes:
                signals[Signal.FULL_AT], signals[Signal.CAPPED] = reached + 1, self._is_alone
            elif self._is_alone or time.time() - signals[Signal.WAITED_AT] < _WAITING_SECONDS:
                return True
            time.sleep(_POLL_SECONDS)
        return False

    def _delete_what_was_left_behind(self) -> None:
        """The follower deletes what it has read, but some streams may have no reader."""
        while self._files and next(iter(self._files.values())) < self._passed - self.room_bytes:
            with contextlib.suppress(FileNotFoundError):
                posix.unlink(self._files.popitem(last=False)[0])


def _write(path: str, offset: int, parts: list[Any]) -> None:
    file = posix.open(path, os.O_WRONLY | os.O_CREAT | os.O_CLOEXEC, 0o600)
    try:
        if sum(map(len, parts)) < _FILE_BYTES:  # one call is quicker, and a copy this small is free
            parts = [b"".join(parts)]
        for part in parts:
            rest = memoryview(part)
            while rest:
                written = os.pwrite(file, rest, offset)
                rest, offset = rest[written:], offset + written
    finally:
        os.close(file)


class Receiver:
    """One process of the follower."""

    def __init__(self, folder: str) -> None:
        self.folder, self.signals = folder, signals_in(folder)

    def wait_for(self, look: Callable[[], T | None]) -> T | None:
        """Return what `look` finds, or None once the leader has ended or can get no further."""
        signals = self.signals
        while True:
            is_over = (
                signals[Signal.LEADER_ENDED]
                or signals[Signal.FULL_AT] == signals[Signal.REACHED] + 1
            )
            if (found := look()) is not None or is_over:
                return found
            signals[Signal.WAITED_AT] = time.time()
            time.sleep(_POLL_SECONDS)

    def peek(self, topic: Topic, index: int) -> memoryview | None:
        """Return a message if it is there. It stays in the queue."""
        message = self._read(topic, index)
        return message and message[_STAMP.size :]

    def take(self, topic: Topic, index: int, is_only_reader: bool = True) -> memoryview | None:
        """Wait for a message, and let the leader go on from it. None if it never comes."""
        message = self.wait_for(lambda: self._read(topic, index))
        if message is None:
            if self.signals[Signal.CAPPED]:
                self.stop_both()
            return None
        (stamp,) = _STAMP.unpack_from(message)
        if not stamp:  # a hole in the file: the leader's message had another size
            return None
        if stamp > self.signals[Signal.REACHED]:
            self.signals[Signal.REACHED] = stamp
        path, _, is_last = topic.place(self.folder, index)
        if is_last and is_only_reader:
            with contextlib.suppress(FileNotFoundError):
                posix.unlink(path)
        return message[_STAMP.size :]

    def _read(self, topic: Topic, index: int) -> memoryview | None:
        path, offset, _ = topic.place(self.folder, index)
        size = _STAMP.size + topic.size
        try:
            file = posix.open(path, os.O_RDONLY | os.O_CLOEXEC)
        except FileNotFoundError:
            return None
        try:
            if os.fstat(file).st_size < offset + size:
                return None
            rest = message = memoryview(bytearray(size))
            while rest:
                rest = rest[os.preadv(file, [rest], offset + size - len(rest)) :]
            return message
        finally:
            os.close(file)

    def stop_both(self) -> None:
        """Ask both workers to cut their runs. The script goes on freely until then."""
        self.signals[Signal.STOP] = 1
