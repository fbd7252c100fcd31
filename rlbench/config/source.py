"""Reads config files as people write them, and remembers where each value stood."""

import contextlib
import difflib
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from yaml.parser import ParserError
from yaml.reader import ReaderError
from yaml.scanner import ScannerError

from rlbench.config import limits
from rlbench.config.characters import SEPARATING_ODD_SPACE, odd_space_problem
from rlbench.config.limits import Place
from rlbench.config.loader import TextPastLimitError, composed
from rlbench.config.spelling import as_meant, as_values
from rlbench.errors import UsageError

_LEVELS_WITH_LINES = 12  # a deeper value gets the line of what holds it
_HALF_AN_EMOJI = re.compile(rb"\\ud(?=[89a-f])", re.IGNORECASE)
_KEYS = (
    "name",
    "title",
    "seed",
    "seed_limit",
    "timing",
    "resources",
    "targets",
    "benchmarks",
    "ratios",
)


class ConfigError(UsageError):
    """The message names the place and the likely fix."""


class LimitError(ConfigError):
    """The config is past one of the limits of size, nesting and cases."""


def suggestion(word: object, choices: Iterable[str]) -> str:
    """The end of a message about a word that is not among the choices."""
    choices = list(choices)
    close = difflib.get_close_matches(str(word), choices, n=1)
    return f"did you mean {close[0]!r}?" if close else f"expected one of: {', '.join(choices)}"


@dataclass
class Source:
    """A config's values, and the `file:line` of each."""

    values: dict[str, Any] = field(default_factory=dict)
    lines: dict[Place, str] = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)
    overrides: dict[str, Any] = field(default_factory=dict)
    names_places: bool = True  # not for a config that a command made from its arguments

    def error(self, place: Place, message: str) -> ConfigError:
        """An error of one line, which starts with the file, line and keys of `place`."""
        known = (place[:length] for length in range(len(place), -1, -1))
        line = next((self.lines[part] for part in known if part in self.lines), "config")
        words = [str(part) for part in place]
        if not self.names_places:
            words = words[-1:] if len(place) > 2 else []
        elif place[:1] == ("benchmarks",) and len(place) > 1:
            words[:2] = [f"benchmarks[{place[1]}]"]
            with contextlib.suppress(LookupError, TypeError):
                words[0] = f"benchmarks[{self.values['benchmarks'][place[1]]['name']}]"
        text = ": ".join(filter(None, [line, ".".join(words)[:200], message]))
        return ConfigError(_with_visible_escapes(text))

    def check_limits(self) -> None:
        """Raise LimitError if the config is too large or too deep, or makes too many cases."""
        try:
            limits.check_limits(self.values)
        except limits.PastLimitError as error:
            raise LimitError(str(self.error(error.place, error.problem))) from None


