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
from rlbench.worker.following import audit
from rlbench.worker.following.clock_reads import ClockReads
from rlbench.worker.following.facts import Observer
from rlbench.worker.following.hooks import include_children
from rlbench.worker.following.interpose import unwatched
from rlbench.worker.following.journal import Journal, JournalEntry, Use
from rlbench.worker.following.redirect import Redirect
from rlbench.worker.following.routes import Routes
from rlbench.worker.following.tracker import Tracker
from rlbench.worker.messages import Launch


class Program:
    """Loads the workload from the work tree or its copy, and keeps track of what it uses."""

    def __init__(self, launch: Launch) -> None:
        sys.path[:0] = launch.tree_settings.source
        tree_settings = launch.tree_settings._replace(
            work_tree_path=list(sys.path), reroutes=launch.reroutes
        )
        self._tree_settings = tree_settings
        self._copy, self._reroutes = tree_settings.copy(), launch.reroutes
        self._journal = Journal(tree_settings.journal) if tree_settings.journal else None
        self._redirect = Redirect(self._copy, tree_settings) if self._copy else None
        self._routes = Routes(
            self._copy, self._journal, self._redirect.own_files if self._redirect else set()
        )
        self._observer = Observer(tree_settings, launch.results, launch.digests)
        if self._redirect:  # only now: a fact must not depend on which module is the workload's
            self._redirect.install()
        self._tracker = Tracker(tree_settings, self._observer, self._journal)
        self._tracker.install(launch.workspace and os.path.join(launch.workspace, "python"))
        self.clock_reads = ClockReads()
        self._declared: Facts = {}
        self._declared_files: list[str] = []
        self._folder = tree_settings.root
        if self._copy and self._copy.in_work_tree(os.path.realpath(tree_settings.root)):
            self._folder = os.environ["PWD"] = self._copy.mapped(
                os.path.realpath(tree_settings.root)
            )
            os.makedirs(self._folder, exist_ok=True)
            os.chdir(self._folder)
        if self._copy and "PYTHONPATH" in os.environ:  # for children; this process has read it
            os.environ["PYTHONPATH"] = self._copy.stand_ins(os.environ["PYTHONPATH"])

    def load(self, target: str) -> type:
        """The workload's class. All that the process does from here on is the workload's doing."""
        module, _, name = target.partition(":")
        own_file = self._redirect and self._redirect.work_tree_file(
            self._redirect.own_module or "_"
        )
        if own_file and _defines_function(own_file, name):
            self._keep_in_work_tree(None)
        self._tracker.watch()
        if self._reroutes or (self._copy and self._journal):
            self._routes.install()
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
        if self._journal or self._reroutes:
            include_children(self._tree_settings)

    def in_the_copy(self, value: Any) -> Any:
        """Parameters, with the paths among them leading where the program runs."""
        if isinstance(value, dict):
            return {key: self.in_the_copy(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self.in_the_copy, value))
        if not (self._copy and isinstance(value, str) and value.isprintable()):
            return value
        with unwatched():
            self._copy.lend(os.path.abspath(value))
            return self._copy.stand_in(value) if os.path.isabs(value) else value

    def declare(self, patterns: Iterable[str]) -> None:
        """Depend on files that native code reads. Raises if a pattern matches nothing."""
        for pattern in map(os.fspath, patterns):
            with unwatched():
                path = self._where(os.path.normpath(os.path.join(self._folder, pattern)))
                key = self._observer.key(Fact.INPUTS, path)
                self._declared[key] = self._observer.observe(key)
                self._declared_files += matching_files(path) if self._copy else []
            if self._declared[key] is None:
                raise FileNotFoundError(f"the input {pattern!r} matches no file")

    def depend_on(self, kind: Fact, subject: str, value: str | None = None) -> None:
        """As it is now, unless `value` says otherwise."""
        key = self._observer.key(kind, subject)
        self._declared[key] = value or self._observer.observe(key)

    def take_over(self, entries: Iterable[JournalEntry]) -> None:
        """What a command's processes have used."""
        if self._journal:
            for entry in entries:
                self._journal.add(entry)

    def lend(self, path: str) -> None:
        """Make a file of the project available in the copy, if there is a copy."""
        if self._copy:
            self._copy.lend(path)

    def _where(self, pattern: str) -> str:
        if self._copy is None:
            return pattern
        pattern = self._copy.stand_in(pattern)
        self._copy.lend(pattern)
        if not matching_files(pattern):
            inner = os.path.relpath(pattern, self._copy.folder)
            for file in matching_files(os.path.join(self._copy.origin, inner)):
                self._copy.lend(self._copy.mapped(file))
        return pattern

    def observe(self, keys: Iterable[str]) -> Facts:
        """The present values of these facts."""
        with unwatched():
            return {key: self._observer.observe(key) for key in keys}

    def facts(self) -> Facts:
        """All that the program has depended on so far."""
        with unwatched():
            return self._tracker.facts() | self._declared

    def borrowed(self) -> list[str]:
        """The data that came from the work tree. Raises unless the copy is what ran."""
        if not (self._copy and self._redirect):
            return []
        with unwatched():
            used = {*self._tracker.files_used(), *self._declared_files} - self._redirect.own_files
            of_children = {os.path.basename(path): path for path in self._subjects(Use.LIBRARY)}
            audit.require_no_installed_twin(self._copy, of_children | self._tracker.modules())
            borrowed = audit.borrowed_files(self._copy, used)
            if self._journal:
                audit.require_use(
                    self._copy, used, self._subjects(Use.STARTED, Use.LISTED, Use.MATCHED)
                )
            return borrowed

    def needs_routes(self) -> bool:
        """Whether some process would have missed the copy, had it not been sent there."""
        with unwatched():
            return bool(self._subjects(Use.REROUTED))

    def _subjects(self, *uses: Use) -> list[str]:
        entries = self._journal.entries() if self._journal else []
        return [entry.subject for entry in entries if entry.use in uses]


def _defines_function(file: str, name: str) -> bool:
    """Read, not imported: the work tree's module may not work with the revision's others."""
    if not os.path.isfile(file):
        return False
    with open(file, "rb") as source:
        return bool(re.search(rf"^def {re.escape(name)}\b".encode(), source.read(), re.MULTILINE))
