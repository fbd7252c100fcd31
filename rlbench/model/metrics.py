"""The measures that a command's case reports beside its rate."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Metric:
    """Declared here, and given a reader in runners/command/figures.py."""

    name: str  # its key in the summary's `metrics`
    unit: Literal["seconds", "share", "return"]  # which says how tables show it
    better: Literal["lower", "higher"] | None


STARTUP = Metric("startup_seconds", "seconds", "lower")
ENV_SHARE = Metric("env_share", "share", None)
FINAL_RETURN = Metric("final_return", "return", "higher")
EVAL_RETURN = Metric("eval_return", "return", "higher")

METRICS = (STARTUP, ENV_SHARE, FINAL_RETURN, EVAL_RETURN)
