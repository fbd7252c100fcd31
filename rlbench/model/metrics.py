"""The measures that a command's case reports beside its rate."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Metric:
    """Declared here, and given its value in runners/command/."""

    name: str  # its key in the summary's `metrics`
    unit: Literal["seconds", "share", "return"]  # which says how tables show it
    better: Literal["lower", "higher"] | None


STARTUP = Metric("startup_seconds", "seconds", "lower")
COMPILE = Metric("compile_seconds", "seconds", "lower")
ENV_SHARE = Metric("env_share", "share", None)
FINAL_RETURN = Metric("final_return", "return", "higher")
EVAL_RETURN = Metric("eval_return", "return", "higher")

METRICS = (STARTUP, COMPILE, ENV_SHARE, FINAL_RETURN, EVAL_RETURN)


def by_name(values: Mapping[Metric, float | None]) -> dict[str, float]:
    """Those that a run has, as the summary lists them."""
    found = ((metric.name, values.get(metric)) for metric in METRICS)
    return {name: float(v) for name, v in found if v is not None and math.isfinite(v)}
