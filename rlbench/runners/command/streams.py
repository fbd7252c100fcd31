"""A run's outputs on disk: each env's transitions as a stream of rows, and its result files.

A row is doubles: the sizes of the action and the reward, those two, and how the episode ended.
Streams are written in compressed chunks, each of which names the one before it.
"""

from __future__ import annotations

import hashlib
import json
import struct
import zlib
from array import array
from collections.abc import Iterator, Sequence
from typing import BinaryIO, NamedTuple

_CHUNK = struct.Struct("<qQ")  # where the one before begins, and its own size
_INDEX_SIZE = struct.Struct("<Q")
_MOST_BUFFERED_BYTES = 2**23
_HEAD_BYTES = 1024
_NONE = -1


class Trajectory(NamedTuple):
    """Of one env."""

    name: str
    seed: int | None  # of its first reset
    lane: int  # its place in a batch
    digest: str
    last_chunk: int


class ResultFile(NamedTuple):
    sha256: str
    text: str | None  # if it is short


class Index(NamedTuple):
    trajectories: list[Trajectory]
    files: dict[str, ResultFile]
    is_cut: bool  # by `max_steps`
    opaque: str | None  # an env whose values are not numbers

    @property
    def digest(self) -> str | None:
        """Whatever the order of the envs."""
        if self.opaque or not (self.trajectories or self.files):
            return None
        envs = sorted(each.digest for each in self.trajectories)
        files = sorted((name, file.sha256) for name, file in self.files.items())
        return hashlib.sha256(json.dumps([envs, files]).encode()).hexdigest()


class Transition(NamedTuple):
    action: Sequence[float]
    reward: Sequence[float]
    end: int


class Stream:
    def __init__(self) -> None:
        self.buffer, self.head = bytearray(), b""
        self.hasher, self.last_chunk = hashlib.sha256(), _NONE


class Writer:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self._buffered = file, 0
        self._waiting: list[Stream] = []

    def add(self, stream: Stream, rows: bytes) -> None:
        """Add rows to a stream. They are written once enough have gathered."""
        if not stream.buffer:
            self._waiting.append(stream)
        stream.buffer += rows
        self._buffered += len(rows)
        if self._buffered > _MOST_BUFFERED_BYTES:
            self.flush()

    def flush(self) -> None:
        """Hash, compress and write the rows that are waiting."""
        for stream in self._waiting:
            rows, stream.buffer = stream.buffer, bytearray()
            stream.hasher.update(rows)
            stream.head += rows[: _HEAD_BYTES - len(stream.head)]
            body, start = zlib.compress(rows, 1), self._file.tell()
            self._file.write(_CHUNK.pack(stream.last_chunk, len(body)) + body)
            stream.last_chunk = start
        self._waiting, self._buffered = [], 0

    def end_with(self, index: Index) -> None:
        """Write the index last, with its size, so that a reader can find it."""
        text = json.dumps(index).encode()
        self._file.write(text + _INDEX_SIZE.pack(len(text)))


def read_index(file: BinaryIO) -> Index:
    """The list of envs and result files that ends a run's stored outputs."""
    file.seek(-_INDEX_SIZE.size, 2)
    (size,) = _INDEX_SIZE.unpack(file.read())
    file.seek(-_INDEX_SIZE.size - size, 2)
    trajectories, files, is_cut, opaque = json.loads(file.read(size))
    files = {name: ResultFile(*each) for name, each in files.items()}
    return Index([Trajectory(*each) for each in trajectories], files, is_cut, opaque)


def transitions(file: BinaryIO, trajectory: Trajectory) -> Iterator[Transition]:
    """One env's transitions, in order, from a run's stored outputs."""
    chunks, start = [], trajectory.last_chunk
    while start != _NONE:
        file.seek(start)
        before, size = _CHUNK.unpack(file.read(_CHUNK.size))
        chunks.append((start + _CHUNK.size, size))
        start = before
    for start, size in reversed(chunks):
        file.seek(start)
        numbers, at = array("d", zlib.decompress(file.read(size))), 0
        while at < len(numbers):
            reward = at + 2 + int(numbers[at])
            end = reward + int(numbers[at + 1])
            yield Transition(numbers[at + 2 : reward], numbers[reward:end], int(numbers[end]))
            at = end + 1
