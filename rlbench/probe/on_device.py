"""Keeps a timed run from waiting for the GPU: what an env gives there is recorded later.

Copies stay on the device. Blocks of them go to the host without a wait, and the rest after the
clock has stopped. Their records have a log of their own, so that each log stays in order.
"""

from __future__ import annotations

import contextlib
import os
import sys
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

from rlbench.probe import state, values
from rlbench.probe.log import Log

_BLOCK_BYTES = 2**25
_BLOCK_CALLS = 1024


class _Backlog:
    def __init__(self) -> None:
        self.log: Log | None = None
        self.calls: list[tuple[Callable[[Log, Any], Any], Any]] = []
        self.size = 0
        self.on_their_way: deque[Any] = deque()  # blocks of calls, each with the event that ends it


_backlog = _Backlog()
os.register_at_fork(after_in_child=lambda: vars(_backlog).update(vars(_Backlog())))


def is_there(value: Any) -> bool:
    """Whether reading it would make a timed run wait for the GPU."""
    if isinstance(value, (Mapping, tuple)):
        return any(map(is_there, value.values() if isinstance(value, Mapping) else value))
    return not state.is_watched and getattr(value, "is_cuda", False) is True


def held(value: Any) -> Any:
    """A copy that stays where the value is."""

    def copy(array: Any) -> Any:
        if not is_there(array):
            return values.copied(array)
        _backlog.size += array.numel() * array.element_size()
        return array.detach().clone()

    return values.mapped(copy, value)


def when_at_hand(write: Callable[[Log, Any], Any], value: Any) -> None:
    """Call `write` with a log and the value, once that can be read without a wait."""
    if not is_there(value):
        write(state.log, value)
        return
    if _backlog.log is None:
        _backlog.log = Log(state.settings.folder)
        state.at_the_end.append(_finish)
    _backlog.calls.append((write, held(value)))
    if _backlog.size > _BLOCK_BYTES or len(_backlog.calls) >= _BLOCK_CALLS:
        _start_copying()
    while _backlog.on_their_way and _backlog.on_their_way[0][1].query():
        _write(_backlog.on_their_way.popleft()[0])


def _start_copying() -> None:
    def to_host(array: Any) -> Any:
        return array.to("cpu", non_blocking=True) if is_there(array) else array

    calls = [(write, values.mapped(to_host, value)) for write, value in _backlog.calls]
    event = sys.modules["torch"].cuda.Event()
    event.record()
    _backlog.on_their_way.append((calls, event))
    _backlog.calls, _backlog.size = [], 0


def _write(calls: Any) -> None:
    for write, value in calls:
        with contextlib.suppress(Exception):  # the steps are then missing from the count
            write(_backlog.log, value)


def _finish() -> None:
    _start_copying()
    while _backlog.on_their_way:
        calls, event = _backlog.on_their_way.popleft()
        event.synchronize()
        _write(calls)
