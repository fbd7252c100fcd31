"""A run's outputs on disk: streams of rows for each env, the learners' notes, and result files.

Streams are written in compressed chunks, each of which names the one before it.
"""

from __future__ import annotations

import functools
import hashlib
import json
import struct
import zlib
from array import array
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from rlbench.probe.learner_notes import LearnerNotes, decoded
from rlbench.runners.command.results import ResultFile

_CHUNK = struct.Struct("<qQ")  # where the one before begins, and its own size
_INDEX_SIZE = struct.Struct("<Q")
_TAG = struct.Struct("<QQI")  # two numbers that say when, and the size of the payload
_MOST_BUFFERED_BYTES = 2**23
_HEAD_BYTES = 256
_BLOCK_ROWS = 4096  # enough to hide the cost of NumPy's calls
NO_CHUNK = -1


class Trajectory(NamedTuple):
    """The steps of one env. Each stream is given by its last chunk."""

    name: str
    seed: int | None  # of its first reset
    lane: int  # its place in a batch
    digest: str
    transitions: int  # doubles: the sizes of the action and the reward, those two, and the end
    order: int  # doubles: for each transition, how many all envs had made with it
    observations: int  # tagged with the env's steps so far, and a Phase
    observations_digest: str
    observed: int  # how many there are
    steps: int
    group: int  # its place among the record's groups
    key: str  # by which lockstep pairs it, if it has one
    line: str  # of the user's, which made its first step
    unit: str  # in which its steps are counted
    evaluates_at: list[int] | None = None  # the training's steps at its turns, if it evaluates
    episodes: int = 0


class VectorEnv(NamedTuple):
    """What the agent got from one vector env, above its wrappers."""

    is_wrapped: bool
    line: str
    calls: int
    digest: str
    observations: int  # tagged with its calls so far, and a Phase
    times: int  # tagged with its calls so far, and the steps of all envs


class StoredLearner(NamedTuple):
    notes: int  # the pickle that its process wrote
    steps: int  # doubles: for each update, the steps of all envs before it
    updates: int  # before the cut
    checksum: int  # of the weights after the last of those, if the run searched for its cut


class Learner(NamedTuple):
    """One process that has weights."""

    notes: LearnerNotes
    steps: Any
    updates: int
    is_at_the_end: bool  # its last weights are those at the run's end, or at its cut
    checksum: int | None  # of its weights at that time

    def steps_before(self, update: int) -> float:
        """Return the steps that all envs had made before an update, which counts from 1."""
        return float(self.steps[min(update, len(self.steps)) - 1]) if len(self.steps) else 0.0

    def rounds(self) -> tuple[Any, Any]:
        """Return the steps before each round of updates, and the number of its updates."""
        return np.unique(self.steps, return_counts=True)


class Turned(NamedTuple):
    """Where a value first was NaN."""

    what: str
    env_name: str | None
    when: int  # the env's step, or the update


class Index(NamedTuple):
    trajectories: list[Trajectory]
    files: dict[str, ResultFile]
    digest: str | None  # of the transitions and the files, whatever the order of the envs
    steps: int
    is_cut: bool  # by `max_steps`
    opaque: str | None  # an env whose values are not numbers
    is_compared: bool = False  # so it has what follows
    learners: Sequence[StoredLearner] = ()
    vectors: Sequence[VectorEnv] = ()
    updates_overlap: bool = False  # with the steps, so their count at a cut varies
    longest_round: int = 0  # of updates
    unit: str | None = None  # of its progress, and so of its cut
    has_rewards: bool = True
    nan: Turned | None = None
    are_sampled: bool = False  # its observations
    shares_a_buffer: bool = False
    is_mostly_unseen: bool = False
    counted: Any = None  # of a watched run, for bare runs to take: see clock_only.py


class Transitions(NamedTuple):
    """Some steps of one env, in arrays with a row for each."""

    actions: Any
    rewards: Any
    ends: Any


class Stream:
    """Its digest and its first bytes are up to date once the writer is flushed."""

    __slots__ = ("buffer", "hasher", "head", "last_chunk")

    def __init__(self) -> None:
        self.buffer, self.head = bytearray(), b""
        self.hasher, self.last_chunk = hashlib.sha256(), NO_CHUNK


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

    def add_tagged(self, stream: Stream, when: tuple[int, int], payload: bytes) -> None:
        """Add one row, of any size."""
        self.add(stream, _TAG.pack(*when, len(payload)) + payload)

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


class Stored:
    """A run's outputs, open for reading."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        file.seek(-_INDEX_SIZE.size, 2)
        (size,) = _INDEX_SIZE.unpack(file.read())
        file.seek(-_INDEX_SIZE.size - size, 2)
        plain = Index(*json.loads(file.read(size)))
        self.index = plain._replace(
            trajectories=[Trajectory(*each) for each in plain.trajectories],
            files={name: ResultFile.from_plain(each) for name, each in plain.files.items()},
            learners=[StoredLearner(*each) for each in plain.learners],
            vectors=[VectorEnv(*each) for each in plain.vectors],
            nan=plain.nan and Turned(*plain.nan),
        )

    @functools.cached_property
    def learners(self) -> list[Learner]:
        """Read the notes of its processes that have weights, in the order of their ranks."""
        found = []
        for stored in self.index.learners:
            notes = decoded(b"".join(self._chunks(stored.notes)))
            steps = np.frombuffer(b"".join(self._chunks(stored.steps)))
            has_run_on = self.index.is_compared and notes.updates != stored.updates
            has_run_on |= notes.has_a_late_end
            is_at_the_end = notes.is_final and not (self.index.is_cut and has_run_on)
            checksum = notes.checksum if is_at_the_end else stored.checksum or None
            found.append(Learner(notes, steps, stored.updates, is_at_the_end, checksum))
        return sorted(found, key=lambda each: each.notes.rank)

    def _chunks(self, start: int) -> Iterator[bytes]:
        chunks, file = [], self._file
        while start != NO_CHUNK:
            file.seek(start)
            before, size = _CHUNK.unpack(file.read(_CHUNK.size))
            chunks.append((start + _CHUNK.size, size))
            start = before
        for start, size in reversed(chunks):
            file.seek(start)
            yield zlib.decompress(file.read(size))

    def numbers(self, stream: int) -> Iterator[float]:
        """Yield the numbers in a stream of doubles."""
        return (number for chunk in self._chunks(stream) for number in array("d", chunk))

    def tagged(self, stream: int) -> Iterator[tuple[tuple[int, int], bytes]]:
        """The rows that `add_tagged` wrote."""
        for chunk in self._chunks(stream):
            at = 0
            while at < len(chunk):
                first, second, size = _TAG.unpack_from(chunk, at)
                at += _TAG.size + size
                yield (first, second), chunk[at - size : at]

    def transitions(self, trajectory: Trajectory) -> Iterator[Transitions]:
        """Yield one env's steps in blocks, within which the actions have one size."""
        for numbers in map(np.frombuffer, self._chunks(trajectory.transitions)):
            while len(numbers):
                rewards, ends = 2 + int(numbers[0]), 2 + int(numbers[0] + numbers[1])
                count = min(len(numbers) // (ends + 1), _BLOCK_ROWS)
                rows = numbers[: count * (ends + 1)].reshape(count, -1)
                is_alike = (rows[:, :2] == rows[0, :2]).all(axis=1)
                rows = rows if is_alike.all() else rows[: is_alike.argmin()]
                yield Transitions(rows[:, 2:rewards], rows[:, rewards:ends], rows[:, ends])
                numbers = numbers[rows.size :]
