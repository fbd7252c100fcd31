"""Whose a file is, going by its path."""

from __future__ import annotations

import os

PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
STDLIB = os.path.dirname(os.path.abspath(os.__file__))

_SYSTEM = (
    *("/proc", "/sys", "/dev", "/etc", "/run", "/bin", "/sbin", "/lib", "/lib64"),
    *("/usr/bin", "/usr/sbin", "/usr/lib", "/usr/lib64", "/usr/libexec", "/usr/share"),
)
_USERS_WITHIN_SYSTEM = ("/dev/shm", "/run/shm", "/run/user", "/run/media")
NATIVE_SOURCES = (
    *(".c", ".cc", ".cpp", ".cxx", ".h", ".hpp", ".cu", ".cuh", ".f90", ".rs", ".go"),
    *(".pyx", ".pxd", ".pxi"),
)
_CODE = (".py", ".pyc", ".so", ".pyd", ".dylib", ".dll", ".o", ".a", ".sh", *NATIVE_SOURCES)


def is_within(path: str, folder: str) -> bool:
    """Whether a path is the folder, or lies under it."""
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def split_library(path: str) -> tuple[str, str] | None:
    """For a file that is installed, its site-packages folder and its path in there."""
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


def is_system(path: str) -> bool:
    """Whether the machine's fingerprint stands for it."""
    return any(is_within(path, folder) for folder in _SYSTEM) and not any(
        is_within(path, folder) for folder in _USERS_WITHIN_SYSTEM
    )


def is_log(path: str) -> bool:
    """Such as the one that our own output is being written to."""
    return path.endswith((".log", ".out"))


def is_code(path: str) -> bool:
    """Source, a compiled library, or a program."""
    if path.endswith(_CODE) or ".so." in os.path.basename(path):
        return True
    if not (os.access(path, os.X_OK) and os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    with open(path, "rb") as file:  # some file systems call every file executable
        return file.read(4).startswith((b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe"))
