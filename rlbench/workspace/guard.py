"""Has the kernel refuse a process tree's writes, but for those that the rules allow."""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import stat
import struct
import sys
from collections.abc import Iterator

from rlbench.worker.places import is_within
from rlbench.workspace import mounts
from rlbench.workspace.kernel import call, give_up_new_privileges
from rlbench.workspace.layout import Rules

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # the same on every CPU
_ASK_FOR_VERSION = _PATH_BENEATH = 1
_WRITE_FILE, _REMOVE_AND_MAKE, _MOVE, _TRUNCATE = 1 << 1, 0x1FF0, 1 << 13, 1 << 14
_IS_LINUX = sys.platform == "linux"


def landlock_version() -> int:
    """Return the kernel's version of Landlock, or 0. The first lets no file change its folder."""
    with contextlib.suppress(OSError):
        return call("syscall", _CREATE_RULESET, None, 0, _ASK_FOR_VERSION) if _IS_LINUX else 0
    return 0


class Landlock:
    """Linux's guard. It is prepared beforehand, so that applying it takes no time."""

    def __init__(self, rules: Rules) -> None:
        version = landlock_version()
        self._on_files = _WRITE_FILE | _TRUNCATE * (version >= 3)
        self._on_folders = self._on_files | _REMOVE_AND_MAKE | _MOVE * (version >= 2)
        self._ruleset = call("syscall", _CREATE_RULESET, struct.pack("Q", self._on_folders), 8, 0)
        for folder in rules.allowed:
            for path in _all_but(folder, rules.protected):
                self._allow(path)

    def _allow(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError, PermissionError):
            place = os.open(path, os.O_PATH | os.O_NOFOLLOW)
            try:
                is_folder = stat.S_ISDIR(os.fstat(place).st_mode)
                rule = struct.pack("=Qi", self._on_folders if is_folder else self._on_files, place)
                call("syscall", _ADD_RULE, self._ruleset, _PATH_BENEATH, rule, 0)
            finally:
                os.close(place)

    def apply(self) -> None:
        """Confine this thread, and all that it starts. It cannot be undone."""
        give_up_new_privileges()
        call("syscall", _RESTRICT_SELF, self._ruleset, 0)

    def close(self) -> None:
        """Where it was applied, it goes on holding."""
        os.close(self._ruleset)


def _all_but(path: str, protected: list[str]) -> Iterator[str]:
    """Landlock's rules only allow, so a folder with a protected part is allowed entry by entry."""
    inside = [place for place in protected if is_within(place, path)]
    if not inside:
        yield path
    elif path not in inside:
        with contextlib.suppress(OSError):
            for name in os.listdir(path):
                yield from _all_but(os.path.join(path, name), inside)


class ReadOnlyMounts:
    """The guard where Landlock does not serve: a namespace in which all else is read-only."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules

    def apply(self) -> None:
        """Confine this process, and all that it starts. It must have no other thread yet."""
        rules, here = self._rules, os.getcwd()
        mounts.enter_namespace()
        for path in sorted({*rules.allowed, *rules.protected}, key=len):
            if rules.allow(path) != rules.allow(os.path.dirname(path)) and os.path.exists(path):
                mounts.bind(path, path)
        for place, options in mounts.table().items():
            if not rules.allow(place):
                mounts.make_read_only(place, options)
        os.chdir(here)  # which may lie under a new mount

    def close(self) -> None:
        """It holds nothing open."""


class Seatbelt:
    """macOS's guard, by the call that `sandbox-exec` makes."""

    def __init__(self, rules: Rules) -> None:
        verbs = dict.fromkeys(rules.allowed, "allow") | dict.fromkeys(rules.protected, "deny")
        lines = (  # the last line that matches decides
            f"({verbs[path]} file-write* (subpath {json.dumps(path, ensure_ascii=False)}))"
            for path in sorted(verbs, key=len)
        )
        self._profile = " ".join(["(version 1) (allow default) (deny file-write*)", *lines])

    def apply(self) -> None:
        """Confine this process, and all that it starts. It cannot be undone."""
        call("sandbox_init", self._profile, 0, ctypes.byref(ctypes.c_char_p()))

    def close(self) -> None:
        """It holds nothing open."""


def guard_for(rules: Rules) -> Landlock | ReadOnlyMounts | Seatbelt:
    """This system's guard. Raises an OSError if it has none."""
    if rules.by_mounts:
        return ReadOnlyMounts(rules)
    return Landlock(rules) if _IS_LINUX else Seatbelt(rules)
