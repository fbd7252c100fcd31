"""Lays out an arm's workspace: which kind, what it shows, and where a workload may write."""

import contextlib
import os
import shutil
import sys
from collections.abc import Iterator, Sequence

from rlbench.errors import UsageError
from rlbench.locations import PACKAGE
from rlbench.model.observations import WorkspaceNeeds
from rlbench.model.specs import CaseSpec
from rlbench.store.cache_entries import our_part_of_the_cache
from rlbench.worker.places import is_environment, is_within
from rlbench.workspace import kinds, survey
from rlbench.workspace.layout import Kind, Layout, Rules
from rlbench.workspace.lending import withheld_from
from rlbench.workspace.paths import PathMap, is_within_any
from rlbench.workspace.project import ignored_names, project_around

_MOST_COPIED_BYTES = 2 * 2**30
_DEVICES = ["/dev", "/proc"]  # multiprocessing's locks are in one, and CUDA writes to the other
_TEMPORARY = ["/tmp", "/var/tmp"]


def home() -> str:
    """The user's home folder."""
    return os.path.realpath(os.path.expanduser("~"))


def _paths_of(spec: CaseSpec) -> PathMap:
    here = os.getcwd()
    project = origin = base = project_around(here)
    if spec.copy:
        origin, base = os.path.realpath(spec.copy.origin), os.path.realpath(spec.copy.folder)
        project = origin if is_within(project, origin) else project
    roots = survey.outermost([project, origin, *map(os.path.realpath, spec.source)])
    project = next(root for root in roots if is_within(project, root))
    kept = [str(PACKAGE), *map(os.path.realpath, [*map(str, our_part_of_the_cache()), *spec.needs])]
    lends_by_name = not (spec.copy and spec.copy.is_for_a_command)
    return PathMap(project, origin, base, roots, survey.outermost(kept), "", [], "", lends_by_name)


def without_a_workspace(spec: CaseSpec) -> Layout:
    """Lay out a worker that runs none of the user's code. It may be asked about their files."""
    paths = _paths_of(spec)
    withheld = withheld_from(paths)
    return Layout(paths, withheld, withheld)


class Planner:
    """Looks at the project once, and then gives a layout for whatever a warm-up finds it needs."""

    def __init__(self, spec: CaseSpec, folder: str, ours: list[str], lent: Sequence[str]) -> None:
        """`folder` is the workspace's own, and `ours` are where its workers leave their records."""
        kinds.require_a_guard()
        self._spec, self._folder, self._ours = spec, folder, ours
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
        self._others = [path for path in (*of_git, *targets) if not is_within(home(), path)]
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
        kind, covered = self._kind(needs, users)
        view, beneath = os.path.join(folder, "view"), os.path.join(folder, "beneath")
        paths = paths._replace(roots=users, view=view, covered=covered, beneath=beneath)
        protected = [
            path
            for path in (*users, *apart)
            if path not in self._writable and not is_within_any(path, covered)
        ]
        usual = [path for path in self._usually_allowed() if not is_within_any(path, users + apart)]
        ignored = [] if kind is Kind.OVERLAY else ignored_names(paths.project)
        return Layout(
            paths,
            self._withheld,
            self._unless_named,
            kind,
            folder,
            Rules([*_DEVICES, view, *covered, *usual, *self._writable], protected),
            frozenset(self._hidden(kind)),
            frozenset(os.path.join(paths.project, name) for name in ignored),
            self._room_bytes,
            [*self._writable, *(path for path in usual if is_within_any(path, covered))],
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
        if problem := kinds.why_not_covered(covered):
            if asked:
                raise kinds.refuse_overlay(problem)
            return Kind.COPY, []
        prefers_a_copy = needs.copy or any(map(survey.is_anothers, covered))
        if prefers_a_copy and not (asked or needs.outside):
            return Kind.COPY, []
        more = [path for path in users if path not in covered and os.path.isdir(path)]
        if more and kinds.why_not_covered(more):
            more = [path for path in more if not kinds.why_not_covered([path])]
        return Kind.OVERLAY, list(dict.fromkeys([*covered, *more, *needs.outside]))

    def can_cover(self, folder: str) -> bool:
        """Whether this folder beyond the project could be given a throwaway layer."""
        if kinds.kind_asked_for() in (Kind.COPY, Kind.PLAIN):
            return False
        return not (kinds.why_not_covered(self._paths.roots) or kinds.why_not_covered([folder]))

    def _usually_allowed(self) -> Iterator[str]:
        """Temporary folders, and those in which libraries keep their settings and caches."""
        variables = {**os.environ, **self._spec.environ}
        named = [variables.get(name) for name in ("XDG_CACHE_HOME", "XDG_RUNTIME_DIR")]
        found = [*_TEMPORARY, *filter(None, [*named, self._spec.environ.get("TMPDIR")])]
        with contextlib.suppress(OSError):
            found += [entry.path for entry in os.scandir(home()) if entry.name.startswith(".")]
        return filter(os.path.isdir, map(os.path.realpath, found))

    def _hidden(self, kind: Kind) -> Iterator[str]:
        """An overlay covers the real paths, so it must still show the parts that are in use."""
        tools = [os.path.dirname(self._spec.python or sys.executable), self._spec.tools]
        environments = map(os.path.dirname, filter(None, tools))
        needed = [*self._spec.needs, *environments] if kind is Kind.OVERLAY else []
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
    paths = [os.path.realpath(os.path.expanduser(path)) for path in spec.writable or []]
    for path in paths:
        if not os.path.exists(path):
            os.makedirs(path, exist_ok=True)
    return paths
