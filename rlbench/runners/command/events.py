"""Reads the logs of a run's processes as one sequence of events, in blocks of columns."""

from __future__ import annotations

import glob
import itertools
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from rlbench.probe.log import EVENT_FIELDS, SUFFIX, payloads_of, process_of, rank_of, start_of

_IN_A_LOG = np.dtype(EVENT_FIELDS)
EVENT = np.dtype(
    [
        *EVENT_FIELDS,
        ("log", "i4"),
        ("process", "i4"),
        ("rank", "u2"),
        ("due", "f8"),  # the latest start in its log so far, since a call is logged as it ends
        # reading.py fills in the rest.
        ("env", "i8"),  # a number that no other env of the run has, or NO_ENV
        ("count", "i8"),  # of the transitions that it made
        ("steps", "i8"),  # the transitions of all envs, up to and including this event
    ],
    align=True,
)
NO_ENV = -1

# A block is large enough to hide the cost of NumPy's calls, and its work takes some tens of MB.
_BLOCK_EVENTS, _BLOCK_PAYLOAD_BYTES = 2**15, 2**21
_LEAST_READ_EVENTS = 64  # from one log at a time, however many logs there are


class Event(NamedTuple):
    """One event with its payload. `EventKind` says what the fields mean."""

    start: float
    seconds: float
    subject: int
    value: float
    second_value: float
    flag: int
    kind: int
    payload: bytes


class _LogCursor:
    """The events of one log that have been read, and are yet to be merged."""

    def __init__(self, number: int, path: str) -> None:
        self._number, self._path, self._position = number, path, 0
        self._due = -np.inf
        self.events = np.zeros(0, EVENT)
        self.has_ended = False

    def fill(self, count: int) -> None:
        """Read on until `count` events wait. No file stays open, as a run may have thousands."""
        if not self.has_ended and len(self.events) < count:
            rows = np.fromfile(self._path, _IN_A_LOG, count, offset=self._position)
            # The log ends at its first unwritten event, though its process may be writing on.
            unwritten = np.flatnonzero(rows["kind"] == 0)
            rows = rows[: unwritten[0]] if len(unwritten) else rows
            self._position += rows.nbytes
            self.has_ended = len(rows) < count
            events = np.zeros(len(rows), EVENT)
            events[list(_IN_A_LOG.names or ())] = rows
            events["log"], events["rank"] = self._number, rank_of(self._path) or 0
            events["process"] = process_of(self._path)[0]
            due = np.maximum.accumulate(np.r_[self._due, rows["start"]])
            events["due"], self._due = due[1:], due[-1]
            self.events = np.concatenate([self.events, events]) if len(self.events) else events

    def take_until(self, moment: float) -> Any:
        """Remove and return the events that are due by then."""
        count = np.searchsorted(self.events["due"], moment, side="right")
        taken, self.events = self.events[:count], self.events[count:]
        return taken


class RunLogs:
    """The logs in one folder. They may be read while their processes still write to them."""

    def __init__(self, folder: str) -> None:
        self._paths = sorted(glob.glob(os.path.join(glob.escape(folder), f"*{SUFFIX}")))
        self.parents = dict(map(process_of, self._paths))  # by process id
        self.ranks = {process_of(e)[0]: rank_of(e) for e in self._paths if rank_of(e) is not None}
        self.processes = [process_of(each)[0] for each in sorted(self._paths, key=start_of)]

    def blocks(self) -> Iterator[Any]:
        """Yield arrays of `EVENT` in order of time. The events of each log keep their order."""
        cursors = list(itertools.starmap(_LogCursor, enumerate(self._paths)))
        while cursors := [each for each in cursors if len(each.events) or not each.has_ended]:
            for each in cursors:
                each.fill(max(_BLOCK_EVENTS // len(cursors), _LEAST_READ_EVENTS))
            read_to = [each.events["due"][-1] for each in cursors if not each.has_ended]
            horizon = min(read_to, default=np.inf)
            events = np.concatenate([each.take_until(horizon) for each in cursors])
            events = events.take(np.argsort(events["due"], kind="stable"))
            parts = np.cumsum(events["size"]) // _BLOCK_PAYLOAD_BYTES
            yield from filter(len, np.split(events, np.flatnonzero(np.diff(parts)) + 1))

    def payloads(self, events: Any) -> list[bytes]:
        """Read the payload of each of these events."""
        found, places = [b""] * len(events), np.flatnonzero(events["size"])
        columns = (events[name][places].tolist() for name in ("log", "offset", "size"))
        wanted = sorted(zip(*columns, places.tolist(), strict=True))
        for log, rows in itertools.groupby(wanted, key=lambda row: row[0]):
            with open(payloads_of(self._paths[log]), "rb") as file:
                for _, offset, size, place in rows:
                    file.seek(offset)
                    found[place] = file.read(size)
        return found

    def one_by_one(self, events: Any, *columns: str) -> Iterator[tuple[Any, ...]]:
        """Yield each as an `Event`, followed by its values in these further columns."""
        fields = (events[name].tolist() for name in Event._fields[:-1])
        further = (events[name].tolist() for name in columns)
        return zip(map(Event, *fields, self.payloads(events)), *further, strict=True)
