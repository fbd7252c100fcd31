"""Each rank's rate in a distributed training, and how long the ranks wait for each other."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rlbench.model.health import Rank
from rlbench.runners.command.clock import RunClock
from rlbench.runners.record import RunRecord, SpanKind

_STRAGGLING = 0.1  # of the clock


def ranks_of(record: RunRecord, clock: RunClock, work: Sequence[float]) -> list[Rank]:
    """`work` has each rank's. Waiting is unknown unless all made the same collective calls."""
    calls = record.spans.of(SpanKind.COLLECTIVE)
    arrivals = [calls["start"][calls["rank"] == rank] for rank in range(len(work))]
    counts = set(map(len, arrivals))
    if not min(counts) or (len(counts) > 1 and not clock.is_cut):
        return [Rank(each / clock.seconds) for each in work]
    table = clock.read(np.array([each[: min(counts)] for each in arrivals])).clip(0, clock.seconds)
    all_there, last = table.max(axis=0), table.argmax(axis=0)
    # On a GPU a rank runs ahead through several calls, so no moment of waiting counts twice.
    waits = (all_there - np.maximum(table, np.r_[0, all_there[:-1]])).clip(0) / clock.seconds
    caused = np.bincount(last, waits.sum(axis=0), len(work)) / (len(work) - 1)
    return [
        Rank(each / clock.seconds, round(float(own), 4), round(float(others), 4))
        for each, own, others in zip(work, waits.sum(axis=1), caused, strict=True)
    ]


def straggler_among(ranks: Sequence[Rank]) -> int | None:
    """Ranks that only take turns at being last wait as long as they make the others wait."""
    delays = [(each.holding_up or 0.0) - (each.waiting or 0.0) for each in ranks]
    return int(np.argmax(delays)) if max(delays, default=0.0) >= _STRAGGLING else None
