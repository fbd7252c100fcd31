"""A command's variables, and what the warm-up learns that it depends on."""

from __future__ import annotations

import os
import shutil
import sys

from rlbench.model.codes import Fact
from rlbench.model.specs import CaseSpec
from rlbench.worker.following.journal import Journal, Use
from rlbench.worker.following.program import Program
from rlbench.worker.following.tree_settings import TreeSettings
from rlbench.worker.places import is_system
from rlbench.worker.probe.setup import Settings


class Surroundings:
    """Gives each run of a command its variables, and reads the journal that a warm-up leaves."""

    def __init__(self, spec: CaseSpec, tree_settings: TreeSettings, program: Program) -> None:
        self._spec, self._tree_settings, self._program = spec, tree_settings, program
        self._journal = Journal(tree_settings.journal) if tree_settings.journal else None
        self.python: str | None = None  # the version of the first that the command started
        self.spins = False  # on a clock

    def variables(self, own: dict[str, str], probe: Settings) -> dict[str, str]:
        """The command's environment, with the project's paths turned to the workspace."""
        spec, paths = self._spec, self._tree_settings.paths
        variables = {name: paths.shown_in(value) for name, value in {**os.environ, **own}.items()}
        tools, path = os.path.dirname(sys.executable), variables.get("PATH", os.defpath)
        variables |= {
            "PATH": os.pathsep.join([tools, path] if spec.python else [path, tools]),
            "PWD": self._program.folder,
            "TMPDIR": os.path.join(probe.folder, "tmp"),
        }
        source = list(map(paths.shown, self._tree_settings.source))
        if spec.source != ["."]:
            variables["PYTHONPATH"] = os.pathsep.join([*source, variables.get("PYTHONPATH", "")])
        tree_settings = self._tree_settings._replace(own_module=None, probe=list(probe))
        return variables | tree_settings.passed_on(variables)

    def before_run(self, words: list[str], variables: dict[str, str]) -> None:
        """In a warm-up, notes what the command line itself depends on."""
        if not self._journal:
            return
        name, folder = words[0], self._program.folder
        self._journal.note(Use.STARTED, folder)
        program = os.path.join(folder, name) if os.sep in name else name
        found = shutil.which(program, path=variables["PATH"])
        if os.sep not in name and "PATH" not in self._spec.environ and not self._spec.python:
            self._program.depend_on(Fact.PROGRAM, name)
        if found and not is_system(found):
            self._journal.note(Use.READ, os.path.normpath(found))
        for word in words[1:]:
            path = os.path.normpath(os.path.join(folder, word.rpartition("=")[2]))
            if os.path.isfile(path):
                self._journal.note(Use.OPENED, path)

    def after_run(self, pid: int) -> None:
        """In a warm-up, notes what kind of program it was. `pid` was the command's."""
        entries = self._journal.entries() if self._journal else []
        pythons = [entry.subject.split() for entry in entries if entry.use is Use.JOINED]
        self.python = self.python or next((version for _, version in pythons), None)
        self.spins = self.spins or any(entry.use is Use.SPUN for entry in entries)
        is_python = any(int(number) == pid for number, _ in pythons)
        if entries and (not is_python or any(entry.use is Use.FOREIGN for entry in entries)):
            self._program.depend_on_the_project()
