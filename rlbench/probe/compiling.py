"""Logs the time that a library spends compiling, which is not the training's."""

from __future__ import annotations

import threading

from rlbench.probe import state
from rlbench.probe.log import EventKind


class Compiling(threading.local):
    """The stages of compiling nest, and only the outermost is logged."""

    depth = 0
    start = 0.0
    _function = ""

    def begin(self, function: str) -> None:
        """A stage begins, for the function of that name."""
        if not self.depth:
            self.start, self._function = state.clock(), function
        self.depth += 1

    def end(self) -> None:
        """The innermost stage has ended."""
        if self.depth == 1:
            name, seconds = self._function.encode(errors="replace"), state.clock() - self.start
            state.log.write(EventKind.COMPILING, 0, self.start, seconds, payload=name)
        self.depth = max(self.depth - 1, 0)
