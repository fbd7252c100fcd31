"""Lays out an arm's workspace: which kind, what it shows, and where a workload may write."""

import os
import shutil
import sys
from collections.abc import Iterator, Sequence

from rlbench.errors import UsageError
from rlbench.locations import PACKAGE
from rlbench.model.observations import WorkspaceNeeds
from rlbench.model.specs import CaseSpec
from rlbench.store.cache_entries import our_part_of_the_cache
from rlbench.worker.places import is_environment, is_library, is_within
from rlbench.workspace import kinds, survey
from rlbench.workspace.layout import Kind, Layout, Rules
from rlbench.workspace.lending import withheld_from
from rlbench.workspace.libraries import holders_of_all_kinds, library_places
from rlbench.workspace.paths import SHARED_MEMORY, PathMap, is_within_any
from rlbench.workspace.project import ignored_names, project_around

_MOST_COPIED_BYTES = 2 * 2**30
_DEVICES = ["/dev", "/proc"]  # CUDA writes to both
_TEMPORARY = ["/tmp", "/var/tmp", SHARED_MEMORY]


def real_path(given: str) -> str:
    """Resolve a path that the user gave, which may start with `~`."""
    return os.path.realpath(os.path.expanduser(given))


def variables_of(spec: CaseSpec) -> dict[str, str]:
    """Return the variables that the user sets for a case: in the shell, the config or a command."""
    return {**os.environ, **spec.environ, **(spec.assignments or {})}


def _paths_of(spec: CaseSpec) -> PathMap:
    here = os.getcwd()
    project = origin = base = project_around(here)
    if spec.copy:
        origin, base = os.path.realpath(spec.copy.origin), os.path.realpath(spec.copy.folder)
        project = origin if is_within(project, origin) else project
    roots = survey.outermost([project, origin, *map(os.path.realpath, spec.source)])
    project = next(root for root in roots if is_within(project, root))
    kept = [str(PACKAGE), *map(os.path.realpath, [*map(str, our_part_of_the_cache()), *spec.needs])]
    lends_by_name = not (spec.copy and spec.copy.lends_named_files_only)
    return PathMap(project, origin, base, roots, survey.outermost(kept), "", [], "", lends_by_name)


def without_a_workspace(spec: CaseSpec) -> Layout:
    """Lay out a worker that runs none of the user's code. It may be asked about their files."""
    paths = _paths_of(spec)
    withheld = withheld_from(paths)
    return Layout(paths, withheld, withheld)


