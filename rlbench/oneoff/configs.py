"""Makes the config that a call of `time` or `compare` stands for."""

import logging
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from rlbench.config.expand import load_suite
from rlbench.config.parameters import rules_for
from rlbench.config.source import deep_merge
from rlbench.config.spelling import as_values
from rlbench.errors import UsageError
from rlbench.measure.failure import Failure
from rlbench.measure.process import arguments_of, ask_once
from rlbench.model.built_in import BUILT_IN_WORKLOADS, ENV_OPTIONS, is_our_own_code
from rlbench.model.codes import Doubt, Gate
from rlbench.model.commands import AUTO, COMMAND, PYTHON_NAME, users_names
from rlbench.model.keys import canonical
from rlbench.model.labels import grouped
from rlbench.model.results import flattened
from rlbench.model.specs import Case, CaseSpec, Criteria, Timing
from rlbench.oneoff.flags import Flags
from rlbench.plan.pythons import PythonChoice
from rlbench.worker.messages import Cause, Describe, MakesEnv, Signature

Config = dict[str, Any]

MOST_ARMS = len(ascii_uppercase)
WORK_TREE = "work tree"

_MAX_SECONDS, _QUICK_SECONDS = 150, 60
_QUICK_SAME_WITHIN = 1.05
_BENCHMARK_KEYS = (
    *("require", "outputs", "threshold", "margin", "allow", "learning_margin", "max_seeds"),
    *("target_return", "profile", "undecided", "at_most", "measure", "same_within"),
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


def workload_of(subjects: Sequence[str]) -> str:
    """Words that are not all `module:name` are commands, or a config that may have some."""
    return next(iter(subjects), "") if all(map(is_a_python_name, subjects)) else COMMAND


def flags_for_time(subject: str, given: Mapping[str, Any]) -> Flags:
    """The flags of `time` or `profile`."""
    return Flags(given, rules_for(subject).users_flags(given))


def flags_for_compare(subjects: Sequence[str], given: Mapping[str, Any]) -> Flags:
    """The flags of `compare`, `bisect` or `history`."""
    return Flags(given, users_names(" ".join(subjects), given))


def take_cluster(flags: Flags) -> str | None:
    """The Snakemake profile that `--cluster` names."""
    return flags.take_text("cluster", "a profile, as in --cluster slurm")


def _take_quick(flags: Flags) -> bool:
    is_quick = as_values(flags.take("quick"))
    if not isinstance(is_quick, bool | None):
        raise UsageError(f"--quick takes no value, and was given {is_quick!r}")
    return bool(is_quick)


def _benchmark_keys(
    flags: Flags, names: Sequence[str], is_quick: bool, may_be_cut: bool, at_most: Config
) -> Config:
    """Use up the flags. Those with these `names` are keys of the benchmark itself."""
    own = {name: value for name in names if (value := flags.take(name)) is not None}
    own |= {"at_most": at_most} if at_most else {}
    keys = flags.benchmark_keys()
    if is_quick:  # the user's own values hold against it
        seconds = _MAX_SECONDS if "require" in own or at_most else _QUICK_SECONDS
        keys["timing"] = {"max_seconds": seconds, **keys["timing"]}
        if may_be_cut and "max_steps" not in keys.get("sweep", {}):
            keys["params"] = {"max_steps": AUTO, **keys["params"]}
    return keys | own


def _with_a_rough_band(benchmark: Config) -> Config:
    """Let a small difference be `same`, as far as the benchmark's own terms allow."""
    if "threshold" in benchmark or benchmark.get("require") == Gate.FASTER:
        return benchmark
    has_a_gate = benchmark.get("require") or benchmark.get("at_most")
    band = benchmark.get("margin", Criteria.margin) if has_a_gate else _QUICK_SAME_WITHIN
    return {"same_within": band, **benchmark}


def timing_config(subject: str, flags: Flags, context: Config) -> Config:
    """A suite of one benchmark. `context` has the keys of a `CaseSpec` that no label shows."""
    rules = rules_for(subject)
    keys = _benchmark_keys(flags, rules.benchmark_flags, _take_quick(flags), rules.has_episodes, {})
    benchmark = {"name": subject.rpartition(":")[2] if context else subject, "workload": subject}
    if keys["params"].get("allow") in (Doubt.BACKGROUND_WORK, [Doubt.BACKGROUND_WORK]):
        benchmark["allow"] = keys["params"].pop("allow")  # any other is the workload's own
    firsts = {name: options[0] for name, options in keys.get("sweep", {}).items() if options}
    if _is_env(subject, as_values(keys["params"] | firsts), context):
        keys |= {"workload": "steps", "params": {"env": subject, **keys["params"]}}
    return {"benchmarks": [benchmark | keys]}


def as_texts(value: object) -> list[str]:
    """One value or a list of them, as a list of texts."""
    return list(map(str, value if isinstance(value, list) else [value]))


def _is_env(name: str, params: Mapping[str, Any], context: Config) -> bool:
    """Whether a name is an env's or a workload's. `module:name` may be either."""
    if not is_a_python_name(name):
        return name not in BUILT_IN_WORKLOADS
    source, writable = (as_texts(params.get(key, [])) for key in ("source", "writable"))
    spec = CaseSpec(name, source=source or ["."], writable=writable)
    python = str(params.get("python", ""))
    python = "" if python.endswith((".txt", ".yaml", ".yml")) else python
    spec = within(replace(spec, python=python or None), context)
    spec = replace(spec, python=spec.python or PythonChoice().for_a_worker(spec))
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


def comparison_config(
    subjects: Sequence[str], arms: Config | None, flags: Flags, may_be_rough: bool = False
) -> Config:
    """A suite that compares commands or workloads, or one of those or a config between `arms`.

    If it `may_be_rough`, `--quick` calls a small difference none. In a search those would add up.
    """
    at_most, is_quick = flags.take_mapping("at_most"), _take_quick(flags)
    may_be_cut = rules_for(workload_of(subjects)).has_episodes
    keys = _benchmark_keys(flags, _BENCHMARK_KEYS, is_quick, may_be_cut, at_most)
    if not is_a_config(subjects[0]):
        config = _for_subjects(subjects, arms, keys)
    elif arms:
        config = _for_a_suite(Path(subjects[0]), arms, keys)
    else:
        raise UsageError(f"{subjects[0]} is a config, so it needs --base REV")
    if is_quick and may_be_rough:
        config["benchmarks"] = list(map(_with_a_rough_band, config["benchmarks"]))
    if "max_seconds" in (config.get("timing") or {}):
        return config
    budget = {"timing": {"max_seconds": _MAX_SECONDS}}
    benchmarks = [
        each if each.get("outputs") == "learning" else deep_merge(budget, each)
        for each in config["benchmarks"]
    ]
    return config | {"benchmarks": benchmarks}


def _for_subjects(subjects: Sequence[str], arms: Config | None, keys: Config) -> Config:
    workload = workload_of(subjects)
    rules = rules_for(workload)
    if not arms:
        names = rules.arm_names(subjects)
        names = names if len(set(names)) == len(subjects) else list(ascii_uppercase)
        pairs = zip(names, subjects, strict=False)
        arms = {name: {rules.subject_key: subject} for name, subject in pairs}
    elif rules.subject_key != "workload":
        keys = keys | {"params": {rules.subject_key: subjects[0], **keys["params"]}}
    keys = {name: value for name, value in keys.items() if value != {}}
    benchmark = {"name": "compare", "workload": workload, **keys, "compare": arms}
    return {"name": "compare", "benchmarks": [benchmark]}


def _as_given(case: Case, spec: CaseSpec, overrides: Config) -> Config:
    """A case's parameters but its revision, with a command's values as they were spelt."""
    rules = rules_for(spec.workload)
    spelt = spec.args if rules.are_text else {}
    if overrides.get("max_steps") == AUTO and not rules.has_episodes:  # there is nothing to cut
        overrides = {key: value for key, value in overrides.items() if key != "max_steps"}
    own = {key: spelt.get(key, value) for key, value in case.params.items() if key != "revision"}
    return own | overrides


def _uses_the_project(spec: CaseSpec) -> bool:
    """A built-in workload does only through a `module:name` or a file among its parameters."""
    if not is_our_own_code(spec.workload):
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
        raise UsageError(
            f"{path} has no case that a revision could change; use `rlbench run` for it"
        )
    return {**suite.source.values, "ratios": {}, "benchmarks": benchmarks}
