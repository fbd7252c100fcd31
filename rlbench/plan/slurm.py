"""Asks Slurm which cluster it is and what its partitions offer."""

import math
import re
import subprocess
from collections import defaultdict
from functools import cache

from rlbench.errors import UsageError
from rlbench.model.keys import key_of
from rlbench.plan.cluster import Partition

_USABLE_MEMORY = 0.9  # sites keep some for the system
_NODE = re.compile(r"([^|]+)\|(\d+)\+?\|(\d+)\+?\|([^|]*)\|([^|]*)\|?(\d*).*")


@cache
def _ask(*command: str) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UsageError(f"cannot ask Slurm ({error}); run this on a login node") from None
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2]
        raise UsageError(f"cannot ask Slurm ({cause}); run this on a login node")
    return done.stdout


def is_here() -> bool:
    """Whether this machine can ask a Slurm."""
    try:
        site()
    except UsageError:
        return False
    return True


def site() -> str:
    """A key that tells this cluster from another."""
    config = _ask("scontrol", "show", "config")
    return key_of(re.findall(r"^(?:ClusterName|SlurmctldHost\S*) *= *(\S+)", config, re.MULTILINE))


def has_accounting() -> bool:
    """Whether `sacct` can tell how a job ended."""
    return "accounting_storage/slurmdbd" in _ask("scontrol", "show", "config")


def partitions() -> dict[str, Partition]:
    """This cluster's partitions by name, and the default one also under an empty name."""
    return read_partitions(_ask("sinfo", "--noheader", "--Node", "--format=%P|%c|%m|%l|%G|%Z"))


def _minutes(limit: str) -> int | None:
    found = re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):\d+", limit)
    if found is None:
        return None
    days, hours, minutes = (int(part or 0) for part in found.groups())
    return (days * 24 + hours) * 60 + minutes


def read_partitions(listing: str) -> dict[str, Partition]:
    """The partitions in a listing of nodes by `sinfo`."""
    nodes = defaultdict(list)
    for line in set(listing.splitlines()):
        if found := _NODE.fullmatch(line.strip()):
            name, cpus, memory, limit, gres, threads = found.groups()
            gpus = sum(map(int, re.findall(r"\bgpu(?::[^:,(]+)??:(\d+)(?![^,(])", gres)))
            nodes[name].append((int(cpus), gpus, int(memory), limit, int(threads or 1)))
    known: dict[str, Partition] = {}
    for name, rows in nodes.items():
        all_cpus, all_gpus, memories, limits, per_core = zip(*rows, strict=True)
        usable = math.ceil(min(memories) * _USABLE_MEMORY)
        partition = Partition(
            name.rstrip("*"),
            max(all_cpus),
            max(all_gpus),
            usable,
            _minutes(limits[0]),
            max(per_core),
        )
        known |= dict.fromkeys([partition.name, *([""] if name.endswith("*") else [])], partition)
    return known
