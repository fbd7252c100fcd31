"""The built-in workloads' names in configs, and where their code is."""

from __future__ import annotations

_PACKAGE = "rlbench.workloads."

BUILT_IN_WORKLOADS = {
    "command": "rlbench.runners.command.workload:Command",
    "steps": f"{_PACKAGE}envs.steps.workload:Steps",
    "pesten-rollout": f"{_PACKAGE}studies.pesten.workload:PestenRollout",
    "traversal": f"{_PACKAGE}studies.cfr.workload:Traversal",
    "openspiel-traversal": f"{_PACKAGE}studies.cfr.openspiel_baseline:Traversal",
    "policy-boundary": f"{_PACKAGE}studies.cfr.boundary:PolicyBoundary",
}
# The parameters of `steps` that a user may give.
ENV_OPTIONS = {
    *("env_kwargs", "backend", "vectorization", "compile", "num_envs", "steps", "total_steps"),
    *("burn_in", "policy", "policy_kwargs", "action", "hidden", "depth", "precision", "graph"),
}
# By target, where it is above 1. Raise it when a workload's outputs change for the same config.
_VERSIONS: dict[str, int] = {BUILT_IN_WORKLOADS["steps"]: 2}


def target_of(workload: str) -> str:
    """The `module:name` that a config's `workload` stands for."""
    return BUILT_IN_WORKLOADS.get(workload, workload)


def is_our_own_code(workload: str) -> bool:
    """Whether a config's `workload` names one of those that are shipped in `workloads/`."""
    return BUILT_IN_WORKLOADS.get(workload, "").startswith(_PACKAGE)


def runner_package(workload: object) -> str:
    """The package that runs a config's `workload`. Nothing else asks which kind a case is."""
    return "rlbench.runners.command" if workload == "command" else "rlbench.runners.callable"


def version_of(workload: str) -> int:
    """The version of a workload's outputs. Digests of different versions cannot be compared."""
    return _VERSIONS.get(target_of(workload), 1)
