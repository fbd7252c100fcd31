"""What the agent gets to see, above all wrappers. It is recorded only where arms are compared.

An env offers its observation, each wrapper on the way out replaces it, and the last is written.
"""

from __future__ import annotations

import contextlib
import itertools
import struct
import threading
import zlib
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from rlbench.probe import state, values
from rlbench.probe.log import NO_STEP, EventKind, Phase
from rlbench.probe.registry import TrackedEnv, calling_frames, thread

OBSERVATION, INFO = "observation", "info"
KEPT_NUMBERS = 64  # of each array, evenly spaced. Its checksum covers the rest.
DENSE_RECORDS = 50_000  # in each process. After those, an env has one in each stride of steps.
STRIDE = 256

_ENTRY = struct.Struct("<HII?")  # the length of its name, its size, its checksum, is it rounded
_MOST_ENTRIES, _MOST_LEVELS = 256, 4
_ENVS_IN_A_CALL = 16  # of a larger batch, these take turns
_written = itertools.count()
_is_dense, _has_said_so = True, False


class Entry(NamedTuple):
    """One array or text of an observation or an info."""

    size: int
    checksum: int
    is_rounded: bool  # it holds floats, to which a tolerance applies
    numbers: tuple[float, ...]


class _Offer(threading.local):
    seen: TrackedEnv | None = None
    phase = Phase.STEP
    values: Any = None  # the observation and the info
    is_final = False  # the wrappers above have several envs, so their result is not this one's


_offer = _Offer()


def latest_offer() -> object:
    """Another object after each offer."""
    return _offer.values


