"""Gathers the part of a run's outputs that is about its agent: the learner and its vector envs."""

from __future__ import annotations

import glob
import math
import os
import struct
from collections import Counter, defaultdict
from pathlib import Path

from rlbench.probe import learner_notes
from rlbench.probe.log import EventKind, Phase
from rlbench.runners.command.events import Event
from rlbench.runners.command.streams import StoredLearner, Stream, Turned, VectorEnv, Writer

_DOUBLE = struct.Struct("<d")


class _VectorStreams:
    def __init__(self) -> None:
        self.observations, self.times = Stream(), Stream()
        self.calls, self.is_wrapped, self.line = 0, False, ""


class AgentOutputs:
    """It is given each event of `KINDS` in order of time, where outputs are compared."""

    KINDS = (EventKind.WEIGHTS_MOVED, EventKind.VECTOR, EventKind.VECTOR_OBSERVED)

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self.nan: Turned | None = None
        self._updates: Counter[int] = Counter()  # by process, as are the next two
        self._steps: dict[int, Stream] = defaultdict(Stream)
        self._checksums: dict[int, int] = {}
        self._vectors: dict[tuple[int, int], _VectorStreams] = defaultdict(_VectorStreams)

    def add(self, process: int, event: Event, steps: int) -> None:
        """Take in one event, which came after so many steps of all envs."""
        if event.kind == EventKind.WEIGHTS_MOVED:
            self._updates[process] += 1
            self._checksums[process] = int(event.value)
            self._writer.add(self._steps[process], _DOUBLE.pack(steps))
            return
        vector = self._vectors[process, event.subject]
        if event.kind == EventKind.VECTOR:
            vector.is_wrapped, vector.line = bool(event.flag), event.payload.decode()
            return
        vector.calls = int(event.value)
        when = vector.calls, Phase.STEP if event.flag else Phase.RESET
        self._writer.add_tagged(vector.observations, when, event.payload)
        self._writer.add_tagged(vector.times, (vector.calls, steps), b"")

    def learners(self, folder: str) -> list[StoredLearner]:
        """Store the notes that the processes left in this folder."""
        streams: dict[int, Stream] = {}
        for path in sorted(glob.glob(f"{glob.escape(folder)}/*{learner_notes.SUFFIX}")):
            process, pickled = (
                int(os.path.basename(path).partition(".")[0]),
                Path(path).read_bytes(),
            )
            self._writer.add(streams.setdefault(process, Stream()), pickled)
            self._note_nan(learner_notes.decoded(pickled))
        self._writer.flush()
        return [
            StoredLearner(
                notes.last_chunk,
                self._steps[process].last_chunk,
                self._updates[process],
                self._checksums.get(process, 0),
            )
            for process, notes in streams.items()
        ]

    def _note_nan(self, notes: learner_notes.LearnerNotes) -> None:
        updates = []
        for tensor in (each for each in notes.tensors if each.is_optimised):
            seen = [*tensor.snapshots.values(), (notes.updates, tensor.last, 0)]
            updates += [
                update for update, values, _ in seen if values and math.isnan(values.length)
            ]
        if updates and not self.nan:
            self.nan = Turned("weights", None, min(updates))

    def vector_envs(self) -> list[VectorEnv]:
        """List those that were stepped, in order. The writer must have been flushed."""
        return [
            VectorEnv(
                each.is_wrapped,
                each.line,
                each.calls,
                each.observations.hasher.hexdigest(),
                each.observations.last_chunk,
                each.times.last_chunk,
            )
            for each in self._vectors.values()
            if each.calls
        ]
