"""Records what a language model generates: a token is a step, and a completion is an episode.

The completions of one source follow each other as those of one env, however they were batched.
"""

from __future__ import annotations

import functools
import itertools
import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlbench.model.cut import TOKENS
from rlbench.probe import state, values
from rlbench.probe.adapters import Adapter
from rlbench.probe.lockstep import generation
from rlbench.probe.log import TERMINATED, EventKind, Origin
from rlbench.probe.registry import TrackedEnv, call_site, new_key
from rlbench.worker.places import users_line


@dataclass
class Round:
    """The completions of one call."""

    start: float
    end: float
    tokens: list[list[int]]  # by completion, without padding
    prompt_tokens: int
    rewards: list[float] | None = None
    scoring: tuple[float, float] | None = None  # when it began and ended
    source: TokenSource | None = None


class TokenSource(Adapter):
    """A model that generates for one purpose. It stands for an env."""

    unit = TOKENS

    def __init__(self, name: str, site: int, origin: int) -> None:
        self._name, self.first_use = name, (site, origin)
        self.label = str(new_key(name, origin)), users_line()
        self._seen = TrackedEnv(self, self)
        self._seen.note_first_step(self)

    def name(self, env: Any) -> str:
        """The model's class."""
        return self._name

    def in_step(self, found: Round, result: Any) -> Any:
        """Return what the script is to get in place of `result`. A follower gets the leader's."""
        if state.settings.lockstep and self.label:
            found.tokens, result = generation.in_step(self.label[0], found.tokens, result)
        return result

    def record(self, found: Round) -> None:
        """Log a round, and count it towards the cut."""
        number, kept = self._seen.number, np.flatnonzero(list(map(len, found.tokens)))
        tokens = np.fromiter(itertools.chain.from_iterable(found.tokens), np.int32)
        lasts = np.cumsum(list(map(len, found.tokens)), dtype=int)[kept] - 1
        ends = np.zeros(len(tokens), np.int8)
        rewards = np.zeros((len(tokens), int(found.rewards is not None)))
        ends[lasts], rewards[lasts] = (
            TERMINATED,
            np.take(found.rewards or 0, kept, mode="clip")[:, None],
        )
        payload = values.batch_payload(0, ends, tokens[:, None], rewards)
        span, counts = (found.start, found.end - found.start), (len(tokens), found.prompt_tokens)
        state.log.write(EventKind.TOKENS, number, *span, *counts, TERMINATED, payload)
        if found.scoring:
            start, end = found.scoring
            state.log.write(EventKind.BUSY, number, start, end - start)
        if state.after_work and state.settings.unit in (None, TOKENS):
            state.after_work(len(tokens))


_source = functools.lru_cache(maxsize=None)(TokenSource)
os.register_at_fork(after_in_child=_source.cache_clear)


def source_here(name: str) -> TokenSource:
    """Return the source of the calls that come through the present lines."""
    return _source(name, call_site(), 0)


def source_of_a_trainer(name: str, is_training: bool) -> TokenSource:
    """A trainer says itself whether it is training or evaluating."""
    return _source(name, is_training, Origin.NAMED * is_training)


def begin() -> float:
    """Return the time at which a round begins. A profiler attaches before the first."""
    if state.after_work and state.settings.unit == TOKENS:
        state.after_work(0)
    return state.clock()
