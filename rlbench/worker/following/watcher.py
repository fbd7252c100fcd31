"""Notes in the journal what one process uses. It slows the process, so timed ones go without."""

from __future__ import annotations

import glob
import os
import shlex
import shutil
import sys
from collections.abc import Callable, Iterator
from importlib.machinery import ExtensionFileLoader
from typing import Any

from rlbench.worker import tree
from rlbench.worker.arrivals import when_imported
from rlbench.worker.following.callers import Caller, find_caller
from rlbench.worker.following.interpose import absolute, as_path, is_ours, unwatched, wrap
from rlbench.worker.following.journal import Journal, Use
from rlbench.worker.following.tree_settings import TreeSettings
from rlbench.worker.places import is_library, is_stdlib, is_system, is_within, split_library

_ASK_FOR_FILES = {"os", "posixpath", "genericpath", "pathlib", "glob", "shutil", "pkgutil"}
_ASK_FOR_VARIABLES = {"os", "posixpath", "collections", "_collections_abc"}
_START = {"os", "subprocess", "asyncio"}
_REPLACES = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_LIBRARY_CODE = (".py", ".pyc", ".so", ".pth", ".dylib")
# A job has its own, which the planner cannot see.
_SET_FOR_A_JOB = ("SLURM_", "PBS_", "LSB_", "SGE_", "CONDA_", "SNAKEMAKE_", "RLBENCH_")
_MOST_KEYS = 10_000


