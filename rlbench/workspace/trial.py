"""Tries what the kernel offers, each in a process of its own, since none can be undone."""

from __future__ import annotations

import json
import os
import socket
from collections.abc import Callable

from rlbench.worker.places import is_within
from rlbench.workspace import mounts
from rlbench.workspace.calls import Call, report_calls
from rlbench.workspace.guard import guard_for, landlock_version
from rlbench.workspace.layout import Rules


def _try_overlays(folders: list[str]) -> None:
    scratch = os.getcwd()
    mounts.enter_namespace()
    os.setxattr(scratch, "user.rlbench", b"")  # how a layer notes that a folder was replaced
    mounts.hide(os.path.join("layer", "hidden"))
    os.mkdir("beneath")
    mounts.bind_read_only(os.sep, "beneath")
    for number, folder in enumerate(folders):
        own = [] if is_within(scratch, folder) else ["layer"]
        mounts.overlay([*own, f"beneath{folder}"], str(number), folder)


def _try_a_guard(by_mounts: bool) -> None:
    os.makedirs(allowed := os.path.abspath("allowed"), exist_ok=True)
    guard_for(Rules([allowed], by_mounts=by_mounts)).apply()
    open(os.path.join(allowed, "file"), "w").close()
    try:
        open("forbidden", "w").close()
    except OSError:
        return
    raise OSError(0, "it let a trial write through")


def _try_reports() -> None:
    ours, theirs = socket.socketpair()
    if not os.fork():
        try:
            ours.close()
            os.close(1)  # nobody waits for it to end
            report_calls(theirs, reports_reads=False)
            os.mkdir("reported")
        finally:
            os._exit(0)
    theirs.close()
    call = Call(socket.recv_fds(ours, 1, 1)[1][0])
    os.stat(os.path.dirname(call.root + call.paths[0]))
    call.answer()
    os.wait()


def _problem_with(attempt: Callable[[], None]) -> str | None:
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            attempt()
        except Exception as error:  # of any kind, where the C library is not Linux's
            os.write(writer, str(getattr(error, "strerror", "this system lacks it")).encode())
        os._exit(0)
    os.close(writer)
    with open(reader) as pipe:
        problem = pipe.read()
    was_killed = os.waitpid(child, 0)[1]
    return "a container's filter ends a process that tries" if was_killed else problem or None


def main(arguments: list[str]) -> None:
    """Given a scratch folder and the folders to cover, print why each part does not work."""
    scratch, *folders = arguments
    os.chdir(scratch)
    problems = {
        "overlay": _problem_with(lambda: _try_overlays(folders)),
        "reports": _problem_with(_try_reports),
        "landlock": _problem_with(lambda: _try_a_guard(by_mounts=False)),
    }
    if problems["landlock"] or landlock_version() == 1:
        problems["mounts"] = _problem_with(lambda: _try_a_guard(by_mounts=True))
    print(json.dumps(problems))
