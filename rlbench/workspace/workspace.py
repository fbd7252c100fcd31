"""A workspace as a worker has it: fresh files on demand, and a guard to put a workload under."""

from __future__ import annotations

import contextlib
import importlib
import os
import socket
from collections.abc import Callable, Iterator

from rlbench.workspace import mounts
from rlbench.workspace.calls import report_calls
from rlbench.workspace.guard import guard_for
from rlbench.workspace.layout import Kind, Layout
from rlbench.workspace.made import remove_made
from rlbench.workspace.overlay import Overlay
from rlbench.workspace.paths import scratch_folders
from rlbench.workspace.view import restore_view


class Workspace:
    """Make it before this process starts any thread, which neither mounts nor a guard allow."""

    def __init__(
        self, layout: Layout, scratch: str, watcher: int | None = None, reports_reads: bool = False
    ) -> None:
        """`watcher` is the socket of the supervisor that is told of the workload's calls."""
        self._layout, self._scratch, self._reports_reads = layout, scratch, reports_reads
        self._watcher = None if watcher is None else socket.socket(fileno=watcher)
        if self._watcher:
            self._watcher.set_inheritable(False)
        self._overlay = Overlay(layout, scratch) if layout.kind is Kind.OVERLAY else None
        self._is_fresh = False

    def renew(self) -> None:
        """Show the arm's files as they are before any run."""
        if self._is_fresh:
            return
        self.clean_up()
        if self._overlay:
            self._overlay.unmount()
        if self._layout.paths.view:
            restore_view(self._layout)
        if self._overlay:
            self._overlay.mount()
        importlib.invalidate_caches()
        self._is_fresh = True

    def clean_up(self) -> None:
        """Remove what the last run made outside the workspace, before another arm can find it."""
        remove_made(self._scratch)

    @contextlib.contextmanager
    def confinement(self) -> Iterator[Callable[[], object]]:
        """A function that puts the process that calls it under the guard, as the files are now."""
        layout, paths, self._is_fresh = self._layout, self._layout.paths, False
        if layout.kind in (None, Kind.PLAIN):
            yield self._report_calls
            return
        ours = [*map(paths.real, layout.ours), self._scratch]
        ours += scratch_folders(os.path.dirname(layout.folder))
        granted = layout.granted if self._watcher else []
        guard = guard_for(layout.rules.widened(list(map(os.path.realpath, ours)), granted))

        def confine() -> None:
            guard.apply()
            if self._overlay or layout.rules.by_mounts:
                mounts.drop_capabilities()
            if not self._report_calls() and granted:
                raise OSError("the kernel no longer reports a workload's writes")

        with contextlib.closing(guard):
            yield confine

    def _report_calls(self) -> bool:
        return bool(self._watcher and report_calls(self._watcher, self._reports_reads))
