"""Memory that a warm-up's processes share with their supervisor, which hears of all their calls."""

from __future__ import annotations

import mmap
import os
import posix  # has the functions of `os` as they were before any was wrapped

# With an absolute path, `stat` ignores its folder's descriptor. This one spares it a report.
UNREPORTED = 2**30

_REPORTS_READS, _HAS_MISSED_SOME, _FIRST_THREAD = range(3)
_THREADS = 4093


class SharedFlags:
    """Flags in a memory-mapped file beside the journal, which tell our calls from the user's."""

    def __init__(self, journal: str) -> None:
        size = 4 * (_FIRST_THREAD + _THREADS)
        file = posix.open(f"{journal}.flags", os.O_RDWR | os.O_CREAT | os.O_CLOEXEC, 0o600)
        try:
            os.ftruncate(file, size)
            self._slots = memoryview(mmap.mmap(file, size)).cast("i")
        finally:
            os.close(file)

    def mark(self, thread: int, is_ours: bool) -> None:
        """Say whether what this thread does now is rlbench's work, and not the program's."""
        self._slots[_FIRST_THREAD + thread % _THREADS] = thread * is_ours

    def is_ours(self, thread: int) -> bool:
        """Tell whether a thread was last marked as doing our own work."""
        return self._slots[_FIRST_THREAD + thread % _THREADS] == thread

    def note_a_report(self, was_understood: bool) -> None:
        """The supervisor cannot look into a process that forbids it."""
        self._slots[_REPORTS_READS if was_understood else _HAS_MISSED_SOME] = 1

    @property
    def has_all_reads(self) -> bool:
        """Whether the kernel has told the supervisor of all that the processes read."""
        return bool(self._slots[_REPORTS_READS] and not self._slots[_HAS_MISSED_SOME])
