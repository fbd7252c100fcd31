"""Sends a suite's jobs to a cluster: where each may run, and what it asks the scheduler for."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from rlbench.config.expand import Suite
from rlbench.measure.environment import inherited_settings
from rlbench.records import key_of
from rlbench.specs import PLACING, Entry, Job

_MEMORY_MB_PER_ARM = 8000
_SPARE_MINUTES = 5


@dataclass(frozen=True)
class Partition:
    """The most that a job can ask for there and still start."""

    name: str
    cpus: int
    gpus: int
    mem_mb: int
    runtime: int | None


@dataclass(frozen=True)
class Cluster:
    site: str  # tells this cluster from another
    defaults: Mapping[str, str] = field(default_factory=dict)  # from the Snakemake profile
    partitions: Mapping[str, Partition] = field(default_factory=dict)  # "" is the default one

    def placed(self, suite: Suite) -> Suite:
        def place(entry: Entry) -> Entry:
            resources = {**self.defaults, **entry.resources}
            where = {key: resources[key] for key in PLACING if key in resources}
            where |= {"site": self.site, "settings": key_of(inherited_settings())}
            return replace(entry, job=replace(entry.job, place=where), resources=resources)

        return replace(suite, entries=tuple(map(place, suite.entries)))

    def request(self, entries: Sequence[Entry]) -> dict[str, Any]:
        """For entries that share a job. `cpus` is None for all of a node's."""
        given: dict[str, Any] = {}
        for key, value in (item for entry in entries for item in entry.resources.items()):
            given[key] = max(value, given.get(key, value))
        needs = _needs(entries[0].job)
        if "gpu_model" in given:
            given.setdefault("gpus", max(needs["gpus"], 1))
        if partition := self.partitions.get(given.get("partition", "")):
            # More would never start. With less, the node skips the case and says what it lacks.
            for key, wanted in needs.items():
                most = getattr(partition, key)
                needs[key] = wanted if None in (wanted, most) else min(wanted, most)
        return needs | given

    def lacks_gpus(self, entry: Entry) -> Partition | None:
        partition = self.partitions.get(entry.resources.get("partition", ""))
        return partition if partition and _needs(entry.job)["gpus"] > partition.gpus else None


def _needs(job: Job) -> dict[str, Any]:
    threads, timing = [arm.threads for arm in job.arms], job.timing
    devices = [arm.device.partition(":") for arm in job.arms]
    # Each arm's warm-ups, and the process that may start just before max_seconds.
    seconds = timing.max_seconds + timing.timeout * len(job.arms) * (timing.seeds + 1)
    return {
        "cpus": None if "all" in threads else max(map(int, threads)),
        "gpus": max(int(index or 0) + 1 if kind == "cuda" else 0 for kind, _, index in devices),
        "mem_mb": _MEMORY_MB_PER_ARM * (len(job.arms) if timing.resident == "all" else 1),
        "runtime": math.ceil(seconds / 60) + _SPARE_MINUTES,
    }
