"""Advances traversals together, and batches their calls to the networks.

Every evaluated state gets a row in one ledger. The samples are a selection of its rows.
"""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

import numpy as np

from rlbench.workloads.arrays import Array
from rlbench.workloads.kernels import compiled
from rlbench.workloads.studies.arena import Arena, Columns
from rlbench.workloads.studies.cfr.options import NETWORKS, STATISTICS, STRATEGY, Options
from rlbench.workloads.studies.cfr.policies import masked_softmax, match_regrets


class Walkers(Protocol):
    """A batch of traversals that pause whenever they need a network."""

    wanted: Array  # by slot, the network that its traversal waits for

    def start(self, streams: Array) -> None:
        """Begin a traversal for each random stream."""

    def observe(self, slots: Array, features: Array, legal: Array) -> None:
        """Fill in the features and legal actions of the states that these wait at."""

    def resume(self, slots: Array, rows: slice) -> None:
        """Go on with the policies in these rows of the ledger, and fill in regrets."""

    def statistics(self) -> dict[str, Array]:
        """What each traversal counted, by name."""


@compiled
def _fullest_batch(wanted: Array, slots: Array) -> tuple[int, int]:
    """Lists the slots that wait for the most wanted network. Returns it, and their number."""
    best = most = 0
    for network in range(NETWORKS):
        count = 0
        for one in wanted:
            count += one == network
        if count > most:
            best, most = network, count
    count = 0
    for slot in range(len(wanted)):
        slots[count] = slot
        count += wanted[slot] == best
    return best, most


@contextmanager
def _without_collections() -> Iterator[None]:
    """Waiting traversals hold many objects and leave no cycles. Scanning them doubled the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Engine:
    def __init__(self, features: int, actions: int, options: Options) -> None:
        state: Columns = {
            "traversal": ((), np.int32),
            "features": ((features,), np.float32),
            "legal": ((actions,), np.bool_),
        }
        learned: Columns = {"regrets": ((actions,), np.float64), "log_reach": ((), np.float64)}
        played: Columns = {"policy": ((actions,), np.float64)}
        self.ledger = Arena({**state, **learned, **played, "network": ((), np.int8)})
        self._advantages, self._strategies = Arena({**state, **learned}), Arena({**state, **played})
        self._options = options

    @_without_collections()
    def traverse(
        self, walkers: Walkers, networks: Sequence[Callable[[Array], Array]], groups: Array
    ) -> dict[str, Array]:
        """Each row of `groups` has the streams of traversals that go together."""
        self.ledger.clear()
        found, waiting = [], np.empty(groups.shape[1], np.int64)
        for number, streams in enumerate(groups):
            walkers.start(streams)
            while True:
                network, count = _fullest_batch(walkers.wanted, waiting)
                if not count:
                    break
                slots, rows = waiting[:count], self.ledger.extend(count)
                columns = self.ledger.columns
                features, legal = columns["features"][rows], columns["legal"][rows]
                walkers.observe(slots, features, legal)
                outputs, policy = networks[network](features), columns["policy"][rows]
                if network == STRATEGY:
                    masked_softmax(outputs, legal, policy)
                else:
                    match_regrets(outputs, legal, self._options.uniform_fallback, policy)
                columns["traversal"][rows] = number * len(streams) + slots
                columns["network"][rows] = network
                walkers.resume(slots, rows)
            found.append(walkers.statistics())
        return {name: np.concatenate([group[name] for group in found]) for name in STATISTICS}

    def samples(self, strategy_at: str, every: int) -> dict[str, dict[str, Array]]:
        """By traversal, and within it in the order of the visits."""
        ledger = self.ledger
        rows = ledger["traversal"].argsort(kind="stable")
        own = ledger["network"][rows] == self._options.player
        eligible = rows if strategy_at == "both" else rows[own == (strategy_at == "traverser")]
        owners = ledger["traversal"][eligible]
        counted = np.arange(len(owners)) - owners.searchsorted(owners)
        return {
            "advantages": self._advantages.gather(ledger.columns, rows[own]),
            "strategies": self._strategies.gather(ledger.columns, eligible[counted % every == 0]),
        }
