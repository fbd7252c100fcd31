"""Parameters and timing from a command line's `--name VALUE` flags."""

from collections.abc import Mapping, Sequence
from typing import Any

from rlbench.config.source import parse_value
from rlbench.errors import UsageError

_NEVER_SWEPT = ("build",)  # a command may hold commas
_TEXT_OF_A_COMMAND = ("command", "read.steps", "read.final_return")


def parse_parameters(words: Sequence[str], others: list[str] | None = None) -> dict[str, str]:
    """From `--name value`, `--name=value`, `name=value`, and `--name` for true.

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
            text = words.pop(0) if words and not words[0].startswith("--") else "true"
        given[name.replace("-", "_")] = text
    return given


def _values(name: str, text: str, is_a_command: bool) -> list[Any]:
    if name in _NEVER_SWEPT or (is_a_command and name in _TEXT_OF_A_COMMAND):
        return [text]
    if is_a_command and name == "result" and text[:1] != "[":
        return [text.split(",")]
    if name == "revision":  # a hash may look like a number
        return list(text.split(","))
    return [parse_value(part) for part in ([text] if text[:1] in "[{" else text.split(","))]


def benchmark_keys(given: Mapping[str, str], is_a_command: bool) -> dict[str, dict[str, Any]]:
    """`params`, `timing`, and `sweep` if there is one."""
    timing = {k[7:]: parse_value(text) for k, text in given.items() if k.startswith("timing.")}
    values = {
        name: _values(name, text, is_a_command)
        for name, text in given.items()
        if not name.startswith("timing.")
    }
    params = {name: options[0] for name, options in values.items() if len(options) == 1}
    sweep = {name: options for name, options in values.items() if len(options) > 1}
    return {"params": params, "timing": timing} | ({"sweep": sweep} if sweep else {})
