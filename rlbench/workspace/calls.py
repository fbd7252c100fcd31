"""Has the kernel report a process tree's calls on files, in any language, before it makes them.

They say what a result depends on, and what the guard is about to refuse.
"""

from __future__ import annotations

import contextlib
import ctypes
import enum
import errno
import fcntl
import os
import socket
import struct
import sys
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from rlbench.worker.tracking.shared_flags import UNREPORTED
from rlbench.workspace.kernel import call, give_up_new_privileges
from rlbench.workspace.paths import resolved_within

WRITING_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC


class Action(enum.Enum):
    """What a call does to the paths that it names."""

    OPEN = enum.auto()
    START = enum.auto()
    LOOK = enum.auto()  # asks whether it is there, and what it is
    MAKE_FOLDER = enum.auto()
    MAKE = enum.auto()
    LINK = enum.auto()  # gives its first path's file the second as another name
    BIND = enum.auto()  # a socket, which may have a path as its address
    REMOVE = enum.auto()
    RENAME = enum.auto()
    CHANGE = enum.auto()  # its length, permissions, owner or times


class _Signature(NamedTuple):
    x86_64: int
    aarch64: int | None
    action: Action
    paths: Sequence[tuple[int | None, int | None]]  # which arguments are a descriptor and a name
    flags: int | None = None  # which argument holds them


_ONE, _AT = [(None, 0)], [(0, 1)]
_SIGNATURES = {
    "open": _Signature(2, None, Action.OPEN, _ONE, flags=1),
    "openat": _Signature(257, 56, Action.OPEN, _AT, flags=2),
    "creat": _Signature(85, None, Action.OPEN, _ONE),
    "execve": _Signature(59, 221, Action.START, _ONE),
    "execveat": _Signature(322, 281, Action.START, _AT),
    "stat": _Signature(4, None, Action.LOOK, _ONE),
    "lstat": _Signature(6, None, Action.LOOK, _ONE),
    "newfstatat": _Signature(262, 79, Action.LOOK, _AT, flags=3),
    "statx": _Signature(332, 291, Action.LOOK, _AT, flags=2),
    "access": _Signature(21, None, Action.LOOK, _ONE),
    "faccessat": _Signature(269, 48, Action.LOOK, _AT),
    "faccessat2": _Signature(439, 439, Action.LOOK, _AT, flags=3),
    "readlink": _Signature(89, None, Action.LOOK, _ONE),
    "readlinkat": _Signature(267, 78, Action.LOOK, _AT),
    "mkdir": _Signature(83, None, Action.MAKE_FOLDER, _ONE),
    "mkdirat": _Signature(258, 34, Action.MAKE_FOLDER, _AT),
    "mknodat": _Signature(259, 33, Action.MAKE, _AT),
    "mknod": _Signature(133, None, Action.MAKE, _ONE),
    "bind": _Signature(49, 200, Action.BIND, []),
    "link": _Signature(86, None, Action.LINK, [(None, 0), (None, 1)]),
    "linkat": _Signature(265, 37, Action.LINK, [(0, 1), (2, 3)], flags=4),
    "symlink": _Signature(88, None, Action.MAKE, [(None, 1)]),
    "symlinkat": _Signature(266, 36, Action.MAKE, [(1, 2)]),
    "rmdir": _Signature(84, None, Action.REMOVE, _ONE),
    "unlink": _Signature(87, None, Action.REMOVE, _ONE),
    "unlinkat": _Signature(263, 35, Action.REMOVE, _AT),
    "rename": _Signature(82, None, Action.RENAME, [(None, 0), (None, 1)]),
    "renameat": _Signature(264, 38, Action.RENAME, [(0, 1), (2, 3)]),
    "renameat2": _Signature(316, 276, Action.RENAME, [(0, 1), (2, 3)]),
    "truncate": _Signature(76, 45, Action.CHANGE, _ONE),
    "chmod": _Signature(90, None, Action.CHANGE, _ONE),
    "fchmod": _Signature(91, 52, Action.CHANGE, [(0, None)]),
    "fchmodat": _Signature(268, 53, Action.CHANGE, _AT),
    "fchmodat2": _Signature(452, 452, Action.CHANGE, _AT, flags=3),
    "fchown": _Signature(93, 55, Action.CHANGE, [(0, None)]),
    "chown": _Signature(92, None, Action.CHANGE, _ONE),
    "fchownat": _Signature(260, 54, Action.CHANGE, _AT, flags=4),
    "utime": _Signature(132, None, Action.CHANGE, _ONE),
    "utimes": _Signature(235, None, Action.CHANGE, _ONE),
    "utimensat": _Signature(280, 88, Action.CHANGE, _AT, flags=3),
}
# By CPU: how seccomp names it, and the number of the call `seccomp` itself.
_CPUS = {"x86_64": (0xC000003E, 317), "aarch64": (0xC00000B7, 277)}
_CPU = os.uname().machine
CAN_BE_REPORTED = sys.platform == "linux" and _CPU in _CPUS
_BY_NUMBER = {getattr(each, _CPU, None): each for each in _SIGNATURES.values()}

