"""Brings what an earlier release stored up to today's shape, as it is read."""

import re
from typing import Any

from rlbench.model.manifest import CaseNotes, Manifest
from rlbench.store.columns import column_names

_MOVED_PACKAGES = {"steps": "envs.steps", "cfr": "studies.cfr", "pesten": "studies.pesten"}
_MOVED = re.compile(rf"^(rlbench\.workloads\.)({'|'.join(_MOVED_PACKAGES)})\b")


def migrated(manifest: dict[str, Any]) -> dict[str, Any]:
    """Fill in what an older manifest lacks. `format_version` stays, for the other files' sake."""
    if manifest["format_version"] == 1:
        versions = {"workload_version": 1, "digest_version": 1}
        return manifest | {
            "analysis_version": 1,
            "columns": column_names(1),
            "cases": [case | versions for case in manifest["cases"]],
        }
    return manifest


def migrated_config(config: dict[str, Any], manifest: Manifest) -> dict[str, Any]:
    """A folder's config, such that this release measures what the folder's own did."""
    if manifest.pipeline["rlbench"] != "0.1.0":
        return config
    with_own_cpus = {n.benchmark for n in manifest.cases if _had_own_cpus(n, manifest)}

    def renamed(values: Any, moves_cpus: bool) -> Any:
        """A mapping of parameters, or a list of them."""
        if isinstance(values, list):
            return [renamed(each, moves_cpus) for each in values]
        moved = ["writable", *["cpus"] * moves_cpus]
        return {
            f"args.{key}" if key in moved else key: _workload(value) if key == "workload" else value
            for key, value in values.items()
        }

    def benchmark(old: dict[str, Any]) -> dict[str, Any]:
        moves_cpus, new = old["name"] in with_own_cpus, renamed(old, False)
        for section in {"params", "cases", "sweep", "exclude"} & old.keys():
            new[section] = renamed(old[section], moves_cpus)
        if arms := old.get("compare"):
            new["compare"] = {name: renamed(arm, moves_cpus) for name, arm in arms.items()}
        return _without_max_seconds(new) if old.get("outputs") == "learning" else new

    def side(old: dict[str, Any]) -> dict[str, Any]:
        return old | {"params": renamed(old["params"], old["benchmark"] in with_own_cpus)}

    ratios = {
        name: ratio | {"time_of": side(ratio["time_of"]), "over": side(ratio["over"])}
        for name, ratio in config.get("ratios", {}).items()
    }
    benchmarks = list(map(benchmark, config["benchmarks"]))
    return _without_max_seconds(config) | {"benchmarks": benchmarks, "ratios": ratios}


def _without_max_seconds(section: dict[str, Any]) -> dict[str, Any]:
    """Drop `timing.max_seconds`, which in 0.1.0 did not end the seeds of `outputs: learning`."""
    timing = {k: value for k, value in section.get("timing", {}).items() if k != "max_seconds"}
    return section | {"timing": timing}


def _had_own_cpus(notes: CaseNotes, manifest: Manifest) -> bool:
    """Format 1 knew no other `cpus`. Later it was the harness's if it counted real CPUs."""
    cpus = notes.params.get("cpus")
    counts_cpus = cpus == "all" or (type(cpus) is int and 0 < cpus <= (notes.cpus or 0))
    return "cpus" in notes.params and (manifest.format_version == 1 or not counts_cpus)


def _workload(name: Any) -> Any:
    if isinstance(name, list):
        return list(map(_workload, name))
    return name and _MOVED.sub(lambda found: found[1] + _MOVED_PACKAGES[found[2]], name)
