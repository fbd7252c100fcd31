"""Start part of rlbench under any interpreter: `python launch.py MODULE [ARGUMENTS]`.

The package is mounted by path. A job therefore runs the very copy that planned it, and a
worker's interpreter needs no rlbench and sees none of our other libraries.
"""

import builtins
import gc
import importlib
import importlib.util
import io
import os
import sys
from importlib.machinery import PathFinder

TYPE_CHECKING = False  # every worker loads this file, so it imports little
if TYPE_CHECKING:
    from typing import Any

_PACKAGE = os.path.dirname(os.path.realpath(__file__))
_ALIAS = "_rlbench"


def mount(name: str) -> None:
    """Make an import of `name` find this folder, without exposing the packages beside it."""
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != _PACKAGE]
    spec = importlib.util.spec_from_file_location(name, os.path.join(_PACKAGE, "__init__.py"))
    assert spec is not None
    assert spec.loader is not None
    if getattr(sys.modules.get(name), "__file__", None) != spec.origin:
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])


def _import_by_alias(name: str, *rest: "Any") -> "Any":
    return __import__(f"_{name}" if name.partition(".")[0] == "rlbench" else name, *rest)


class _AliasFinder:
    """Loads our modules under the alias, so that a script may import the robotics suite RLBench."""

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        spec: Any = PathFinder.find_spec(name, path) if name.startswith(f"{_ALIAS}.") else None
        if spec:
            spec.loader.create_module = self._with_our_import
        return spec

    def _with_our_import(self, spec: "Any") -> "Any":
        module = type(sys)(spec.name)
        vars(module)["__builtins__"] = {**vars(builtins), "__import__": _import_by_alias}
        return module


if __name__ == "__followed__":  # by worker/tracking/site/sitecustomize.py
    mount(_ALIAS)
    sys.meta_path.insert(0, _AliasFinder())
    importlib.import_module(f"{_ALIAS}.worker.tracking.hooks").install_in_child()
else:
    mount("rlbench")  # also in a child that multiprocessing spawns, which runs this file again
if __name__ == "__main__":
    # No text may fail to print.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    status = importlib.import_module(sys.argv[1]).main(sys.argv[2:])
    gc.freeze()  # spares each job a last collection of everything that it imported
    sys.exit(status)
