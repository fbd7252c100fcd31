"""Finds the Python statements that a change touches, and those of them that did not run.

Statements are compared by their syntax, so comments, docstrings and layout are no change.
"""

import ast
import difflib
import hashlib
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rlbench.measure.revisions import ChangedFiles
from rlbench.measure.unchanged import reach_of
from rlbench.model.records import Warmup
from rlbench.model.script import Statement
from rlbench.model.specs import CaseSpec

_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")
_DO_NOTHING = ast.Pass, ast.Global, ast.Nonlocal, ast.Try, ast.TryStar, ast.match_case


class _Hunk(NamedTuple):
    name: str
    old: list[Statement]
    new: list[Statement]


def _does_something(node: ast.AST) -> bool:
    is_a_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    is_a_declaration = isinstance(node, ast.AnnAssign) and not node.value
    return not (is_a_docstring or is_a_declaration or isinstance(node, _DO_NOTHING))


def _within(parent: ast.AST, file: str, place: str) -> Iterator[tuple[str, Statement]]:
    """Yield each statement with its syntax and its nesting. That of a block is its heading."""
    for block in _BLOCKS:
        for node in getattr(parent, block, ()):
            inner = [each for name in _BLOCKS for each in getattr(node, name, ())]
            if _does_something(node):
                heading = {name: v for name, v in ast.iter_fields(node) if name not in _BLOCKS}
                text = ast.dump(type(node)(**heading))
                first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
                last = max(getattr(inner[0], "lineno", 0) - 1, first) if inner else node.end_lineno
                column = node.col_offset if first == getattr(parent, "lineno", 0) else 0
                yield f"{place}/{block} {text}", Statement(file, first, last, column)
            yield from _within(node, file, f"{place}/{block}")


def _statements(path: Path) -> list[tuple[str, Statement]]:
    if not path.is_file():
        return []
    file = hashlib.sha256(source := path.read_bytes()).hexdigest()
    try:
        with warnings.catch_warnings(action="ignore"):
            return list(_within(ast.parse(source), file, ""))
    except (SyntaxError, ValueError, RecursionError):  # then none of it can be seen to run
        return [(file, Statement(file, 0, 0, 0))]


def _hunks(files: ChangedFiles) -> Iterator[_Hunk]:
    for name in (each for each in files.names if each.endswith(".py")):
        old, new = map(_statements, files.versions(name))
        before, after = ([text for text, _ in each] for each in (old, new))
        matcher = difflib.SequenceMatcher(None, before, after, autojunk=False)
        for kind, old_start, old_end, new_start, new_end in matcher.get_opcodes():
            sides = old[old_start:old_end], new[new_start:new_end]
            if kind != "equal":
                yield _Hunk(name, *([statement for _, statement in each] for each in sides))


def statements_to_trace(arms: Sequence[CaseSpec], index: int) -> list[Statement]:
    """List the changed statements of an arm. The baseline's are those of all comparisons."""
    others = [arms[index]] if index else arms[1:]
    hunks = (hunk for new in others for hunk in _hunks(ChangedFiles(arms[0], new)))
    return sorted({each for hunk in hunks for each in (hunk.new if index else hunk.old)})


def lines_not_run(arms: tuple[CaseSpec, CaseSpec], warmups: Sequence[Warmup]) -> list[str]:
    """List as `file:number` the changed statements that a cut has kept from running."""
    scripts = [each.found.script for each in warmups if each.found and each.found.script]
    if len(scripts) < 2 or not any(each.is_cut for each in scripts):
        return []
    ran = {Statement(*each) for script in scripts for each in script.statements_run}
    files, found = ChangedFiles(*arms), []
    hunks = [each for each in _hunks(files) if not ran.issuperset(each.old + each.new)]
    sides = range(2) if hunks else ()
    loaded = [reach_of(arms[side], warmups[side].facts or {}, files, side) for side in sides]
    for name, old, new in hunks:
        was_dead = ran.isdisjoint(old) and not ran.isdisjoint(new)  # and the change calls it
        not_run = [e for e in new if e not in ran] or [e for e in old if e not in ran]
        is_live = not (was_dead and ran.issuperset(new))
        if is_live and any(each.has_read(name) or each.names(name) for each in loaded):
            found += [f"{name}:{each.first}" for each in not_run]
    return list(dict.fromkeys(found))
