"""Finds the modules that `pip install -e` built in a copy. It is installed in that environment."""

from __future__ import annotations

import hashlib
import json
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path


def install() -> None:
    """Come last among the finders, so that a module from the case's own `build` is preferred."""
    sys.meta_path.append(sys.modules[__name__])


def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
    """Return the kept module, unless this arm has other sources than it was compiled from."""
    modules = json.loads(Path(__file__).with_suffix(".json").read_text())
    if name not in modules:
        return None
    file, sources = modules[name]
    for folder in path or sys.path:
        if all(_digest(Path(folder, source)) == digest for source, digest in sources.items()):
            return spec_from_file_location(name, file)
    # A program might take an ImportError as a reason to go on with slower code.
    raise RuntimeError(
        f"pip compiled {name} from other sources than this arm has; give the case a `build`, "
        "such as `python setup.py build_ext --inplace`"
    )


def _digest(file: Path) -> str | None:
    return hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else None
