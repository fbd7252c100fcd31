"""Parameters and timing from a command line's `--name VALUE` flags."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from rlbench.config.source import parse_value
from rlbench.errors import UsageError
from rlbench.oneoff.configs import TAKE_A_LIST, Flags

_ALWAYS_TEXT = ("build", "report", "cluster")  # a command may hold commas
_STAND_ALONE = ("quick", "harness.quick")
_BETWEEN_COMMAS = re.compile(r"""("[^"]*"|'[^']*'|[^,]*),""")
_TEXT_OF_A_COMMAND = ("command", "read.steps", "read.final_return")


def parse_parameters(words: Sequence[str], others: list[str] | None = None) -> dict[str, str]:
    """Parse `--name value`, `--name=value`, `name=value`, and `--name` for true.

    With `others`, the words that belong to no flag are added to that.
    """
    given, words = {}, list(words)
    while words:
        word = words.pop(0)
        if others is not None and not word.startswith("-"):
            others.append(word)
            continue
        name, equals, text = word.removeprefix("--").partition("=")
        if not name or name.startswith("-") or not (equals or word.startswith("--")):
            raise UsageError(f"cannot read {word!r}; write a parameter as --name VALUE")
        if not equals:
            has_a_value = words and not words[0].startswith("--")
            if name in _STAND_ALONE and others is not None:  # a command may follow it
                has_a_value = words and words[0].lower() in ("true", "false")
            text = words.pop(0) if has_a_value else "true"
        given[name.replace("-", "_")] = text
    return given


def flag_values(given: Mapping[str, str], is_a_command: bool) -> Flags:
    """The texts of flags as the keywords of `rlbench.time` and `compare`. Commas make a sweep."""
    return {name: _value(name, text, is_a_command) for name, text in given.items()}


def _value(name: str, text: str, is_a_command: bool) -> Any:
    key = name.removeprefix("harness.")
    if key in _ALWAYS_TEXT or (is_a_command and key in _TEXT_OF_A_COMMAND):
        return True if text == "true" and key in ("report", "cluster") else text
    if key.startswith("timing.") or key == "outputs":
        return parse_value(text)
    if text[:1] in "[{":
        return parse_value(text) if key in (*TAKE_A_LIST, "at_most") else [parse_value(text)]
    parts = _BETWEEN_COMMAS.findall(f"{text},")
    if key == "allow" or (is_a_command and key in ("result", "probe.env", "switches")):
        return parts
    values = parts if key == "revision" else list(map(parse_value, parts))
    if len(values) == 1:
        return values if isinstance(values[0], list) else values[0]
    return [[each] for each in values] if key in TAKE_A_LIST else values
