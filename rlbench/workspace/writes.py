"""Judges a run's writes: what its workspace lacks, and what it may make outside."""

import contextlib
import errno
import os
from collections.abc import Sequence
from dataclasses import replace

from rlbench.model.observations import WorkspaceNeeds
from rlbench.worker.places import is_in_a_cache, is_system, is_within
from rlbench.workspace.calls import WRITING_FLAGS, Action, Call
from rlbench.workspace.layout import Kind, Layout
from rlbench.workspace.made import MadeFiles, is_an_empty_lock
from rlbench.workspace.paths import SHARED_MEMORY, is_within_any, moved, scratch_folders
from rlbench.workspace.planning import Planner
from rlbench.workspace.survey import is_anothers

_MOST_NAMES = 100  # of a warm-up's shared memory, that are kept to compare with other arms'


class Refused(Exception):
    """The run tried what no workspace allows, so its case fails with this message."""


class TooNarrow(Exception):
    """The run must start again, in a workspace that has what the judge's `needs` now say."""


class WriteJudge:
    """Judges the writes of one arm's workers, under one layout."""

    def __init__(
        self, planner: Planner, layout: Layout, needs: WorkspaceNeeds, may_widen: bool
    ) -> None:
        """Only a warm-up `may_widen` its workspace. Timed runs have what it needed, and no more."""
        self._planner, self._layout, self._paths = planner, layout, layout.paths
        self.needs, self._may_widen = needs, may_widen
        self._temporary = os.path.dirname(layout.folder)
        self._written_for_real: set[str] = set()  # to `writable` paths and libraries' folders
        self._left_by_earlier_runs: set[str] = set()
        self._replaced: set[str] = set()  # since then

    @property
    def has_written_outside(self) -> bool:
        """Whether a run has left any file for later ones."""
        return any(map(os.path.lexists, self._written_for_real))

    def expect_a_repeat(self) -> bool:
        """Stop any later run that reads what was left outside. Return False if nothing was left."""
        self._left_by_earlier_runs, self._replaced = self._left_outside(), set()
        return bool(self._left_by_earlier_runs)

    def _left_outside(self) -> set[str]:
        return {
            path
            for path in self._written_for_real
            if not (is_in_a_cache(path) or is_within_any(path, self._layout.libraries))
            if os.path.isdir(path) or (os.path.isfile(path) and os.path.getsize(path))
        }

    def judge(self, call: Call, made: MadeFiles) -> int:
        """The error number to fail a call with, or 0. Raises if the run must end."""
        if call.only_reads and not (call.action is Action.OPEN and self._left_by_earlier_runs):
            return 0
        asked = call.paths
        places = list(map(call.resolved, asked))
        ours = [made.scratch, *map(self._paths.real, self._layout.ours)]
        if call.action is Action.OPEN:
            self._refuse_reading_back(call, places[0])
            is_nameless = call.flags & os.O_DIRECTORY and not call.only_reads  # as with O_TMPFILE
            if is_nameless and places[0] == SHARED_MEMORY and SHARED_MEMORY in self._layout.granted:
                self._grant(SHARED_MEMORY)
        if not (places and _would_change(call, places[-1 if call.action is Action.LINK else 0])):
            return 0
        is_a_librarys = call.action is Action.MAKE_FOLDER and places[0] in self._layout.libraries
        if is_a_librarys and self._may_widen:
            self._make_a_librarys_folder(places[0])
        if call.action is Action.RENAME and self._may_widen:
            self._check_rename(call, *places)
        for given, place in zip(asked, places, strict=True):
            if is_within_any(place, ours) or _is_a_device(place):
                continue
            if self._is_thrown_away(place) and not self._removes_a_cover(call, place):
                self._note_inside(call, place)
            elif error := self._judge_outside(call, given, place, made):
                return error
        if call.action is Action.RENAME and places[1] in made.paths:
            for path in _all_in(call.root + places[0]):
                made.add(moved(path, call.root + places[0], places[1]))
        return 0

    def _refuse_reading_back(self, call: Call, place: str) -> None:
        is_read = not call.flags & (os.O_WRONLY | os.O_TRUNC) and place not in self._replaced
        if is_read and is_within_any(place, self._left_by_earlier_runs) and os.path.isfile(place):
            raise Refused(
                f"it reads {place}, which an earlier run wrote for real, so it has resumed and "
                "not repeated. Take that path out of `writable`; if the file is only a download, "
                "run again"
            )

    def _is_thrown_away(self, place: str) -> bool:
        real = self._paths.stands_for(place)
        if real is None:
            return False
        # Of the mounts round a path, the innermost decides.
        mounts = [*self._paths.covered, *self._layout.writable] if self._paths.covered else []
        round_it = (mount for mount in mounts if is_within(real, mount))
        return max(round_it, key=len, default="") not in self._layout.writable

    def _removes_a_cover(self, call: Call, place: str) -> bool:
        """A folder with an overlay on it cannot go, so the overlay must lie further out."""
        return call.action in (Action.REMOVE, Action.RENAME) and place in self.needs.outside

    def _source(self, place: str) -> str:
        """The file that a path in the workspace showed when the run began."""
        real = self._paths.stands_for(place) or place
        own = moved(real, self._paths.origin, self._paths.base)
        return own if os.path.lexists(own) else real

    def _check_rename(self, call: Call, old: str, new: str) -> None:
        """An overlay refuses to move a folder from below, or anything from one mount to another."""
        if not any(map(self._is_thrown_away, (old, new))):
            return
        if not self._paths.covered:  # under the guard by mounts, TMPDIR and the copy are two mounts
            is_between = self._is_scratch(old) and self._is_scratch(new)
            if (
                self._layout.rules.by_mounts
                and is_between
                and self._mount_of(old) != self._mount_of(new)
            ):
                self._grant(self._temporary)
            return
        is_old_folder = os.path.isdir(self._source(old)) and not os.path.islink(call.root + old)
        is_the_projects = self._paths.is_the_users(self._paths.stands_for(old) or old)
        if (is_old_folder and is_the_projects) or self._mount_of(old) != self._mount_of(new):
            self._prefer_a_copy()

    def _is_scratch(self, place: str) -> bool:
        is_named_so = place.startswith(f"{self._temporary}/rlbench-")
        return is_named_so and is_within_any(place, scratch_folders(self._temporary))

    def _mount_of(self, place: str) -> str:
        mounts = [self._paths.view + self._paths.project, *self._paths.covered]
        return max((each for each in mounts if is_within(place, each)), key=len, default="")

    def _prefer_a_copy(self) -> None:
        """Try a copy, once. If the run changes old files outside, the overlay comes back."""
        needs = replace(self.needs, copy=True, outside=[])
        if not self.needs.copy and self._planner.layout(needs).kind is not self._layout.kind:
            self.needs = needs
            raise TooNarrow

    def _note_inside(self, call: Call, place: str) -> None:
        if not self._may_widen:
            return
        real, source = self._paths.stands_for(place) or place, self._source(place)
        if self._paths.is_covered(real) and self._is_anothers(call, real):
            if not is_within_any(real, self._paths.roots):
                raise Refused(_not_allowed(real))
            self._prefer_a_copy()
        if self._layout.kind is Kind.OVERLAY:
            is_in_place = call.action is not Action.REMOVE and not call.flags & os.O_TRUNC
        else:
            is_in_place = call.action is Action.OPEN and bool(call.flags & os.O_RDWR)
        if is_in_place and real not in self.needs.written and os.path.isfile(source):
            self.needs = replace(self.needs, written=[*self.needs.written, real])

    def _is_anothers(self, call: Call, real: str) -> bool:
        real = os.path.dirname(real) if call.action is Action.REMOVE else real
        while real not in self._paths.covered and is_within_any(real, self._paths.covered):
            if is_anothers(real):
                return True
            real = os.path.dirname(real)
        return False

    def _judge_outside(self, call: Call, given: str, place: str, made: MadeFiles) -> int:
        exists = os.path.lexists(call.root + place)
        is_in_place = exists and call.action in (Action.OPEN, Action.CHANGE, Action.LINK)
        place = moved(self._paths.uncovered(place), self._paths.view, "")
        if place in made.paths or self._is_scratch(place):
            return 0
        changed = place if is_in_place else os.path.dirname(place)
        is_linked = self._is_behind_an_unknown_link(given, place)
        if self._layout.rules.allow(changed) and not is_linked:
            return self._note_shared(call, place, changed, is_in_place)
        if exists and call.action is Action.LINK:
            return errno.EXDEV  # the new name would be a way to change the user's file
        # Python and the system's libraries do without the caches that they cannot write.
        is_optional = "__pycache__" in place or is_system(place) or is_within(place, "/var/cache")
        if is_optional or not os.access(changed, os.W_OK):
            return errno.EACCES
        root = next((root for root in self._paths.roots if is_within(place, root)), None)
        can_be_undone = not (root or is_linked) and (not exists or is_an_empty_lock(place))
        if self._may_widen and not (can_be_undone and self._layout.kind is Kind.COPY):
            self._widen(place, root, is_linked)
        if not can_be_undone:
            raise Refused(_not_allowed(place, root))
        self._grant(os.path.dirname(place))
        self._note_made(place)
        made.add(place)
        return 0

    def _note_made(self, place: str) -> None:
        """Keep the first names in shared memory, and of other files only the outermost folders."""
        known, is_memory = self.needs.made, is_within(place, SHARED_MEMORY)
        name = place if is_memory else os.path.dirname(place)
        has_room = len(known) < _MOST_NAMES or not is_memory
        if self._may_widen and has_room and not is_within_any(name, known):
            self.needs = replace(self.needs, made=[*known, name])

    def _note_shared(self, call: Call, place: str, changed: str, is_in_place: bool) -> int:
        rules = self._layout.rules
        if not rules.by_mounts and any(is_within(path, changed) for path in rules.protected):
            self._grant(changed)  # Landlock cannot allow a folder and protect a part of it
        if call.action in (Action.OPEN, Action.RENAME):
            self._written_for_real.add(place)
        if not is_in_place or call.flags & os.O_TRUNC:
            self._replaced.add(place)
        return 0

    def _grant(self, folder: str) -> None:
        """Have the guard leave the writes to this folder to us, in timed runs too."""
        is_granted = is_within_any(folder, self._layout.granted)
        if self._may_widen and not is_within_any(folder, self.needs.granted):
            whole = SHARED_MEMORY if is_within(folder, SHARED_MEMORY) else folder
            self.needs = replace(self.needs, granted=[*self.needs.granted, whole])
        if not is_granted:
            raise TooNarrow if self._may_widen else Refused(_not_allowed(folder))

    def _is_behind_an_unknown_link(self, given: str, place: str) -> bool:
        real = self._paths.stands_for(os.path.normpath(given))
        return (
            real is not None
            and is_within_any(real, self._paths.roots)
            and not is_within_any(place, [*self._paths.roots, *self._layout.writable])
            and os.path.realpath(real) == place
        )

    def _widen(self, place: str, root: str | None, is_linked: bool) -> None:
        """Raise TooNarrow if another workspace would take this write."""
        needs, folder = self.needs, os.path.dirname(place)
        is_copy = self._layout.kind is Kind.COPY
        if root and not self._paths.view:
            return
        if is_linked and not is_within_any(place, needs.linked):
            target = place if os.path.isfile(place) else folder
            self.needs = replace(needs, linked=[*needs.linked, target])
        elif root and is_copy and os.path.realpath(self._paths.view + place) == place:
            self.needs = replace(needs, written=list(dict.fromkeys([*needs.written, place])))
        elif cover := self._planner.cover_for(root if root and os.path.isdir(root) else folder):
            self.needs = replace(needs, outside=list(dict.fromkeys([*needs.outside, cover])))
        elif root and not is_copy:
            self.needs = replace(needs, copy=True)
        if self.needs != needs:
            raise TooNarrow

    def _make_a_librarys_folder(self, place: str) -> None:
        """At a library's first use, make its folder for real. The guard can then allow it."""
        with contextlib.suppress(OSError):
            os.makedirs(place)
            self.needs = replace(self.needs, made=[])  # the folders above it now stay
            raise TooNarrow


