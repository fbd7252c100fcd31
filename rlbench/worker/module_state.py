"""Finds the values in the user's modules that a function depends on, and gives each a digest.

The caller of the Python API and a worker both do that. Where their digests differ, the caller has
changed the value since its import, as a notebook's cell may.
"""

from __future__ import annotations

import contextlib
import copyreg
import functools
import hashlib
import importlib
import os
import sys
from collections.abc import Collection, Iterator
from pathlib import PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

from rlbench.worker.digest import digest_of, flatten
from rlbench.worker.messages import FindChanges
from rlbench.worker.places import PACKAGE, is_library, is_stdlib, is_within

Place = tuple[str, ...]  # a module's name, and the attributes that lead from it to a value

_OF_A_FUNCTION = ("__code__", "__defaults__", "__kwdefaults__")
_SCALARS = (type(None), bool, int, float, complex)
_MISSING = object()


def is_of_a_library(module: str) -> bool:
    """Whether a module that has been imported is Python's, an installed package's, or ours."""
    package = module.partition(".")[0]
    files = (getattr(sys.modules.get(name), "__file__", None) for name in (module, package))
    if not (file := next(filter(None, files), None)):
        return package in sys.builtin_module_names
    return is_library(file) or is_stdlib(file) or is_within(file, PACKAGE)


def _attribute(owner: Any, name: str) -> Any:
    """Read an attribute as it is stored, so that a class gives a property and not its value."""
    if isinstance(owner, type | ModuleType):
        return vars(owner).get(name, _MISSING)
    if name.isdigit():  # a cell of a closure
        return dict(enumerate(owner)).get(int(name), _MISSING) if type(owner) is tuple else _MISSING
    with contextlib.suppress(AttributeError, ValueError):  # the second is from an empty cell
        return getattr(owner, name)
    return _MISSING


def value_at(place: Place) -> Any:
    """Return the value at a place, in a module that has been imported."""
    return functools.reduce(_attribute, place[1:], sys.modules.get(place[0], _MISSING))


def restore(values: dict[Place, Any]) -> None:
    """Set these values. All of their modules are imported first, as they were in the caller."""
    for module, *_ in values:
        importlib.import_module(module)
    for place, value in values.items():
        setattr(value_at(place[:-1]), place[-1], value)


def _place_of(value: Any) -> Place | None:
    """Find a function or class under its own name, and perhaps beneath decorators."""
    place = (str(value.__module__), *value.__qualname__.split("."))
    while (found := value_at(place)) is not value:
        if _wrapped_by(found) is None:
            return None
        place = (*place, "__wrapped__")
    return place


def _wrapped_by(value: Any) -> Any:
    """Return the function beneath a decorator, such as a cache or a compiler."""
    is_a_wrapper = callable(value) or isinstance(value, classmethod)
    wrapped = getattr(value, "__wrapped__", None) if is_a_wrapper else None
    return wrapped if type(getattr(wrapped, "__qualname__", None)) is str else None


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _members(owner: type | ModuleType) -> list[str]:
    """List what a class or a module defines, without what Python adds to it."""
    return [
        name
        for name, value in vars(owner).items()
        if not name.startswith("__") or isinstance(value, FunctionType)
    ]


