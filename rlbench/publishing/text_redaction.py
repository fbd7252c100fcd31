"""Takes secrets, names and paths out of one text or number."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote, unquote

from rlbench.publishing.identity import Redaction
from rlbench.publishing.secrets import (
    NamedValue,
    NameKind,
    SecretRule,
    issued_tokens,
    named_values,
    secret_urls,
)

_SHORTEST_SOUGHT = 5  # a shorter secret may be an ordinary word, so it goes only beside its name
_SHORTEST_SOUGHT_INSIDE_WORDS = 8
_URL_CREDENTIALS = r"(?<=://)[^/\s]+(?=@)"
_URL_PASSWORD = re.compile(r"://[^/\s:]*:([^/\s]+)@")
_PARAMETER = re.compile(r"\{(\w+)\}")
_VARIABLE = re.compile(r"\$\w+|\$\{\w+\}")
_LONG_TOKEN = re.compile(r"[\w-]{20,}")
_TELLING_START = 16  # of such a token, in a message that was cut short
_KIND = "secrets"


class Secrets:
    """The secrets that have been found, each with a numbered marker."""

    def __init__(self, rule: SecretRule) -> None:
        self.rule = rule
        self._found: dict[str | float, Redaction] = {}
        self._sought: dict[str, Redaction] = {}  # in all texts

    def redaction_of(self, name: str, value: str | float) -> Redaction:
        """The same marker wherever the same value stands. A number's says that it is one."""
        if value not in self._found:
            noun = "secret" if isinstance(value, str) else "secret number"
            marker = f"[{noun} {len(self._found) + 1}]"
            self._found[value] = Redaction(marker, _KIND, f"the value of {name}")
        return self._found[value]

    def learn(self, name: str, role: NameKind, value: Any) -> None:
        """Note the secrets that a scalar is or holds, to find them again in errors and metrics."""
        if self.rule.is_secret(name, role, value):
            self._seek(name, value)
        if isinstance(value, str) and not self.rule.is_kept(name):
            for url, parts in secret_urls(value, name):
                self._seek(name, url[0], *parts)  # an error may quote only its path
            for found in self.inside(value):
                self._seek(found.name, found.value)
            for password in _URL_PASSWORD.findall(value):
                self._seek(f"the password in {name}", password)

    def marker_of(self, value: str) -> str | None:
        """Return the value's placeholder, if it has been found to be a secret."""
        return self._found[value].marker if value in self._found else None

    def parameters_in(self, text: str) -> Iterator[str]:
        """The parameters that a command passes as secrets, such as the `k` of `--api-key {k}`."""
        for found in named_values(text):
            parameter = _PARAMETER.fullmatch(found.value)
            if parameter and self.rule.is_secret(found.name, found.role, found.value):
                yield parameter[1]

    def _seek(self, name: str, value: str | float, *parts: str) -> None:
        redaction = self.redaction_of(name, value)
        for text in (str(value), *parts):
            for form in (text, quote(text, ""), unquote(text), json.dumps(text)[1:-1]):
                if min(len(text), len(form)) >= _SHORTEST_SOUGHT:
                    self._sought[form] = redaction

    def inside(self, text: str) -> Iterator[NamedValue]:
        """The secrets that a text gives away: beside their names, by their shape, or as URLs."""
        values = list(named_values(text))
        secrets = [
            found
            for found in values
            if not (_PARAMETER.fullmatch(found.value) or _VARIABLE.fullmatch(found.value))
            if self.rule.is_secret(found.name, found.role, found.value)
        ]
        names = {found.start: found.name for found in values}
        for match in (*(url for url, _ in secret_urls(text)), *issued_tokens(text)):
            name = names.get(match.start(), "a key or link")
            if not self.rule.is_kept(name):
                secrets.append(NamedValue(name, NameKind.PARAMETER, match[0], *match.span()))
        end = 0
        for found in sorted(secrets, key=lambda found: (found.start, -found.end)):
            if found.start >= end:
                end = found.end
                yield found

    def patterns(self) -> dict[str, Redaction]:
        """Return what is sought in every text. The longest is first, as it may hold another."""
        patterns = {_URL_CREDENTIALS: Redaction("[credentials]", _KIND, "a URL's credentials")}
        for secret in sorted(self._sought, key=len, reverse=True):
            pattern = re.escape(secret)
            if len(secret) < _SHORTEST_SOUGHT_INSIDE_WORDS:
                pattern = rf"(?<![^\W_]){pattern}(?![^\W_])"
            patterns[pattern] = self._sought[secret]
        for secret in filter(_LONG_TOKEN.fullmatch, self._sought):
            patterns.setdefault(rf"{secret[:_TELLING_START]}[\w-]*", self._sought[secret])
        return patterns


class TextRedactor:
    """Replaces all that the patterns match, and secrets beside their names."""

    def __init__(self, secrets: Secrets, patterns: Mapping[str, Redaction]) -> None:
        self._secrets, self._redactions = secrets, list(patterns.values())
        # One pass, so that no pattern rewrites what another put in.
        self._pattern = re.compile("|".join(f"({pattern})" for pattern in patterns))
        self._done: dict[str, tuple[str, list[Redaction]]] = {}  # cases repeat most texts

    def redacted(self, text: str) -> tuple[str, list[Redaction]]:
        """The text as it may be published, and what was taken out of it."""
        if text not in self._done:
            made: list[Redaction] = []
            parts, end = [], 0
            for found in self._secrets.inside(text):
                redaction = self._secrets.redaction_of(found.name, found.value)
                parts += [self._by_pattern(text[end : found.start], made), redaction.marker]
                made.append(redaction)
                end = found.end
            self._done[text] = "".join([*parts, self._by_pattern(text[end:], made)]), made
        return self._done[text]

    def _by_pattern(self, text: str, made: list[Redaction]) -> str:
        def marker(match: re.Match[str]) -> str:
            made.append(self._redactions[(match.lastindex or 1) - 1])
            return made[-1].marker

        return self._pattern.sub(marker, text)


def word_pattern(word: str) -> str:
    """A pattern for a word that the user wants gone, also where it is joined to others."""
    return rf"(?i:(?<![^\W_]){re.escape(word)}(?![^\W_]))"
