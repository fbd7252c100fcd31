"""Which libraries a parent can import for its forks, with no difference to the workload."""

from __future__ import annotations

import itertools
import os
import sys
from types import FrameType
from typing import Any

from rlbench.worker import tree
from rlbench.worker.following.interpose import unwatched
from rlbench.worker.following.modules import file_of
from rlbench.worker.places import is_library


class Preloads:
    """Those that came before the program set any variable, and that started no thread."""

    def __init__(self) -> None:
        self._seen = list(sys.modules)  # at the last look
        self._before_threads: list[str] | None = None
        self._near_threads: set[str] = set()  # packages that were importing when one started
        self._threads = 1
        self._has_set_a_variable = False

    def install(self) -> None:
        """Begin to watch this process's imports."""
        sys.meta_path.insert(0, self)
        sys.addaudithook(self._audit)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        """Finds nothing. It is only a way to be told of each import."""
        self._look()

    def _look(self) -> None:
        if self._has_set_a_variable:
            return
        with unwatched():
            threads = len(tree.threads_of(os.getpid()))
        if threads > self._threads:
            self._before_threads = self._before_threads or _finished_among(self._seen)
            suspects = sys.modules.keys() - set(_finished_among(self._seen))
            self._near_threads |= {name.partition(".")[0] for name in suspects}
        self._threads, self._seen = threads, list(sys.modules)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("os.putenv", "os.unsetenv") and not _is_importing_a_library():
            self._look()
            self._has_set_a_variable = True

    def found(self) -> list[dict[str, str]]:
        """The modules to try, with their files, and fewer in case those start a thread too."""
        if self not in sys.meta_path:
            return []
        self._look()
        finished = _finished_among(self._seen)
        safe = _libraries(self._before_threads or finished)
        later = [name for name in finished if name.partition(".")[0] not in self._near_threads]
        most = safe | _libraries(later)
        return list(filter(None, [most, safe] if most != safe else [safe]))


def _finished_among(seen: list[str]) -> list[str]:
    """Of the modules that were there at some moment, those whose import had ended by then."""
    # Python moves a module to the end of sys.modules when its import has finished.
    earlier = itertools.takewhile(set(seen).__contains__, list(sys.modules))
    return [name for name in earlier if not getattr(_spec_of(name), "_initializing", False)]


def _libraries(names: list[str]) -> dict[str, str]:
    """Importing a module imports its packages, so those must be among them too."""
    others = sys.modules.keys() - set(names)
    files = {name: _library_file(name) for name in names if others.isdisjoint(_packages(name))}
    return {name: file for name, file in files.items() if file}


def _spec_of(name: str) -> Any:
    """Not getattr: a lazy module imports its contents when an attribute is asked for."""
    try:
        return object.__getattribute__(sys.modules.get(name), "__dict__").get("__spec__")
    except AttributeError:
        return None


def _packages(name: str) -> list[str]:
    return list(itertools.accumulate(name.split("."), "{}.{}".format))


def _library_file(name: str) -> str | None:
    """None also for a module that goes by a second name."""
    file = file_of(sys.modules.get(name))
    is_own_name = getattr(_spec_of(name), "name", None) == name
    return file if file and is_library(file) and is_own_name else None


def _is_importing_a_library() -> bool:
    """Then a parent's own import does the same."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return frame is not None and is_library(frame.f_code.co_filename)
