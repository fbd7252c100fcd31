"""Our YAML loader. It stops at the limits, refuses a repeated key, and reads 1e6 as a number."""

import json
import re
from dataclasses import dataclass
from typing import Any

import yaml
from yaml.composer import Composer
from yaml.scanner import ScannerError

from rlbench.config import limits
from rlbench.config.characters import ODD_SPACE, SEPARATING_ODD_SPACE, odd_space_problem

LONGEST_NUMBER = 64  # characters, of one whose spelling is kept

_TAG = "tag:yaml.org,2002:"
_EXPONENT = re.compile(r"^[-+]?\d[\d_]*(\.\d*)?[eE][-+]?\d+$")
_MOST_MISSING_SPACES = 20
_KEYS_OF_COMMANDS = ("command", "build")  # in which every space separates


class TextError(yaml.MarkedYAMLError):
    """A problem with the part of a config that starts at this node, event or mark."""

    def __init__(self, part: Any, problem: str) -> None:
        super().__init__(problem=problem, problem_mark=getattr(part, "start_mark", part))


class TextPastLimitError(TextError):
    """The text is too large or too deep."""


@dataclass(frozen=True)
class Written:
    """A number or a boolean that is not spelt as JSON would spell it, such as 010 or False."""

    value: Any
    text: str


class Loader(Composer, yaml.CSafeLoader):
    """libyaml parses. PyYAML's own composer builds the nodes, so that each can be checked."""

    def __init__(self, content: bytes) -> None:
        yaml.CSafeLoader.__init__(self, content)
        Composer.__init__(self)
        self._size, self._level, self._deepest = limits.Size(), 0, 0
        # For each node with an anchor, its size and depth, which every alias of it adds again.
        self.anchored: dict[yaml.Node, tuple[limits.Size, int]] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        """`index` is the node of its key, its position in a list, or None for a key."""
        event: Any = self.peek_event()
        before, deepest = limits.Size(), self._deepest
        if isinstance(event, yaml.AliasEvent):
            node = super().compose_node(parent, index)
            if node not in self.anchored:
                raise TextError(event, f"*{event.anchor} refers to itself through its anchor")
            self._count(event, *self.anchored[node])
            return node
        before.add(self._size)
        self._deepest = 0
        self._count(event, limits.Size(1, len(getattr(event, "value", ""))), 0)
        self._level += 1
        node = super().compose_node(parent, index)
        self._level -= 1
        if event.anchor:
            size = limits.Size(self._size.values, self._size.characters)
            size.add(before, times=-1)
            self.anchored[node] = size, self._deepest - self._level
        self._deepest = max(self._deepest, deepest)
        if isinstance(node, yaml.MappingNode):
            _check_keys(node)
        elif isinstance(node, yaml.ScalarNode):
            _refuse_odd_spaces(node, getattr(index, "value", ""))
        return node

    def _count(self, event: Any, size: limits.Size, levels: int) -> None:
        self._size.add(size)
        self._deepest = max(self._deepest, self._level + levels)
        if self._deepest > limits.MOST_LEVELS:
            raise TextPastLimitError(event, limits.TOO_DEEP)
        if limit := self._size.exceeded_limit():
            raise TextPastLimitError(event, limits.too_much(limit))

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        """A node's value, or an error that has its line."""
        try:
            value = super().construct_object(node, deep)
        except (ValueError, LookupError, TypeError, OverflowError):  # such as 0x_ or !!bool maybe
            kind = node.tag.rpartition(":")[2]
            problem = f"cannot read {node.value!r:.40} as {kind}; if it is text, put it in quotes"
            raise TextError(node, problem) from None
        is_a_number = isinstance(value, int | float) and len(node.value) <= LONGEST_NUMBER
        return (
            Written(value, node.value) if is_a_number and json.dumps(value) != node.value else value
        )

    def construct_number(self, node: yaml.ScalarNode) -> int | float:
        """A float, or an integer where it is written like 1e6."""
        number = self.construct_yaml_float(node)
        is_whole = _EXPONENT.match(node.value) and number.is_integer() and abs(number) < 2**53
        return int(number) if is_whole else number

    def construct_integer(self, node: yaml.ScalarNode) -> int | str:
        """An integer as a person reads it: 010 is ten, and 1:30 is text."""
        digits = node.value.replace("_", "")
        if digits.lstrip("+-").isdigit():
            return int(digits)
        return node.value if ":" in digits else self.construct_yaml_int(node)


def composed(content: bytes) -> tuple[Loader, Any]:
    """A text's root node, and the loader that can make its values."""
    for _ in range(_MOST_MISSING_SPACES):
        try:
            return (loader := Loader(content)), loader.get_single_node()
        except ScannerError as error:
            if "nesting depth" in str(error.problem):  # libyaml reads ahead, to a limit of its own
                raise TextPastLimitError(error.problem_mark, limits.TOO_DEEP) from None
            # `{a:[1]}` is YAML, but libyaml wants a space in it.
            if "unexpected ':'" not in str(error.problem) or not error.problem_mark:
                raise
            lines, mark = content.decode("utf-8-sig", "replace").split("\n"), error.problem_mark
            line, end = lines[mark.line], mark.column + 1
            lines[mark.line], problem = f"{line[:end]} {line[end:]}", error
            content = "\n".join(lines).encode()
    raise problem


def _check_keys(mapping: yaml.MappingNode) -> None:
    """PyYAML would keep the last of two equal keys."""
    seen: dict[str, yaml.Node] = {}
    for key, _ in mapping.value:
        if not isinstance(key, yaml.ScalarNode):
            raise TextError(key, "a key must be a word")
        if key.tag != f"{_TAG}merge":
            key.tag = f"{_TAG}str"  # arms are often called `on` and `off`
            if first := seen.get(key.value):
                line = first.start_mark.line + 1
                raise TextError(key, f"the key {key.value!r} is already on line {line}; keep one")
            seen[key.value] = key


def _refuse_odd_spaces(node: yaml.ScalarNode, key: str) -> None:
    """Otherwise `size:<odd space>64` would be one word, and `64<odd space>` would be text."""
    pattern = ODD_SPACE if key in _KEYS_OF_COMMANDS else SEPARATING_ODD_SPACE
    if not (node.style or key == "title") and (found := pattern.search(node.value)):
        raise TextError(node, odd_space_problem(found[0]))


class _Dumper(yaml.SafeDumper):
    pass


for _kind in (Loader, _Dumper):
    _kind.add_implicit_resolver(f"{_TAG}float", _EXPONENT, list("-+0123456789"))
Loader.add_constructor(f"{_TAG}float", Loader.construct_number)
Loader.add_constructor(f"{_TAG}int", Loader.construct_integer)
Loader.add_constructor(f"{_TAG}timestamp", lambda _, node: node.value)


def as_yaml(config: Any, **options: Any) -> str:
    """YAML that we read back as the same values: the text "1e6" gets its quotes."""
    return yaml.dump(config, Dumper=_Dumper, sort_keys=False, allow_unicode=True, **options)
