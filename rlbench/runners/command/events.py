"""Reads one process's log. A long series of one env's plain steps is read as an array."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from rlbench.probe.log import HEADER, EventKind

SERIES = 0  # the kind of a record whose payload is an array of records

_FIELDS = np.dtype(
    {
        "names": ["start", "seconds", "env", "size", "action", "reward", "end", "kind"],
        "formats": ["<f8", "<f4", "<u4", "<u4", "<f8", "<f8", "u1", "u1"],
    }
)
_IS_PLAIN = np.isin(np.arange(256), [EventKind.STEP, EventKind.RESET, EventKind.ENDED])
_BLOCK_BYTES = 2**18
_STEPS_IN_A_ROW = 32  # of one env, before a series is looked for
_STEP = int(EventKind.STEP)


class Event(NamedTuple):
    start: float
    seconds: float
    subject: int
    value: float
    second_value: float
    flag: int
    kind: int
    payload: Any


def records_in(path: str, in_series: bool) -> Iterator[Event]:
    """It holds no file open, since a run may have thousands of logs.

    A series comes between two steps of its env, and begins with one.
    """
    position, wanted, last_env, in_a_row = 0, _BLOCK_BYTES, -1, 0
    while True:
        with open(path, "rb") as file:
            file.seek(position)
            block = file.read(wanted)
        at, size = 0, 0
        while at + HEADER.size <= len(block):
            start, seconds, env, size, action, reward, end, kind = HEADER.unpack_from(block, at)
            stop = at + HEADER.size + size
            if not kind:
                return
            if stop > len(block):
                break
            yield Event(start, seconds, env, action, reward, end, kind, block[stop - size : stop])
            at = stop
            if kind == _STEP:
                last_env, in_a_row = env, in_a_row + 1 if env == last_env else 0
                if in_series and in_a_row >= _STEPS_IN_A_ROW:
                    series, in_a_row = _series(block, at, env), 0
                    if len(series):
                        yield Event(float(series["start"][0]), 0, env, 0, 0, 0, SERIES, series)
                        at += series.nbytes
            elif not _IS_PLAIN[kind]:
                in_a_row = 0
        if len(block) < wanted:
            return
        position, wanted = position + at, _BLOCK_BYTES + size


def _series(block: bytes, at: int, env: int) -> Any:
    rows = np.frombuffer(block, _FIELDS, (len(block) - at) // HEADER.size, at)
    is_plain = _IS_PLAIN[rows["kind"]] & (rows["env"] == env) & (rows["size"] == 0)
    count = len(rows) if is_plain.all() else int(is_plain.argmin())
    steps = np.flatnonzero(rows["kind"][:count] == _STEP)
    return rows[: steps[-1] if len(steps) and steps[0] == 0 else 0]


def one_by_one(series: Any) -> Iterator[Event]:
    """The records of a series."""
    for start, seconds, env, _, action, reward, end, kind in series.tolist():
        yield Event(start, seconds, env, action, reward, end, kind, b"")