def offer(seen: TrackedEnv, phase: Phase, observation: Any, info: Any) -> None:
    """An env has returned this."""
    if not _is_dense and (phase or seen.calls // STRIDE == seen.last_observed // STRIDE):
        if _offer.seen is seen:
            _offer.seen = None
        return
    if _offer.seen not in (None, seen):
        _write()
        _offer.is_final = True
    _offer.seen, _offer.phase, _offer.values = seen, phase, (observation, info)
    if thread.moved is None:
        _write()


def pass_on(observation: Any, info: Any) -> None:
    """A wrapper has returned this."""
    if _offer.seen:
        if not _offer.is_final:
            _offer.values = observation, info
        if thread.moved is None:
            _write()


def _write() -> None:
    global _is_dense, _has_said_so
    seen, phase, (observation, info) = _offer.seen, _offer.phase, _offer.values
    _offer.seen, _offer.values, _offer.is_final = None, None, False
    assert seen
    seen.last_observed = seen.calls
    with contextlib.suppress(Exception):  # what the probe cannot read must not break the script
        arrays = _arrays(OBSERVATION, observation)
        found = list(itertools.islice(itertools.chain(arrays, _arrays(INFO, info)), _MOST_ENTRIES))
        for place, its_phase, rows in _by_env(seen, phase, found):
            payload = b"".join([_packed(name, array) for name, array in rows])
            state.log.write(
                EventKind.OBSERVED, seen.number, state.clock(), 0, place, 0, its_phase, payload
            )
            _is_dense = _is_dense and next(_written) < DENSE_RECORDS
        if not _has_said_so and (not _is_dense or (seen.size or 0) > _ENVS_IN_A_CALL):
            _has_said_so = True
            state.log.write(EventKind.SAMPLING, 0, state.clock())
        _note_shared_buffer(seen, [array for name, array in found if name.startswith(OBSERVATION)])


def _by_env(
    seen: TrackedEnv, phase: Phase, found: list[Any]
) -> Iterator[tuple[int, int, list[Any]]]:
    if not seen.size:
        yield 0, phase, found  # a batch's first reset comes here too, and the reader drops it
        return
    is_a_step = phase == Phase.STEP
    places, ends = seen.last_rows if is_a_step else (None, np.full(seen.size, NO_STEP))
    count = len(ends)
    first = seen.calls * _ENVS_IN_A_CALL if count > _ENVS_IN_A_CALL else 0
    for row in (number % count for number in range(first, first + min(count, _ENVS_IN_A_CALL))):
        its_phase = {0: Phase.STEP, NO_STEP: Phase.RESET}.get(ends[row], Phase.END_IN_A_BATCH)
        rows = [(name, array[row]) for name, array in found if array.shape[:1] == (count,)]
        yield row if places is None else places[row], its_phase, rows


def _arrays(name: str, value: Any, level: int = 0) -> Iterator[tuple[str, Any]]:
    """Each under its keys. Other objects are left out, since reading them might do anything."""
    if type(value) in values.NUMBERS or hasattr(type(value), "__array__"):
        with contextlib.suppress(Exception):
            if (array := values.as_array(value)).dtype.kind in "biuf":
                yield name, array
    elif isinstance(value, (str, bytes)):
        text = value.encode(errors="replace") if isinstance(value, str) else value
        yield name, np.frombuffer(text, np.uint8)
    elif level < _MOST_LEVELS:
        fields = values.fields_of(value)
        if fields is None and isinstance(value, (tuple, list)):
            array = _as_numbers(value)
            if array is not None:
                yield name, array
                return
            fields = dict(enumerate(value))
        for key, item in (fields or {}).items():
            yield from _arrays(f"{name}[{str(key)!r}]", item, level + 1)


def _as_numbers(items: Any) -> Any:
    """A sequence of numbers, or of arrays of one shape, is the same as their array."""
    with contextlib.suppress(Exception):
        if len({np.shape(item) for item in items}) < 2:
            array = np.array(items)
            return array if array.dtype.kind in "biuf" else None
    return None


@lru_cache(maxsize=256)
def kept_places(size: int) -> Any:
    """Where in an array the numbers are that its entry keeps."""
    return np.linspace(0, size - 1, min(size, KEPT_NUMBERS)).astype(int)


def _as_compared(array: Any) -> Any:
    """A network takes single precision, so an env that gives double or single gives the same."""
    if array.dtype.kind == "f":
        with np.errstate(over="ignore"):
            return (array.astype(np.float32) + np.float32(0)).astype(np.float64).ravel()
    return array.astype(np.float64).ravel()


def _packed(name: str, array: Any) -> bytes:
    numbers, text = _as_compared(array), name.encode(errors="replace")[:200]
    head = _ENTRY.pack(len(text), numbers.size, zlib.crc32(numbers), array.dtype.kind == "f")
    kept = numbers if numbers.size <= KEPT_NUMBERS else numbers[kept_places(numbers.size)]
    return head + text + kept.tobytes()


def entries_in(payload: bytes) -> dict[str, Entry]:
    """Read the named entries from the payload of a record."""
    found, at = {}, 0
    while at < len(payload):
        length, size, checksum, is_rounded = _ENTRY.unpack_from(payload, at)
        at += _ENTRY.size + length
        numbers = struct.unpack_from(f"<{min(size, KEPT_NUMBERS)}d", payload, at)
        name = payload[at - length : at].decode(errors="replace")
        found[name] = Entry(size, checksum, is_rounded, numbers)
        at += 8 * len(numbers)
    return found


def _note_shared_buffer(seen: TrackedEnv, arrays: list[Any]) -> None:
    """An agent that keeps such an observation finds the next one in its place."""
    before = seen.last_arrays
    if before is False or seen.calls > STRIDE:
        seen.last_arrays = False
        return
    seen.last_arrays = [(array, zlib.crc32(array.tobytes())) for array in arrays]
    was_overwritten = any(zlib.crc32(array.tobytes()) != old for array, old in before or ())
    copies = _is_copied_by_a_vector_env() if was_overwritten or before is None else None
    if copies is False or (was_overwritten and not copies):
        state.log.write(EventKind.SHARED_BUFFER, seen.number, state.clock())
    if was_overwritten or copies is not None:
        seen.last_arrays = False


def _is_copied_by_a_vector_env() -> bool | None:
    """Return None if no vector env made the call. Under `copy=False` its own buffer is shared."""
    for frame in calling_frames():
        if str(frame.f_globals.get("__name__")).endswith(("_vector_env", "_vec_env")):
            return getattr(frame.f_locals.get("self"), "copy", True) is not False
    return None
