"""Sends a suite's jobs to a cluster: where each may run, and what it asks the scheduler for."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from rlbench.config.expand import Suite
from rlbench.measure.environment import inherited_settings
from rlbench.model.keys import key_of
from rlbench.model.specs import Combination, Experiment, Resources

NO_SITE = "unknown"  # in a dry run, away from the cluster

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
    threads_per_core: int = 1


@dataclass(frozen=True)
class Cluster:
    """Where a run submits its timed jobs."""

    site: str  # tells this cluster from another
    defaults: Mapping[str, Any] = field(default_factory=dict)  # from the Snakemake profile
    partitions: Mapping[str, Partition] = field(default_factory=dict)  # "" is the default one
    is_slurm: bool = False  # reached through Snakemake's Slurm executor

    def placed(self, suite: Suite) -> Suite:
        """The suite with the profile's defaults, and with experiments filed under this cluster."""

        def place(combination: Combination) -> Combination:
            resources = Resources(**{**self.defaults, **combination.resources.given})
            placing = resources.placing | {"settings": key_of(inherited_settings())}
            experiment = replace(combination.experiment, placing=placing, site=self.site)
            return replace(combination, experiment=experiment, resources=resources)

        return replace(suite, combinations=tuple(map(place, suite.combinations)))

    def request(self, sharing: Sequence[Combination]) -> Resources:
        """Work out one job's resources. `cpus` is None for all of a node's."""
        values: dict[str, Any] = {}
        for key, value in (item for each in sharing for item in each.resources.given.items()):
            values[key] = max(value, values.get(key, value))
        given, needs = Resources(**values), _needs(sharing[0].experiment)
        if given.gpu_model and given.gpus is None:
            given = replace(given, gpus=needs.gpus or 1)
        if given.mem_mb:  # Slurm's executor would prefer the profile's value
            given = replace(given, mem_mb_per_cpu=None)
        if partition := self.partitions.get(given.partition or ""):
            if needs.cpus:  # Slurm counts hardware threads, and each of ours needs a core
                needs = replace(needs, cpus=needs.cpus * partition.threads_per_core)
            # More would never start. With less, the node skips the case and says what it lacks.
            for key, wanted in needs.given.items():
                if (most := getattr(partition, key)) is not None:
                    needs = replace(needs, **{key: min(wanted, most)})
        return replace(needs, **given.given)

    def lacks_gpus(self, combination: Combination) -> Partition | None:
        """Return a combination's partition if no node there has as many GPUs as it needs."""
        partition = self.partitions.get(combination.resources.partition or "")
        wanted = _needs(combination.experiment).gpus or 0
        return partition if partition and wanted > partition.gpus else None


def _needs(experiment: Experiment) -> Resources:
    arms, timing = experiment.arms, experiment.timing
    counts = [count for arm in arms for count in (arm.threads, arm.cpus or 1)]
    devices = [arm.device.partition(":") for arm in arms]
    # Each arm's warm-ups, and the process that may start just before max_seconds.
    seconds = timing.max_seconds + timing.timeout * len(arms) * (timing.seeds + 1)
    if experiment.is_judged_by_seeds:  # one job's seed, which may be watched before it is timed
        seconds = timing.timeout * len(arms) * 2
    return Resources(
        cpus=None if "all" in counts else max(map(int, counts)),
        gpus=max(int(index or 0) + 1 if kind == "cuda" else 0 for kind, _, index in devices),
        mem_mb=_MEMORY_MB_PER_ARM * (len(arms) if timing.resident == "all" else 1),
        runtime=math.ceil(seconds / 60) + _SPARE_MINUTES,
    )