class ModuleState:
    """Takes digests of values, and notes the places in the user's modules that they refer to."""

    def __init__(self, own: Collection[str], folder: str) -> None:
        """`own` are the user's modules that a worker imports anew. The caller works in `folder`."""
        self._own = own
        self._places: list[Place] = []
        self._seen: dict[int, tuple[Any, bytes]] = {}  # each value is held, so its id stays its own
        # A worker may see the project in another place, and paths must not differ for that.
        self._folders = [each for each in (os.getcwd(), folder) if each != os.sep]

    def reached_from(self, subjects: list[Any]) -> dict[Place, bytes]:
        """Return the digest at each place that the subjects refer to, directly or not."""
        digests = {}
        self._digest(subjects)
        for place in self._places:  # which grows on the way
            if place not in digests:
                digests[place] = self.digest_at(place)
        return digests

    def digest_at(self, place: Place) -> bytes:
        """Return the digest of the value at one place."""
        self._seen = {}
        return self._digest(value_at(place))

    def _digest(self, value: Any) -> bytes:
        kind = type(value)
        if kind in _SCALARS:
            return (hex(value) if kind is int else repr(value)).encode()
        if kind is str:
            for folder in self._folders:
                value = value.replace(folder, ".")
            value = value.encode(errors="surrogatepass")
        if kind in (str, bytes, bytearray):
            return kind.__name__.encode() + hashlib.sha256(value).digest()
        if id(value) not in self._seen:
            self._seen[id(value)] = value, b"a cycle"
            parts = list(map(self._digest, self._parts(value)))
            whole = b",".join(sorted(parts) if isinstance(value, set | frozenset) else parts)
            self._seen[id(value)] = value, hashlib.sha256(kind.__name__.encode() + whole).digest()
        return self._seen[id(value)][1]

    def _parts(self, value: Any) -> list[Any]:
        if type(value) in (list, tuple) or isinstance(value, set | frozenset):
            return list(value)
        if type(value) is dict:
            return list(value.items())
        if isinstance(value, CodeType):
            return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
        if isinstance(value, ModuleType):
            self._note_module(value.__name__)
            return [value.__name__]
        if isinstance(value, type | FunctionType):
            return self._parts_of_a_definition(value)
        if isinstance(value, PurePath):
            return [str(value)]
        if isinstance(value, property):
            return [value.fget, value.fset]
        if wrapped := _wrapped_by(value):
            return [wrapped, getattr(value, "__self__", None)]
        return self._parts_of_an_object(value)

    def _note_module(self, name: str) -> None:
        if name in self._own and name in sys.modules:
            self._places += [(name, member) for member in _members(sys.modules[name])]

    def _parts_of_a_definition(self, value: type | FunctionType) -> list[Any]:
        """One that a worker can import is known by its name, and its members are places."""
        place = _place_of(value)
        if place and is_of_a_library(place[0]):
            return [place]
        members: list[tuple[str, ...]]
        others: list[Any]
        if isinstance(value, type):
            members = [(name,) for name in _members(value)]
            others = [*value.__bases__]
        else:
            cells = value.__code__.co_freevars
            members = [(name,) for name in _OF_A_FUNCTION]
            members += [("__closure__", str(at), "cell_contents") for at in range(len(cells))]
            others = [cells, *self._globals_of(value)]
        if place and place[0] in self._own:
            self._places += [(*place, *member) for member in members]
            return [place, others]
        return [others, {each: functools.reduce(_attribute, each, value) for each in members}]

    def _globals_of(self, function: FunctionType) -> list[Any]:
        """Note the globals and modules that a function names. Return the globals with no place."""
        home, names = function.__globals__.get("__name__", ""), list(_names_in(function.__code__))
        if is_of_a_library(home):
            return []
        words = set(".".join(names).split("."))
        for module in self._own:  # it may import one when it is called, also from its own package
            *packages, last = module.split(".")
            if last in words and words.union(home.split(".")).issuperset(packages):
                self._note_module(module)
        used = [name for name in names if name in function.__globals__ and name[:2] != "__"]
        if home not in self._own:
            return [function.__globals__[name] for name in used]
        self._places += [(home, name) for name in used]
        return []

    def _parts_of_an_object(self, value: Any) -> list[Any]:
        """Take an object apart as pickle would. Of a lock or a file, only the type is known."""
        try:
            if hasattr(type(value), "__dlpack__") and not getattr(value.dtype, "hasobject", False):
                return [digest_of(flatten(value))]  # a tensor's pickle holds its address
            reduce = copyreg.dispatch_table.get(type(value))
            parts = reduce(value) if reduce else value.__reduce_ex__(4)
        except Exception:
            return [type(value)]
        if isinstance(parts, str):
            return [parts]
        return [*parts[:3], *(list(items or ()) for items in parts[3:5])]


def changed_places(request: FindChanges) -> list[Place]:
    """In a worker: import the caller's modules anew, and list the places that then differ."""
    sys.path += [entry for entry in request.path if entry not in sys.path]
    for module in dict.fromkeys(place[0] for place in request.digests):
        with contextlib.suppress(Exception):  # a case that needs the module will say why it fails
            importlib.import_module(module)
    state = ModuleState(request.modules, request.folder)
    return [
        place
        for place, digest in request.digests.items()
        if place[0] in sys.modules and state.digest_at(place) != digest
    ]
