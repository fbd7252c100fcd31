"""A command line as a config gives it: its words, and the {names} in them."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Collection, Mapping
from typing import Any

from rlbench.model.codes import Code

COMMAND = "command"  # the workload's name
AUTO = "auto"  # as `max_steps`
PYTHON_NAME = r"\w+(\.\w+)*:\w+(\.\w+)*"  # module:name
HARNESS = "harness"  # `harness.NAME` is always our setting, whatever a command fills in
# The settings of a command that give way to a {name} in it. With `steps` and `max_steps`, one
# value serves both the command and us.
SETTINGS = ("result", "clock", "read", "probe", "switches")

_NAME = re.compile(r"\{(\{[A-Za-z_]\w*\})\}|(?<!\$)\{([A-Za-z_]\w*)\}")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)


class Clock(Code):
    """Which part of a command's run is timed."""

    LOOP = "loop"  # from the first transition
    WHOLE = "whole"


def split(command: str) -> tuple[dict[str, str], list[str]]:
    """The variables that it sets before the program's name, and its words."""
    variables, words = {}, shlex.split(command.replace("\\\n", " "))
    while words and (assignment := _ASSIGNMENT.fullmatch(words[0])):
        variables[assignment[1]] = assignment[2]
        del words[0]
    return variables, words


def names_in(text: str) -> set[str]:
    """The {names} in a command that are to be filled in."""
    return {name for _, name in _NAME.findall(text) if name}


def users_names(commands: str, flags: Collection[str]) -> set[str]:
    """The names of flags that are the user's, since a command fills them in.

    A name that gets its value as `args.NAME` leaves the plain flag to us.
    """
    return {name for name in names_in(commands) - {COMMAND} if f"args.{name}" not in flags}


def settings_in(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Return a command's parameters as we read them. A setting that it fills in is the user's."""
    users = names_in(str(parameters.get(COMMAND))).intersection(SETTINGS)
    settings = {name: value for name, value in parameters.items() if name not in users}
    if isinstance(settings.get(HARNESS), Mapping):
        settings |= settings.pop(HARNESS)
    return settings


def filled(text: str, values: Mapping[str, Any]) -> str:
    """Other braces stay, since a word may be JSON or code. `{{name}}` gives `{name}`."""

    def replacement(match: re.Match[str]) -> str:
        escaped, name = match.groups()
        if name not in values:
            return escaped or match[0]
        return values[name] if isinstance(values[name], str) else json.dumps(values[name])

    return _NAME.sub(replacement, text)
