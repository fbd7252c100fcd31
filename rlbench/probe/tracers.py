"""Python has one trace function for each thread, and two parts of the probe may need one."""

from __future__ import annotations

import functools
import sys
from types import FrameType
from typing import Any

_by_owner: dict[str, Any] = {}


def trace(owner: str, tracer: Any) -> None:
    """Set or, with None, remove one owner's trace function, as `sys.settrace` would."""
    _by_owner[owner] = tracer
    sys.settrace(_joined(list(_by_owner.values())))


def _joined(tracers: list[Any]) -> Any:
    tracers = list(filter(None, tracers))
    return functools.partial(_call_each, tracers) if tracers[1:] else next(iter(tracers), None)


def _call_each(tracers: list[Any], frame: FrameType, event: str, argument: Any) -> Any:
    return _joined([each(frame, event, argument) for each in tracers])
