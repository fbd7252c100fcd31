"""Keeps a timed run from waiting for the GPU: what an env gives there is recorded later.

Copies stay on the device. Blocks of them go to the host without a wait, and the rest after the
clock has stopped. Their events have a log of their own, so that each log stays in order.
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

# A block bounds the device memory that the copies take, and spreads the cost of a transfer.
_BLOCK_BYTES, _BLOCK_CALLS = 2**25, 1024


class _DeferredWrites:
    def __init__(self) -> None:
        self.log: Log | None = None
        self.calls: list[tuple[Callable[[Log, Any], Any], Any]] = []
        self.size = 0
        self.on_their_way: deque[Any] = deque()  # blocks of calls, each with its GPUs' events


_deferred = _DeferredWrites()
os.register_at_fork(after_in_child=lambda: vars(_deferred).update(vars(_DeferredWrites())))


def is_there(value: Any) -> bool:
    """Whether reading a value would make a timed run wait for the GPU."""
    if isinstance(value, (Mapping, tuple)):
        return any(map(is_there, value.values() if isinstance(value, Mapping) else value))
    return not state.is_watched and getattr(value, "is_cuda", False) is True


def held(value: Any) -> Any:
    """Return a copy of a value that stays on its device."""

    def copy(array: Any) -> Any:
        if not is_there(array):
            return values.copied(array)
        _deferred.size += array.numel() * array.element_size()
        return array.detach().clone()

    return values.mapped(copy, value)


def when_at_hand(write: Callable[[Log, Any], Any], value: Any) -> None:
    """Call `write` with a log and the value, once that can be read without a wait."""
    if not is_there(value):
        write(state.log, value)
        return
    if _deferred.log is None:
        _deferred.log = Log(state.settings.folder, state.log.rank)
        state.at_the_end.append(_finish)
    _deferred.calls.append((write, held(value)))
    if _deferred.size > _BLOCK_BYTES or len(_deferred.calls) >= _BLOCK_CALLS:
        _start_copying()
    while _deferred.on_their_way and all(each.query() for each in _deferred.on_their_way[0][1]):
        _write(_deferred.on_their_way.popleft()[0])


def _start_copying() -> None:
    cuda, devices = sys.modules["torch"].cuda, set()

    def to_host(array: Any) -> Any:
        if not is_there(array):
            return array
        devices.add(getattr(getattr(array, "device", None), "index", None))
        return array.to("cpu", non_blocking=True)

    calls = [(write, values.mapped(to_host, value)) for write, value in _deferred.calls]
    events = [cuda.Event() for _ in devices]
    for event, device in zip(events, devices):  # an event belongs to the current device
        with contextlib.nullcontext() if device is None else cuda.device(device):
            event.record()
    _deferred.on_their_way.append((calls, events))
    _deferred.calls, _deferred.size = [], 0


def _write(calls: Any) -> None:
    for write, value in calls:
        with contextlib.suppress(Exception):  # the steps are then missing from the count
            write(_deferred.log, value)


def _finish() -> None:
    _start_copying()
    while _deferred.on_their_way:
        calls, events = _deferred.on_their_way.popleft()
        for event in events:
            event.synchronize()
        _write(calls)
