"""The envs that this process has seen, kept apart so that their copies and pickles stay clean."""

from __future__ import annotations

import itertools
import os
import threading
import weakref
from typing import Any

from rlbench.probe import setup
from rlbench.probe.log import RecordKind


class SeenEnv:
    """What the probe remembers of one env."""

    def __init__(self, env: Any, name: str, size: int | None) -> None:
        """`size` is the number of envs in a batch."""
        self.number, self.size = next(_numbers), size
        self.is_busy = False  # a call of its own, through super() or from reset(), is under way
        self.holds_others = False  # that call went on to another env, which is the one that counts
        self.resets_next: Any = None  # of a batch: whose next step is only a reset
        self.actions: Any = None  # of a pool: the last that each env was sent
        key = id(env)
        self._alive = weakref.ref(env, lambda _: by_id.pop(key, None))
        by_id[key] = self
        setup.log.write(
            RecordKind.ENV, self.number, setup.clock(), payload=ascii(name)[1:-1].encode()
        )


class _Thread(threading.local):
    inside: SeenEnv | None = None
    last: SeenEnv | None = None  # to have made a transition


_numbers = itertools.count()
by_id: dict[int, SeenEnv] = {}
thread = _Thread()
os.register_at_fork(after_in_child=by_id.clear)  # the child has a log of its own