class Watcher:
    """Hooks one process's imports, files and variables, and writes their uses to the journal."""

    def __init__(self, tree_settings: TreeSettings, journal: Journal) -> None:
        self._tree_settings, self._journal = tree_settings, journal
        paths = tree_settings.paths
        roots = [paths.project, *paths.roots]
        self._project = [*roots, *(paths.view + root for root in roots)]
        self._iterated_keys: dict[int, str] = {}  # by identity

    def install(self) -> None:
        """Begin to record what this process uses. It cannot be undone."""
        sys.addaudithook(self._audit)
        sys.meta_path.append(self)
        for name in ("stat", "lstat", "access", "readlink"):
            wrap(os, name, self._looking(Use.LOOKED_FOR))
        for name in ("listdir", "scandir"):
            wrap(os, name, self._looking(Use.LISTED))
        wrap(os.path, "getsize", self._looking(Use.OPENED))
        wrap(glob, "iglob", self._glob)
        when_imported("pathlib", self._watch_pathlib)
        when_imported("ctypes", lambda ctypes: wrap(ctypes.CDLL, "__init__", self._loading))
        wrap(ExtensionFileLoader, "create_module", self._importing)
        wrap(type(os.environ), "__getitem__", self._variable)
        wrap(type(os.environ), "__iter__", self._all_variables)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        """As the last finder, sees the imports that fail: installing one may change the result."""
        if not is_ours():
            with unwatched():
                self._journal.note(Use.NOT_FOUND, name)
                for folder in map(absolute, path or sys.path):
                    if self._is_in_project(folder):
                        stem = os.path.join(folder, name.rpartition(".")[2])
                        self._note(Use.LOOKED_FOR, f"{stem}.py")

    def _is_in_project(self, path: str) -> bool:
        inside = any(is_within(path, folder) for folder in self._project)
        return inside and not is_library(path + os.sep) and not is_stdlib(path)

    def _note(self, use: Use, path: str) -> None:
        ours = self._tree_settings.ours
        if is_stdlib(path) or any(is_within(path, folder) for folder in ours):
            return
        # The folders above ours are there in every run, though some are gone by the next plan.
        if use is Use.LOOKED_FOR and any(is_within(folder, path) for folder in ours):
            return
        if installed := split_library(path):
            root, inner = installed
            top = inner.partition(os.sep)[0]
            if top.endswith("-info") or use not in (Use.READ, Use.OPENED, Use.MAPPED):
                return
            name = os.path.basename(inner) if top == "__pycache__" else top
            self._journal.note(Use.LIBRARY, os.path.join(root, name.partition(".")[0]))
            if path.endswith(_LIBRARY_CODE) or ".so." in inner:  # the version stands for these
                return
        if "__pycache__" not in path and (self._is_in_project(path) or not is_system(path)):
            self._journal.note(use, path)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if (note := _EVENTS.get(event)) and not is_ours():
            with unwatched():
                note(self, *arguments)

    def _on_path(self, use: Use, given: object) -> None:
        if path := as_path(given):
            self._note(use, absolute(path))

    def _on_open(self, path: object, mode: object, flags: int) -> None:
        may_write = Use.OPENED if flags & os.O_RDWR else Use.READ
        self._on_path(Use.WROTE if flags & _REPLACES else may_write, path)

    def _on_mkdir(self, path: object, *rest: object) -> None:
        if not os.path.isdir(as_path(path) or ""):
            self._on_path(Use.WROTE, path)

    def _on_start(self, program: object, words: object, folder: object = None) -> None:
        """Another program's reads are unseen, but those of its arguments that are files count."""
        cwd = absolute(as_path(folder) or ".")
        self._journal.note(Use.STARTED, cwd)
        name = as_path(program) or ""
        found = shutil.which(os.path.join(cwd, name) if os.sep in name else name)
        if found and os.path.realpath(found) != os.path.realpath(sys.executable):
            self._note(Use.READ, absolute(found))
        if not os.path.basename(name).startswith("python") and find_caller(_START) is Caller.USER:
            self._journal.note(Use.FOREIGN, name)
        for word in filter(None, map(as_path, words if isinstance(words, (list, tuple)) else [])):
            for part in {word, *_shell_words(word)}:
                path = absolute(os.path.join(cwd, part.rpartition("=")[2]))
                if os.path.isfile(path) and os.path.realpath(path) != os.path.realpath(found or ""):
                    self._note(Use.OPENED, path)

    def _counts(self, path: str) -> bool:
        """Libraries search the system and the import path for reasons of their own."""
        who = find_caller(_ASK_FOR_FILES)
        if who is Caller.LIBRARY:
            return self._is_in_project(path) and path not in map(absolute, sys.path)
        return who is Caller.USER

    def _looking(self, use: Use) -> Callable[..., Any]:
        def look(original: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
            given = as_path(arguments[0] if arguments else keywords.get("path") or ".")
            if given is not None and keywords.get("dir_fd") is None and not _is_installed(given):
                with unwatched():
                    path = absolute(given)
                    if not self._journal.has(use, path) and self._counts(path):
                        self._note(use, path)
            return original(*arguments, **keywords)

        return look

    def _matches(self, folder: object, pattern: object, find: Callable[[], Any]) -> Iterator[Any]:
        """A glob depends on what matches, and not on all else in the folders that it lists."""
        with unwatched():
            start = glob.escape(absolute(as_path(folder) or "."))
            path = os.path.normpath(os.path.join(start, as_path(pattern) or ""))
            if self._counts(path):
                self._note(Use.MATCHED, path)
        return _without_listings(find)

    def _glob(self, iglob: Callable[..., Any], /, pathname: Any, **keywords: Any) -> Iterator[Any]:
        folder = keywords.get("root_dir")
        return self._matches(folder, pathname, lambda: iglob(pathname, **keywords))

    def _watch_pathlib(self, pathlib: Any) -> None:
        def matching(prefix: str) -> Callable[..., Any]:
            def match(original: Any, folder: Any, /, pattern: Any, **keywords: Any) -> Any:
                whole = prefix + os.fspath(pattern)
                return self._matches(folder, whole, lambda: original(folder, pattern, **keywords))

            return match

        wrap(pathlib.Path, "glob", matching(""))
        wrap(pathlib.Path, "rglob", matching("**/"))

    def note_mapped(self, pid: int) -> None:
        """Native code leaves these two traces of what it reads."""
        for path in tree.mapped_files(pid):
            self._note(Use.MAPPED, path)
        for path in tree.files_open_for_reading(pid):
            self._note(Use.OPENED, path)

    def _loading(self, load: Callable[..., Any], library: Any, /, *rest: Any, **more: Any) -> None:
        name = as_path(rest[0] if rest else more.get("name"))
        with unwatched():
            if name and os.sep in name:
                self._note(Use.MAPPED, absolute(name))
        load(library, *rest, **more)
        with unwatched():  # now, since a child may end before anyone looks
            if name and not is_library(name):
                self.note_mapped(os.getpid())

    def _importing(self, create: Callable[..., Any], loader: Any, spec: Any) -> Any:
        module = create(loader, spec)
        with unwatched():
            path = absolute(loader.path)
            self._note(Use.MAPPED, path)
            if not (is_library(path) or is_stdlib(path)):
                self.note_mapped(os.getpid())
        return module

    def _variable(self, get: Callable[..., str], environ: Any, key: Any) -> str:
        name = as_path(key) if isinstance(key, (str, bytes)) else None
        if name and id(key) not in self._iterated_keys and not name.startswith(_SET_FOR_A_JOB):
            is_free = name not in self._tree_settings.fixed_variables
            if is_free and find_caller(_ASK_FOR_VARIABLES) is Caller.USER:
                with unwatched():
                    self._journal.note(Use.VARIABLE, name)
        return get(environ, key)

    def _all_variables(self, iterate: Callable[..., Any], environ: Any) -> Iterator[str]:
        """A copy of the environment asks for each of these very objects, and depends on none."""
        keys = list(iterate(environ))
        if len(self._iterated_keys) > _MOST_KEYS:
            self._iterated_keys.clear()
        self._iterated_keys.update((id(key), key) for key in keys)
        return iter(keys)


def _is_installed(path: str) -> bool:
    """A quick way out: importing torch looks for ten thousand of these, and none is noted."""
    return os.pardir not in path and (is_library(path) or is_stdlib(path))


def _without_listings(find: Callable[[], Any]) -> Iterator[Any]:
    with unwatched():
        found = list(find())
    yield from found


def _shell_words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        return []


_EVENTS: dict[str, Callable[..., None]] = {
    "open": Watcher._on_open,
    "os.mkdir": Watcher._on_mkdir,
    "os.rename": lambda watcher, old, new, *rest: watcher._on_path(Use.WROTE, new),
    "sqlite3.connect": lambda watcher, path: watcher._on_path(Use.OPENED, path),
    "subprocess.Popen": lambda watcher, *given: watcher._on_start(*given[:3]),
    "os.exec": lambda watcher, program, words, env: watcher._on_start(program, words),
    "os.posix_spawn": lambda watcher, program, words, env: watcher._on_start(program, words),
    "os.system": lambda watcher, command: watcher._on_start("sh", [command]),
}
