"""Turns the texts of a command line's flags into the values that the Python API takes."""

import re
from collections.abc import Sequence
from typing import Any

from rlbench.commands.options import Given
from rlbench.config.parameters import ParameterRules, rules_for
from rlbench.config.source import parse_value
from rlbench.model.commands import HARNESS, users_names
from rlbench.oneoff.configs import workload_of
from rlbench.oneoff.flags import TAKE_A_LIST

_ALWAYS_TEXT = ("base", "build", "report", "cluster")  # these may hold commas
_BETWEEN_COMMAS = re.compile(r"""("[^"]*"|'[^']*'|[^,]*),""")


def flag_values(given: Given, subjects: Sequence[str]) -> dict[str, Any]:
    """The keywords for `rlbench.time` or `compare` of these subjects. Commas make a sweep."""
    rules = rules_for(workload_of(subjects))
    users = users_names(" ".join(subjects), given)
    ours = {name: "" if name in users else name.removeprefix(f"{HARNESS}.") for name in given}
    return {
        name: _value(ours[name], text, rules) if isinstance(text, str) else text
        for name, text in given.items()
    }


def _value(key: str, text: str, rules: ParameterRules) -> Any:
    if key in _ALWAYS_TEXT or key in rules.text_flags:
        return text
    if key.startswith("timing.") or key == "outputs":
        return parse_value(text)
    if text[:1] in "[{":
        return parse_value(text) if key in (*TAKE_A_LIST, "at_most") else [parse_value(text)]
    parts = _BETWEEN_COMMAS.findall(f"{text},")
    if key == "allow" or key in rules.list_flags:
        return parts
    values = parts if key == "revision" else list(map(parse_value, parts))
    if len(values) == 1:
        return values if isinstance(values[0], list) else values[0]
    return [[each] for each in values] if key in TAKE_A_LIST else values