class Planner:
    """Looks at the project once, and then gives a layout for whatever a warm-up finds it needs."""

    def __init__(
        self, spec: CaseSpec, folder: str, ours: list[str], lent: Sequence[str], has_a_view: bool
    ) -> None:
        """`folder` is the workspace's own, and `ours` are where its workers leave their records.

        A build runs in a copy of its own, so it has no view, and the project is only protected.
        """
        kinds.require_a_guard()
        self._spec, self._folder, self._ours = spec, folder, ours
        self._view = os.path.join(folder, "view") if has_a_view else ""
        tools = [os.path.dirname(spec.python or sys.executable), spec.tools]
        self._environments = [os.path.dirname(os.path.abspath(each)) for each in tools if each]
        self._paths = paths = _paths_of(spec)
        if os.sep in paths.roots:
            raise UsageError("the project cannot be the whole file system; start in its own folder")
        self._writable = _made_writable(spec)
        if paths.is_replaced and {paths.origin, paths.project} & set(self._writable):
            raise UsageError(
                "`writable` names the whole project, which would hide the revision or build; "
                "name only the folders that it must really write to"
            )
        self._unless_named = withheld_from(paths)
        self._withheld = withheld_from(paths, lent) if lent else self._unless_named
        searched = [*paths.roots, *[paths.base] * paths.is_replaced]
        targets = survey.link_targets(searched, paths.kept)
        of_git = (each for root in paths.roots for each in survey.git_folders(root))
        self._others = [path for path in (*of_git, *targets) if not is_within(real_path("~"), path)]
        self._room_bytes = min(_MOST_COPIED_BYTES, shutil.disk_usage(folder).free // 4)

    def layout(self, needs: WorkspaceNeeds) -> Layout:
        """Raises a UsageError if the kind that the user asks for cannot be had."""
        paths, folder = self._paths, self._folder
        others = survey.outermost([*self._others, *needs.linked])
        # These are the user's too, but too large or too near to be shown in a workspace.
        apart = [path for path in others if is_within(folder, path) or self._holds_a_root(path)]
        apart += filter(is_environment, others)
        users = survey.outermost([*paths.roots, *(path for path in others if path not in apart)])
        users = [path for path in users if path not in self._writable]
        kind, covered = self._kind(needs, users if self._view else [])
        beneath = os.path.join(folder, "beneath")
        paths = paths._replace(roots=users, view=self._view, covered=covered, beneath=beneath)
        libraries = list(self._libraries(users + apart))
        shared = [*self._writable, *filter(os.path.exists, libraries)]
        # Where nobody can judge the writes to shared memory, multiprocessing still needs them.
        is_judged = kinds.reports_calls() and not is_within_any(SHARED_MEMORY, covered + shared)
        memory = [SHARED_MEMORY] * is_judged
        protected = [
            path
            for path in (*users, *apart, *memory)
            if path not in self._writable and not is_within_any(path, covered)
        ]
        allowed = [*_DEVICES, *filter(None, [self._view]), *covered, *shared]
        ignored = ignored_names(paths.project) if self._view and kind is not Kind.OVERLAY else []
        return Layout(
            paths,
            self._withheld,
            self._unless_named,
            kind,
            folder,
            Rules(allowed, protected, kinds.guards_by_mounts()),
            frozenset(self._hidden(kind)),
            frozenset(os.path.join(paths.project, name) for name in ignored),
            self._room_bytes,
            [*self._writable, *(path for path in shared if is_within_any(path, covered))],
            libraries,
            [*needs.granted, *memory],
            self._ours,
            needs.written,
        )

    def _holds_a_root(self, path: str) -> bool:
        return any(is_within(root, path) for root in self._paths.roots)

    def _kind(self, needs: WorkspaceNeeds, users: list[str]) -> tuple[Kind, list[str]]:
        """Choose the kind of workspace, and the folders that an overlay covers."""
        asked = kinds.kind_asked_for()
        if asked in (Kind.COPY, Kind.PLAIN):
            return asked, []
        covered = [path for path in users if path in self._paths.roots]
        if problem := kinds.why_not_covered(covered or [SHARED_MEMORY]):
            if asked:
                raise kinds.refuse_overlay(problem)
            return Kind.COPY, []
        prefers_a_copy = needs.copy or any(map(survey.is_anothers, covered))
        if prefers_a_copy and not (asked or needs.outside):
            return Kind.COPY, []
        more = [path for path in users if path not in covered and os.path.isdir(path)]
        if more and kinds.why_not_covered(more):
            more = [path for path in more if not kinds.why_not_covered([path])]
        is_free = not is_within_any(SHARED_MEMORY, self._writable)
        memory = [SHARED_MEMORY] if is_free and kinds.takes_an_overlay(SHARED_MEMORY) else []
        outside = survey.outermost([*memory, *needs.outside])
        return Kind.OVERLAY, list(dict.fromkeys([*covered, *more, *outside]))

    def cover_for(self, folder: str) -> str | None:
        """Choose where to lay an overlay for a write to this folder. None if there can be none.

        A wide one also takes the run's other writes nearby, and lets it remove the folder itself.
        """
        if kinds.kind_asked_for() in (Kind.COPY, Kind.PLAIN):
            return None
        if kinds.why_not_covered(self._paths.roots):
            return None
        busy = [*_TEMPORARY, real_path("~"), *self._paths.roots, *self._environments, self._folder]
        widest = folder
        while not (
            survey.is_anothers(widest)
            or survey.is_anothers(parent := os.path.dirname(widest))
            or any(is_within(path, parent) for path in busy)
            or survey.has_a_mount_inside(parent)
            or is_library(widest) > is_library(parent)  # other imports need no overlay
        ):
            widest = parent
        return next(filter(kinds.takes_an_overlay, [widest, folder]), None)

    def _libraries(self, users: list[str]) -> Iterator[str]:
        """Leave out a library's folder if it is in the project, or holds more than its files."""
        variables = variables_of(self._spec)
        general = [*_TEMPORARY, real_path("~"), *self._paths.roots, self._folder]
        general += holders_of_all_kinds(variables)
        for place in sorted(library_places(variables, self._environments[-1])):
            is_the_projects = is_within_any(place, users) and not is_library(place)
            if not (is_the_projects or any(is_within(folder, place) for folder in general)):
                yield place

    def _hidden(self, kind: Kind) -> Iterator[str]:
        """An overlay covers the real paths, so it must still show the parts that are in use."""
        in_use = [*self._spec.needs, *self._environments, *self._writable]
        needed = in_use if kind is Kind.OVERLAY else self._writable
        for path in (*map(str, our_part_of_the_cache()), ".snakemake"):
            if os.path.exists(path):
                yield from _all_but(os.path.realpath(path), list(map(os.path.realpath, needed)))


def _all_but(path: str, needed: list[str]) -> Iterator[str]:
    if not any(is_within(each, path) for each in needed):
        yield path
    elif path not in needed:
        for name in os.listdir(path):
            yield from _all_but(os.path.join(path, name), needed)


def _made_writable(spec: CaseSpec) -> list[str]:
    """The guard can only allow what exists, so one that is missing is made, as a folder."""
    paths = list(map(real_path, spec.writable or []))
    for path in paths:
        if not os.path.exists(path):
            os.makedirs(path, exist_ok=True)
    return paths
