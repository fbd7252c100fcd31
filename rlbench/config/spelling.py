"""Decides where a value's spelling counts: in a revision's hash, and in a command's {names}."""

import re
from collections.abc import Mapping
from typing import Any

from rlbench.config.loader import Written
from rlbench.config.parameters import rules_for

# These keys are the harness's and the command's own, so they stay numbers and booleans.
_NEVER_TEXT = (
    *("seed", "threads", "cpus", "repeatable", "environ", "target"),
    *("steps", "max_steps", "read"),
)
_HOLD_PARAMETERS = ("params", "cases", "sweep", "exclude")
_HAS_A_TELLING_ZERO = re.compile(r"[-+]?(0\d+|\d*\.\d+0)")  # 010 and 1.10


def as_values(value: Any) -> Any:
    """The value with no trace of how its parts were spelt."""
    if isinstance(value, Mapping):
        return {key: as_values(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(as_values, value))
    return value.value if isinstance(value, Written) else value


def as_meant(config: Mapping[str, Any]) -> dict[str, Any]:
    """A config of plain values, which has text wherever the spelling counts."""
    benchmarks = config.get("benchmarks")
    if isinstance(benchmarks, list):
        spelt = [_benchmark(each) if isinstance(each, dict) else each for each in benchmarks]
        config = {**config, "benchmarks": spelt}
    return as_values(config)


def _benchmark(benchmark: dict[str, Any]) -> dict[str, Any]:
    arms = benchmark.get("compare")
    layers = [benchmark, benchmark.get("params"), *(arms.values() if type(arms) is dict else [])]
    are_text = any(
        rules_for(each.get("workload")).are_text for each in layers if type(each) is dict
    )

    def spelt(values: Any, key: str = "", has_choices: bool = False) -> Any:
        """`values` are parameters or a list of them, or the value of the parameter `key`."""
        if isinstance(values, dict) and key in ("", "args"):
            return {name: spelt(item, name, has_choices) for name, item in values.items()}
        if isinstance(values, list) and (has_choices or not key):
            return [spelt(item, key, has_choices and not key) for item in values]
        is_text = key == "revision" or (are_text and key.partition(".")[0] not in _NEVER_TEXT)
        if is_text and isinstance(values, Written):
            return values.text
        return str(values) if key == "revision" and type(values) in (int, float) else values

    found = {
        section: spelt(benchmark[section], has_choices=section in ("sweep", "exclude"))
        for section in _HOLD_PARAMETERS
        if section in benchmark
    }
    if type(arms) is dict:
        found["compare"] = {name: spelt(arm) for name, arm in arms.items()}
    return benchmark | found


def as_a_label(text: str, parsed: Any) -> Any:
    """What results show for a command's value. 1e-3 is a number there, so that it sorts."""
    is_a_number = isinstance(parsed, Written) and not _HAS_A_TELLING_ZERO.fullmatch(text)
    return parsed.value if is_a_number and parsed.text == text else text
