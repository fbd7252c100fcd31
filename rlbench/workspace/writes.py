"""Judges a warm-up's writes: what its workspace lacks, and what it leaves behind outside."""

import errno
import os
from dataclasses import dataclass, replace

from rlbench.model.observations import WorkspaceNeeds
from rlbench.worker.places import is_in_a_cache, is_system, is_within
from rlbench.workspace.calls import WRITING_FLAGS, Action, Call
from rlbench.workspace.layout import Kind, Layout
from rlbench.workspace.paths import is_within_any, moved
from rlbench.workspace.planning import Planner, home
from rlbench.workspace.survey import is_anothers


@dataclass
class Stop(Exception):
    """The run cannot go on. With no `reason`, it may start again in a workspace with its needs."""

    reason: str | None = None


class WriteJudge:
    """Judges the writes of one arm's workers, under one layout."""

    def __init__(self, planner: Planner, layout: Layout, needs: WorkspaceNeeds) -> None:
        self._planner, self._layout, self._paths = planner, layout, layout.paths
        self.needs = needs
        self._written_outside: set[str] = set()
        self._left_by_earlier_runs: set[str] = set()
        self._replaced: set[str] = set()  # since then

    @property
    def has_written_outside(self) -> bool:
        """Whether a run has left any file for later ones."""
        return any(map(os.path.lexists, self._written_outside))

    def expect_a_repeat(self) -> bool:
        """Stop any later run that reads what was left outside. Return False if nothing was left."""
        self._left_by_earlier_runs, self._replaced = self._left_outside(), set()
        return bool(self._left_by_earlier_runs)

    def _left_outside(self) -> set[str]:
        own_cache = os.path.realpath(os.environ.get("XDG_CACHE_HOME") or "/dev/null")
        return {
            path
            for path in self._written_outside
            if not (is_in_a_cache(path) or is_within(path, own_cache))
            if os.path.isdir(path) or (os.path.isfile(path) and os.path.getsize(path))
        }

    def judge(self, call: Call, scratch: str) -> int:
        """The error number to fail a call with, or 0. Raises a Stop if the run must end."""
        if call.only_reads and not (call.action is Action.OPEN and self._left_by_earlier_runs):
            return 0
        asked = call.paths
        places = list(map(call.resolved, asked))
        ours = [scratch, *map(self._paths.real, self._layout.ours)]
        if call.action is Action.OPEN:
            self._refuse_reading_back(call, places[0])
        if not _would_change(call, places[0]):
            return 0
        if call.action is Action.RENAME and self._paths.covered:
            self._check_rename(call, *places)
        for given, place in zip(asked, places, strict=True):
            if is_within_any(place, ours) or _is_a_device(place):
                continue
            if self._is_thrown_away(place):
                self._note_inside(call, place)
            elif error := self._judge_outside(call, given, place):
                return error
        return 0

    def _refuse_reading_back(self, call: Call, place: str) -> None:
        is_read = not call.flags & (os.O_WRONLY | os.O_TRUNC) and place not in self._replaced
        if is_read and is_within_any(place, self._left_by_earlier_runs) and os.path.isfile(place):
            raise Stop(
                f"it reads {place}, which an earlier run wrote outside its workspace, so it has "
                "resumed and not repeated. Keep that file in the project or under TMPDIR; if it "
                "is only a download, run again"
            )

    def _is_thrown_away(self, place: str) -> bool:
        real = self._paths.stands_for(place)
        if real is None:
            return False
        # Of the mounts round a path, the innermost decides.
        mounts = [*self._paths.covered, *self._layout.writable] if self._paths.covered else []
        round_it = (mount for mount in mounts if is_within(real, mount))
        return max(round_it, key=len, default="") not in self._layout.writable

    def _source(self, place: str) -> str:
        """The file that a path in the workspace showed when the run began."""
        real = self._paths.stands_for(place) or place
        own = moved(real, self._paths.origin, self._paths.base)
        return own if os.path.lexists(own) else real

    def _check_rename(self, call: Call, old: str, new: str) -> None:
        """An overlay refuses to move a folder from below, or anything from one mount to another."""
        if not any(map(self._is_thrown_away, (old, new))):
            return
        is_old_folder = os.path.isdir(self._source(old)) and not os.path.islink(call.root + old)
        in_project = any(
            self._paths.is_the_users(self._paths.stands_for(p) or p) for p in (old, new)
        )
        if in_project and (is_old_folder or self._mount_of(old) != self._mount_of(new)):
            self._prefer_a_copy()

    def _mount_of(self, place: str) -> str:
        mounts = [self._paths.view + self._paths.project, *self._paths.covered]
        return max((each for each in mounts if is_within(place, each)), key=len, default="")

    def _prefer_a_copy(self) -> None:
        self.needs = replace(self.needs, copy=True)
        if self._planner.layout(self.needs).kind is not self._layout.kind:
            raise Stop

    def _note_inside(self, call: Call, place: str) -> None:
        real, source = self._paths.stands_for(place) or place, self._source(place)
        if is_within_any(real, self._paths.covered) and self._is_anothers(call, real):
            if not is_within_any(real, self._paths.roots):
                raise Stop(_not_allowed(real))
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

    def _judge_outside(self, call: Call, given: str, place: str) -> int:
        is_in_place = call.action in (Action.OPEN, Action.CHANGE) and os.path.exists(
            call.root + place
        )
        place = moved(self._paths.uncovered(place), self._paths.view, "")
        changed = place if is_in_place else os.path.dirname(place)
        is_allowed = self._layout.rules.allow(changed) and not self._is_behind_an_unknown_link(
            given, place
        )
        if is_allowed:
            if call.action in (Action.OPEN, Action.RENAME):
                self._written_outside.add(place)
            if not is_in_place or call.flags & os.O_TRUNC:
                self._replaced.add(place)
            return 0
        # Python and the system's libraries do without the caches that they cannot write.
        is_optional = "__pycache__" in place or is_system(place) or is_within(place, "/var/cache")
        if is_optional or not os.access(changed, os.W_OK):
            return errno.EACCES
        raise self._widened_for(call, given, place)

    def _is_behind_an_unknown_link(self, given: str, place: str) -> bool:
        real = self._paths.stands_for(os.path.normpath(given))
        return (
            real is not None
            and is_within_any(real, self._paths.roots)
            and not is_within_any(place, [*self._paths.roots, *self._layout.writable])
            and os.path.realpath(real) == place
        )

    def _widened_for(self, call: Call, given: str, place: str) -> Stop:
        needs, folder, name = self.needs, *os.path.split(place)
        root = next((root for root in self._paths.roots if is_within(place, root)), None)
        is_copy = self._layout.kind is Kind.COPY
        if call.action is Action.MAKE_FOLDER and folder == home() and name[0] == "." and not root:
            os.mkdir(place)  # a library's first use of its own folder, which the guard then allows
            return Stop()
        if self._is_behind_an_unknown_link(given, place) and not is_within_any(place, needs.linked):
            target = place if os.path.isfile(place) else folder
            self.needs = replace(needs, linked=[*needs.linked, target])
        elif root and is_copy and os.path.realpath(self._paths.view + place) == place:
            self.needs = replace(needs, written=list(dict.fromkeys([*needs.written, place])))
        elif self._planner.can_cover(cover := root if root and os.path.isdir(root) else folder):
            self.needs = replace(needs, outside=list(dict.fromkeys([*needs.outside, cover])))
        elif root and not is_copy:
            self.needs = replace(needs, copy=True)
        if self.needs != needs:
            return Stop()
        if root:
            return Stop(
                f"it tried to change your real {place} by an absolute path, which this kind of "
                "workspace cannot redirect; use a relative path, or name it in `writable`"
            )
        return Stop(_not_allowed(place))


def _not_allowed(place: str) -> str:
    return (
        f"it tried to write to {place}, which is outside its workspace; have it write inside the "
        "project, or let it change that file or its folder for real with `writable: [PATH]`"
    )


def _is_a_device(place: str) -> bool:
    return is_within_any(place, ["/dev", "/proc"]) and not is_within(place, "/dev/shm")


def _would_change(call: Call, place: str) -> bool:
    """Tell whether a call would change anything unguarded. Many only find out what exists."""
    exists = os.path.lexists(call.root + place)
    has_a_folder = os.path.isdir(call.root + os.path.dirname(place))
    if call.action in (Action.MAKE, Action.MAKE_FOLDER):
        return has_a_folder and not exists
    if call.action is not Action.OPEN:
        return exists
    if not exists:
        return has_a_folder and bool(call.flags & os.O_CREAT)
    is_file = os.path.isfile(call.root + place)
    return is_file and bool(call.flags & WRITING_FLAGS & ~os.O_CREAT) and not call.flags & os.O_EXCL
