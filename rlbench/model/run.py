"""What a worker tells its supervisor of one run. Both kinds of workload give the same."""

from __future__ import annotations

from dataclasses import dataclass, field

from rlbench.model.health import Health
from rlbench.model.metrics import Readings
from rlbench.model.observations import Episodes, Sample
from rlbench.model.timeline import Course


@dataclass(frozen=True)
class RunSummary:
    """All that follows from a run's record. The record itself is large, and stays in the worker."""

    sample: Sample
    readings: Readings = field(default_factory=dict)
    health: Health = field(default_factory=Health)
    episodes: Episodes = field(default_factory=Episodes)
    course: Course | None = None
