"""Whose code made the call that is being watched."""

from __future__ import annotations

import enum
import os
import sys
from collections.abc import Collection
from types import FrameType

from rlbench.worker.places import PACKAGE, is_harness, is_library, is_stdlib

_HOOKS = os.path.dirname(os.path.abspath(__file__))
_ROUTES = os.path.join(PACKAGE, "workspace")


class Caller(enum.Enum):
    """Whose code made a call."""

    USER = enum.auto()
    LIBRARY = enum.auto()
    OTHER = enum.auto()  # rlbench, or the standard library for reasons of its own


def find_caller(go_betweens: Collection[str]) -> Caller:
    """`go_betweens` are the modules of the standard library that ask for their caller."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        file = frame.f_code.co_filename
        if file.startswith("<frozen") or is_stdlib(file):
            if str(frame.f_globals.get("__name__")).partition(".")[0] not in go_betweens:
                return Caller.OTHER
        elif not file.startswith((_HOOKS, _ROUTES)):
            if is_harness(file):
                return Caller.OTHER
            return Caller.LIBRARY if is_library(file) else Caller.USER
        frame = frame.f_back
    return Caller.OTHER
