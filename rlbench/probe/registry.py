"""The envs that this process has seen, kept apart so that their copies and pickles stay clean."""

from __future__ import annotations

import functools
import inspect
import itertools
import math
import os
import sys
import threading
import weakref
import zlib
from collections import Counter
from collections.abc import Iterator
from types import FrameType
from typing import Any

from rlbench.probe import state
from rlbench.probe.adapters import Adapter, ClassRole
from rlbench.probe.log import EventKind, Origin
from rlbench.worker.places import users_line

_MOST_COPIES = 16  # with a key. A planner makes envs that it never resets by the hundred thousand.


class TrackedEnv:
    """What the probe remembers of one env."""

    def __init__(self, env: Any, adapter: Adapter) -> None:
        self.number, self.adapter, self.name = next(_numbers), adapter, adapter.name(env)
        self.size: int | None = None  # of a batch, known from its first step
        self.calls = 0  # of its step
        self.was_reset = False
        self.seed = math.nan  # of its first reset that had one
        self.kind = type(env)
        self.is_whole = adapter.role(self.kind) is ClassRole.WHOLE
        self.is_simple = False  # it is a single env, whose own transitions have a number as reward
        self.is_busy = False  # a call of its own, through super() or from reset(), is under way
        self.holds_others = False  # its steps go on to other envs, which are the ones that count
        self.resets_next: Any = None  # of a batch: whose next step is only a reset
        self.sent: Any = None  # the actions for its next step, where they come in a call before it
        self.last_rows: Any = None  # of a batch: the places and the ends of its last step
        self.known_ends: tuple[int, Any] = 0, None  # of a batch: a call, and its ends as logged
        self.repeated_at = 0  # the last call that a wrapper made for the same action
        self.has_ended = False  # by its own word, and it has not been reset since
        self.last_observed = 0  # the call whose observation was recorded last
        self.last_arrays: Any = None  # of that observation, with their checksums
        key, number = id(env), self.number

        def forget(_: object) -> None:
            by_id.pop(key, None)
            _gone.append(number)  # the collector may have interrupted a write to the log

        try:
            self._alive: Any = weakref.ref(env, forget)
        except TypeError:
            self._alive = env  # so that no other env gets its id
        by_id[key], now = self, state.clock()
        while _gone:
            state.log.write(EventKind.GONE, _gone.pop(), now)
        state.log.write(EventKind.ENV, number, now, payload=ascii(self.name)[1:-1].encode())

    @property
    def is_counted(self) -> bool:
        """Whether it has made transitions of its own."""
        return bool(self.calls) and not self.holds_others

    def note_size(self, size: int | None) -> None:
        """Record how many envs a batch has. A single env has None."""
        self.size = size
        if size:
            state.log.write(EventKind.BATCH, self.number, state.clock(), value=size)

    @functools.cached_property
    def key(self) -> str | None:
        """A name that this env has in every run of the script, by which lockstep pairs it."""
        return new_key(self.name, self.seed, math.inf if self.was_reset else _MOST_COPIES)

    def note_first_step(self, env: Any) -> None:
        """Envs that are first stepped from the same lines serve the same purpose."""
        site, origin = self.adapter.first_use or (call_site(), origin_of(env, self.name))
        origin |= Origin.NEVER_RESET * (not (self.was_reset or self.adapter.first_use))
        key, line = None, None
        if state.is_compared:
            key, line = self.adapter.label or (self.key, self.key and users_line())
        text = f"{self.adapter.unit} {key or ''} {line or ''}".encode(errors="replace")
        state.log.write(EventKind.FIRST_STEP, self.number, state.clock(), 0, site, 0, origin, text)


def new_key(name: str, seed: float = math.nan, most: float = math.inf) -> str | None:
    """Number the envs of one name and seed in this process, up to `most`."""
    process = sys.modules.get("multiprocessing.process")
    place = ".".join(map(str, process.current_process()._identity if process else ()))
    kind = f"{state.rank()}-{place}-{zlib.crc32(ascii(name).encode()):08x}-{seed:.0f}"
    _keys[kind] += 1
    return f"{kind}-{_keys[kind]}" if _keys[kind] <= most else None


def origin_of(env: Any, name: str) -> int:
    """Return `Origin.NAMED` if `probe.env` names this env by its id, class or function."""
    has_the_id = any(name == text.rpartition(":")[2] for text in state.settings.envs or ())
    is_named = has_the_id or any(
        isinstance(env, each)
        if isinstance(each, type)
        else callable(env) and inspect.unwrap(env) is each
        for each in state.named_envs
    )
    return Origin.NAMED * is_named


def call_site() -> int:
    """A number that stands for the lines that this call has come through."""
    frames = (each for each in calling_frames() if "/jax/_src/" not in each.f_code.co_filename)
    return zlib.crc32(ascii([(each.f_code.co_filename, each.f_lineno) for each in frames]).encode())


def calling_frames() -> Iterator[FrameType]:
    """Yield the frames of the stack, from the caller's outwards."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


class _Thread(threading.local):
    # Within a call of an env or a wrapper, the envs that have made a transition in it.
    moved: list[TrackedEnv] | None = None
    is_absorbed = False  # the call is of an env that stands for all those beneath it


def _start_anew() -> None:
    by_id.clear()
    _gone.clear()
    thread.moved = None


_numbers = itertools.count()
_gone: list[int] = []
_keys: Counter[str] = Counter()
by_id: dict[int, TrackedEnv] = {}
thread = _Thread()
os.register_at_fork(after_in_child=_start_anew)  # the child has a log of its own
