"""The `overlay` kind: the arm's files cover the real ones, and writes go to a throwaway layer."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
import shutil
import stat
from collections.abc import Iterator

from rlbench.worker.places import is_within
from rlbench.workspace import mounts
from rlbench.workspace.layout import Layout
from rlbench.workspace.paths import is_within_any, moved, scratch_folders
from rlbench.workspace.removal import remove


class Overlay:
    """Moves this process to a mount namespace of its own, where the real paths can be covered."""

    def __init__(self, layout: Layout, scratch: str) -> None:
        self._layout, self._scratch, paths = layout, scratch, layout.paths
        self._numbers = itertools.count()  # an overlay in use keeps its folders to itself
        self._mounted: list[str] = []
        mounts.enter_namespace()
        os.makedirs(paths.beneath, exist_ok=True)
        mounts.bind_read_only(os.sep, paths.beneath)
        for folder in filter(paths.is_covered, layout.ours):
            mounts.bind(folder, paths.real(folder))
        # This path still leads to the workspace's folder once an overlay lies on /tmp.
        self._folder = f"/proc/self/fd/{os.open(layout.folder, os.O_PATH)}"

    def unmount(self) -> None:
        """Throw away all that was written."""
        while self._mounted:
            with contextlib.suppress(OSError):  # a mount goes when its real folder is removed
                mounts.unmount(self._mounted.pop())
        remove(os.path.join(self._folder, "changes"))

    def mount(self) -> None:
        """Cover the real folders, and show the project in the view too."""
        paths = self._layout.paths
        layers = {folder: self._layers_of(folder) for folder in paths.covered}
        passed_through = dict(self._passed_through())
        for place in sorted([*layers, *passed_through], key=len):
            if place in layers:
                scratch = os.path.join(self._folder, "changes", str(next(self._numbers)))
                mounts.overlay(layers[place], scratch, place)
            else:
                with contextlib.suppress(FileNotFoundError):  # another process has removed it
                    mounts.bind(f"/proc/self/fd/{passed_through[place]}", place)
                os.close(passed_through[place])
            self._mounted.append(place)
        if paths.view:
            mounts.bind(paths.project, paths.view + paths.project)
            self._mounted.append(paths.view + paths.project)
        # Opening a file to write copies all of it to the top layer. That must not be on the clock.
        for path in self._layout.written:
            if paths.is_covered(path) and os.path.isfile(path):
                with contextlib.suppress(PermissionError):
                    os.close(os.open(path, os.O_WRONLY))

    def _passed_through(self) -> Iterator[tuple[str, int]]:
        """Open the real files and folders that must show through the overlays."""
        layout, paths = self._layout, self._layout.paths
        ours = [layout.folder, self._scratch, *scratch_folders(os.path.dirname(layout.folder))]
        ours += map(paths.real, layout.ours)
        # Nobody can connect to a server, such as a display, through an overlay.
        sockets = (path for path in _served_sockets() if not is_within_any(path, paths.roots))
        for path in {*layout.writable, *ours, *filter(paths.is_covered, sockets)}:
            if is_within_any(path, paths.covered) and not is_within(path, paths.beneath):
                with contextlib.suppress(FileNotFoundError):
                    yield path, os.open(path, os.O_PATH)

    def _layers_of(self, folder: str) -> list[str]:
        real = f"{self._folder}/{os.path.basename(self._layout.paths.beneath)}{folder}"
        if folder not in self._layout.paths.roots:
            return [real]
        name = hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]
        layer = os.path.join(self._layout.folder, f"layer-{name}")
        if not os.path.isdir(layer):  # the arm's first worker makes it
            partial = f"{layer}.partial"
            remove(partial)
            os.mkdir(partial)
            self._fill(partial, folder)
            os.rename(partial, layer)
        return [moved(layer, self._layout.folder, self._folder), real]

    def _fill(self, layer: str, folder: str) -> None:
        """Fill a layer with what makes the arm's files differ from the work tree's."""
        layout, paths = self._layout, self._layout.paths
        # The revision lies inside the project, and the kernel takes no layer from inside another.
        if paths.is_replaced and is_within(paths.origin, folder):

            def kept(parent: str, names: list[str]) -> list[str]:
                real = moved(parent, paths.base, paths.origin)
                return [name for name in names if os.path.join(real, name) in paths.kept]

            place = moved(paths.origin, folder, layer)
            shutil.copytree(paths.base, place, True, kept, _link_or_copy, dirs_exist_ok=True)
        for path in sorted(layout.withheld | layout.hidden, key=len):
            if is_within(path, folder):
                with contextlib.suppress(FileExistsError, NotADirectoryError):  # hidden already
                    _hide_within(layer, moved(path, folder, layer))


def _served_sockets() -> Iterator[str]:
    with open("/proc/net/unix", "rb") as file:
        names = {os.fsdecode(line.rstrip(b"\n").split(None, 7)[-1]) for line in file}
    for path in (os.path.realpath(name) for name in names if name.startswith(os.sep)):
        with contextlib.suppress(OSError):
            if stat.S_ISSOCK(os.stat(path).st_mode):
                yield path


def _hide_within(layer: str, place: str) -> None:
    if is_within(os.path.realpath(os.path.dirname(place)), layer):  # and not behind a link
        mounts.hide(place)


def _link_or_copy(source: str, place: str) -> None:
    try:
        os.link(source, place)  # an overlay never changes its lower layers
    except OSError:
        shutil.copy2(source, place)
