"""`rlbench time`: a suite of one benchmark, made from the command line."""

import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from rlbench.commands.direct import measure
from rlbench.config.source import parse_value
from rlbench.errors import UsageError
from rlbench.measure.failure import Failure
from rlbench.measure.process import Worker, arguments_of
from rlbench.model.built_in import BUILT_IN_WORKLOADS, ENV_OPTIONS
from rlbench.model.specs import CaseSpec, Timing
from rlbench.pipeline.signals import supervise
from rlbench.report.overview import Overview
from rlbench.report.terminal import Terminal
from rlbench.store.rows import decoded, derived_rows
from rlbench.worker.messages import Cause, Describe, MakesEnv, Signature

_NEVER_SWEPT = ("build",)  # a command may hold commas


def parse_parameters(words: Sequence[str]) -> dict[str, str]:
    """From `--name value`, `--name=value`, `name=value`, and `--name` for true."""
    given, words = {}, list(words)
    while words:
        word = words.pop(0)
        name, equals, text = word.removeprefix("--").partition("=")
        if not name or name.startswith("-") or not (equals or word.startswith("--")):
            raise UsageError(f"cannot read {word!r}; write a parameter as --name VALUE")
        if not equals:
            text = words.pop(0) if words and not words[0].startswith("--") else "true"
        given[name.replace("-", "_")] = text
    return given


def _values(name: str, text: str) -> list[Any]:
    if name in _NEVER_SWEPT:
        return [text]
    if name == "revision":  # a hash may look like a number
        return list(text.split(","))
    return [parse_value(part) for part in ([text] if text[:1] in "[{" else text.split(","))]


def _is_env(name: str, params: Mapping[str, Any]) -> bool:
    """Rather than a workload. `module:name` may be either, so it says which it took it for."""
    if ":" not in name:
        return name not in BUILT_IN_WORKLOADS
    source = params.get("source", ".")
    source = source if isinstance(source, list) else [str(source)]
    python = str(params.get("python", ""))
    python = "" if python.endswith((".txt", ".yaml", ".yml")) else python
    spec = CaseSpec(name, source=source, python=python or None)
    signature = None
    try:
        with Worker(spec, loads_numpy=False, is_watched=False) as worker:
            signature = worker.ask(Describe(spec.target), Timing.timeout).signature
            if not (signature and signature.is_function):
                return False
            is_env = _wants_env_options(signature, params)
            given = {key: params[key] for key in signature.parameters if key in params}
            arguments = replace(arguments_of(spec), own=given)
            is_env = is_env or worker.ask(MakesEnv(spec.target, arguments), Timing.timeout)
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
    timing = {k[7:]: parse_value(text) for k, text in given.items() if k.startswith("timing.")}
    values = {k: _values(k, text) for k, text in given.items() if not k.startswith("timing.")}
    params = {name: options[0] for name, options in values.items() if len(options) == 1}
    sweep = {name: options for name, options in values.items() if len(options) > 1}
    benchmark = {"name": subject, "workload": subject, "params": params, "timing": timing}
    if _is_env(subject, {name: options[0] for name, options in values.items()}):
        benchmark |= {"workload": "steps", "params": {"env": subject, **params}}
    return {"benchmarks": [benchmark | ({"sweep": sweep} if sweep else {})]}


def time_once(subject: str, flags: Mapping[str, str], words: Sequence[str], as_json: bool) -> int:
    supervise()
    results = measure(_config(subject, {**flags, **parse_parameters(words)}), "time")
    overview, terminal = Overview(results), Terminal()
    if overview.failures:
        print(terminal.logs_that_are_gone(overview), end="", file=sys.stderr)
    if as_json:
        rows = derived_rows(results, terminal.warning)["summary"]
        print(json.dumps([decoded("summary", row) | {"log": None} for row in rows], indent=1))
    else:
        print(terminal.one_off(overview))
    # Someone who asked for one figure and got none has not succeeded.
    return results.exit_status or int(not overview.measured)
