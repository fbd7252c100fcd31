"""Translates between our names for a cluster job's resources and Snakemake's."""

from collections.abc import Mapping
from typing import Any

from rlbench.specs import PLACING

# Our names for the resources that a Snakemake profile may give defaults for.
PROFILE_NAMES = {
    "slurm_partition": "partition",
    "slurm_account": "account",
    "slurm_extra": "extra",
    **{name: name for name in (*PLACING, "account")},
}


def snakemake_resources(request: Mapping[str, Any]) -> dict[str, Any]:
    """A request under the names of Slurm's executor, and under ours for a submit command."""
    if not request:
        return {"mem_mb": 0}  # Snakemake refuses None for this one
    return {
        "cpus_per_task": request["cpus"] or -1,  # -1: whatever the exclusive node has
        "gpu": request["gpus"] or None,
        "slurm_partition": request.get("partition"),
        "slurm_account": request.get("account"),
        "slurm_extra": f"--exclusive {request.get('extra', '')}".strip(),
        **{key: request.get(key) for key in ("mem_mb", "runtime", "gpu_model", "constraint")},
        "cpus": request["cpus"] or 1,
        "gpu_count": request["gpus"],
        **{key: request.get(key, "") for key in ("partition", "account", "extra")},
    }
