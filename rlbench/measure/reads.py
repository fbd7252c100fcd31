"""Writes to a warm-up's journal what the kernel reports of its calls, in any language."""

import os
import stat
from collections import deque

from rlbench.worker.tracking.journal import Journal, Use
from rlbench.worker.tracking.tree_settings import TreeSettings
from rlbench.worker.tracking.uses import FileUses, is_installed, use_of_opening
from rlbench.workspace.calls import Action, Call
from rlbench.workspace.paths import moved


class ReadRecorder:
    """Records what one worker reads, and all that it starts."""

    def __init__(self, tree_settings: TreeSettings, journal: Journal) -> None:
        self._uses = FileUses(tree_settings, journal)
        # The new name and the old, of the latest few: a run may save a checkpoint so in every step.
        self._renamed: deque[tuple[str, str]] = deque(maxlen=200)

    def record(self, call: Call) -> None:
        """Note what a call will read, before the call is made."""
        given = call.paths[-1 if call.action is Action.LINK else 0]
        if is_installed(given):  # most calls are an import's, and must be quick
            if call.action is Action.OPEN and call.only_reads:
                self._note_if_a_file(given, call.root)
            return
        # Git looks at every file, for a commit's name that a logger wants.
        if call.program == "git" and call.action is not Action.START:
            return
        paths = [_absolute(call, path) for path in call.paths]
        if call.action is Action.RENAME:
            self._note(Use.LOOKED_FOR, paths[0], call)
            for path in paths:
                self._uses.note(Use.CHANGED, path)
            self._renamed.appendleft((paths[1], paths[0]))
        elif call.action in (Action.MAKE, Action.MAKE_FOLDER, Action.LINK, Action.BIND):
            if not os.path.exists(call.root + paths[-1]):
                self._note(Use.WROTE, paths[-1], call)
        elif use := _use_of(call, paths[0]):
            self._note(use, paths[0], call)
            # The run itself may have made the link.
            if use is Use.READ and os.path.islink(call.root + paths[0]):
                self._note(use, call.resolved(paths[0]), call)

    def _note_if_a_file(self, path: str, root: str) -> None:
        if path.endswith((".py", ".pyc")) or os.path.isfile(root + path):
            self._uses.note(Use.READ, os.path.normpath(path), root)

    def _note(self, use: Use, path: str, call: Call) -> None:
        self._uses.note(use, path, call.root)
        first = path
        for new, old in self._renamed:
            first = moved(first, new, old)
        if first != path and use in (Use.READ, Use.OPENED, Use.LISTED):
            self._uses.note(use, first, call.root)


def _absolute(call: Call, path: str) -> str:
    """Make a path absolute but keep its links, so that one that is redirected is noticed."""
    return call.resolved(path) if os.pardir in path.split(os.sep) else os.path.normpath(path)


def _use_of(call: Call, path: str) -> Use | None:
    try:
        mode = os.stat(call.root + path).st_mode
    except OSError:
        mode = 0
    if call.action is Action.START:
        return Use.READ if mode else Use.LOOKED_FOR
    if call.action is Action.LOOK or (call.action is Action.OPEN and call.flags & os.O_PATH):
        return Use.LOOKED_FOR
    if call.action is not Action.OPEN:
        return None
    if stat.S_ISDIR(mode):
        if not (call.only_reads and call.flags & os.O_DIRECTORY):
            return None
        return Use.LISTED_IN_PYTHON if call.program.startswith("python") else Use.LISTED
    return use_of_opening(call.flags, bool(mode)) if stat.S_ISREG(mode) or not mode else None
