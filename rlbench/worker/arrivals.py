"""Acts on a library as soon as it is there, whenever the workload imports it."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from typing import Any


class _Awaited:
    """An import finder that lets the others find a module, and then follows its loading.

    There is only one, since Python asks every finder at every import.
    """

    def __init__(self) -> None:
        self.acts: dict[str, list[Callable[[Any], object]]] = {}
        self._asking: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self.acts or name in self._asking:
            return None
        self._asking.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._asking.discard(name)
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_act(module: Any) -> None:
                load(module)
                if module.__name__ == name:  # a loader may serve several modules
                    for act in self.acts[name]:
                        act(module)

            spec.loader.exec_module = load_and_act  # type: ignore[method-assign]
        return spec


_awaited = _Awaited()


def when_imported(name: str, act: Callable[[Any], object]) -> None:
    """Call `act` with the module now, or before the import that brings it returns."""
    if name in sys.modules:
        act(sys.modules[name])
    else:
        _awaited.acts.setdefault(name, []).append(act)
        sys.meta_path[:] = [_awaited, *(each for each in sys.meta_path if each is not _awaited)]


def for_each_subclass(root: Any, act: Callable[[type], None]) -> None:
    """Act on a class, and on every class that derives from it, now and later."""
    own_hook = vars(root).get("__init_subclass__")

    def on_subclass(cls: Any, /, **options: Any) -> None:
        hook = own_hook.__get__(None, cls) if own_hook else super(root, cls).__init_subclass__
        hook(**options)
        act(cls)

    root.__init_subclass__ = classmethod(on_subclass)
    classes = [root]
    for cls in classes:
        act(cls)
        classes += type.__subclasses__(cls)
