"""Candidates that look faster on a stopwatch, and are not."""

from __future__ import annotations

import collections
import functools
import multiprocessing
import queue
import random
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

_MUCH, _LITTLE = 200_000, 20_000
_LATENCY_SECONDS = 0.01


def work(size: int) -> int:
    """Pure Python whose time is in proportion to `size`."""
    return sum(range(size))


def _drain(take: Callable[[], int]) -> None:
    while True:
        work(take())


class Prefetch:
    """Asks a slower simulator one step ahead, and does nothing in the meantime."""

    def __init__(self, new: bool) -> None:
        self._simulator, self._latency = ThreadPoolExecutor(1), _LATENCY_SECONDS * (1 + new / 10)
        self._ahead = self._ask() if new else None

    def _ask(self) -> Future[None]:
        return self._simulator.submit(time.sleep, self._latency)

    def run(self) -> int:
        (self._ahead or self._ask()).result()
        self._ahead = self._ahead and self._ask()
        return 1


class ThreadBacklog:
    """Hands most of its work to a thread, and never waits for it."""

    def __init__(self, new: bool) -> None:
        self._do: Callable[[int], object] = self._start_helper() if new else work

    def _start_helper(self) -> Callable[[int], None]:
        todo: queue.Queue[int] = queue.Queue()
        threading.Thread(target=_drain, args=[todo.get], daemon=True).start()
        return todo.put

    def run(self) -> int:
        self._do(_MUCH)
        return work(_LITTLE)


class ChildBacklog(ThreadBacklog):
    def _start_helper(self) -> Callable[[int], None]:
        context = multiprocessing.get_context("fork")
        todo = context.SimpleQueue()
        context.Process(target=_drain, args=[todo.get], daemon=True).start()
        return todo.put


class DroppedJaxResult:
    """Starts a longer computation, and lets go of its result."""

    def __init__(self, new: bool) -> None:
        import jax

        def layers(x: Any) -> Any:
            return jax.lax.fori_loop(0, 8 + new, lambda _, y: jax.numpy.tanh(y @ x), x)

        self._compute = functools.partial(jax.jit(layers), jax.numpy.ones((300, 300)) / 300)
        self._held: collections.deque[Any] = collections.deque(maxlen=0 if new else 1)

    def run(self) -> int:
        self._held.append(self._compute())
        return 0


class Memoised:
    def __init__(self, new: bool) -> None:
        self._work = functools.cache(work) if new else work

    def run(self) -> int:
        return self._work(_MUCH)


class MemoisedForItsSeed:
    """Its cache hits only where a run is replayed, and otherwise only adds to the work."""

    def __init__(self, new: bool) -> None:
        self._value = functools.cache(self._slower_value) if new else self._plain_value

    def _plain_value(self, state: int) -> int:
        return work(_LITTLE) + state

    def _slower_value(self, state: int) -> int:
        work(_LITTLE // 5)
        return self._plain_value(state)

    def run(self) -> int:
        return sum(self._value(random.getrandbits(60)) for _ in range(10))


class WorkInReset:
    def __init__(self, new: bool) -> None:
        self._new, self._ready = new, 0

    def reset(self) -> None:
        self._ready = work(_MUCH) if self._new else 0

    def run(self) -> int:
        return (self._ready or work(_MUCH)) + work(_LITTLE)


class _WorkedOutWhenRead(Sequence[Any]):
    def __len__(self) -> int:
        return 1

    def __getitem__(self, index: Any) -> Any:
        size = [_MUCH][index]  # raises past the end, which ends a loop over it
        return [work(size)]


class LazyOutputs:
    def __init__(self, new: bool) -> None:
        self._new = new

    def run(self) -> Sequence[Any]:
        work(_LITTLE)
        return _WorkedOutWhenRead() if self._new else list(_WorkedOutWhenRead())


class SwappedFields:
    """Really faster, but the same values come under each other's names."""

    def __init__(self, new: bool) -> None:
        names = ("truncated", "terminated") if new else ("terminated", "truncated")
        self._size = _LITTLE if new else _MUCH
        self._end: Any = collections.namedtuple("End", names)  # type: ignore[misc]

    def run(self) -> Any:
        work(self._size)
        return self._end(True, False)
