"""Follows JAX's loops as they are traced: where a run can be cut, and which lanes have finished."""

from __future__ import annotations

import functools
import itertools
import sys
from collections.abc import Callable
from typing import Any

from rlbench.probe import state
from rlbench.probe.jax_runtime import add_cut_point, tracing

_LEAST_CALLS = 32  # of an env's step, between two cut points
_MOST_CALLS, _CALLS_IN_A_LONG_LOOP = 2048, 256
_PARAMETERS = {
    "scan": ("f", "init", "xs", "length"),
    "fori_loop": ("lower", "upper", "body_fun", "init_val"),
    "while_loop": ("cond_fun", "body_fun", "init_val"),
    "map": ("f", "xs"),
}
_traces = itertools.count()
_context: Any = None  # its value is part of the key under which `jit` remembers a trace


def watch(jax: Any) -> None:
    """A whole timed run keeps JAX's own loops."""
    global _context
    names = _PARAMETERS if state.is_cut else ["while_loop", "fori_loop"] * state.is_watched
    for name in names:
        original = getattr(jax.lax, name)
        setattr(jax.lax, name, functools.wraps(original)(functools.partial(_loop, name, original)))
    if names and hasattr(jax, "make_user_context"):
        _context = jax.make_user_context()
    elif names:  # this setting only renames files, and none has such a name
        _context = sys.modules["jax._src.config"].hlo_source_file_canonicalization_regex


def unfinished() -> Any:
    """Return whether all loops round this call go on. Under `vmap` they run until all lanes end."""
    found, loop = True, tracing.loop
    while loop:
        found, loop = found & loop.goes_on(), loop.outer
    return found


class TracedLoop:
    """A loop's body, which gets a cut point if it steps an env often enough and has none yet."""

    def __init__(self, kind: str, body: Callable[..., Any], length: int | None, end: Any) -> None:
        """`end` is a `while_loop`'s condition, or the traced bound of a `fori_loop`."""
        self._kind, self._body, self._length, self._end = kind, body, length, end
        self.calls, self.has_a_cut_point = 0, False
        self.outer: TracedLoop | None = None
        self._given: Any = None

    def goes_on(self) -> Any:
        """Trace the condition for the round that is being traced."""
        if self._kind == "while_loop":
            return self._end(*self._given)
        return True if self._end is None else self._given[0] < self._end

    def __call__(self, *given: Any) -> Any:
        index: Any = given[0] if self._kind == "fori_loop" else None
        if self._kind == "scan":
            given, index = (given[0], given[1][0]), given[1][1]
        self.outer, tracing.loop, self._given = tracing.loop, self, given
        self.calls, self.has_a_cut_point = 0, False
        try:
            # A jitted wrapper that was traced before would hide its env's step.
            with _context(f"^trace {next(_traces)}$"):
                result = self._body(*given)
            if state.is_cut and self.calls and not self.has_a_cut_point:
                self._add_cut_point(result, index)
        finally:
            tracing.loop, self.outer, self._given = self.outer, None, None
        return result

    def _add_cut_point(self, result: Any, index: Any) -> None:
        is_long = self._length is None or self._length * self.calls > _MOST_CALLS
        if self.calls >= _LEAST_CALLS or (is_long and index is None):
            add_cut_point(result)
        elif is_long:
            is_due = (index + 1) % (_CALLS_IN_A_LONG_LOOP // self.calls) == 0
            sys.modules["jax"].lax.cond(is_due, lambda: add_cut_point(result), lambda: None)

    def end(self, result: Any) -> None:
        """A short loop has its cut point after it, or leaves that to the loop round it."""
        calls, outer = self.calls * (self._length or 1), tracing.loop
        if outer:
            outer.calls += calls
            outer.has_a_cut_point |= self.has_a_cut_point
        needs_one = state.is_cut and calls and not self.has_a_cut_point
        if needs_one and (calls >= _LEAST_CALLS or not outer):
            add_cut_point(result)


_known_loop = functools.lru_cache(256)(TracedLoop)  # JAX compiles again for a new body


def _loop(kind: str, original: Callable[..., Any], /, *given: Any, **named: Any) -> Any:
    jax, names = sys.modules["jax"], _PARAMETERS[kind]
    all_named = {**dict(zip(names, given)), **named}
    body, length = "f" if "f" in names else "body_fun", all_named.get("length")
    end = all_named.get("cond_fun")
    if "xs" in names and length is None:
        length = next((len(each) for each in jax.tree.leaves(all_named.get("xs"))), None)
    elif kind == "fori_loop" and all(type(all_named.get(each)) is int for each in names[:2]):
        length = all_named["upper"] - all_named["lower"]
    elif kind == "fori_loop" and isinstance(all_named.get("upper"), jax.core.Tracer):
        end = all_named["upper"]
    is_unusual = len(given) > len(names) or body not in all_named
    if is_unusual or tracing.is_in_an_env or (kind == "scan" and length is None):
        return original(*given, **named)
    is_hashable = all(getattr(e, "__hash__", None) for e in (all_named[body], end))
    make = _known_loop if is_hashable and not isinstance(end, jax.core.Tracer) else TracedLoop
    all_named[body] = loop = make(kind, all_named[body], length and int(length), end)
    if kind == "scan":
        all_named["xs"] = all_named.get("xs"), jax.lax.iota("int32", length)
    result = original(**all_named)
    loop.end(result)
    return result
