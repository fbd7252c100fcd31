"""Gives a caller's functions and classes the `module:name` by which a worker finds them."""

import functools
import io
import os
import sys
from collections.abc import Callable
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

import cloudpickle

from rlbench.errors import UsageError
from rlbench.worker.places import is_library, is_stdlib

_MODULE = """import pickle, sys
sys.path += [entry for entry in {path!r} if entry not in sys.path]
with open(__file__.removesuffix(".py") + ".pickle", "rb") as file:
    {name} = pickle.load(file)
"""
_CACHED = type(functools.cache(print))


def _is_found(module: str, path: list[str]) -> bool:
    """Whether a new Python with this import path would load the module that this one has."""
    if module == "__main__" or module not in sys.modules:
        return False
    file = getattr(sys.modules[module], "__file__", None)
    if not file or is_library(file) or is_stdlib(file):
        return module in sys.builtin_module_names or bool(file)
    spec = None
    for part in module.split("."):
        if not (spec := PathFinder.find_spec(part, path)):
            return False
        # A package with a file of its own hides all other folders of its name.
        path = [os.path.dirname(spec.origin)] if spec.origin else [f"{p}/{part}" for p in path]
    return bool(spec and spec.origin and os.path.samefile(spec.origin, file))


def importable_name(subject: Any) -> str | None:
    """Return `module:name`, or None unless a worker in the working directory can import it."""
    module, name = getattr(subject, "__module__", None), getattr(subject, "__qualname__", "")
    if not (module and _is_found(module, [os.getcwd()])):
        return None
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    return f"{module}:{name}" if found is subject else None


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        """Pickle would look for a cached function by its name, which no worker has."""
        if type(value) is _CACHED and not _is_found(value.__module__, sys.path):
            cache = functools.lru_cache(**value.cache_parameters())
            return cache, (value.__wrapped__,)
        return super().reducer_override(value)


def shipped(subject: Callable[..., Any], folder: Path) -> str:
    """Write a module to `folder` that holds the subject, with all that it refers to."""
    name = getattr(getattr(subject, "func", subject), "__name__", "given")
    name = name if name.isidentifier() else "function"  # a lambda
    module = f"given_{len(list(folder.glob('*.py'))) + 1}"
    own = sys.modules.get(getattr(subject, "__module__", ""))
    is_lost = own and own.__name__ != "__main__" and not _is_found(own.__name__, sys.path)
    by_value = own if is_lost else None  # such as a test's module
    content = io.BytesIO()
    try:
        if by_value:
            cloudpickle.register_pickle_by_value(by_value)
        _Pickler(content).dump(subject)
    except Exception as error:
        raise UsageError(
            f"{name} cannot be sent to a worker ({error}); make what it needs inside it, or put "
            "it in a module"
        ) from error
    finally:
        if by_value:
            cloudpickle.unregister_pickle_by_value(by_value)
    (folder / f"{module}.pickle").write_bytes(content.getvalue())
    path = [os.path.abspath(entry) for entry in sys.path if entry]
    (folder / f"{module}.py").write_text(_MODULE.format(path=path, name=name), "utf-8")
    return f"{module}:{name}"
