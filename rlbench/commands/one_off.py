"""`rlbench time`: a suite of one benchmark, made from the command line."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from rlbench.commands.direct import measure
from rlbench.commands.flags import benchmark_keys, parse_parameters
from rlbench.commands.tune import tune
from rlbench.errors import UsageError
from rlbench.measure.failure import Failure
from rlbench.measure.process import arguments_of, ask_once
from rlbench.model.built_in import BUILT_IN_WORKLOADS, ENV_OPTIONS
from rlbench.model.codes import Doubt
from rlbench.model.commands import COMMAND
from rlbench.model.specs import CaseSpec, Timing
from rlbench.pipeline.signals import supervise
from rlbench.report.overview import Overview
from rlbench.report.terminal import Terminal
from rlbench.store.codec import to_json
from rlbench.store.rows import decoded, derived_rows
from rlbench.worker.messages import Cause, Describe, MakesEnv, Signature


def _texts(value: object) -> list[str]:
    return list(map(str, value if isinstance(value, list) else [value]))


def _is_env(name: str, params: Mapping[str, Any]) -> bool:
    """Rather than a workload. `module:name` may be either, so it says which it took it for."""
    if ":" not in name:
        return name not in BUILT_IN_WORKLOADS
    source, writable = (_texts(params.get(key, [])) for key in ("source", "writable"))
    python = str(params.get("python", ""))
    python = "" if python.endswith((".txt", ".yaml", ".yml")) else python
    spec = CaseSpec(name, source=source or ["."], python=python or None, writable=writable)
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
        print(f"Taking {name} for {role}.", file=sys.stderr)
    return is_env


def _wants_env_options(function: Signature, params: Mapping[str, Any]) -> bool:
    """It was given one that is not its own, or it needs one that only `steps` would supply."""
    given = {key.partition(".")[0] for key in params}
    needed = set(function.parameters) - set(function.defaults)
    return not ENV_OPTIONS.isdisjoint(
        (given - set(function.parameters)) | (needed - given) & {"num_envs"}
    )


def _config(subject: str, given: Mapping[str, str]) -> dict[str, Any]:
    keys = benchmark_keys(given, subject == COMMAND)
    benchmark: dict[str, Any] = {"name": subject, "workload": subject, **keys}
    if keys["params"].get("allow") == Doubt.BACKGROUND_WORK:  # any other is the workload's own
        benchmark["allow"] = keys["params"].pop("allow")
    firsts = {name: options[0] for name, options in keys.get("sweep", {}).items()}
    if _is_env(subject, keys["params"] | firsts):
        benchmark |= {"workload": "steps", "params": {"env": subject, **keys["params"]}}
    return {"benchmarks": [benchmark]}


def config_from_words(words: Sequence[str], flags: Mapping[str, str]) -> dict[str, Any]:
    """A suite of one benchmark. The first word names it, unless there is a `--command`."""
    if words and not words[0].startswith("-") and (COMMAND not in flags or "=" not in words[0]):
        subject, *words = words
    elif COMMAND in flags:
        subject = COMMAND
    else:
        raise UsageError('name an env or a workload first, or give --command "CMD"')
    return _config(subject, {**flags, **parse_parameters(words)})


def time_once(words: Sequence[str], flags: Mapping[str, str], as_json: bool) -> int:
    """Measure what the words name, and print its rate."""
    supervise()
    config = config_from_words(words, flags)
    (benchmark,) = config["benchmarks"]
    if benchmark["workload"] == "steps" and benchmark["params"].pop("tune", False):
        return tune(benchmark, as_json)  # to any other workload it is a parameter
    results = measure(config, "time")
    overview, terminal = Overview(results), Terminal()
    if overview.failures:
        print(terminal.logs_that_are_gone(overview), end="", file=sys.stderr)
    if as_json:
        rows = derived_rows(results, terminal.warning)["summary"]
        print(to_json([decoded("summary", row) | {"log": None} for row in rows], indent=1))
    else:
        print(terminal.one_off(overview))
    # Someone who asked for one figure and got none has not succeeded.
    return results.exit_status or int(not overview.measured)
