"""Finds the classes and functions that `probe.env` and `probe.update` name, as `module:name`.

The module may be the script itself, which uses what it defines before it has been loaded to its
end. So its top-level lines are traced, until the name is there.
"""

from __future__ import annotations

import builtins
import functools
import inspect
import os
import re
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from rlbench.model.commands import PYTHON_NAME
from rlbench.probe import state
from rlbench.probe.log import EventKind
from rlbench.probe.tracers import trace
from rlbench.worker.arrivals import for_each_subclass, when_imported
from rlbench.worker.places import is_library, is_stdlib

_SCRIPTS = ("__main__", "__mp_main__")  # the second is the script in a spawned child


def watch(envs: list[str], update: str | None) -> None:
    """Watch each named env, and the named update, once it is defined."""
    wanted = [(text, _watch_env) for text in envs if re.fullmatch(PYTHON_NAME, text)]
    script = _ScriptTracer()
    for text, act in wanted + ([(update, _watch_update)] if update else []):
        module, _, name = text.partition(":")
        found = functools.partial(_if_defined, name.split("."), act)
        when_imported(module, found)
        script.wanted.append((module, found))
    if script.wanted:
        trace(__name__, script.on_call)


def note_classes_that_step() -> None:
    """Say which of the project's classes have their `step` called, for the user to choose from."""
    build = builtins.__build_class__

    def build_and_note(body: Any, /, *given: Any, **named: Any) -> Any:
        cls = build(body, *given, **named)
        if "step" in body.__code__.co_names and isinstance(cls, type):
            _note_first_call(cls, body.__code__.co_filename)
        return cls

    builtins.__build_class__ = build_and_note


def _note_first_call(cls: Any, file: str) -> None:
    step = vars(cls).get("step")
    is_compiled = "numba" in sys.modules or hasattr(cls, "forward")  # a wrapper would break that
    if is_library(file) or is_stdlib(file) or is_compiled or not inspect.isfunction(step):
        return
    if hasattr(step, "_is_probed") or "<" in cls.__qualname__:
        return
    is_the_script = cls.__module__ in _SCRIPTS
    module = os.path.splitext(os.path.basename(file))[0] if is_the_script else cls.__module__
    names = [f"{module if module.isidentifier() else cls.__module__}:{cls.__qualname__}"]

    @functools.wraps(step)
    def noted(*given: Any, **named: Any) -> Any:
        while not state.is_traced() and names:
            state.log.write(EventKind.HAS_A_STEP, 0, state.clock(), payload=names.pop().encode())
        return step(*given, **named)

    cls.step = noted


def _if_defined(names: list[str], act: Callable[[Any, str], None], module: Any) -> bool:
    owner = module
    for name in names[:-1]:
        owner = getattr(owner, name, None)
    if is_defined := hasattr(owner, names[-1]):
        act(owner, names[-1])
    return is_defined


def _watch_env(owner: Any, name: str) -> None:
    from rlbench.probe import adapters, recorder

    found = getattr(owner, name)
    if isinstance(found, type):
        owner, name = found, "step"
    state.named_envs.append(owner if isinstance(owner, type) else inspect.unwrap(found))
    # A library's env is watched already, and is named only to mark it as the training's.
    if hasattr(getattr(owner, name, None), "_is_probed"):
        return
    if (
        f"{__package__}.jax_runtime" in sys.modules
    ):  # it may be traced, or called with NumPy's arrays
        from rlbench.probe import jax_envs

        jax_envs.watch_own(owner, name)
    if isinstance(owner, type):
        kind = type("OwnClassAdapter", (adapters.OwnClassAdapter,), {"steps": (name,)})
        for_each_subclass(owner, lambda cls: recorder.watch_class(cls, kind))
    else:
        setattr(
            owner,
            name,
            recorder.watched_function(getattr(owner, name), adapters.OwnFunctionAdapter),
        )


def _watch_update(owner: Any, name: str) -> None:
    from rlbench.probe import updates

    original = vars(owner).get(name)
    if isinstance(original, (staticmethod, classmethod)):
        setattr(owner, name, type(original)(updates.watched_function(original.__func__)))
    else:
        setattr(owner, name, updates.watched_function(getattr(owner, name)))


class _ScriptTracer:
    def __init__(self) -> None:
        self.wanted: list[tuple[str, Callable[[Any], bool]]] = []
        self._import = builtins.__import__

    def on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        if frame.f_code.co_name != "<module>" or frame.f_globals.get("__name__") not in _SCRIPTS:
            return None
        if frame.f_code.co_filename == "<string>" and "--multiprocessing-fork" in sys.argv:
            return None  # it goes on to load the script
        path = os.sep + os.path.splitext(frame.f_code.co_filename)[0]
        self.wanted = [
            (module, found)
            for module, found in self.wanted
            if module == "__main__" or path.endswith(os.sep + module.replace(".", os.sep))
        ]
        if not state.settings.traces:  # or the lines of the project's modules are needed too
            self._import, builtins.__import__ = builtins.__import__, self._import_untraced
        # Code that the script executes in its own globals, as a dataclass does, looks like the
        # script too. So no later frame is traced. This frame's lines need some tracer to be set.
        trace(__name__, lambda *_: None)
        return self._on_line(frame, event, argument)

    def _on_line(self, frame: FrameType, event: str, argument: Any) -> Any:
        script = sys.modules[frame.f_globals["__name__"]]
        self.wanted = [(module, found) for module, found in self.wanted if not found(script)]
        if self.wanted and event != "return":
            return self._on_line
        self.wanted = []
        trace(__name__, None)
        if builtins.__import__ == self._import_untraced:
            builtins.__import__ = self._import
        return None

    def _import_untraced(self, *given: Any, **named: Any) -> Any:
        """Import with tracing off, since it would slow the libraries' imports."""
        tracer = sys.gettrace()
        sys.settrace(None)
        try:
            return self._import(*given, **named)
        finally:
            sys.settrace(tracer)
