"""Sets one process up for its scene: the worker, or a Python that the workload started."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import Any

from rlbench.worker.arrivals import when_imported
from rlbench.worker.following.interpose import wrap
from rlbench.worker.following.scene import Scene


def include_children(scene: Scene) -> None:
    """Also those that are given an environment of their own."""

    def start(original: Callable[..., None], /, *arguments: Any, **keywords: Any) -> None:
        given = os.environ if keywords.get("env") is None else keywords["env"]
        variables = {os.fsdecode(name): os.fsdecode(value) for name, value in given.items()}
        original(*arguments, **{**keywords, "env": {**variables, **scene.passed_on(variables)}})

    os.environ.update(scene.passed_on(os.environ))
    when_imported("subprocess", lambda module: wrap(module.Popen, "__init__", start))


def install_in_child() -> None:
    scene = Scene.inherited()
    if scene is None:
        return
    if scene.probe:  # first, so that it has the clock as it is
        from rlbench.worker.probe import setup

        setup.install(setup.Settings(*scene.probe))
    if scene.journal or scene.reroutes:
        _follow(scene)
    include_children(scene)


def _follow(scene: Scene) -> None:
    from rlbench.worker.following.journal import Journal, Use
    from rlbench.worker.following.redirect import Redirect
    from rlbench.worker.following.routes import Routes

    copy, journal = scene.copy(), Journal(scene.journal) if scene.journal else None
    own_files: set[str] = set()
    if copy:
        redirect = Redirect(copy, scene, journal)
        redirect.install()
        own_files = redirect.own_files
    if journal:
        from rlbench.worker.following.clock_reads import note_spinning
        from rlbench.worker.following.links import refuse_writes_through_links
        from rlbench.worker.following.sources import compile_from_source
        from rlbench.worker.following.watcher import Watcher

        journal.note(Use.JOINED, f"{os.getpid()} {sys.version.split()[0]}")
        if scene.view:
            refuse_writes_through_links(scene.view[0], journal)
            note_spinning(journal)
        compile_from_source({}, mends_caches=True)
        Watcher(scene, journal).install()
    if copy or not journal:
        Routes(copy, journal, own_files).install()