def _with_visible_escapes(text: str) -> str:
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def deep_merge(base: Mapping[str, Any], update: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with the values of `update`. Where both have a mapping, those are merged too."""
    merged = dict(base)
    for key, value in update.items():
        both = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = deep_merge(merged[key], value) if both else value
    return merged


def parse_value(text: str) -> Any:
    """A value from a command line, read as it would be in a file. `as_meant` makes it plain."""
    try:
        loader, root = composed(os.fsencode(text))
        return root and loader.construct_document(root)
    except TextPastLimitError as error:
        raise LimitError(f"{text[:40]!r}: {error.problem}") from None
    except yaml.YAMLError:
        return text


def _typed(value: Any) -> Any:
    """Snakemake leaves nested `--config` values as strings, and `"false"` is true."""
    if isinstance(value, Mapping):
        return {str(key): _typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_typed, value))
    parsed = parse_value(value) if isinstance(value, str) and value and "#" not in value else value
    return parsed if isinstance(as_values(parsed), int | float | None) else value


def _lines_in(node: yaml.Node, place: Place = ()) -> Iterator[tuple[Place, int]]:
    """The line of each value's key, counted from 1."""
    children: list[tuple[str | int, yaml.Node, yaml.Node]] = []
    if isinstance(node, yaml.MappingNode):
        children = [(key.value, key, value) for key, value in node.value]
    elif isinstance(node, yaml.SequenceNode):
        children = [(index, item, item) for index, item in enumerate(node.value)]
    for part, marked, child in children if len(place) < _LEVELS_WITH_LINES else []:
        yield (*place, part), marked.start_mark.line + 1
        yield from _lines_in(child, (*place, part))


def _explained(error: yaml.YAMLError, content: bytes) -> tuple[int, str]:
    """The line of a YAML error, and its cause. libyaml does not name what cannot be seen."""
    if isinstance(error, ReaderError):
        cause = f"YAML does not allow the character U+{error.character:04X}; remove it"
        if "UTF" in error.reason:
            cause = "this is not UTF-8; save the file as UTF-8"
        return content.count(b"\n", 0, error.position) + 1, cause
    assert isinstance(error, yaml.MarkedYAMLError)
    marks = [mark for mark in (error.problem_mark, error.context_mark) if mark]
    line, lines = marks[0].line, content.decode("utf-8-sig", "replace").split("\n")
    if not isinstance(error, ScannerError | ParserError):
        context = f"{error.context}, " if error.context else ""
        return line + 1, f"{context}{error.problem}"
    # An odd space is read as a word, so the parser often stumbles only on the line after it.
    for number in (each for each in (line, line - 1, marks[-1].line) if 0 <= each < len(lines)):
        if found := SEPARATING_ODD_SPACE.search(lines[number].partition(" #")[0]):
            return number + 1, odd_space_problem(found[0])
    if "".join(lines[line : line + 1])[marks[0].column :].startswith("\t"):
        return line + 1, "YAML does not allow a tab here; use spaces"
    return line + 1, str(error.problem).replace("unexpected ':'", "no space after a colon")


def _read_yaml(path: Path, content: bytes, source: Source) -> Any:
    try:
        loader, root = composed(content)
        if not isinstance(root, yaml.MappingNode):
            return None
        source.lines[()] = f"{path}:{root.start_mark.line + 1}"
        source.lines |= {place: f"{path}:{line}" for place, line in _lines_in(root)}
        # Top-level keys that only hold text for `*aliases` elsewhere.
        holders = {key.value for key, value in root.value if value in loader.anchored} - {*_KEYS}
        return {k: v for k, v in loader.construct_document(root).items() if k not in holders}
    except yaml.YAMLError as error:
        kind = LimitError if isinstance(error, TextPastLimitError) else ConfigError
        raise kind("{}:{}: {}".format(path, *_explained(error, content))) from None


def _read_file(path: Path, source: Source) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(limits.MOST_BYTES + 1)
    except FileNotFoundError:
        raise ConfigError(f"{path}: no such file; `rlbench init` writes a starter config") from None
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    if len(content) > limits.MOST_BYTES:
        raise LimitError(f"{path}:{len(content.splitlines())}: {limits.TOO_LARGE}")
    try:
        values = json.loads(content)
    except (ValueError, RecursionError):
        values = _read_yaml(path, content, source)
    else:  # for its lines and its limits. JSON is YAML, but for an emoji in two escapes.
        _read_yaml(path, _HALF_AN_EMOJI.sub(rb"\\ue", content), source)
    if not isinstance(values, dict):
        line, problem = 1, "expected a mapping with a `benchmarks` list"
        if found := SEPARATING_ODD_SPACE.search(text := content.decode("utf-8-sig", "replace")):
            line, problem = text.count("\n", 0, found.start()) + 1, odd_space_problem(found[0])
        raise ConfigError(f"{path}:{line}: {problem}")
    return {key: value for key, value in values.items() if not key.startswith("x-")}


def read_source(files: Sequence[Path], overrides: Mapping[str, Any] | None = None) -> Source:
    """The files merged in order, and then the values that Snakemake's `--config` gave."""
    Source(dict(overrides or {}), {(): "--config"}).check_limits()  # before they are copied
    typed = _typed(overrides or {})
    source = Source(files=list(files), overrides=as_meant(typed))
    for path in files:
        source.values = deep_merge(source.values, _read_file(path, source))
    source.values = as_meant(deep_merge(source.values, typed))
    for key, value in source.overrides.items():
        kept = {p: line for p, line in source.lines.items() if p[:1] != (key,)}
        source.lines = {**(source.lines if isinstance(value, dict) else kept), (key,): "--config"}
    return source
