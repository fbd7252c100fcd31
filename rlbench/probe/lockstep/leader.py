"""The leader's side of an update: it announces each tensor, and sends its gradients and weights."""

from __future__ import annotations

import itertools
import json
import math
import os
import posix
import struct
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from rlbench.probe import state, weights
from rlbench.probe.learner_notes import Point
from rlbench.probe.lockstep import role
from rlbench.probe.lockstep.channel import Topic
from rlbench.probe.lockstep.matching import distance, length

ANNOUNCEMENT = ".tensor"
MOST_SETTINGS = 14  # of one optimiser; NAdam has 6
# Comes before the values: the length of the gradient or the move, a checksum of the random
# generators, and the settings.
HEAD = struct.Struct(f"<2d{MOST_SETTINGS}d")
# The follower may want the leader's last tensor first. Before that come the first values, the
# gradients and the weights of all others.
_COPIES_IN_FLIGHT = 4


class Description(NamedTuple):
    """A tensor as either arm first meets it."""

    name: str
    points: list[Point]  # at which it is exchanged
    settings: list[str]
    spacing: float  # of its floats at 1
    first: Any  # its first values. None where they are not at hand, and the name must do.
    shape: tuple[int, ...]
    dtype: str
    label: str = ""  # tells apart tensors of one name that have no first values


class Announcement(NamedTuple):
    stream: str
    tensor: Description  # `first` is only the first element

    def topic(self, point: Point | None) -> Topic:
        """Return the stream of its values at a point, or with None that of its first values."""
        size = math.prod(self.tensor.shape) * np.dtype(self.tensor.dtype).itemsize
        return Topic(f"{self.stream}-{'first' if point is None else int(point)}", HEAD.size + size)

    def values(self, message: Any) -> Any:
        """Return the array in a message."""
        return np.frombuffer(message, self.tensor.dtype, -1, HEAD.size).reshape(self.tensor.shape)


class LedTensor:
    def __init__(self, announcement: Announcement) -> None:
        self.announcement = announcement
        self.counts: Counter[Point] = Counter()
        self.has_learned = False


class Leader:
    """It has the calls of `Follower`."""

    needs_the_values_before = True

    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._tensors: list[LedTensor] = []
        self._draws = 0
        weights.before_saving.append(self._note)

    def meet(self, tensor: Description) -> LedTensor:
        """Tell the follower of a tensor that is about to be updated for the first time."""
        stream, first = f"{state.rank()}-{os.getpid()}-{next(self._numbers)}", tensor.first
        corner = None if first is None else float(first.flat[0])
        announcement = Announcement(stream, tensor._replace(first=corner))
        role.sender().room_bytes += _COPIES_IN_FLIGHT * announcement.topic(None).size
        if first is not None:
            self._send(announcement, None, 0, first, 0.0, {})
        path = os.path.join(role.folder(), stream)
        with open(path, "w") as file:
            json.dump(announcement, file)
        posix.replace(path, path + ANNOUNCEMENT)
        self._tensors.append(LedTensor(announcement))
        return self._tensors[-1]

    def begin(self, point: Point, update: int, line: str, draws: int = 0) -> None:
        """The tensors of one optimiser are about to be exchanged."""
        self._point, self._draws = point, draws

    def exchange(
        self, tensor: LedTensor, values: Any, settings: Mapping[str, float], before: Any = None
    ) -> None:
        """Send a gradient, or the weights after a move from `before`."""
        point = self._point
        size = length(values) if point is Point.GRADIENT else distance(values, before)
        tensor.has_learned |= size != 0
        self._send(tensor.announcement, point, tensor.counts[point], values, size, settings)
        tensor.counts[point] += 1

    def end(self) -> None:
        """All of the optimiser's tensors have been exchanged."""

    def _send(
        self,
        to: Announcement,
        point: Point | None,
        index: int,
        values: Any,
        size: float,
        settings: Mapping[str, float],
    ) -> None:
        numbers = [settings.get(name, math.nan) for name in to.tensor.settings]
        head = HEAD.pack(size, self._draws, *(numbers + [0.0] * MOST_SETTINGS)[:MOST_SETTINGS])
        body = np.ascontiguousarray(values, to.tensor.dtype).reshape(-1).view(np.uint8)
        role.sender().send(to.topic(point), index, head, body.data)

    def _note(self) -> None:
        weights.notes.led = {
            each.announcement.stream: (each.announcement.tensor.name, each.counts[Point.MOVE])
            for each in self._tensors
            if each.has_learned and each.counts[Point.MOVE]
        }
