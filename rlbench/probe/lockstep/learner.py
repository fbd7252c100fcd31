"""This process's side of the updates in lockstep."""

from __future__ import annotations

import functools
import os
from typing import Any

from rlbench.probe.lockstep import role
from rlbench.probe.lockstep.follower import Follower
from rlbench.probe.lockstep.leader import Leader


@functools.lru_cache(maxsize=None)
def side() -> Any:
    """Return the Leader or the Follower. They have the same calls."""
    return Leader() if role.own().leads else Follower()


os.register_at_fork(after_in_child=side.cache_clear)
