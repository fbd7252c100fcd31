"""Makes the config that a call of `time` or `compare` stands for.

Flags are by name, as `num_envs` or `timing.seconds`. A list of values is a sweep.
"""

import logging
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from rlbench.config.expand import load_suite
from rlbench.config.source import deep_merge
from rlbench.config.spelling import as_values
from rlbench.errors import UsageError
from rlbench.measure.failure import Failure
from rlbench.measure.process import arguments_of, ask_once
from rlbench.model.built_in import BUILT_IN_WORKLOADS, ENV_OPTIONS
from rlbench.model.codes import Doubt
from rlbench.model.commands import AUTO, COMMAND, PYTHON_NAME, names_in
from rlbench.model.keys import canonical
from rlbench.model.labels import grouped
from rlbench.model.results import flattened
from rlbench.model.specs import Case, CaseSpec, Timing
from rlbench.plan.pythons import python_for
from rlbench.worker.messages import Cause, Describe, MakesEnv, Signature

Config = dict[str, Any]
Flags = dict[str, Any]

MOST_ARMS = len(ascii_uppercase)
WORK_TREE = "work tree"
# A list is one value of these. To sweep one, give a list of lists.
TAKE_A_LIST = ("result", "inputs", "writable", "source", "allow", "probe.env", "switches")

_MAX_SECONDS, _QUICK_SECONDS = 150, 60
_BENCHMARK_KEYS = (
    *("threshold", "margin", "allow", "learning_margin", "max_seeds", "target_return"),
    *("profile", "undecided", "at_most", "measure"),
)
_ARRANGEMENT = ("params", "cases", "sweep", "exclude", "compare", "paired")
_log = logging.getLogger(__name__)


def is_a_config(word: str) -> bool:
    """Whether a word names a config file, and not a command."""
    is_one_word = len(word.split()) == 1 or os.path.isfile(word)
    return is_one_word and word.endswith((".yaml", ".yml", ".json"))


def is_a_python_name(word: str) -> bool:
    """Whether a word is `module:name`."""
    return bool(re.fullmatch(PYTHON_NAME, word))


def take_flag(key: str, flags: Flags, commands: Sequence[str]) -> Any:
    """Takes one of our flags out of `flags`. A name that a command fills in stays the user's."""
    value = flags.pop(f"harness.{key}", None)
    return value if key in names_in(" ".join(commands)) else flags.pop(key, value)


def take_cluster(flags: Flags, commands: Sequence[str]) -> str | None:
    """The Snakemake profile that `--cluster` names."""
    profile = take_flag("cluster", flags, commands)
    if profile is True:  # what a flag with no value reads as
        raise UsageError("--cluster needs a profile, as in --cluster slurm")
    return profile and os.fspath(profile)


def without_quick(flags: Flags, subjects: Sequence[str], are_commands: bool) -> Flags:
    """Replace `--quick` by what it stands for. The user's own values hold against it."""
    flags = dict(flags)
    is_quick = take_flag("quick", flags, subjects)
    if not isinstance(is_quick, bool | None):
        raise UsageError(f"--quick takes no value, and was given {is_quick!r}")
    quick: Flags = {"max_steps": AUTO} if are_commands else {}
    return {**quick, "timing.max_seconds": _QUICK_SECONDS, **flags} if is_quick else flags


def _benchmark_keys(flags: Flags) -> Config:
    """`params`, `timing`, and `sweep` if there is one."""
    keys: Config = {"params": {}, "timing": {}}
    for name, value in flags.items():
        is_one_list = name in TAKE_A_LIST and not (value and isinstance(value[0], list | tuple))
        if name == "timing" and isinstance(value, Mapping):
            keys["timing"] |= value
        elif name.startswith("timing."):
            keys["timing"][name.removeprefix("timing.")] = value
        elif not isinstance(value, list) or is_one_list:
            keys["params"][name] = _with_lists(value)
        elif len(value) == 1:
            keys["params"][name] = _with_lists(value[0])
        else:
            keys.setdefault("sweep", {})[name] = _with_lists(value)
    return keys


