"""Everything that speaks against a figure or a verdict is a finding, with a severity."""

from __future__ import annotations

from dataclasses import dataclass

from rlbench.model.codes import Code, Doubt, Obstacle, WarningCode
from rlbench.model.health import Leak


class Severity(Code):
    """What a finding does to the answer."""

    WARNING = "warning"  # The answer stands. The config's `allow` lowers a doubt to this.
    DOUBT = "doubt"  # The speed-up may be an artefact, so it is not accepted and its gate fails.
    OBSTACLE = "obstacle"  # The outputs are unverified, so the candidate is not accepted.


@dataclass(frozen=True)
class Finding:
    """One finding about a case or a comparison. The templates have a sentence for each code."""

    code: WarningCode | Doubt | Obstacle
    seen: float | None = None  # the figure that raised it
    limit: float | None = None
    about: str | None = None  # the thing that it concerns
    leak: Leak | None = None
    severity: Severity = Severity.WARNING
