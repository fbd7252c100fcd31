"""What a command prints: its end is kept for the log, and `read` takes numbers from it."""

from __future__ import annotations

import os
import re
import sys
import threading
from collections import Counter
from collections.abc import Mapping

_TAIL_BYTES = 2**15  # enough for a long traceback
_LONGEST_LINE_BYTES = 2**20  # bounds the memory that output without newlines takes


class Console(threading.Thread):
    """Reads what a command prints, while it runs."""

    def __init__(self, patterns: Mapping[str, str]) -> None:
        super().__init__(daemon=True)
        self._reading, self.descriptor = os.pipe()
        self._patterns = {name: re.compile(text, re.MULTILINE) for name, text in patterns.items()}
        self._tail = b""
        self.first: dict[str, str] = {}  # by pattern, the text of its first match
        self.last: dict[str, str] = {}
        self.matches: Counter[str] = Counter()

    def run(self) -> None:
        """Read until the pipe closes, keeping the tail and matching the patterns."""
        rest = b""
        while block := os.read(self._reading, 1 << 16):
            self._tail = (self._tail + block)[-_TAIL_BYTES:]
            if self._patterns:
                lines, _, rest = (rest + block).replace(b"\r", b"\n").rpartition(b"\n")
                rest = rest[-_LONGEST_LINE_BYTES:]
                self._search(lines)
        self._search(rest)
        os.close(self._reading)

    def _search(self, lines: bytes) -> None:
        for name, pattern in self._patterns.items():
            for match in pattern.finditer(lines.decode(errors="replace")):
                self.last[name] = match[min(pattern.groups, 1)] or ""
                self.first.setdefault(name, self.last[name])
                self.matches[name] += 1

    def show_end(self) -> None:
        """Copy the end of the output to the worker's log."""
        tail, self._tail = self._tail, b""
        sys.stdout.buffer.write(tail if tail.endswith(b"\n") or not tail else tail + b"\n")
        sys.stdout.buffer.flush()
