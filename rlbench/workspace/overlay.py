"""The `overlay` kind: the arm's files cover the real ones, and writes go to a throwaway layer."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
import shutil

from rlbench.worker.places import is_within
from rlbench.workspace import mounts
from rlbench.workspace.layout import Layout
from rlbench.workspace.paths import is_within_any, moved
from rlbench.workspace.removal import remove


class Overlay:
    """Moves this process to a mount namespace of its own, where the real paths can be covered."""

    def __init__(self, layout: Layout) -> None:
        self._layout, paths = layout, layout.paths
        self._changes = os.path.join(layout.folder, "changes")
        self._numbers = itertools.count()  # an overlay in use keeps its folders to itself
        self._mounted: list[str] = []
        mounts.enter_namespace()
        os.makedirs(paths.beneath, exist_ok=True)
        mounts.bind_read_only(os.sep, paths.beneath)
        for folder in layout.ours:
            if is_within_any(folder, paths.covered):
                mounts.bind(folder, paths.real(folder))
        self._passed_through = {
            path: os.open(path, os.O_PATH)
            for path in layout.writable
            if is_within_any(path, paths.covered)
        }

    def unmount(self) -> None:
        """Throw away all that was written."""
        while self._mounted:
            mounts.unmount(self._mounted.pop())
        remove(self._changes)

    def mount(self) -> None:
        """Cover the real folders, and show the project in the view too."""
        paths = self._layout.paths
        layers = {folder: self._layers_of(folder) for folder in paths.covered}
        for place in sorted([*layers, *self._passed_through], key=len):
            if place in layers:
                scratch = os.path.join(self._changes, str(next(self._numbers)))
                mounts.overlay(layers[place], scratch, place)
            else:
                mounts.bind(f"/proc/self/fd/{self._passed_through[place]}", place)
            self._mounted.append(place)
        mounts.bind(paths.project, paths.view + paths.project)
        self._mounted.append(paths.view + paths.project)
        # Opening a file to write copies all of it to the top layer. That must not be on the clock.
        for path in self._layout.written:
            if is_within_any(path, paths.covered) and os.path.isfile(path):
                with contextlib.suppress(PermissionError):
                    os.close(os.open(path, os.O_WRONLY))

    def _layers_of(self, folder: str) -> list[str]:
        name = hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]
        layer = os.path.join(self._layout.folder, f"layer-{name}")
        if not os.path.isdir(layer):  # the arm's first worker makes it
            partial = f"{layer}.partial"
            remove(partial)
            os.mkdir(partial)
            if folder in self._layout.paths.roots:
                self._fill(partial, folder)
            os.rename(partial, layer)
        return [layer, self._layout.paths.real(folder)]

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


def _hide_within(layer: str, place: str) -> None:
    if is_within(os.path.realpath(os.path.dirname(place)), layer):  # and not behind a link
        mounts.hide(place)


def _link_or_copy(source: str, place: str) -> None:
    try:
        os.link(source, place)  # an overlay never changes its lower layers
    except OSError:
        shutil.copy2(source, place)
