"""The line after each timed process: the estimates so far, and the time that is left."""

import logging
from collections.abc import Mapping, Sequence

from rlbench.model.codes import INTERIM
from rlbench.model.labels import TOO_FEW_RUNS, roughly
from rlbench.stats.paired import speedup
from rlbench.stats.stopping import Pair

_log = logging.getLogger(INTERIM)
_NOTICEABLE_SECONDS = 5  # a shorter wait needs no word


def log_progress(
    names: Sequence[str], processes: int, pairs: Mapping[int, Pair], alpha: float, left: float
) -> None:
    """`pairs` is keyed by candidate, and `names` by arm. `left` is the most seconds to come."""
    is_a_wait = left >= _NOTICEABLE_SECONDS
    if not (names and (pairs or is_a_wait) and _log.isEnabledFor(logging.INFO)):
        return
    parts = []
    for index, pair in pairs.items():
        found = speedup(*pair, alpha)
        interval = TOO_FEW_RUNS
        if found.bounds and not found.is_vague:
            interval = "{:.3g}–{:.3g}×".format(*found.bounds)
        parts.append(f"{names[index]} is {found.value:.3f}× as fast as {names[0]} ({interval})")
    done = f"{processes} process{'es' * (processes > 1)}"
    said = f"After {done}, {'; '.join(parts)}." if parts else f"Timed {done}."
    wait = f" At most about {roughly(left)} left." * is_a_wait
    _log.info("%s%s", said, wait, extra={"estimates": [said] * bool(parts)})
