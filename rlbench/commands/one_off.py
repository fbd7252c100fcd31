"""`rlbench time`: a suite of one benchmark, made from the command line."""

import json
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from rlbench.commands.direct import measure_all, planned, warm_up_all
from rlbench.config.source import parse_value
from rlbench.errors import UsageError
from rlbench.measure.process import Failure, Worker
from rlbench.pipeline.signals import supervise
from rlbench.specs import BUILT_IN_WORKLOADS, Subject, Timing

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
    return [parse_value(part) for part in ([text] if text[:1] in "[{" else text.split(","))]


def _is_workload(name: str, params: Mapping[str, Any]) -> bool:
    """Whether `module:Name` is a class with a run() method, rather than an env."""
    if ":" not in name:
        return name in BUILT_IN_WORKLOADS
    source = params.get("source", ".")
    source = source if isinstance(source, list) else [str(source)]
    python = str(params.get("python", ""))
    python = "" if python.endswith((".txt", ".yaml", ".yml")) else python
    try:
        with Worker(Subject(name, source=source, python=python or None), preload=False) as worker:
            worker.call("describe", Timing.timeout, target=name, cases=[])
    except Failure as failure:
        # Otherwise its module cannot be imported here; as a workload, the case will say why.
        return failure.status != "unknown" or "no module" in failure.reason
    return True


def _config(subject: str, given: Mapping[str, str]) -> dict[str, Any]:
    timing = {k[7:]: parse_value(text) for k, text in given.items() if k.startswith("timing.")}
    values = {k: _values(k, text) for k, text in given.items() if not k.startswith("timing.")}
    params = {name: options[0] for name, options in values.items() if len(options) == 1}
    sweep = {name: options for name, options in values.items() if len(options) > 1}
    benchmark = {"name": subject, "workload": subject, "params": params, "timing": timing}
    if not _is_workload(subject, {name: options[0] for name, options in values.items()}):
        benchmark |= {"workload": "steps", "params": {"env": subject, **params}}
    return {"benchmarks": [benchmark | ({"sweep": sweep} if sweep else {})]}


def time_once(subject: str, flags: Mapping[str, str], words: Sequence[str], as_json: bool) -> int:
    supervise()
    with planned(_config(subject, {**flags, **parse_parameters(words)}), "time") as plan:
        warm_up_all(plan)
        results = measure_all(plan)

    from rlbench.report.overview import Overview
    from rlbench.tables.export import decoded
    from rlbench.tables.summarise import exit_status

    overview = Overview(results)
    for case in overview.failures:  # their logs went with the folder
        print(f"{case['name']}:\n{case['log_tail']}", file=sys.stderr)
    if as_json:
        rows = [decoded(row) | {"log": None} for row in results.summary]
        print(json.dumps(rows, indent=1))
    else:
        print(overview.one_off_text())
    # Someone who asked for one figure and got none has not succeeded.
    return exit_status(results) or int(not overview.statuses["ok"])