def _with_lists(value: Any) -> Any:
    """A Python value as a config file would give it."""
    if isinstance(value, Mapping):
        return {key: _with_lists(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return list(map(_with_lists, value))
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value


def timing_config(subject: str, flags: Flags, context: Config) -> Config:
    """A suite of one benchmark. `context` has the keys of a `CaseSpec` that no label shows."""
    # To a function or a class, `quick` and `measure` may be parameters.
    names = _texts(flags.get(COMMAND, "")) if subject == COMMAND else ["{quick} {measure}"]
    flags = without_quick(flags, names, are_commands=subject == COMMAND)
    measure = take_flag("measure", flags, names)
    keys = _benchmark_keys(flags) | ({"measure": measure} if measure else {})
    benchmark = {"name": subject.rpartition(":")[2] if context else subject, "workload": subject}
    if keys["params"].get("allow") in (Doubt.BACKGROUND_WORK, [Doubt.BACKGROUND_WORK]):
        benchmark["allow"] = keys["params"].pop("allow")  # any other is the workload's own
    firsts = {name: options[0] for name, options in keys.get("sweep", {}).items() if options}
    if _is_env(subject, as_values(keys["params"] | firsts), context):
        keys |= {"workload": "steps", "params": {"env": subject, **keys["params"]}}
    return {"benchmarks": [benchmark | keys]}


def _texts(value: object) -> list[str]:
    return list(map(str, value if isinstance(value, list) else [value]))


def _is_env(name: str, params: Mapping[str, Any], context: Config) -> bool:
    """Whether a name is an env's or a workload's. `module:name` may be either."""
    if not is_a_python_name(name):
        return name not in BUILT_IN_WORKLOADS
    source, writable = (_texts(params.get(key, [])) for key in ("source", "writable"))
    spec = CaseSpec(name, source=source or ["."], writable=writable)
    python = str(params.get("python", ""))
    python = "" if python.endswith((".txt", ".yaml", ".yml")) else python
    spec = within(replace(spec, python=python or None), context)
    spec = replace(spec, python=spec.python or python_for(spec))
    signature = None
    try:
        describe = Describe(spec.target)
        signature = ask_once(spec, lambda _: describe, Timing.timeout, loads_numpy=False).signature
        if not (signature and signature.is_function):
            return False
        given = {key: params[key] for key in signature.parameters if key in params}
        call = MakesEnv(spec.target, replace(arguments_of(spec), own=given))
        is_env = _wants_env_options(signature, params) or ask_once(
            spec, lambda _: call, Timing.timeout
        )
    except Failure as failure:
        # If it cannot be imported or called here, the case will say why.
        is_env = failure.cause is Cause.NO_WORKLOAD
    if signature:
        role = "a function that makes an env" if is_env else "a function to time"
        _log.info("Taking %s for %s.", name, role)
    return is_env


def within(spec: CaseSpec, context: Config) -> CaseSpec:
    """The case with the Python and the extra `source` that a caller's own objects need."""
    if not context:
        return spec
    python = spec.python or context["python"]
    return replace(spec, python=python, source=[*spec.source, *context["source"]])


def _wants_env_options(function: Signature, params: Mapping[str, Any]) -> bool:
    """It was given one that is not its own, or it needs one that only `steps` would supply."""
    given = {key.partition(".")[0] for key in params}
    needed = set(function.parameters) - set(function.defaults)
    return not ENV_OPTIONS.isdisjoint(
        (given - set(function.parameters)) | (needed - given) & {"num_envs"}
    )


def comparison_config(subjects: Sequence[str], arms: Config | None, flags: Flags) -> Config:
    """A suite that compares commands or workloads, or one of those or a config between `arms`."""
    flags = without_quick(flags, subjects, not all(map(is_a_python_name, subjects)))
    keys = {key: flags.pop(key, None) for key in ("require", "outputs")}
    keys |= {key: take_flag(key, flags, subjects) for key in _BENCHMARK_KEYS}
    for name in [name for name in flags if name.removeprefix("harness.").startswith("at_most.")]:
        keys["at_most"] = {
            **(keys["at_most"] or {}),
            name.partition("at_most.")[2]: flags.pop(name),
        }
    keys = _benchmark_keys(flags) | {key: value for key, value in keys.items() if value is not None}
    if not is_a_config(subjects[0]):
        config = _for_subjects(subjects, arms, keys)
    elif arms:
        config = _for_a_suite(Path(subjects[0]), arms, keys)
    else:
        raise UsageError(f"{subjects[0]} is a config, so it needs --base REV")
    if "max_seconds" in (config.get("timing") or {}):
        return config
    budget = {"timing": {"max_seconds": _MAX_SECONDS}}
    benchmarks = [
        each if each.get("outputs") == "learning" else deep_merge(budget, each)
        for each in config["benchmarks"]
    ]
    return config | {"benchmarks": benchmarks}


def _for_subjects(subjects: Sequence[str], arms: Config | None, keys: Config) -> Config:
    key = "workload" if all(map(is_a_python_name, subjects)) else COMMAND
    if not arms:
        names = [subject.rpartition(":")[2] for subject in subjects]
        if key == COMMAND or len(set(names)) < len(names):
            names = list(ascii_uppercase)
        arms = {name: {key: subject} for name, subject in zip(names, subjects, strict=False)}
    elif key == COMMAND:
        keys = keys | {"params": {COMMAND: subjects[0], **keys["params"]}}
    keys = {name: value for name, value in keys.items() if value != {}}
    workload = COMMAND if key == COMMAND else subjects[0]
    benchmark = {"name": "compare", "workload": workload, **keys, "compare": arms}
    return {"name": "compare", "benchmarks": [benchmark]}


def _as_given(case: Case, spec: CaseSpec, overrides: Config) -> Config:
    """A case's parameters but its revision, with a command's values as they were spelt."""
    spelt = spec.args if spec.is_a_command else {}
    if overrides.get("max_steps") == AUTO and not spec.is_a_command:  # there is nothing to cut
        overrides = {key: value for key, value in overrides.items() if key != "max_steps"}
    own = {key: spelt.get(key, value) for key, value in case.params.items() if key != "revision"}
    return own | overrides


def _uses_the_project(spec: CaseSpec) -> bool:
    """A built-in workload does only through a `module:name` or a file among its parameters."""
    if spec.is_a_command or spec.workload not in BUILT_IN_WORKLOADS:
        return True
    texts = [value for value in flattened(spec.args).values() if isinstance(value, str)]
    return any(":" in text or os.path.isfile(text) for text in texts)


def _for_a_suite(path: Path, arms: Config, keys: Config) -> Config:
    """Each of its cases, arms among them, against itself in the revision."""
    suite, benchmarks, overrides = load_suite([path]), [], keys.pop("params")
    by_name = grouped(suite.combinations, lambda combination: combination.benchmark)
    for model, written in zip(
        suite.config.benchmarks, suite.source.values["benchmarks"], strict=True
    ):
        cases = [
            _as_given(case, each.experiment.arms[case.index], overrides)
            for each in by_name[model.name]
            for case in each.cases
            if _uses_the_project(each.experiment.arms[case.index])
        ]
        if not cases:
            _log.info("Leaving out %s, which runs none of your code.", model.name)
            continue
        # A gate between its own arms says nothing of a revision.
        distinct = list({canonical(as_values(case)): case for case in cases}.values())
        has_own_arms = len(distinct) > len(by_name[model.name])
        dropped = (*_ARRANGEMENT, *["require", "undecided", "at_most"] * has_own_arms)
        kept = {key: value for key, value in written.items() if key not in dropped}
        benchmarks.append(deep_merge(kept, keys) | {"cases": distinct, "compare": arms})
    if not benchmarks:
        raise UsageError(f"{path} has no case that a revision could change")
    return {**suite.source.values, "ratios": {}, "benchmarks": benchmarks}
