"""Finds a workload by name, and reads what its signatures ask for."""

from __future__ import annotations

import contextlib
import difflib
import functools
import importlib
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from rlbench.worker.messages import Arguments, CorpusMaker, RefusedCase, Signature

PROVIDED = ("seed", "device", "threads", "corpus")


class NoModuleError(Exception):
    """A workload's module does not exist."""


class NoWorkloadError(Exception):
    """The module has no workload of that name."""


def load_class(target: str) -> type:
    """The workload that `module:name` names. A function is wrapped in a class."""
    module_name, _, class_name = target.partition(":")
    try:
        found: Any = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if f"{module_name}.".startswith(f"{error.name}."):
            raise NoModuleError(
                f"there is no module {error.name!r}; "
                "run from the folder that holds it, or name that folder in `source`"
            ) from None
        raise
    for part in class_name.split("."):
        if not hasattr(found, part):
            close = difflib.get_close_matches(part, dir(found), n=1)
            hint = f"; did you mean {close[0]!r}?" if close else ""
            raise NoWorkloadError(f"{module_name} has no {class_name!r}{hint}")
        found = getattr(found, part)
    if callable(found) and not isinstance(found, type):
        return _class_for(found)
    if not isinstance(found, type) or not callable(getattr(found, "run", None)):
        raise NoWorkloadError(f"{target} is neither a function nor a class with a run() method")
    return found


class _FunctionCall:
    """The workload whose run is one call of a function."""

    run: functools.partial[Any]


def _class_for(function: Callable[..., Any]) -> type:
    if inspect.iscoroutinefunction(function):
        raise NoWorkloadError(
            f"{function.__name__} is async, so a call does none of its work; "
            "time a function that passes it to asyncio.run()"
        )

    class Wrapped(_FunctionCall):
        def __init__(self, /, **arguments: Any) -> None:
            self.run = functools.partial(function, **arguments)

    with contextlib.suppress(ValueError):  # a compiled function may not say, and is given them all
        Wrapped.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
    return Wrapped


def stands_for_function(cls: type) -> bool:
    """Whether a workload class is only our wrapper round the user's function."""
    return issubclass(cls, _FunctionCall)


def seed_setter(workload: Any, arguments: Arguments) -> Callable[[int], None] | None:
    """Return how to give a new seed to a function that takes ours, and so has no reset()."""
    is_given_ours = isinstance(workload, _FunctionCall) and "seed" not in arguments.own
    if not (is_given_ours and "seed" in workload.run.keywords):
        return None
    return lambda seed: workload.run.keywords.update(seed=seed)


def _parameters(function: Callable[..., Any]) -> tuple[dict[str, inspect.Parameter], bool]:
    """The parameters that can be passed by name, and whether any other name is taken too."""
    parameters = inspect.signature(function).parameters.values()
    named = {p.name: p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    return named, any(p.kind is p.VAR_KEYWORD for p in parameters)


def _defaults(cls: type) -> dict[str, Any]:
    return {name: p.default for name, p in _parameters(cls)[0].items() if p.default is not p.empty}


def construct(cls: type, arguments: Arguments, **more: Any) -> Any:
    """Build a workload from its own arguments, and those of ours that it names."""
    named, offered = _parameters(cls)[0], arguments.offered | more
    return cls(**{name: value for name, value in offered.items() if name in named} | arguments.own)


def call_static(cls: type, name: str, arguments: Arguments, **more: Any) -> Any:
    """Call a static method with the parameters that it names, as the constructor would see them."""
    function = getattr(cls, name)
    named, takes_any = _parameters(function)
    values = _defaults(cls) | arguments.offered | more | arguments.own
    return function(**{key: value for key, value in values.items() if takes_any or key in named})


def first_refused(cls: type, cases: Sequence[Arguments]) -> RefusedCase | None:
    """Find a case that check_params() refuses. Its message starts with the parameter at fault."""
    check = inspect.getattr_static(cls, "check_params", None)
    if not isinstance(check, staticmethod | classmethod):
        return None
    named, takes_any = _parameters(cls)
    for index, case in enumerate(cases):
        if takes_any or case.own.keys() <= named.keys():
            try:
                call_static(cls, "check_params", case)
            except (ValueError, TypeError) as error:
                return RefusedCase(index, str(error).split(" ")[0].strip("`:"), str(error))
    return None


def signature_of(cls: type) -> Signature:
    """The parameters that a workload and its corpus maker accept."""
    named, takes_any = _parameters(cls)
    corpus = None
    if maker := getattr(cls, "make_corpus", None):
        maker_named, maker_takes_any = _parameters(maker)
        owner = getattr(maker, "__self__", maker)
        name = f"{owner.__module__}:{owner.__qualname__}"
        corpus = CorpusMaker(name, None if maker_takes_any else list(maker_named))
    defaults = {name: repr(value) for name, value in _defaults(cls).items()}
    return Signature(list(named), defaults, takes_any, corpus, stands_for_function(cls))
