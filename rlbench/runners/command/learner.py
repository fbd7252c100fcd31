"""Turns the events of a run's optimisers into the part of its outputs that holds the weights."""

from __future__ import annotations

from collections import Counter

import numpy as np

from rlbench.probe.log import EventKind
from rlbench.probe.updates import MOVE_HEAD
from rlbench.runners.command.events import Event
from rlbench.runners.command.streams import Stream, Tensor, Turned, Writer


class LearnerOutputs:
    """It is given each event of `KINDS` in order of time, where outputs are compared."""

    KINDS = (EventKind.UPDATE, EventKind.MOVE)

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self.nan: Turned | None = None
        self._moves: dict[tuple[int, int, int], tuple[int, Stream]] = {}  # with the tensor's size
        self._moving: Counter[tuple[int, int, bytes]] = Counter()
        self._updates: Counter[tuple[int, int]] = Counter()  # by process and optimiser

    def add(self, process: int, event: Event, steps: int) -> None:
        """Take in one event, which came after so many steps of all envs."""
        optimiser = process, event.subject
        if event.kind == EventKind.UPDATE:
            self._updates[optimiser] += 1
            self._moving[(*optimiser, event.payload)] += 1
            return
        key, update = (*optimiser, int(event.value)), self._updates[optimiser]
        if key not in self._moves:
            self._moves[key] = int(MOVE_HEAD.unpack_from(event.payload)[0]), Stream()
        self._writer.add_tagged(self._moves[key][1], (steps, update), event.payload)
        if not self.nan and np.isnan(np.frombuffer(event.payload)).any():
            self.nan = Turned("weights", None, update)

    def tensors(self) -> list[Tensor]:
        """List the tensors that have moved. The writer must have been flushed."""
        totals: Counter[tuple[int, int, int]] = Counter()
        for (process, optimiser, moving), count in self._moving.items():
            totals.update({(process, optimiser, at): count for at, has in enumerate(moving) if has})
        return [
            Tensor(size, totals[key], stream.last_chunk)
            for key, (size, stream) in self._moves.items()
        ]
