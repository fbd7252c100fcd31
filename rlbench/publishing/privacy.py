"""Takes names, home paths and secrets out of results that are about to be published."""

import contextlib
import getpass
import os
import re
import socket
from collections.abc import Callable, Iterator, Mapping
from dataclasses import is_dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, get_type_hints

from rlbench.errors import UsageError
from rlbench.model.fields import Privacy
from rlbench.model.keys import slug
from rlbench.model.manifest import Manifest
from rlbench.model.results import Samples
from rlbench.store.codec import to_plain

_SECRET_NAME = re.compile(
    r"secret|pass(word|wd|phrase)|credential|(api|access|private).?key|token(?![a-z])"
    r"|(?<![a-z])(pass|auth|cookie|dsn)(?![a-z])",
    re.IGNORECASE,
)
# One word, with a long run of mixed letters and digits in it.
_TOKEN = re.compile(r"(?=.*?(?=[^\W_]*\d)(?=[^\W_]*[a-zA-Z])[^\W_]{12})\w[\w+=/-]{15,}")
_VARIABLES = ("environ", "settings")
_SHORTEST_SECRET = 5
_MARKER = re.compile(r"\[(secret \d+|credentials|email)\]")


def _user_names() -> list[str]:
    names = [os.environ.get(name) for name in ("USER", "LOGNAME", "SUDO_USER")]
    with contextlib.suppress(KeyError, OSError):
        names.insert(0, getpass.getuser())
    return [name for name in names if name]


def _host_names() -> list[str]:
    names = [socket.gethostname(), os.environ.get("HOSTNAME", "")]
    names += [name.partition(".")[0] for name in names]
    return [name for name in names if name not in ("", "localhost")]


def _secrets(value: Any, name: str = "", is_variable: bool = False) -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            # A config may also write `environ.NAME`.
            inside = is_variable or name in _VARIABLES or key.partition(".")[0] in _VARIABLES
            yield from _secrets(item, key, inside)
    elif isinstance(value, list):
        for item in value:
            yield from _secrets(item, name, is_variable)
    elif isinstance(value, str) or (is_variable and type(value) is int):
        named = _SECRET_NAME.search(name) or (is_variable and name.upper().endswith("_KEY"))
        plain = len(str(value)) < _SHORTEST_SECRET or str(value).lower() in ("false", "never")
        if not plain and (named or (is_variable and _TOKEN.fullmatch(str(value)))):
            yield str(value)


def _word(text: str) -> str:
    return rf"(?<![^\W_]){re.escape(text)}(?![^\W_])"


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, Mapping):
        return {change(key): _mapped(item, change) for key, item in value.items()}
    return [_mapped(item, change) for item in value] if isinstance(value, list) else change(value)


@cache
def _privacy_of(kind: Any) -> dict[str, Privacy | None]:
    """What each field of a dataclass says of itself."""
    hints = get_type_hints(kind, include_extras=True)
    return {name: getattr(hint, "__metadata__", [None])[0] for name, hint in hints.items()}


class Redactor:
    def __init__(self, manifest: Manifest) -> None:
        found = [*_secrets(manifest.config), *_secrets(to_plain(manifest.cases))]
        self._secrets = list(dict.fromkeys([*found, *_secrets(dict(os.environ), "environ")]))
        self._names = [*_user_names(), *_host_names()]
        self.kinds: set[str] = set()  # of what was found
        rules = [
            (
                re.escape(secret) if len(secret) >= 8 else _word(secret),
                f"[secret {number}]",
                "secrets",
            )
            for number, secret in sorted(enumerate(self._secrets, 1), key=lambda s: -len(s[1]))
        ]
        rules += [
            (r"(?<=://)[^/\s@]+(?=@)", "[credentials]", "secrets"),
            (
                r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)*\.[a-z]{2,}\b",
                "[email]",
                "email addresses",
            ),
        ]
        for folder, short in ((Path.cwd(), "."), (Path.home(), "~"), (Path.home().resolve(), "~")):
            if folder != folder.parent:
                rules.append((rf"(?<![\w.]){re.escape(str(folder))}(?![\w-])", short, "paths"))
        rules.append((r"(?<![\w.])/(?:home|Users)/[\w.-]+", "~", "paths"))
        rules += [(_word(name), "[host]", "the host's name") for name in _host_names()]
        rules += [(_word(name), "[user]", "the user's name") for name in _user_names()]
        # One pass, so that no rule rewrites what another put in.
        self._rules = rules
        self._pattern = re.compile("|".join(f"({rule[0]})" for rule in rules), re.IGNORECASE)

    def _replacement(self, match: re.Match[str]) -> str:
        _, replacement, kind = self._rules[(match.lastindex or 1) - 1]
        self.kinds.add(kind)
        return replacement

    def _scalar(self, value: Any) -> Any:
        is_secret_number = type(value) is int and str(value) in self._secrets and value >= 10**5
        if isinstance(value, str) or is_secret_number:
            return self._pattern.sub(self._replacement, str(value))
        return value

    def _id(self, text: str) -> str:
        words, _, digest = text.rpartition("-")
        for name in self._names:
            words = re.sub(_word(slug(name)), "x", words)
        return f"{words}-{digest}"

    def _cleaned(self, value: Any, privacy: Privacy | None = None) -> Any:
        if privacy is Privacy.UNPUBLISHED or value is None:
            return None
        if privacy is Privacy.USER_TEXT:
            return _mapped(value, self._scalar)
        if privacy is Privacy.NAMED_ID and isinstance(value, str):
            return self._id(value)
        if isinstance(value, list):
            return [self._cleaned(item) for item in value]
        if isinstance(value, Mapping):
            return {self._cleaned(key, privacy): self._cleaned(item) for key, item in value.items()}
        if is_dataclass(value) and not isinstance(value, type):
            fields = _privacy_of(type(value)).items()
            return replace(value, **{n: self._cleaned(getattr(value, n), p) for n, p in fields})
        return value

    def redacted(self, manifest: Manifest, samples: Samples) -> tuple[Manifest, Samples]:
        return self._cleaned(manifest), {self._id(case): found for case, found in samples.items()}


def restored(value: Any, name: str = "") -> Any:
    """A published config for this user: their names and home, and secrets from their shell."""
    if isinstance(value, Mapping):
        return {restored(key): restored(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [restored(item, name) for item in value]
    if not isinstance(value, str):
        return value
    if _MARKER.search(value) and name != "title":
        variable = name.rpartition(".")[2]
        if variable not in os.environ:
            raise UsageError(
                f"the value of {name!r} was not published; set it as an environment variable, or "
                "pass an edited copy of config.yaml"
            )
        return os.environ[variable]
    value = re.sub(r"(?<![\w/])~(?=/|$)", lambda _: str(Path.home()), value)
    user, host = next(iter(_user_names()), "user"), next(iter(_host_names()), "localhost")
    return value.replace("[user]", user).replace("[host]", host)
