"""Applies the tree's settings to one process: the worker, or a Python that the workload started."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import Any

from rlbench.worker.arrivals import when_imported
from rlbench.worker.tracking.interpose import show_our_work_on, wrap
from rlbench.worker.tracking.journal import Journal, Use
from rlbench.worker.tracking.sources import compile_from_source
from rlbench.worker.tracking.tree_settings import TreeSettings


def include_children(tree_settings: TreeSettings) -> None:
    """Hook child Pythons too, even those that are given an environment of their own."""

    def start(original: Callable[..., None], /, *arguments: Any, **keywords: Any) -> None:
        given = os.environ if keywords.get("env") is None else keywords["env"]
        variables = {os.fsdecode(name): os.fsdecode(value) for name, value in given.items()}
        original(
            *arguments, **{**keywords, "env": {**variables, **tree_settings.passed_on(variables)}}
        )

    os.environ.update(tree_settings.passed_on(os.environ))
    when_imported("subprocess", lambda module: wrap(module.Popen, "__init__", start))


def install_in_child() -> None:
    """In a Python that a workload started, install the hooks that its tree asks for."""
    tree_settings = TreeSettings.inherited()
    if tree_settings is None:
        return
    journal = Journal(tree_settings.journal) if tree_settings.journal else None
    compile_from_source({}, tree_settings.bytecode, journal)
    if tree_settings.probe:  # before the hooks below, so that it has the clock as it is
        from rlbench.probe import settings, setup

        setup.install(settings.ProbeSettings(*tree_settings.probe))
    if journal or tree_settings.needs_hooks:
        _follow(tree_settings, journal)
    include_children(tree_settings)


def _follow(tree_settings: TreeSettings, journal: Journal | None) -> None:
    from rlbench.workspace.redirect import Redirect
    from rlbench.workspace.routes import Routes

    own_files: set[str] = set()
    if tree_settings.redirects_imports:
        redirect = Redirect(tree_settings, journal)
        redirect.install()
        own_files = redirect.own_files
    if journal:
        from rlbench.worker.tracking.clock_reads import note_spinning
        from rlbench.worker.tracking.shared_flags import SharedFlags
        from rlbench.worker.tracking.watcher import PythonHooks

        show_our_work_on(flags := SharedFlags(journal.path))
        journal.note(Use.JOINED, sys.version.split()[0])
        for folder in sys.path:
            journal.note(Use.IMPORT_PATH, os.path.abspath(folder))
        if tree_settings.probe:
            note_spinning(journal)
        PythonHooks(tree_settings, journal, flags).install()
    if tree_settings.routes_paths:
        Routes(tree_settings.paths, journal, own_files).install()
