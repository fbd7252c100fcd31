"""Starts a build, or pip, in a workspace. Unlike a run, it has a real folder for its product."""

import os
import pickle
import sys
from typing import NoReturn

from rlbench.locations import LAUNCHER
from rlbench.workspace.layout import Layout
from rlbench.workspace.workspace import Workspace


def guarded(
    command: list[str], start: str, layout: Layout, scratch: str, watcher: int | None = None
) -> list[str]:
    """Wrap a command so that it runs in the folder `start`, under the layout's guard."""
    with open(settings := os.path.join(scratch, "workspace"), "wb") as file:
        pickle.dump((start, layout, scratch, watcher), file)
    return [sys.executable, "-I", "-S", str(LAUNCHER), __name__, settings, *command]


def main(arguments: list[str]) -> NoReturn:
    """Become the command that `guarded` was given."""
    with open(arguments[0], "rb") as file:
        start, layout, scratch, watcher = pickle.load(file)
    workspace = Workspace(layout, scratch, watcher)
    workspace.renew()
    os.chdir(start)
    with workspace.confinement() as confine:
        confine()
    os.execvp(arguments[1], arguments[1:])
