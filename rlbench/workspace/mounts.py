"""Mounts that only this process and its children see. They end with the last of those."""

from __future__ import annotations

import contextlib
import errno
import os
import struct

from rlbench.workspace.kernel import call
from rlbench.workspace.paths import SHARED_MEMORY

_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_REMOUNT, _BIND, _RECURSIVE, _PRIVATE = 0x20, 0x1000, 0x4000, 0x40000
_KEPT_FLAGS = {"nosuid": 2, "nodev": 4, "noexec": 8, "nosymfollow": 256}
_DETACH = 2
_MOUNT_SETATTR, _AT_CWD, _AT_RECURSIVE, _READ_ONLY = 442, -100, 0x8000, 1
_CAPABILITY_VERSION = 0x20080522


def enter_namespace() -> None:
    """The process must have no other thread yet."""
    user, group = os.geteuid(), os.getegid()
    try:
        call("unshare", _NEW_MOUNTS)  # root needs no more, and so keeps its rights to others' files
    except PermissionError:
        call("unshare", _NEW_MOUNTS | _NEW_USERS)
        maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, text in maps.items():
            with open(f"/proc/self/{name}", "w") as file:
                file.write(text)
    call("mount", None, "/", None, _RECURSIVE | _PRIVATE, None)


def drop_capabilities() -> None:
    """Drop what a new namespace granted. With that, read-only files would be writable."""
    if os.geteuid() != 0:
        call("capset", struct.pack("Ii", _CAPABILITY_VERSION, 0), bytes(24))


def bind(source: str, place: str) -> None:
    """Show a file or a folder, with the mounts inside it, at another place too."""
    call("mount", source, place, None, _BIND | _RECURSIVE, None)


def bind_read_only(source: str, place: str) -> None:
    """Mount as `bind` does, but so that nothing can be changed through that place."""
    bind(source, place)
    change = struct.pack("4Q", _READ_ONLY, 0, 0, 0)
    call("syscall", _MOUNT_SETATTR, _AT_CWD, place, _AT_RECURSIVE, change, len(change))


def table() -> dict[str, list[str]]:
    """Return the options of the topmost mount at each place."""
    found = {}
    with contextlib.suppress(FileNotFoundError), open("/proc/self/mountinfo", "rb") as file:
        for fields in map(bytes.split, file):
            place = os.fsdecode(fields[4].decode("unicode_escape").encode("latin-1"))
            found[place] = fields[5].decode().split(",")
    return found


def make_read_only(place: str, options: list[str]) -> None:
    """Change one mount, in the way that kernels before 5.12 have too."""
    kept = sum(_KEPT_FLAGS.get(option, 0) for option in options)
    try:
        if "ro" not in options:
            call("mount", None, place, None, _REMOUNT | _BIND | _READ_ONLY | kept, None)
    except OSError as error:
        if error.errno == errno.EPERM:  # with any other, no process of ours can reach the mount
            raise


def overlay(layers: list[str], scratch: str, place: str) -> None:
    """Show the layers, the topmost first, with all changes going to the new folder `scratch`."""
    upper, work = os.path.join(scratch, "upper"), os.path.join(scratch, "work")
    os.makedirs(scratch)
    with contextlib.ExitStack() as stack:
        if place == SHARED_MEMORY:  # on a disk, it would be slower than it really is
            call("mount", "tmpfs", scratch, "tmpfs", 0, None)
            stack.callback(unmount, scratch)  # the overlay keeps it alive
        os.mkdir(upper)
        os.mkdir(work)
        os.chmod(upper, os.stat(layers[-1]).st_mode | 0o700)
        names = []
        for folder in (*layers, upper, work):  # by descriptor: a path may hold commas and colons
            descriptor = os.open(folder, os.O_PATH)
            stack.callback(os.close, descriptor)
            names.append(f"/proc/self/fd/{descriptor}")
        options = f"lowerdir={':'.join(names[:-2])},upperdir={names[-2]},workdir={names[-1]}"
        call("mount", "overlay", place, "overlay", 0, f"{options},userxattr")


def hide(path: str) -> None:
    """Make an entry in a layer that hides the same path in the layers below."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    os.mknod(path, 0o020000, 0)


def unmount(place: str) -> None:
    """Unmount a place and all that is mounted inside it, even if files there are still open."""
    call("umount2", place, _DETACH)
