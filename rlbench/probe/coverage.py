"""Notes which of the statements that a change touches are run, in a watched run that may be cut.

It traces only functions that still have such a statement, and stops once all have run.
"""

from __future__ import annotations

import functools
import hashlib
import inspect
import json
import os
import threading
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from rlbench.probe import state
from rlbench.probe.tracers import trace
from rlbench.worker.arrivals import when_imported
from rlbench.worker.places import is_harness, is_library, is_stdlib
from rlbench.worker.tracking.interpose import unwatched

WANTED, RUN = "statements", "statements-run"  # files in the run's folder
_Statement = Any  # a tuple with the fields of model.script.Statement

_left: dict[str, set[_Statement]] = {}  # by the digest of their file
_by_path: dict[str, set[_Statement] | None] = {}  # the same sets


def watch() -> None:
    """Begin to trace, in this thread and in later ones."""
    with unwatched(), open(os.path.join(state.settings.folder, WANTED)) as file:
        for each in json.load(file):
            _left.setdefault(each[0], set()).add(tuple(each))
    threading.settrace(_on_call)
    trace(__name__, _on_call)
    _follow_compilers()


def _left_in(path: str) -> set[_Statement] | None:
    if path not in _by_path:
        _by_path[path] = None
        if not (is_library(path) or is_stdlib(path) or is_harness(path)):
            with unwatched():
                if os.path.isfile(path):
                    with open(path, "rb") as file:
                        _by_path[path] = _left.get(hashlib.sha256(file.read()).hexdigest())
    return _by_path[path]


def _note(left: set[_Statement], statements: list[_Statement]) -> None:
    if statements:
        left.difference_update(statements)
        with unwatched(), open(os.path.join(state.settings.folder, RUN), "a") as file:
            file.write("".join(f"{json.dumps(each)}\n" for each in statements))


def _on_call(frame: FrameType, event: str, argument: Any) -> Any:
    path = frame.f_code.co_filename
    left = _by_path[path] if path in _by_path else _left_in(path)
    if left:
        return _on_line
    if left is not None and not any(_left.values()):
        trace(__name__, None)
    return None


@functools.lru_cache(maxsize=None)
def _on_that_line(path: str, line: int) -> list[_Statement]:
    return [each for each in _by_path[path] or () if each[1] <= line <= each[2]]


def _on_line(frame: FrameType, event: str, argument: Any) -> Any:
    code, left = frame.f_code, _by_path.get(frame.f_code.co_filename)
    if not left:
        frame.f_trace_lines, frame.f_trace_opcodes = frame.f_trace is not _on_line, False
        return _on_call(frame, event, argument)
    if event in ("line", "opcode"):
        here = _on_that_line(code.co_filename, frame.f_lineno)
        if here or frame.f_trace_opcodes:
            here = [each for each in here if each in left]
            # In `if late: act()` only the instructions show whether the second part has run.
            frame.f_trace_opcodes = any(each[3] for each in here)
            _note(left, [each for each in here if not each[3] or _has_reached(frame, each)])
    return _on_line


@functools.lru_cache(maxsize=None)
def _positions(code: CodeType) -> list[Any]:
    return list(code.co_positions())


def _has_reached(frame: FrameType, statement: _Statement) -> bool:
    if not hasattr(frame.f_code, "co_positions"):  # before Python 3.11, the line has to do
        return True
    line, _, column, _ = _positions(frame.f_code)[frame.f_lasti // 2]
    return (line or 0, column or 0) >= (statement[1], statement[3])


def _note_lines(path: str, first: int, last: int) -> None:
    if left := _left_in(path):
        _note(left, [each for each in left if each[1] <= last and each[2] >= first])


def _after(owner: Any, name: str, act: Callable[..., None]) -> None:
    if original := getattr(owner, name, None):

        @functools.wraps(original)
        def call(*given: Any, **named: Any) -> Any:
            result = original(*given, **named)
            act(result, *given)
            return result

        setattr(owner, name, call)


def _follow_compilers() -> None:
    """Python never runs what Dynamo, numba, or a compiler that reads source has compiled."""

    def traced(_: None, tracer: Any, line: int) -> None:
        _note_lines(tracer.f_code.co_filename, line, line)

    def read(result: Any, function: Any) -> None:
        if code := getattr(inspect.unwrap(function), "__code__", None):
            _note_lines(code.co_filename, result[1], result[1] + len(result[0]) - 1)

    def compiled(_: None, bytecode: Any, function: Any) -> None:
        lines = [each.lineno for each in bytecode]
        _note_lines(function.code.co_filename, min(lines), max(lines))

    _after(inspect, "getsourcelines", read)
    when_imported(
        "torch._dynamo.symbolic_convert",
        lambda library: _after(library.InstructionTranslatorBase, "starts_line", traced),
    )
    when_imported(
        "numba.core.bytecode", lambda library: _after(library.ByteCode, "__init__", compiled)
    )