_LOAD, _IF_EQUAL, _IF_ANY_SET, _RETURN = 0x20, 0x15, 0x45, 0x06
_REPORT, _ALLOW = (_RETURN, 0, 0, 0x7FC00000), (_RETURN, 0, 0, 0x7FFF0000)
_OPENAT2, _NO_SUCH_CALL = 437, (_RETURN, 0, 0, 0x50000 | errno.ENOSYS)
_NUMBER_AT, _CPU_AT, _ARGUMENTS_AT = 0, 4, 16
_SET_FILTER, _KEEP_SPECULATION, _NEW_LISTENER, _IGNORE_SIGNALS = 1, 4, 8, 32
_RECEIVE, _ANSWER, _GO_AHEAD = 0xC0502100, 0xC0182101, 1
_REPORT_FORMAT = struct.Struct("QIIiIQ6Q")
_AT_CWD, _AT_NO_FOLLOW, _AT_FOLLOW, _AT_EMPTY_PATH = -100, 0x100, 0x400, 0x1000
_ONLY_READ = (Action.START, Action.LOOK)


def _filter(reports_reads: bool) -> list[tuple[int, int, int, int]]:
    steps = [(_LOAD, 0, 0, _CPU_AT), (_IF_EQUAL, 1, 0, _CPUS[_CPU][0]), _ALLOW]
    # A filter cannot see the flags of `openat2`. Its callers fall back on `openat`.
    steps += [(_LOAD, 0, 0, _NUMBER_AT), (_IF_EQUAL, 0, 1, _OPENAT2), _NO_SUCH_CALL]
    for number, signature in _BY_NUMBER.items():
        then, flags = [_REPORT], (_LOAD, 0, 0, _ARGUMENTS_AT + 8 * (signature.flags or 0))
        if signature.action in _ONLY_READ and not reports_reads:
            continue
        if signature.action is Action.LOOK and signature.flags:
            is_unreported = (_LOAD, 0, 0, _ARGUMENTS_AT), (_IF_EQUAL, 3, 0, UNREPORTED)
            is_about_an_open_file = flags, (_IF_ANY_SET, 1, 0, _AT_EMPTY_PATH)
            then = [*is_unreported, *is_about_an_open_file, _REPORT, _ALLOW]
        elif signature.action is Action.OPEN and signature.flags and not reports_reads:
            then = [flags, (_IF_ANY_SET, 0, 1, WRITING_FLAGS), _REPORT, _ALLOW]
        steps += [] if number is None else [(_IF_EQUAL, 0, len(then), number), *then]
    return [*steps, _ALLOW]


