"""Starts a build under the guard. Unlike a run, it writes to a real copy, which is kept."""

import json
import os
import sys
from typing import NoReturn

from rlbench.locations import LAUNCHER
from rlbench.workspace import mounts
from rlbench.workspace.guard import guard_for
from rlbench.workspace.layout import Kind, Layout, Rules
from rlbench.workspace.paths import is_within_any


def guarded(command: list[str], layout: Layout) -> list[str]:
    """The command, such that it can change `layout.ours` and none of the user's files."""
    if layout.kind is Kind.PLAIN:
        return command
    rules, covered = layout.rules, layout.paths.covered
    inside = [path for path in (*layout.ours, *layout.writable) if is_within_any(path, covered)]
    allowed = [path for path in (*rules.allowed, *layout.ours) if path not in covered]
    settings = json.dumps([allowed, rules.protected, covered, inside])
    return [sys.executable, "-I", "-S", str(LAUNCHER), __name__, settings, *command]


def main(arguments: list[str]) -> NoReturn:
    """Become the command that `guarded` was given."""
    allowed, protected, read_only, writable_inside = json.loads(arguments[0])
    if read_only:
        mounts.enter_namespace()
        sources = {path: os.open(path, os.O_PATH) for path in writable_inside}
        for folder in read_only:
            mounts.bind_read_only(folder, folder)
        for path, source in sources.items():
            mounts.bind(f"/proc/self/fd/{source}", path)
        os.chdir(os.getcwd())
    guard_for(Rules(allowed, protected)).apply()
    os.execvp(arguments[1], arguments[1:])
