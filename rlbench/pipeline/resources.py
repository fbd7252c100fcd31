"""Translates a cluster job's resources for Snakemake, and refuses those that Slurm cannot take."""

import asyncio
import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from snakemake.exceptions import WorkflowError
from snakemake.iocontainers import InputFiles, Wildcards

from rlbench.config.expand import Suite
from rlbench.errors import UsageError
from rlbench.model.specs import PLACING, Combination, Resources

# Our names for the resources that a Snakemake profile may give defaults for.
PROFILE_NAMES = {
    "slurm_partition": "partition",
    "slurm_account": "account",
    "slurm_extra": "extra",
    **{name: name for name in (*PLACING, "account", "qos", "gres", "mem_mb_per_cpu")},
}
# The executor takes these as resources, and refuses them among the further options.
_TAKEN_APART = re.compile(r"(?<!\S)(?:--(qos|gres|nodes)(?:=|\s+)|-N\s*)(\S+)")
# What it accepts for `gpu_model` and for `gres`.
_PLAIN_MODEL = re.compile(r"[\w.]+", re.ASCII)
_ONE_GRES = re.compile(r"\w+(:[\w.]+)?(:\d+[TGM]?)?", re.ASCII)
# Our keys, by its names for the options that it sets itself.
_KEY_FOR = {
    "account": "account",
    "partition": "partition",
    "memory": "mem_mb",
    "memory per CPU": "mem_mb",
    "CPUs per task": "cpus",
    "CPUs per GPU": "cpus",
    "runtime/time limit": "runtime",
    "node constraints": "constraint",
    "GPU allocation": "gpus",
}


def profile_defaults(default_resources: Mapping[str, Any]) -> dict[str, Any]:
    """What a profile's `default-resources` ask for, under our names."""
    defaults = {}
    for name, resource in default_resources.items():
        if name in PROFILE_NAMES and (value := _value_of(resource)) is not None:
            defaults[PROFILE_NAMES[name]] = value if name == "mem_mb_per_cpu" else str(value)
    return defaults


def _value_of(resource: Any) -> int | str | None:
    """As for a job's first attempt. Results are filed under it, so it cannot wait for the job."""
    try:
        evaluated = resource.evaluate(
            Wildcards(),
            input=InputFiles(),
            attempt=1,
            threads=1,
            rulename="measure",
            async_run=asyncio.run,
        )
    except WorkflowError:
        raise UsageError(
            f"default-resources: `{resource.name}={resource.raw}` has no value before there is a "
            "job; give a plain one, or use the config's `resources`"
        ) from None
    if evaluated.is_evaluable():  # a name such as `all`, which is also one of Python's functions
        return resource.raw
    return evaluated.value


def snakemake_resources(request: Resources | None, for_slurm: bool = False) -> dict[str, Any]:
    """A request under our names for a submit command, and under those of Slurm's executor."""
    if request is None:
        return {"mem_mb": 0}  # Snakemake refuses None for this one
    named = {
        "mem_mb": request.mem_mb,
        "mem_mb_per_cpu": request.mem_mb_per_cpu,
        "runtime": request.runtime,
        "constraint": request.constraint,
        "cpus": request.cpus or 1,
        "gpu_count": request.gpus,
        "gpu_model": request.gpu_model,
        "gres": request.gres,
        "partition": request.partition or "",
        "account": request.account or "",
        "qos": request.qos or "",
        "extra": request.extra or "",
        "cpus_per_task": request.cpus or -1,  # -1: whatever the exclusive node has
        "gpu": request.gpus or None,
        "slurm_partition": request.partition,
        "slurm_account": request.account,
        "slurm_extra": f"--exclusive {request.extra or ''}".strip(),
    }
    if for_slurm:
        named |= slurm_resources(request)
    return named


def slurm_resources(request: Resources) -> dict[str, Any]:
    """The resources that Slurm's executor needs in another form than the config has them."""
    taken, rest = _take_apart(request.extra)
    qos, gres = taken.get("qos", request.qos), taken.get("gres", request.gres)
    gpus, model, options = request.gpus or None, request.gpu_model, ["--exclusive"]
    if qos:  # here it comes after a profile's `slurm-qos`, and so holds against it
        options += ["-q", qos]
    if _names_a_gpu(taken.get("gres")) or not gpus:
        gpus = model = None
    elif model and not _PLAIN_MODEL.fullmatch(model):  # sites have names such as a100-80gb
        options += ["-G", f"{model}:{gpus}"]
        gpus = model = None
    extra = f"{shlex.join(options)} {rest}".strip()
    return {"qos": None, "gres": gres, "gpu": gpus, "gpu_model": model, "slurm_extra": extra}


def require_submittable(suite: Suite) -> None:
    """Refuses, with its line, what the executor would refuse only after submitting other jobs."""
    for combination in {each.resources: each for each in suite.combinations}.values():
        for key, problem in _problems(combination.resources):
            raise _error_at(suite, combination, key, problem)


def _take_apart(extra: str | None) -> tuple[dict[str, str], str]:
    found = _TAKEN_APART.findall(extra or "")
    taken = {name or "nodes": value.strip("'\"") for name, value in found}
    return taken, _TAKEN_APART.sub("", extra or "").strip()


def _names_a_gpu(gres: str | None) -> bool:
    return (gres or "").partition(":")[0] == "gpu"


def _problems(resources: Resources) -> Iterator[tuple[str, str]]:
    from snakemake_executor_plugin_slurm.validation import get_forbidden_slurm_options

    taken, rest = _take_apart(resources.extra)
    try:
        shlex.split(rest)
    except ValueError:
        yield "extra", "a quotation mark is not closed"
    if taken.get("nodes", "1") not in ("1", "1-1"):
        yield "extra", "a case runs on one node; remove `--nodes`"
    if "gres" in taken and not _ONE_GRES.fullmatch(taken["gres"]):
        advice = "one NAME[:TYPE][:COUNT] with no hyphen; ask for GPUs with `gpus` and `gpu_model`"
        yield "extra", f"Snakemake's Slurm executor takes `--gres` only as {advice}"
    if _names_a_gpu(taken.get("gres")) and (resources.gpu_model or resources.gpus):
        yield "extra", "`--gres` asks for GPUs, and so does `gpus` or `gpu_model`; keep one"
    for pattern, meaning in get_forbidden_slurm_options().items():
        for key, text in (
            ("extra", rest),
            ("gpu_model", resources.gpu_model),
            ("qos", resources.qos),
        ):
            if found := re.search(pattern, f"{text or ''} "):
                advice = "remove it"
                if key == "extra" and meaning in _KEY_FOR:
                    advice = f"use the key `{_KEY_FOR[meaning]}`"
                option = found[0].strip("= ")
                yield key, f"Snakemake's Slurm executor keeps `{option}` for itself; {advice}"


def _error_at(suite: Suite, combination: Combination, key: str, problem: str) -> UsageError:
    config, target = suite.config, combination.experiment.target
    index = [benchmark.name for benchmark in config.benchmarks].index(combination.benchmark)
    if target and getattr(config.targets[target], key) is not None:
        return suite.source.error(("targets", target, key), problem)
    if getattr(config.benchmarks[index].resources, key) is not None:
        return suite.source.error(("benchmarks", index, "resources", key), problem)
    if getattr(config.resources, key) is not None:
        return suite.source.error(("resources", key), problem)
    return UsageError(f"the profile's default-resources, for `{key}`: {problem}")
