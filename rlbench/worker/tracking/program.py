"""A worker's view of the whole program: where it runs, and what it has depended on."""

from __future__ import annotations

import importlib
import os
import re
import sys
from collections.abc import Iterable
from typing import Any

from rlbench.model.codes import Fact
from rlbench.model.observations import Facts
from rlbench.worker import protocol
from rlbench.worker.files import matching_files
from rlbench.worker.messages import Launch
from rlbench.worker.tracking import audit
from rlbench.worker.tracking.clock_reads import ClockReads
from rlbench.worker.tracking.facts import Observer
from rlbench.worker.tracking.hooks import include_children
from rlbench.worker.tracking.interpose import show_our_work_on, unwatched
from rlbench.worker.tracking.journal import Journal, Use
from rlbench.worker.tracking.shared_flags import SharedFlags
from rlbench.worker.tracking.tracker import Tracker
from rlbench.worker.tracking.watcher import PythonHooks
from rlbench.workspace.arm_files import ArmFiles
from rlbench.workspace.redirect import Redirect
from rlbench.workspace.routes import Routes, lend_by_name

_LOADER_VARIABLES = ("LD_", "DYLD_")  # this process has read them already


class Program:
    """Loads the workload in its workspace, and keeps track of what it uses."""

    def __init__(self, launch: Launch) -> None:
        layout, source = launch.layout, launch.tree_settings.source
        sys.path[:0] = source
        self._layout, self._paths, self._files = layout, layout.paths, ArmFiles(layout)
        self._tree_settings = tree_settings = launch.tree_settings._replace(
            work_tree_path=list(sys.path)
        )
        self._journal = Journal(tree_settings.journal) if tree_settings.journal else None
        self._flags = SharedFlags(tree_settings.journal) if tree_settings.journal else None
        if self._flags:
            show_our_work_on(self._flags)
        self._observer = Observer(tree_settings.root, layout, launch.results, launch.digests)
        self._tracker = Tracker(tree_settings, layout, self._observer, self._journal)
        self._redirect: Redirect | None = None
        self._holds_the_workload = launch.holds_the_workload
        self.clock_reads = ClockReads()
        self._declared: Facts = {}
        self._declared_files: list[str] = []
        self._lent: set[str] = set()
        self.folder = self._paths.view + tree_settings.root  # where the workload starts
        self._tracker.install()

    def move_into_the_workspace(self) -> None:
        """Enter the workspace, for a workload that runs in this very process."""
        paths, source = self._paths, self._tree_settings.source
        if self._tree_settings.redirects_imports:
            self._redirect = Redirect(self._tree_settings)
            self._redirect.install()
        if paths.covered:
            sys.path[: len(source)] = map(paths.shown, source)
        os.makedirs(self.folder, exist_ok=True)
        os.chdir(self.folder)
        for name, value in os.environ.items():
            if not name.startswith(_LOADER_VARIABLES):
                os.environ[name] = paths.shown_in(value)
        os.environ["PWD"] = self.folder

    def load(self, target: str) -> type:
        """The workload's class. All that the process does from here on is the workload's doing."""
        module, _, name = target.partition(":")
        redirect = self._redirect
        with unwatched():
            own_file = redirect and redirect.own_module and redirect.work_tree_file(module)
            if own_file and _defines_function(own_file, name):
                self._keep_in_work_tree(None)
        self._tracker.watch()
        if self._journal and self._flags:
            PythonHooks(self._tree_settings, self._journal, self._flags).install()
        if self._tree_settings.routes_paths:
            Routes(self._paths, self._journal, redirect.own_files if redirect else set()).install()
        self._keep_in_work_tree(self._tree_settings.own_module)
        if self._journal:
            self.clock_reads.install()
        found = protocol.load_class(target)
        if own_file and self._tree_settings.own_module and protocol.stands_for_function(found):
            self._keep_in_work_tree(None)  # it was imported or assigned there, so nothing showed it
            del sys.modules[module]
            importlib.invalidate_caches()
            found = protocol.load_class(target)
        return found

    def _keep_in_work_tree(self, module: str | None) -> None:
        """A class is the benchmark, the same for all revisions. A function is what is measured."""
        self._tree_settings = self._tree_settings._replace(own_module=module)
        if self._redirect:
            self._redirect.own_module = module or ""
        if self._journal or self._tree_settings.needs_hooks:
            include_children(self._tree_settings)

    def in_the_workspace(self, value: Any) -> Any:
        """Parameters, with the paths among them leading where the program runs."""
        if isinstance(value, dict):
            return {key: self.in_the_workspace(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self.in_the_workspace, value))
        if not (self._paths.view and isinstance(value, str) and value.isprintable()):
            return value
        with unwatched():
            value = self._paths.shown(value)
            self._lend(os.path.abspath(value))
            return value

    def _lend(self, path: str) -> None:
        if lent := lend_by_name(self._paths, path):
            self._lent.add(lent)

    def declare(self, patterns: Iterable[str]) -> None:
        """Depend on files that native code reads. Raises if a pattern matches nothing."""
        paths, find = self._paths, self._files.find
        for pattern in map(os.fspath, patterns):
            with unwatched():
                shown = paths.shown(os.path.normpath(os.path.join(self.folder, pattern)))
                path = paths.of_the_arm(shown)
                self.depend_on(Fact.INPUTS, path)
                files = find(matching_files, path, is_named=True)
                self._declared_files += files
                if paths.is_replaced and not find(matching_files, path):
                    for file in files:
                        self._lend(paths.shown(file))
            if not files:
                raise FileNotFoundError(f"the input {pattern!r} matches no file; correct `inputs`")

    def depend_on(self, kind: Fact, subject: str) -> None:
        """Record a dependency on the subject as it is now."""
        key = self._observer.key(kind, subject)
        self._declared[key] = self._observer.observe(key)

    @property
    def _has_unseen_reads(self) -> bool:
        return bool(self._flags and self._layout.kind and not self._flags.has_all_reads)

    def observe(self, keys: Iterable[str]) -> Facts:
        """The present values of these facts."""
        with unwatched():
            return {key: self._observer.observe(key) for key in keys}

    def facts(self) -> Facts:
        """All that the program has depended on so far."""
        with unwatched():
            if self._has_unseen_reads:
                self.depend_on(Fact.PROJECT, self._paths.project)
            if self._journal:
                shell = self._observer.shell(self._tree_settings.fixed_variables)
                self._declared[f"{Fact.SHELL}:"] = shell
            return self._tracker.facts() | self._declared

    def borrowed(self) -> list[str]:
        """The data that came from the work tree. Raises unless the revision is what ran."""
        paths, tracker = self._paths, self._tracker
        if not paths.is_replaced:
            return []
        with unwatched():
            own = map(paths.uncovered, self._redirect.own_files if self._redirect else [])
            used = {*tracker.files_used(), *self._declared_files}.difference(own)
            of_children = {os.path.basename(path): path for path in self._subjects(Use.LIBRARY)}
            audit.require_no_installed_twin(paths, of_children | tracker.modules())
            borrowed = audit.borrowed_files(self._layout, used, self.lent())
            if self._journal and self._holds_the_workload and not self._has_unseen_reads:
                audit.require_use(paths, used, self._subjects(Use.LISTED, Use.MATCHED))
            return borrowed

    def lent(self) -> list[str]:
        """The work tree's files that it was given because it asked for them by name."""
        with unwatched():
            return sorted({*self._lent, *self._subjects(Use.LENT)})

    def needs_hooks(self) -> bool:
        """Whether some process would have missed the workspace, or run stale code, without them."""
        with unwatched():
            return bool(self._subjects(Use.HOOKED))

    def _subjects(self, *uses: Use) -> list[str]:
        return [entry.subject for entry in self._tracker.entries() if entry.use in uses]


def _defines_function(file: str, name: str) -> bool:
    """Read, not imported: the work tree's module may not work with the revision's others."""
    if not os.path.isfile(file):
        return False
    with open(file, "rb") as source:
        return bool(re.search(rf"^def {re.escape(name)}\b".encode(), source.read(), re.MULTILINE))
