"""Acts on a library as soon as it is there, whenever the workload imports it."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from typing import Any


class _Awaited:
    """An import finder that lets the others find one module, and then follows its loading."""

    def __init__(self, name: str, act: Callable[[Any], object]) -> None:
        self._name, self._act, self._is_asking = name, act, False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != self._name or self._is_asking:
            return None
        self._is_asking = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_asking = False
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_act(module: Any) -> None:
                load(module)
                if module.__name__ == name:  # a loader may serve several modules
                    self._act(module)

            spec.loader.exec_module = load_and_act  # type: ignore[method-assign]
        return spec


def when_imported(name: str, act: Callable[[Any], object]) -> None:
    """Call `act` with the module now, or before the import that brings it returns."""
    if name in sys.modules:
        act(sys.modules[name])
    else:
        sys.meta_path.insert(0, _Awaited(name, act))
