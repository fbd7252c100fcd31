"""What a job asks of a cluster."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

# The resources that decide which nodes a job may get, and so are part of its result.
PLACING = ("partition", "gpu_model", "constraint", "extra")


@dataclass(frozen=True)
class Resources:
    """What to ask of a cluster's scheduler. None is "not said"."""

    partition: str | None = None
    gpu_model: str | None = None
    constraint: str | None = None
    extra: str | None = None
    account: str | None = None
    cpus: int | None = None
    gpus: int | None = None
    mem_mb: int | None = None
    runtime: int | None = None
    qos: str | None = None
    # Only a Snakemake profile gives these.
    gres: str | None = None
    mem_mb_per_cpu: int | None = None

    @property
    def given(self) -> dict[str, Any]:
        """The resources that have a value, by name."""
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        return {name: value for name, value in values.items() if value is not None}

    @property
    def placing(self) -> dict[str, str]:
        """The given resources that decide which nodes a job may get."""
        return {name: value for name, value in self.given.items() if name in PLACING}
