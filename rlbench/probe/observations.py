"""What the agent gets to see, above all wrappers. It is recorded only where arms are compared.

An env offers its observation, each wrapper on the way out replaces it, and the last is written.
"""

from __future__ import annotations

import contextlib
import itertools
import threading
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from rlbench.probe import fingerprints, state, values
from rlbench.probe.log import NO_STEP, EventKind, Phase
from rlbench.probe.registry import TrackedEnv, calling_frames, thread

OBSERVATION, REWARD, INFO, ACTORS = "observation", "reward", "info", "action's keys"
DENSE_RECORDS = 50_000  # in each process. After those, an env has one in each stride of steps.
STRIDE = 256

_MOST_ENTRIES, _MOST_LEVELS = 256, 4
_ENVS_IN_A_CALL = 16  # of a larger batch, these take turns
_TEXT = np.dtype("S1")
_written = itertools.count()
_is_dense, _has_said_so = True, False


class _Offer(threading.local):
    seen: TrackedEnv | None = None
    phase = Phase.STEP
    values: Any = None  # the observation, the info and the reward
    action: Any = None  # as the env got it
    is_final = False  # the wrappers above have several envs, so their result is not this one's


_offer = _Offer()


def latest_offer() -> object:
    """Another object after each offer."""
    return _offer.values


def offer(
    seen: TrackedEnv,
    phase: Phase,
    observation: Any,
    info: Any,
    reward: Any = None,
    action: Any = None,
) -> None:
    """An env has returned this."""
    if not _is_dense and (phase or seen.calls // STRIDE == seen.last_observed // STRIDE):
        if _offer.seen is seen:
            _offer.seen = None
        return
    if _offer.seen not in (None, seen):
        _write()
        _offer.is_final = True
    _offer.seen, _offer.phase, _offer.values = seen, phase, (observation, info, reward)
    _offer.action = action
    if thread.moved is None:
        _write()


def pass_on(observation: Any, info: Any, reward: Any = None) -> None:
    """A wrapper has returned this."""
    if _offer.seen:
        if not _offer.is_final:
            _offer.values = observation, info, reward
        if thread.moved is None:
            _write()


def _write() -> None:
    global _is_dense, _has_said_so
    seen, phase, offered = _offer.seen, _offer.phase, _offer.values
    _offer.seen, _offer.values, _offer.is_final = None, None, False
    assert seen
    seen.last_observed = seen.calls
    with contextlib.suppress(Exception):  # what the probe cannot read must not break the script
        found = arrays_in(*offered)
        if isinstance(_offer.action, Mapping) and not seen.size:
            found += _arrays(ACTORS, ", ".join(sorted(map(str, _offer.action))))
        for place, its_phase, rows in _by_env(seen, phase, found):
            payload = packed(rows)
            state.log.write(
                EventKind.OBSERVED, seen.number, state.clock(), 0, place, 0, its_phase, payload
            )
            _is_dense = _is_dense and next(_written) < DENSE_RECORDS
        if not _has_said_so and (not _is_dense or (seen.size or 0) > _ENVS_IN_A_CALL):
            _has_said_so = True
            state.log.write(EventKind.SAMPLING, 0, state.clock())
        if seen.last_arrays is not False:
            _note_shared_buffer(seen, [e for name, e in found if name.startswith(OBSERVATION)])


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


def arrays_in(observation: Any, info: Any, reward: Any) -> list[tuple[str, Any]]:
    """List the arrays in what the agent was given, each under a name that has its keys."""
    parts = _arrays(OBSERVATION, observation), _arrays(REWARD, reward), _arrays(INFO, info)
    return list(itertools.islice(itertools.chain(*parts), _MOST_ENTRIES))


def _arrays(name: str, value: Any, level: int = 0) -> Iterator[tuple[str, Any]]:
    """Each under its keys. Other objects are left out, since reading them might do anything."""
    if value is None or (type(value) is dict and not value):
        return
    if type(value) in values.NUMBERS or hasattr(type(value), "__array__"):
        with contextlib.suppress(Exception):
            if (array := values.as_array(value)).dtype.kind in "biuf":
                yield name, array
    elif isinstance(value, (str, bytes)):
        text = value.encode(errors="replace") if isinstance(value, str) else value
        yield name, np.frombuffer(text, _TEXT)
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


def packed(arrays: list[tuple[str, Any]]) -> bytes:
    """Encode the fingerprints of named arrays."""
    return b"".join([fingerprints.packed(name, *_as_compared(array)) for name, array in arrays])


def _as_compared(array: Any) -> tuple[Any, bytes]:
    """A network takes single precision, so an env that gives double or single gives the same."""
    if array.dtype == _TEXT:
        return array.view(np.uint8).astype(np.float64), fingerprints.TEXT
    if array.dtype.kind != "f":
        return array.astype(np.float64).ravel(), fingerprints.WHOLE_NUMBERS
    if array.itemsize > 4:
        with np.errstate(over="ignore"):
            array = array.astype(np.float32)
    return np.add(array.ravel(), 0, dtype=np.float64), fingerprints.FLOATS  # -0 becomes 0


def _note_shared_buffer(seen: TrackedEnv, arrays: list[Any]) -> None:
    """An agent that keeps such an observation finds the next one in its place."""
    before = seen.last_arrays
    if seen.calls > STRIDE:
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
