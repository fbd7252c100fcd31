"""Whose a file is, going by its path."""

from __future__ import annotations

import functools
import os
import re
import sys
from types import FrameType

PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
# The parts of rlbench that a worker loads, and that are no part of its workload.
_HARNESS = ("worker", "workspace", "probe", "processes", "runners")
HARNESS_PACKAGES = tuple(f"rlbench.{name}" for name in _HARNESS)
_HARNESS_FOLDERS = tuple(os.path.join(PACKAGE, name, "") for name in _HARNESS)
STDLIB = os.path.dirname(os.path.abspath(os.__file__))

_SYSTEM = (
    *("/proc", "/sys", "/dev", "/etc", "/run", "/bin", "/sbin", "/lib", "/lib64"),
    *("/usr/bin", "/usr/sbin", "/usr/lib", "/usr/lib64", "/usr/libexec", "/usr/share"),
)
_USERS_WITHIN_SYSTEM = ("/dev/shm", "/run/shm", "/run/user", "/run/media")
_CACHE = re.compile(
    r"/([^/]*[._-])?caches?_*/"
    r"|/\.(config|conda|cargo|cupy|jax|keras|matplotlib|mujoco|npm|nv|ray|triton|local/share/uv)/",
    re.IGNORECASE,
)
_PROSE = re.compile(r"(\.(md|rst)|/(LICEN[CS]E|COPYING|NOTICE|README)(\.txt)?)$", re.IGNORECASE)
NATIVE_SOURCES = (
    *(".c", ".cc", ".cpp", ".cxx", ".h", ".hpp", ".cu", ".cuh", ".f90", ".rs", ".go"),
    *(".pyx", ".pxd", ".pxi"),
)
_CODE = (".py", ".pyc", ".pyd", ".dll", ".o", ".a", ".sh", *NATIVE_SOURCES)


def is_within(path: str, folder: str) -> bool:
    """Whether a path is the folder, or lies under it."""
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def is_harness(path: str) -> bool:
    """Whether a file is in one of `HARNESS_PACKAGES`."""
    return path.startswith(_HARNESS_FOLDERS)


def split_library(path: str) -> tuple[str, str] | None:
    """Split an installed file's path into its site-packages folder and the path in there."""
    for name in ("site-packages", "dist-packages"):
        before, folder, inner = path.rpartition(f"{os.sep}{name}{os.sep}")
        if folder and not is_within(path, PACKAGE):
            return before + folder[:-1], inner
    return None


def is_library(path: str) -> bool:
    """Whether a path belongs to an installed package."""
    return split_library(path) is not None


def is_environment(folder: str) -> bool:
    """A virtual or a conda environment, whose code is libraries."""
    return any(os.path.exists(os.path.join(folder, name)) for name in ("pyvenv.cfg", "conda-meta"))


def is_stdlib(path: str) -> bool:
    """Whether a path belongs to Python's standard library."""
    return is_within(path, STDLIB) and "-packages" not in path[len(STDLIB) :]


def users_line() -> str:
    """Return the innermost line of the user's own code that led to this call, as `file:number`."""
    frame: FrameType | None = sys._getframe(1)
    while frame and not _is_the_users(frame.f_code.co_filename):
        frame = frame.f_back
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}" if frame else ""


@functools.lru_cache(maxsize=None)
def _is_the_users(path: str) -> bool:
    return not (path.startswith("<") or is_library(path) or is_stdlib(path) or is_harness(path))


def is_system(path: str) -> bool:
    """Whether the machine's fingerprint stands for it."""
    return any(is_within(path, folder) for folder in _SYSTEM) and not any(
        is_within(path, folder) for folder in _USERS_WITHIN_SYSTEM
    )


def is_in_a_cache(path: str) -> bool:
    """Where libraries keep what they download or work out, and their settings."""
    return bool(_CACHE.search(path))


def is_prose(path: str) -> bool:
    """Written for people, and not for a program."""
    return bool(_PROSE.search(path))


def is_a_shared_library(path: str) -> bool:
    """Tell by its name whether a file is a shared library or a Python extension."""
    return path.endswith((".so", ".dylib")) or ".so." in os.path.basename(path)


def is_log(path: str) -> bool:
    """Tell whether a file is a log, such as the one that our own output is being written to."""
    return path.endswith((".log", ".out"))


def is_code(path: str) -> bool:
    """Source, a compiled library, or a program."""
    if path.endswith(_CODE) or is_a_shared_library(path):
        return True
    if not (os.access(path, os.X_OK) and os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    with open(path, "rb") as file:  # some file systems call every file executable
        return file.read(4).startswith((b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe"))
