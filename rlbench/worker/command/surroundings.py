"""Where a command runs: its view, its variables, and what the warm-up learns that it depends on."""

from __future__ import annotations

import glob
import os
import shutil
import sys
from collections.abc import Iterator

from rlbench.model.codes import Fact
from rlbench.model.specs import CaseSpec
from rlbench.worker.command.view import Layout, View
from rlbench.worker.copies import Copy
from rlbench.worker.exceptions import PlainError
from rlbench.worker.following.facts import CHANGED_IN_USE
from rlbench.worker.following.journal import Journal, JournalEntry, Use, stamp_of
from rlbench.worker.following.program import Program
from rlbench.worker.messages import Launch
from rlbench.worker.places import is_log, is_system, is_within
from rlbench.worker.probe.setup import Settings
from rlbench.worker.project import git, ignored_names, project_around


class Surroundings:
    """Gives each run of a command its view and its variables."""

    def __init__(self, spec: CaseSpec, launch: Launch, program: Program) -> None:
        self._spec, self._launch, self._program = spec, launch, program
        tree_settings, root = launch.tree_settings, os.path.realpath(launch.tree_settings.root)
        paths = list(map(os.path.realpath, tree_settings.copy_paths or []))
        project = paths[0] if paths and is_within(root, paths[0]) else project_around(root)
        origin, base = paths or (project, project)
        # The same path for every run of an arm, since compile caches go by the path of a source.
        self._workspace = launch.workspace or launch.scratch
        above = os.path.join(os.path.realpath(self._workspace), "view")
        folder = os.path.join(above, os.path.basename(project) or "project")
        left_out = [os.path.join(launch.results, "cache"), *tree_settings.ours]
        self._layout = Layout(project, folder, origin, base, [*map(os.path.realpath, left_out)])
        self.folder = self._layout.place_of(root)
        self._copy = Copy(project, folder, [*left_out, *paths[1:]])
        self._ignored = {os.path.join(project, name) for name in ignored_names(project)}
        self._git_folder = git(project, "rev-parse", "--absolute-git-dir")
        self._journal = Journal(os.path.join(launch.scratch, "command-journal"))
        self.python: str | None = None  # the version of the first that the command started
        self.spins = False  # on a clock

    def new_view(self, results: list[str]) -> View:
        """A fresh view of the project for one run, ready for these result files."""
        places = [os.path.normpath(os.path.join(self.folder, name)) for name in results]
        view = View(self._layout, self._ignored, [*places, self.folder])
        os.makedirs(self.folder, exist_ok=True)
        if self._git_folder:  # scripts ask git for their commit, and look for .git to find the root
            with open(os.path.join(self._layout.folder, ".git"), "wb") as file:
                file.write(os.fsencode(f"gitdir: {self._git_folder}\n"))
        return view

    def in_the_view(self, text: str) -> str:
        """For a word or a variable's value, which may be a path, a list of them, or --name=PATH."""
        name, equals, value = text.partition("=") if text.startswith("-") else ("", "", text)
        return name + equals + os.pathsep.join(map(self._path_in_view, value.split(os.pathsep)))

    def _path_in_view(self, path: str) -> str:
        if not (os.path.isabs(path) and path.isprintable()):
            return path
        real = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
        in_copy = self._layout.base != self._layout.origin and is_within(real, self._layout.base)
        return self._layout.place_of(real) if in_copy or self._copy.in_work_tree(real) else path

    def variables(self, own: dict[str, str], probe: Settings) -> dict[str, str]:
        """The command's environment, with the project's paths turned to the view."""
        launch, layout, spec = self._launch, self._layout, self._spec
        variables = {
            name: value if name == "HOME" else self.in_the_view(value)
            for name, value in {**os.environ, **own}.items()
        }
        tools, path = os.path.dirname(sys.executable), variables.get("PATH", os.defpath)
        variables |= {
            "PATH": os.pathsep.join([tools, path] if spec.python else [path, tools]),
            "PWD": self.folder,
            "TMPDIR": os.path.join(probe.folder, "tmp"),
            "GIT_OPTIONAL_LOCKS": "0",  # or `git status` would rewrite the user's index
        }
        source = list(map(self.in_the_view, launch.tree_settings.source))
        if spec.source != ["."]:
            variables["PYTHONPATH"] = os.pathsep.join([*source, variables.get("PYTHONPATH", "")])
        is_replaced = layout.base != layout.origin
        caches = [value for value in variables.values() if is_within(value, self._workspace)]
        above = os.path.dirname(layout.folder)
        ours = [path for path in (*launch.tree_settings.ours, *caches) if not _overlap(path, above)]
        tree_settings = launch.tree_settings._replace(
            root=self.folder,
            source=source,
            ours=[*ours, probe.folder, *[layout.base] * is_replaced],
            copy_paths=[layout.origin, layout.place_of(layout.origin)],
            own_module=None,
            journal=self._journal.path if launch.tree_settings.journal else None,
            reroutes=launch.reroutes,
            view=[layout.folder, layout.base],
            probe=list(probe),
        )
        return variables | tree_settings.passed_on(variables)

    def before_run(self, words: list[str], variables: dict[str, str]) -> None:
        """In a warm-up, notes what the command line itself depends on."""
        if not self._launch.tree_settings.journal:
            return
        self._journal.note(Use.STARTED, self.folder)
        name = words[0]
        program = os.path.join(self.folder, name) if os.sep in name else name
        found = shutil.which(program, path=variables["PATH"])
        if os.sep not in name and "PATH" not in self._spec.environ and not self._spec.python:
            self._program.depend_on(Fact.PROGRAM, name)
        if found and not is_system(found):
            self._journal.note(Use.READ, os.path.normpath(found))
        for word in words[1:]:
            path = os.path.normpath(os.path.join(self.folder, word.rpartition("=")[2]))
            if os.path.isfile(path):
                self._journal.note(Use.OPENED, path)

    def after_run(self, view: View, pid: int | None) -> None:
        """Raises if it wrote to the user's own files. `pid` is None if the command failed."""
        entries = self._journal.entries() if self._launch.tree_settings.journal else []
        self._program.take_over(self._about_the_project(entries, view))
        for entry in entries:
            if entry.use is Use.REFUSED:
                raise _wrote("was about to write", entry.subject, self._layout)
        if path := view.written_through():
            raise _wrote("wrote", path, self._layout)
        pythons = [entry.subject.split() for entry in entries if entry.use is Use.JOINED]
        self.python = self.python or next((version for _, version in pythons), None)
        self.spins = self.spins or any(entry.use is Use.SPUN for entry in entries)
        is_python = any(int(number) == pid for number, _ in pythons)
        if entries and pid and (not is_python or any(e.use is Use.FOREIGN for e in entries)):
            self._depend_on_all_files(view)

    def _depend_on_all_files(self, view: View) -> None:
        """What another program than Python reads cannot be followed."""
        was_edited = any(
            stamp_of(self._layout.source_of(place)) != stamp and not is_log(place)
            for place, stamp in view.stamps.items()
        )
        value = CHANGED_IN_USE if was_edited else None
        self._program.depend_on(Fact.PROJECT, self._layout.project, value)

    def _about_the_project(self, entries: list[JournalEntry], view: View) -> Iterator[JournalEntry]:
        """Each run starts from the project's files. So what it reads counts, unless it wrote it."""
        above, written = os.path.dirname(self._layout.folder), set()
        for use, subject, stamp in entries:
            if use is Use.MATCHED:
                yield JournalEntry(use, self._pattern_in_project(subject), None)
            elif not is_within(subject, above):
                yield JournalEntry(use, subject, stamp)
            elif use is Use.WROTE:
                written.add(subject)
            elif subject not in written and os.path.dirname(subject) not in written:
                source = self._layout.source_of(subject)
                self._program.lend(source)
                stamp = view.stamps.get(subject, stamp_of(source))
                yield JournalEntry(Use.READ if use is Use.OPENED else use, source, stamp)

    def _pattern_in_project(self, pattern: str) -> str:
        for shown, real in self._layout.counterparts():
            if is_within(pattern, glob.escape(shown)):
                return glob.escape(real) + pattern[len(glob.escape(shown)) :]
        return pattern


def _overlap(one: str, other: str) -> bool:
    return is_within(one, other) or is_within(other, one)


def _wrote(verb: str, path: str, layout: Layout) -> PlainError:
    name = os.path.relpath(path, layout.project) if is_within(path, layout.project) else path
    return PlainError(
        f"the command {verb} to {name}, which is too large to copy, so its private view only "
        "links to yours; move it away, or have the command write elsewhere"
    )
