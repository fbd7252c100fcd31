"""A command's variables, and what the warm-up learns that it depends on."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

from rlbench.model.codes import Fact
from rlbench.model.specs import CaseSpec
from rlbench.probe.settings import ProbeSettings
from rlbench.worker.tracking.journal import Journal, Use
from rlbench.worker.tracking.program import Program
from rlbench.worker.tracking.tree_settings import TreeSettings
from rlbench.workspace.libraries import COMPILE_CACHES


class CommandEnvironment:
    """Gives each run of a command its variables, and reads the journal that a warm-up leaves."""

    def __init__(self, spec: CaseSpec, tree_settings: TreeSettings, program: Program) -> None:
        self._spec, self._tree_settings, self._program = spec, tree_settings, program
        self._journal = Journal(tree_settings.journal) if tree_settings.journal else None
        self.python: str | None = None  # the version of the first that the command started
        self.spins = False  # on a clock
        self.is_watched = self._journal is not None
        self.shims: list[str] = []  # the names of Pythons that get the probe back as they start

    def variables(self, own: dict[str, str], probe: ProbeSettings) -> dict[str, str]:
        """The command's environment, with the project's paths turned to the workspace."""
        spec, paths = self._spec, self._tree_settings.paths
        # The supervisor has chosen where its compile caches lie, and told this process.
        own = {name: path for name, path in own.items() if not (path and name in COMPILE_CACHES)}
        variables = {name: paths.shown_in(value) for name, value in {**os.environ, **own}.items()}
        path = variables.get("PATH", os.defpath)
        ours = os.path.dirname(sys.executable)
        folders = [os.path.abspath(spec.tools), path] if spec.tools else [path, ours]
        variables |= {
            "PATH": os.pathsep.join(folders),
            "PWD": self._program.folder,
            "TMPDIR": os.path.join(probe.folder, "tmp"),
        }
        source = list(map(paths.shown, self._tree_settings.source))
        if spec.source != ["."]:
            variables["PYTHONPATH"] = os.pathsep.join([*source, variables.get("PYTHONPATH", "")])
        tree_settings = self._tree_settings._replace(own_module=None, probe=list(probe))
        variables |= tree_settings.passed_on(variables)
        if self.shims:
            variables["PATH"] = self._with_shims(variables, os.path.join(probe.folder, "shims"))
        return variables

    def _with_shims(self, variables: dict[str, str], folder: str) -> str:
        os.mkdir(folder)
        ours = shlex.quote(variables["PYTHONPATH"].partition(os.pathsep)[0])
        for name in self.shims:
            if program := shutil.which(name, path=variables["PATH"]):
                line = f'PYTHONPATH={ours}:"$PYTHONPATH" exec {shlex.quote(program)} "$@"'
                Path(folder, name).write_text(f"#!/bin/sh\n{line}\n")
                Path(folder, name).chmod(0o700)
        return os.pathsep.join([folder, variables["PATH"]])

    def add_shims(self) -> bool:
        """Whether a Python ran without the probe, as after `export PYTHONPATH=.`, and is mended."""
        entries = self._journal.entries() if self._journal and not self.python else []
        names = (os.path.basename(entry.subject) for entry in entries if entry.use is Use.READ)
        if not any(re.fullmatch(r"python[\d.]*|pyvenv\.cfg", name) for name in names):
            return False
        self.shims = ["python", "python3", "torchrun", "accelerate", "uv"]
        return True

    def before_run(self, name: str) -> None:
        """Note what decides where the program and its modules are found, if this is a warm-up."""
        if self._journal and "PYTHONPATH" not in self._spec.environ:
            self._program.depend_on(Fact.VARIABLE, "PYTHONPATH")
        is_searched_for = os.sep not in name and "PATH" not in self._spec.environ
        if self._journal and is_searched_for and not self._spec.tools:
            self._program.depend_on(Fact.PROGRAM, name)

    def after_run(self) -> None:
        """Note what kind of program it was, if this is a warm-up."""
        entries = self._journal.entries() if self._journal else []
        pythons = (entry.subject for entry in entries if entry.use is Use.JOINED)
        self.python = self.python or next(pythons, None)
        self.spins = self.spins or any(entry.use is Use.SPUN for entry in entries)
