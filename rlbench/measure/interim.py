"""Logs what a comparison shows so far. No verdict is drawn from these lines."""

import logging
from collections.abc import Mapping, Sequence

from rlbench.model.codes import INTERIM
from rlbench.stats.paired import speedup
from rlbench.stats.stopping import Pair

_log = logging.getLogger(INTERIM)


def log_estimates(names: Sequence[str], pairs: Mapping[int, Pair], alpha: float) -> None:
    """Log each candidate's speed-up so far. `pairs` is keyed by candidate, and `names` by arm."""
    if not (names and pairs and _log.isEnabledFor(logging.INFO)):
        return
    parts = []
    for index, pair in pairs.items():
        found, count = speedup(*pair, alpha), len(pair[0])
        interval = "{:.3g}–{:.3g}×".format(*found.bounds) if found.bounds else "no interval yet"
        parts.append(
            f"{names[index]} runs at {found.value:.3f}× the speed of {names[0]} ({interval})"
        )
    _log.info("After %d %s, %s.", count, "process" if count == 1 else "processes", "; ".join(parts))
