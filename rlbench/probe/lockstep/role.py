"""The role that this run has in lockstep, which the supervisor leaves in a file."""

from __future__ import annotations

import functools
import json
import os
from typing import NamedTuple

from rlbench.probe import state
from rlbench.probe.lockstep.channel import Receiver, Sender


class Role(NamedTuple):
    leads: bool
    room_bytes: int  # how far the leader may get ahead, besides a few copies of its weights
    is_alone: bool  # the arms run in turn
    # The keys of the envs that do not use their own: each with the leader's, or None to run freely.
    other_keys: dict[str, str | None]
    jitter: float = 0.0  # the follower takes the leader's weights with a relative error this large
    last_update: int | None = None  # both end there
    follows_itself: bool = False  # so a tensor's name settles which one it is


@functools.lru_cache(maxsize=None)
def own() -> Role:
    """Read this run's role."""
    with open(str(state.settings.lockstep)) as file:
        return Role(*json.load(file))


@functools.lru_cache(maxsize=None)
def sender() -> Sender:
    """Return the leader's end of the queue."""
    return Sender(folder(), own().room_bytes, own().is_alone)


@functools.lru_cache(maxsize=None)
def receiver() -> Receiver:
    """Return the follower's end of the queue."""
    return Receiver(folder())


def folder() -> str:
    """Return the folder of the queue."""
    return os.path.dirname(str(state.settings.lockstep))
