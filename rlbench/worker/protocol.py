"""Finds a workload class by name, and reads what its signatures ask for."""

from __future__ import annotations

import difflib
import importlib
import inspect
from collections.abc import Callable, Mapping
from typing import Any

PROVIDED = ("seed", "device", "threads", "corpus")


class UnknownWorkloadError(Exception):
    """The name leads to no workload class."""


def load_class(target: str) -> type:
    module_name, _, class_name = target.partition(":")
    try:
        found: Any = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if f"{module_name}.".startswith(f"{error.name}."):
            raise UnknownWorkloadError(
                f"there is no module {error.name!r}; "
                "run from the folder that holds it, or name that folder in `source`"
            ) from None
        raise
    for part in class_name.split("."):
        if not hasattr(found, part):
            close = difflib.get_close_matches(part, dir(found), n=1)
            hint = f"; did you mean {close[0]!r}?" if close else ""
            raise UnknownWorkloadError(f"{module_name} has no {class_name!r}{hint}")
        found = getattr(found, part)
    if not isinstance(found, type) or not callable(getattr(found, "run", None)):
        raise UnknownWorkloadError(f"{target} is not a class with a run() method")
    return found


def _parameters(function: Callable[..., Any]) -> tuple[dict[str, inspect.Parameter], bool]:
    """The parameters that can be passed by name, and whether any other name is taken too."""
    parameters = inspect.signature(function).parameters.values()
    named = {p.name: p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    return named, any(p.kind is p.VAR_KEYWORD for p in parameters)


def _defaults(cls: type) -> dict[str, Any]:
    return {name: p.default for name, p in _parameters(cls)[0].items() if p.default is not p.empty}


def constructor_arguments(
    cls: type, args: Mapping[str, Any], provided: Mapping[str, Any]
) -> dict[str, Any]:
    named = _parameters(cls)[0]
    return {**{name: value for name, value in provided.items() if name in named}, **args}


def call_static(cls: type, name: str, args: Mapping[str, Any], provided: Mapping[str, Any]) -> Any:
    """Call a static method with the parameters that it names, as the constructor would see them."""
    function = getattr(cls, name)
    named, takes_any = _parameters(function)
    values = {**_defaults(cls), **provided, **args}
    return function(**{key: value for key, value in values.items() if takes_any or key in named})


def is_static(cls: type, name: str) -> bool:
    return isinstance(inspect.getattr_static(cls, name, None), staticmethod | classmethod)


def describe(cls: type) -> dict[str, Any]:
    named, takes_any = _parameters(cls)
    corpus = None
    if hasattr(cls, "make_corpus"):
        maker = cls.make_corpus
        maker_named, maker_takes_any = _parameters(maker)
        owner = getattr(maker, "__self__", maker)
        corpus = {
            "maker": f"{owner.__module__}:{owner.__qualname__}",
            "parameters": None if maker_takes_any else list(maker_named),
        }
    return {
        "parameters": list(named),
        "defaults": {name: repr(value) for name, value in _defaults(cls).items()},
        "takes_any": takes_any,
        "corpus": corpus,
    }
