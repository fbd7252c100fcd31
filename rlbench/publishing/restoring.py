"""Fills in what publishing took out of a config, so that this user can run it."""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rlbench.config.source import parse_value
from rlbench.config.spelling import as_values
from rlbench.errors import UsageError
from rlbench.model.manifest import TakenOut
from rlbench.publishing import identity
from rlbench.publishing.own_secrets import own_variables
from rlbench.publishing.secrets import (
    NamedValue,
    NameKind,
    all_words_of,
    is_named_like_a_secret,
    named_values,
    words_of,
)

_SECRET = re.compile(r"\[secret (number )?\d+\]")
_MARKER = re.compile(rf"{_SECRET.pattern}|\[(credentials|email|redacted)\]")
_HOME = re.compile(rf"(?<![\w/]){identity.HOME}(?=/|$)")
_COMMANDS = ("command", "build")
_NOT_PART_OF_A_NAME = ("environ", "args")
_LABELS = ("title", "name", "benchmark", "arm")  # of a suite, a benchmark or a ratio
_HOLD_PARAMETERS = ("params", "cases", "sweep", "exclude", "compare")


class Restorer:
    """Takes secrets from this shell or an env file, and names and a home from this user."""

    def __init__(self, taken_out: TakenOut) -> None:
        self._has_paths = identity.PATHS in taken_out.kinds
        self._held_by, self._variables = taken_out.variables, dict(own_variables())
        self._markers: dict[str, str] = {}  # by the variable that stands in for each
        self.guesses: dict[str, str] = {}  # by marker, the name that was put in its place

    def restored(self, value: Any, name: str = "", is_parameter: bool = False) -> Any:
        """A published config, or the part of it that is called `name`, in a form that runs."""
        if isinstance(value, Mapping):
            inside = is_parameter or name in _HOLD_PARAMETERS
            above = f"{name}." if is_parameter and name not in _NOT_PART_OF_A_NAME else ""
            return {
                self._own(key): self.restored(item, above + key, inside)
                for key, item in value.items()
            }
        if isinstance(value, list):
            flags = [name, *(item if str(item).startswith("--") else name for item in value)]
            return [self.restored(*pair, is_parameter) for pair in zip(value, flags, strict=False)]
        if not isinstance(value, str):
            return value
        if not _MARKER.search(value) or (name in _LABELS and not is_parameter):
            return self._own(value)
        if whole := _SECRET.fullmatch(value):
            secret = self._from_the_shell(name, value)
            return as_values(parse_value(secret)) if whole[1] else secret
        return self._with_secrets(self._own(value), name)

    def _own(self, text: str) -> str:
        if self._has_paths:
            text = _HOME.sub(lambda _: str(Path.home()), text)
        names = {
            identity.USER: [*identity.user_names(), "user"],
            identity.HOST: [*identity.host_names(), "localhost"],
        }
        for marker, (name, *_) in names.items():
            if marker in text:
                text, self.guesses[marker] = text.replace(marker, name), name
        return text

    def _with_secrets(self, text: str, name: str) -> str:
        inside = [found for found in named_values(text) if _SECRET.fullmatch(found.value)]
        named = {found.start for found in inside}
        inside += [
            NamedValue(self._held_by[found[0]], NameKind.VARIABLE, found[0], *found.span())
            for found in _SECRET.finditer(text)
            if found[0] in self._held_by and found.start() not in named
        ]
        if len(inside) < len(_MARKER.findall(text)):  # some have no name of their own
            return self._from_the_shell(name, text)
        for found in sorted(inside, key=lambda found: -found.start):
            secret = self._from_the_shell(found.name, found.value)
            start, end = found.start, found.end
            if name.rpartition(".")[2] in _COMMANDS and shlex.quote(secret) != secret:
                secret = shlex.quote(secret)
                if found.is_quoted:
                    start, end = start - 1, end + 1
            text = text[:start] + secret + text[end:]
        return text

    def _from_the_shell(self, name: str, published: str) -> str:
        variables = [name.rpartition(".")[2].lstrip("-").replace("-", "_")]
        # Not for any name: a parameter called `path` must not get $PATH.
        if is_named_like_a_secret(name, NameKind.FLAG):
            is_enough = is_named_like_a_secret(variables[0], NameKind.PARAMETER)
            variables.append("_".join(words_of(name) if is_enough else all_words_of(name)).upper())
        if published in self._held_by:
            variables.append(self._held_by[published])
        variable = next((each for each in reversed(variables) if each in self._variables), None)
        if variable is None:
            raise UsageError(
                f"the value of {name!r} was not published; set the environment variable "
                f"{variables[-1]}, or pass an edited copy of config.yaml"
            )
        if self._markers.setdefault(variable, published) != published:
            raise UsageError(
                f"{name!r} had several values that were not published, and one variable cannot "
                "stand for them all; pass an edited copy of config.yaml"
            )
        return self._variables[variable]