def report_calls(watcher: socket.socket, reports_reads: bool) -> bool:
    """From now on, each such call of this thread and its children waits for the watcher.

    Returns False where the kernel refuses, as when a container has taken the one listener.
    """
    steps = _filter(reports_reads)
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    give_up_new_privileges()
    for since_linux_5_19 in (_IGNORE_SIGNALS, 0):
        with contextlib.suppress(OSError):
            flags = _KEEP_SPECULATION | _NEW_LISTENER | since_linux_5_19
            listener = call("syscall", _CPUS[_CPU][1], _SET_FILTER, flags, program)
            socket.send_fds(watcher, [b"\0"], [listener])
            os.close(listener)
            return True
    return False


def _bytes_at(thread: int, address: int, length: int = 4096) -> bytes:
    memory = os.open(f"/proc/{thread}/mem", os.O_RDONLY)  # a file object would take twice as long
    try:
        return os.pread(memory, length, address)
    finally:
        os.close(memory)


class Call:
    """A call that waits for an answer. Making one raises an OSError if its process has gone."""

    def __init__(self, listener: int) -> None:
        report = bytearray(_REPORT_FORMAT.size)
        fcntl.ioctl(listener, _RECEIVE, report)
        self._id, self.thread, _, number, _, _, *self._arguments = _REPORT_FORMAT.unpack(report)
        self._listener, self._signature = listener, _BY_NUMBER[number]
        self.action, flags = self._signature.action, self._signature.flags
        implied = os.O_WRONLY | os.O_CREAT | os.O_TRUNC if self.action is Action.OPEN else 0
        self.flags: int = implied if flags is None else self._arguments[flags]
        self.root = f"/proc/{self.thread}/root"  # leads to the files as its process sees them

    @property
    def only_reads(self) -> bool:
        """Whether it cannot change anything."""
        is_for_reading = self.action is Action.OPEN and not self.flags & WRITING_FLAGS
        return is_for_reading or self.action in _ONLY_READ

    @property
    def program(self) -> str:
        """The name of the file that its process runs."""
        return os.path.basename(os.readlink(f"/proc/{self.thread}/exe"))

    @property
    def follows_a_link(self) -> bool:
        """Whether it acts on what its path's last part leads to, if that is a link."""
        if self.action is Action.OPEN:
            return not self.flags & (os.O_NOFOLLOW | os.O_EXCL)
        if self.action is Action.LINK:
            return bool(self.flags & _AT_FOLLOW)
        return self.action in (Action.CHANGE, Action.START) and not self.flags & _AT_NO_FOLLOW

    @cached_property
    def paths(self) -> list[str]:
        """Absolute, but with their links and `..` as they were given."""
        if self.action is Action.BIND:
            address = _bytes_at(self.thread, self._arguments[1], self._arguments[2] & 0xFF)
            is_a_file = address[:2] == struct.pack("H", socket.AF_UNIX) and address[2:3].strip(
                b"\0"
            )
            return [self._path(None, address[2:])] if is_a_file else []
        return [self._path(folder, self._name(name)) for folder, name in self._signature.paths]

    def _name(self, argument: int | None) -> bytes:
        address = 0 if argument is None else self._arguments[argument]
        return _bytes_at(self.thread, address) if address else b""

    def _path(self, folder: int | None, name: bytes) -> str:
        text = name.partition(b"\0")[0]
        if text.startswith(b"/"):
            return os.fsdecode(text)
        descriptor = _AT_CWD if folder is None else ctypes.c_int(self._arguments[folder]).value
        start = "cwd" if descriptor == _AT_CWD else f"fd/{descriptor}"
        return os.path.join(os.readlink(f"/proc/{self.thread}/{start}"), os.fsdecode(text))

    def resolved(self, path: str) -> str:
        """Resolve a path as `os.path.realpath` does, among the mounts of the call's process."""
        return resolved_within(self.root, path, self.follows_a_link)

    def answer(self, error: int = 0) -> None:
        """Let the call go ahead, or make it fail with this error number."""
        answer = struct.pack("QqiI", self._id, 0, -error, 0 if error else _GO_AHEAD)
        with contextlib.suppress(FileNotFoundError):
            fcntl.ioctl(self._listener, _ANSWER, answer)
