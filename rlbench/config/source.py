"""Reads config files as people write them, and remembers where each value stood."""

import contextlib
import difflib
import gc
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from rlbench.config import limits
from rlbench.config.characters import SEPARATING_ODD_SPACE, odd_space_problem
from rlbench.config.dialect import TEXT_TAG, values_of
from rlbench.config.document import TextError, TextPastLimitError, line_of, parse
from rlbench.config.limits import Place
from rlbench.errors import UsageError

_REVISION = "revision"
_LEVELS_WITH_LINES = 12  # a deeper value gets the line of what holds it
_ESCAPE_IN_JSON = re.compile(r"(\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\.", re.IGNORECASE)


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
    """A value from a command line, read as it would be in a file."""
    try:
        root = parse(text).root
        return root and values_of(root)
    except TextPastLimitError as error:
        raise LimitError(f"{text[:40]!r}: {error.problem}") from None
    except yaml.YAMLError:
        return text


def _typed(value: Any) -> Any:
    """Snakemake leaves nested `--config` values as strings, and `"false"` is true."""
    if isinstance(value, Mapping):
        return {str(k): item if k == _REVISION else _typed(item) for k, item in value.items()}
    if isinstance(value, list):
        return [_typed(item) for item in value]
    parsed = parse_value(value) if isinstance(value, str) and value else value
    return parsed if isinstance(parsed, int | float | None) and "#" not in str(value) else value


def _is_revision(place: Place) -> bool:
    """Ours, and no key of that name deeper in a workload's parameters."""
    keys = [part for part in place if not isinstance(part, int) and part != "<<"]
    is_an_arms = keys[:2] == ["benchmarks", "compare"] and len(keys) == 4
    return keys[-1:] == [_REVISION] and (is_an_arms or (keys[0] == "benchmarks" and len(keys) == 3))


def _walk(node: yaml.Node, place: Place = ()) -> Iterator[tuple[Place, yaml.Node, yaml.Node]]:
    """Each value with its place, and the node that marks its line."""
    children: list[tuple[str | int, yaml.Node, yaml.Node]] = []
    if isinstance(node, yaml.MappingNode):
        children = [(key.value, key, value) for key, value in node.value]
    elif isinstance(node, yaml.SequenceNode):
        children = [(index, item, item) for index, item in enumerate(node.value)]
    for part, marked, child in children if len(place) < _LEVELS_WITH_LINES else []:
        yield (*place, part), marked, child
        yield from _walk(child, (*place, part))


def _note_lines(root: yaml.Node, path: Path, source: Source) -> None:
    name = str(path)
    source.lines[()] = f"{name}:{line_of(root)}"
    for place, marked, node in _walk(root):
        source.lines[place] = f"{name}:{line_of(marked)}"
        # YAML would read the hashes 0123456 and 12345e6 as numbers.
        if _REVISION in place and _is_revision(place) and node.tag.endswith((":int", ":float")):
            node.tag = TEXT_TAG


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            raw = file.read(limits.MOST_BYTES + 1)
        if len(raw) > limits.MOST_BYTES:
            raise TextPastLimitError(raw.count(b"\n") + 1, limits.TOO_LARGE)
        return raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except FileNotFoundError:
        raise ConfigError(f"{path}: no such file; `rlbench init` writes a starter config") from None
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise TextError(line, "this is not UTF-8; save the file as UTF-8") from None


def _json_as_yaml(text: str) -> str:
    """JSON is YAML, but for tabs as indents and an emoji written as two escapes."""
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return text

    def joined(escape: re.Match[str]) -> str:
        if escape[1]:
            return json.loads(f'"{escape[1]}"')
        return escape[0]

    return _ESCAPE_IN_JSON.sub(joined, text.replace("\t", " "))


@contextlib.contextmanager
def _naming_the_file(path: Path) -> Iterator[None]:
    try:
        yield
    except TextPastLimitError as error:
        raise LimitError(f"{path}:{error.line}: {error.problem}") from None
    except TextError as error:
        raise ConfigError(f"{path}:{error.line}: {error.problem}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ConfigError(f"{path}:{line}: {error.problem}") from None


@contextlib.contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """A large config makes many objects and no garbage. Looking for some doubles the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _read_file(path: Path, source: Source) -> dict[str, Any]:
    with _naming_the_file(path), _without_garbage_collection():
        text = _read_text(path)
        document = parse(_json_as_yaml(text))
        root, values = document.root, None
        if root:
            _note_lines(root, path, source)
            values = values_of(root)
        if root is None or not isinstance(values, dict):
            if found := SEPARATING_ODD_SPACE.search(text):
                raise TextError(text.count("\n", 0, found.start()) + 1, odd_space_problem(found[0]))
            raise TextError(1, "expected a mapping with a `benchmarks` list")
    anchored = set(document.anchored)
    # Top-level keys that only hold text for `*aliases` elsewhere.
    holders = {key.value for key, value in root.value if value in anchored}
    holders -= {"name", "title", "seed", "seed_limit", "timing", "benchmarks", "ratios"}
    holders -= {"resources", "targets"}
    return {k: v for k, v in values.items() if k not in holders and not k.startswith("x-")}


def read_source(files: Sequence[Path], overrides: Mapping[str, Any] | None = None) -> Source:
    """The files merged in order, and then the values that Snakemake's `--config` gave."""
    Source(dict(overrides or {}), {(): "--config"}).check_limits()  # before they are copied
    source = Source(files=list(files), overrides=_typed(overrides or {}))
    for path in files:
        source.values = deep_merge(source.values, _read_file(path, source))
    source.values = deep_merge(source.values, source.overrides)
    for key, value in source.overrides.items():
        kept = {p: line for p, line in source.lines.items() if p[:1] != (key,)}
        source.lines = {**(source.lines if isinstance(value, dict) else kept), (key,): "--config"}
    return source
