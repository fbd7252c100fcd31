"""Holds a process tree to its revision or build, by the files that it turned out to use."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping

from rlbench.worker.files import file_digest
from rlbench.worker.places import is_code, is_library, is_within
from rlbench.workspace.arm_files import ArmFiles
from rlbench.workspace.layout import Layout
from rlbench.workspace.paths import PathMap, moved


def borrowed_files(layout: Layout, used: Iterable[str], lent: Collection[str]) -> list[str]:
    """What came from the work tree. Raises if that was more than the arm may be lent.

    `lent` are the files that it was given when it asked for them by name.
    """
    paths, files, borrowed = layout.paths, ArmFiles(layout), set()
    for path in used:
        real = files.in_work_tree(path)
        if real is None:  # the revision's own, unless it was reached by its real path
            if not is_within(path, paths.origin) or not paths.is_the_users(path):
                continue
            real, own = path, paths.real(moved(path, paths.origin, paths.base))
            if os.path.isfile(own) and file_digest(own) == file_digest(paths.real(real)):
                continue
            is_allowed = not (os.path.exists(own) or is_code(real) or files.is_withheld(real))
        elif files.is_withheld(real) and real not in lent:
            continue  # it was not there to be read
        else:
            is_allowed = files.must_be_named(real) or not is_code(paths.real(real))
        name = os.path.relpath(real, paths.origin)
        if os.path.isfile(paths.real(real)) and ".git" not in name.split(os.sep):
            if not is_allowed:
                raise RuntimeError(
                    f"{name} came from the work tree, not from the revision or build; "
                    "find it by a relative path or by `__file__`"
                )
            borrowed.add(name)
    return sorted(borrowed)


def require_no_installed_twin(paths: PathMap, modules: Mapping[str, str | None]) -> None:
    """Refuse a module that came from an installed package although the revision has it."""
    for name, path in modules.items():
        if path and "." not in name and is_library(path) and _holds_module(paths, name):
            raise ImportError(
                f"{name} was loaded from {path}, not from the revision or build; "
                "name the folder that holds it in `source`"
            )


def _holds_module(paths: PathMap, name: str) -> bool:
    places = (os.path.join(paths.real(paths.base), folder, name) for folder in ("", "src"))
    return any(os.path.isfile(place + end) for place in places for end in (".py", "/__init__.py"))


def require_use(paths: PathMap, used: Iterable[str], places: Iterable[str]) -> None:
    """`places` are where it listed files."""
    is_own = any(is_within(path, paths.base) and os.path.isfile(paths.real(path)) for path in used)
    if not (is_own or any(is_within(place, paths.base) for place in places)):
        raise ImportError(
            "no module was loaded from the revision or build, and no file read, so it would change "
            "nothing. A workload class's own module always comes from the work tree: keep the code "
            "under test in another module, and name its folder in `source`"
        )
