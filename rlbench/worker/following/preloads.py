"""Which libraries a parent can import for its forks, with no difference to the workload."""

from __future__ import annotations

import itertools
import os
import sys
from types import FrameType
from typing import Any

from rlbench.worker import tree
from rlbench.worker.following.interpose import aside
from rlbench.worker.following.modules import file_of
from rlbench.worker.places import is_library


class Preloads:
    """Those that came before the first thread, and before the program set any variable."""

    def __init__(self) -> None:
        self._last_clean: list[str] = []
        self._is_spoilt = False

    def install(self) -> None:
        sys.meta_path.insert(0, self)
        sys.addaudithook(self._audit)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        self._look()

    def _look(self) -> None:
        with aside():
            self._is_spoilt = self._is_spoilt or len(tree.threads_of(os.getpid())) != 1
        if not self._is_spoilt:
            self._last_clean = list(sys.modules)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("os.putenv", "os.unsetenv") and not _is_importing_a_library():
            self._look()
            self._is_spoilt = True

    def found(self) -> dict[str, str]:
        """With their files."""
        self._look()
        # Python moves a module to the end of sys.modules when its import has finished.
        finished = list(itertools.takewhile(set(self._last_clean).__contains__, list(sys.modules)))
        files = {name: file for name in finished if (file := _library_file(name))}
        unfinished = sys.modules.keys() - set(finished)
        return {
            name: file for name, file in files.items() if unfinished.isdisjoint(_packages(name))
        }


def _packages(name: str) -> list[str]:
    return list(itertools.accumulate(name.split("."), "{}.{}".format))


def _library_file(name: str) -> str | None:
    """None also for a module that goes by a second name."""
    module = sys.modules.get(name)
    file = file_of(module)
    if not (file and is_library(file)):
        return None
    spec = object.__getattribute__(module, "__dict__").get("__spec__")
    return file if getattr(spec, "name", None) == name else None


def _is_importing_a_library() -> bool:
    """Then a parent's own import does the same."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return frame is not None and is_library(frame.f_code.co_filename)
