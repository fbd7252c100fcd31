"""Tries the guard and an overlay in a process of its own, since neither can be undone."""

from __future__ import annotations

import json
import os

from rlbench.workspace import mounts
from rlbench.workspace.guard import guard_for
from rlbench.workspace.layout import Rules


def _try_overlays(scratch: str, folders: list[str]) -> None:
    mounts.enter_namespace()
    os.setxattr(scratch, "user.rlbench", b"")  # how a layer notes that a folder was replaced
    layer, beneath = os.path.join(scratch, "layer"), os.path.join(scratch, "beneath")
    mounts.hide(os.path.join(layer, "hidden"))
    os.mkdir(beneath)
    mounts.bind_read_only(os.sep, beneath)
    for number, folder in enumerate(folders):
        mounts.overlay([layer, beneath + folder], os.path.join(scratch, str(number)), folder)


def _try_the_guard(scratch: str) -> None:
    allowed = os.path.join(scratch, "allowed")
    os.mkdir(allowed)
    guard_for(Rules([allowed])).apply()
    open(os.path.join(allowed, "file"), "w").close()
    try:
        open(os.path.join(scratch, "forbidden"), "w").close()
    except PermissionError:
        return
    raise OSError(0, "it let a trial write through")


def main(arguments: list[str]) -> None:
    """Given a scratch folder and the folders to cover, print why each part does not work."""
    scratch, *folders = arguments
    problems = {}
    try:
        _try_overlays(scratch, folders)
    except (OSError, AttributeError) as error:  # the second where the C library is not Linux's
        problems["overlay"] = getattr(error, "strerror", "this is not Linux")
    try:
        _try_the_guard(scratch)
    except OSError as error:
        problems["guard"] = error.strerror
    print(json.dumps(problems))
