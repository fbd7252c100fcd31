"""Reads config files as people write them, and remembers where each value stood."""

import contextlib
import difflib
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from rlbench.errors import UsageError

Place = tuple[str | int, ...]

_MERGE_TAG = "tag:yaml.org,2002:merge"
_REVISION = "revision"
_EXPONENT = re.compile(r"^[-+]?\d[\d_]*(\.\d*)?[eE][-+]?\d+$")


class ConfigError(UsageError):
    """The message names the place and the likely fix."""


def suggestion(word: object, choices: Iterable[str]) -> str:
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
    anchored: set[str] = field(default_factory=set)  # among `resources` and `targets`

    def error(self, place: Place, message: str) -> ConfigError:
        known = (place[:length] for length in range(len(place), -1, -1))
        line = next((self.lines[part] for part in known if part in self.lines), "config")
        words = [str(part) for part in place]
        if not self.names_places:
            words = words[-1:] if len(place) > 2 else []
        elif place[:1] == ("benchmarks",) and len(place) > 1:
            words[:2] = [f"benchmarks[{place[1]}]"]
            with contextlib.suppress(LookupError, TypeError):
                words[0] = f"benchmarks[{self.values['benchmarks'][place[1]]['name']}]"
        return ConfigError(": ".join(filter(None, [line, ".".join(words), message])))


def deep_merge(base: Mapping[str, Any], update: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in update.items():
        both = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = deep_merge(merged[key], value) if both else value
    return merged


class _Loader(yaml.SafeLoader):
    """YAML 1.1, except that 1e6 is a number, a date stays text, and so does every key."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.anchored: set[int] = set()

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()
        node = super().compose_node(parent, index)
        if event.anchor and not isinstance(event, yaml.AliasEvent):
            self.anchored.add(id(node))
        return node

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen: dict[str, int] = {}
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise yaml.MarkedYAMLError(
                    problem="a key must be a word", problem_mark=key.start_mark
                )
            if key.tag != _MERGE_TAG:
                key.tag = "tag:yaml.org,2002:str"  # arms are often called `on` and `off`
                if key.value in seen:
                    problem = (
                        f"the key {key.value!r} is already on line {seen[key.value]}; keep one"
                    )
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen[key.value] = key.start_mark.line + 1
        return node

    def construct_number(self, node: yaml.ScalarNode) -> int | float:
        number = self.construct_yaml_float(node)
        whole = _EXPONENT.match(node.value) and number.is_integer() and abs(number) < 2**53
        return int(number) if whole else number

    def construct_integer(self, node: yaml.ScalarNode) -> int | str:
        if ":" in node.value:  # not base 60
            return node.value
        digits = node.value.replace("_", "")
        return int(digits) if digits.lstrip("+-").isdigit() else self.construct_yaml_int(node)


_Loader.add_implicit_resolver("tag:yaml.org,2002:float", _EXPONENT, list("-+0123456789"))
_Loader.add_constructor("tag:yaml.org,2002:float", _Loader.construct_number)
_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_integer)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)


def parse_value(text: str) -> Any:
    """A value from a command line, read as it would be in a file."""
    try:
        return yaml.load(text, _Loader)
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
    for part, marked, child in children if len(place) < 12 else []:
        yield (*place, part), marked, child
        yield from _walk(child, (*place, part))


def _keep_revisions_as_text(root: yaml.Node) -> None:
    """YAML would read the hashes 0123456 and 12345e6 as numbers."""
    for place, _, node in _walk(root):
        if _is_revision(place) and node.tag.endswith((":int", ":float")):
            node.tag = "tag:yaml.org,2002:str"


def _read_text(path: Path) -> str:
    try:
        raw = path.read_bytes()
        text = raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except FileNotFoundError:
        raise ConfigError(f"{path}: no such file; `rlbench init` writes a starter config") from None
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}:{line}: this is not UTF-8; save the file as UTF-8") from None
    with contextlib.suppress(ValueError):
        json.loads(text)
        return text.replace("\t", " ")  # JSON may be indented with tabs
    return text


def _read_file(path: Path, source: Source) -> dict[str, Any]:
    try:
        loader = _Loader(_read_text(path))
        root = loader.get_single_node()
        if root:
            _keep_revisions_as_text(root)
        values: Any = root and loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        problem = str(error.problem)
        if "'\\t'" in problem:
            problem = "YAML does not allow a tab here; use spaces"
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ConfigError(f"{path}:{line}: {problem}") from None
    except yaml.YAMLError as error:
        raise ConfigError(f"{path}: {str(error).splitlines()[0]}") from None
    if not isinstance(root, yaml.MappingNode):
        raise ConfigError(f"{path}: expected a mapping with a `benchmarks` list")
    source.lines[()] = str(path)
    source.lines |= {at: f"{path}:{marked.start_mark.line + 1}" for at, marked, _ in _walk(root)}
    # Top-level keys that only hold text for `*aliases` elsewhere.
    holders = {key.value for key, value in root.value if id(value) in loader.anchored}
    source.anchored |= holders & {"resources", "targets"}
    holders -= {"name", "title", "seed", "seed_limit", "timing", "benchmarks", "ratios"}
    holders -= source.anchored
    return {k: v for k, v in values.items() if k not in holders and not k.startswith("x-")}


def read_source(files: Sequence[Path], overrides: Mapping[str, Any] | None = None) -> Source:
    source = Source(files=list(files), overrides=_typed(overrides or {}))
    for path in files:
        source.values = deep_merge(source.values, _read_file(path, source))
    source.values = deep_merge(source.values, source.overrides)
    for key, value in source.overrides.items():
        kept = {p: line for p, line in source.lines.items() if p[:1] != (key,)}
        source.lines = {**(source.lines if isinstance(value, dict) else kept), (key,): "--config"}
    return source
