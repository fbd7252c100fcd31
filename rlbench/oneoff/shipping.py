"""Brings a caller's functions and classes to a worker, with the values that the caller has."""

import contextlib
import functools
import io
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.machinery import PathFinder
from itertools import takewhile
from pathlib import Path
from typing import Any

import cloudpickle

from rlbench.errors import UsageError
from rlbench.measure.failure import Failure
from rlbench.measure.process import ask_once
from rlbench.model.specs import CaseSpec, Timing
from rlbench.worker.messages import FindChanges
from rlbench.worker.module_state import ModuleState, Place, is_of_a_library, value_at
from rlbench.worker.places import is_library, is_stdlib

_MODULE = """import pickle, sys
from rlbench.worker import module_state
sys.path += [entry for entry in {path!r} if entry not in sys.path]
with open(__file__.removesuffix(".py") + ".pickle", "rb") as file:
    changes, subject = pickle.load(file)
module_state.restore(changes)
{name} = subject
"""
_CACHED = type(functools.cache(print))
_ITS_NAME = ("__module__", "__qualname__")
_OF_PYTHON = ("__code__", "__defaults__", "__kwdefaults__", "__closure__", "__wrapped__")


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


def _importable_name(subject: Any) -> str | None:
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


def _import_path() -> list[str]:
    return [os.path.abspath(entry) for entry in sys.path if entry]


def _pickled(value: Any, subject: Any) -> bytes:
    own = sys.modules.get(getattr(subject, "__module__", ""))
    is_lost = own and own.__name__ != "__main__" and not _is_found(own.__name__, sys.path)
    content = io.BytesIO()
    with contextlib.ExitStack() as stack:
        if is_lost:  # such as a test's module
            cloudpickle.register_pickle_by_value(own)
            stack.callback(cloudpickle.unregister_pickle_by_value, own)
        _Pickler(content).dump(value)
    return content.getvalue()


def _changed_values(subjects: list[Any], writable: list[str]) -> dict[Place, Any]:
    """Find the values that the subjects use, and that a fresh import would not give."""
    loaded = [name for name in list(sys.modules) if not is_of_a_library(name)]
    own = [name for name in loaded if _is_found(name, sys.path)]
    if not (digests := ModuleState(own, os.getcwd()).reached_from(subjects)):
        return {}
    # The worker sees the caller's devices and CPUs, since an import may ask for those.
    spec = CaseSpec("", python=sys.executable, writable=writable, threads="all")
    spec = replace(spec, as_in_shell=["cpus", "device", "threads"])
    request = FindChanges(digests, own, _import_path(), os.getcwd())
    try:
        changed = ask_once(spec, lambda _: request, Timing.timeout)
    except Failure as failure:
        raise UsageError(f"its modules cannot be imported in a worker: {failure.reason}") from None
    return {place: value_at(place) for place in changed}


def _can_be_sent(place: Place, value: Any) -> bool:
    """Pickle sends a module's own function or class as a name, which leads to the file's."""
    if ".".join(place) == ".".join(str(getattr(value, key, "")) for key in _ITS_NAME):
        return False
    try:
        _pickled(value, None)
    except Exception:
        return False
    return True


def _refusal(places: Sequence[Place], why: str) -> UsageError:
    names = (".".join(takewhile(lambda name: name not in _OF_PYTHON, each)) for each in places)
    return UsageError(
        f"these differ here from what their files give: {', '.join(dict.fromkeys(names))}. {why}; "
        'reload the module, or write the function as "module:name" to time the file'
    )


def names_for_workers(
    subjects: Sequence[Any], folder: Path, writable: list[str], elsewhere: str | None
) -> list[str]:
    """Give each subject a `module:name`. Those that no file holds as they are go to `folder`.

    `elsewhere` names a revision or a cluster that is to run them, and has only the files.
    """
    functions = list(filter(callable, subjects))
    for each in (each for each in functions if elsewhere and not _importable_name(each)):
        raise UsageError(
            f"{each!r} is in no module of this folder, so {elsewhere} lacks it; move it into one"
        )
    changes = _changed_values(functions, writable)
    if changes and elsewhere:
        raise _refusal(list(changes), f"Only the files can be run in {elsewhere}")
    if stuck := [place for place, value in changes.items() if not _can_be_sent(place, value)]:
        raise _refusal(stuck, "They cannot be sent to a worker")
    return [
        (not changes and _importable_name(each)) or _shipped(each, changes, folder)
        if callable(each)
        else os.fspath(each)
        for each in subjects
    ]


def _shipped(subject: Callable[..., Any], changes: dict[Place, Any], folder: Path) -> str:
    """Write a module to `folder` that holds the subject, with all that it refers to."""
    name = getattr(getattr(subject, "func", subject), "__name__", "given")
    name = name if name.isidentifier() else "function"  # a lambda
    module = f"given_{len(list(folder.glob('*.py'))) + 1}"
    try:
        content = _pickled((changes, subject), subject)  # as one, so shared values stay shared
    except Exception as error:
        raise UsageError(
            f"{name} cannot be sent to a worker ({error}); make what it needs inside it, or put "
            "it in a module"
        ) from error
    (folder / f"{module}.pickle").write_bytes(content)
    (folder / f"{module}.py").write_text(_MODULE.format(path=_import_path(), name=name), "utf-8")
    return f"{module}:{name}"
