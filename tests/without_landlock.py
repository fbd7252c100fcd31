"""`python without_landlock.py [--nor-namespaces] COMMAND` runs a command as on an older kernel."""

import ctypes
import errno
import os
import struct
import sys

_UNSHARE = {"x86_64": 272, "aarch64": 97}[os.uname().machine]
_CREATE_RULESET = 444

if __name__ == "__main__":
    command, errors = sys.argv[1:], {_CREATE_RULESET: errno.ENOSYS}
    if command[0] == "--nor-namespaces":
        command, errors[_UNSHARE] = command[1:], errno.EPERM
    steps = [(0x20, 0, 0, 0)]  # A seccomp filter loads the call's number, and fails those listed.
    for number, error in errors.items():
        steps += [(0x15, 0, 1, number), (0x06, 0, 0, 0x50000 | error)]
    steps.append((0x06, 0, 0, 0x7FFF0000))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    libc, program = ctypes.CDLL(None), struct.pack("HP", len(steps), ctypes.addressof(code))
    assert libc.prctl(38, 1, 0, 0, 0) == libc.prctl(22, 2, program, 0, 0) == 0
    os.execvp(command[0], command)