def would_meet(arms: Sequence[WorkspaceNeeds]) -> bool:
    """Whether arms that are alive together could find the files that another really makes.

    In shared memory, which nearly every library uses under random names, only equal names count.
    """
    names = [name for needs in arms for name in needs.made]
    is_on_a_disk = any(not is_within(name, SHARED_MEMORY) for name in names)
    return len(arms) > 1 and (is_on_a_disk or len(set(names)) < len(names))


def _not_allowed(place: str, root: str | None = None) -> str:
    if root:
        return (
            f"it tried to change your real {place} by an absolute path, which cannot be "
            "redirected here; use a relative path, or name the path in `writable`"
        )
    return (
        f"it tried to write to {place}, which is outside its workspace; have it write inside the "
        "project, or let it change that file or its folder for real with `writable: [PATH]`"
    )


def _all_in(folder: str) -> list[str]:
    walked = [] if os.path.islink(folder) else os.walk(folder)
    return [os.path.join(at, name) for at, folders, files in walked for name in folders + files]


def _is_a_device(place: str) -> bool:
    return is_within_any(place, ["/dev", "/proc"]) and not is_within(place, SHARED_MEMORY)


def _would_change(call: Call, place: str) -> bool:
    """Tell whether a call would change anything unguarded. Many only find out what exists."""
    exists = os.path.lexists(call.root + place)
    has_a_folder = os.path.isdir(call.root + os.path.dirname(place))
    if call.action in (Action.MAKE, Action.MAKE_FOLDER, Action.LINK, Action.BIND):
        return has_a_folder and not exists
    if call.action is not Action.OPEN:
        return exists
    if not exists:
        return has_a_folder and bool(call.flags & os.O_CREAT)
    is_file = os.path.isfile(call.root + place)
    return is_file and bool(call.flags & WRITING_FLAGS & ~os.O_CREAT) and not call.flags & os.O_EXCL
