"""States what a worker and its descendants have used as facts."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from rlbench.model.codes import Fact
from rlbench.model.observations import Facts
from rlbench.worker import tree
from rlbench.worker.following.facts import (
    CHANGED_IN_USE,
    LIBRARY_PREFIX,
    Observer,
    is_too_large_to_hash,
)
from rlbench.worker.following.journal import Journal, JournalEntry, Use, stamp_of
from rlbench.worker.following.modules import file_of
from rlbench.worker.following.sources import compile_from_source
from rlbench.worker.following.tree_settings import TreeSettings
from rlbench.worker.following.watcher import Watcher
from rlbench.worker.places import is_library, is_stdlib, is_within

_FACT_OF = {Use.LOOKED_FOR: Fact.EXISTS, Use.LISTED: Fact.LISTING, Use.MATCHED: Fact.GLOB}
_USES_CONTENT = (Use.READ, Use.OPENED, Use.MAPPED)


class Tracker:
    """Every worker knows its own modules. One with a journal knows all the rest too."""

    def __init__(
        self, tree_settings: TreeSettings, observer: Observer, journal: Journal | None
    ) -> None:
        self._tree_settings, self._observer, self._journal = tree_settings, observer, journal
        self._preloaded = set(sys.modules)
        self._sources: dict[str, str] = {}
        self._not_found: set[str] = set()
        self._watcher = Watcher(tree_settings, journal) if journal else None
        self._holds_the_workload = False  # a command is in other processes

    def install(self, bytecode: str | None) -> None:
        """Begin to note which code is loaded."""
        compile_from_source(self._sources, self._journal is not None, bytecode)
        sys.meta_path.append(self)

    def watch(self) -> None:
        """Begin to note which files are used, if this process is a watched one."""
        self._holds_the_workload = True
        if self._watcher:
            self._watcher.install()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        """As the last finder, sees the imports that fail: installing one may change the result."""
        if self._holds_the_workload:
            self._not_found.add(name)

    def modules(self) -> dict[str, str | None]:
        """The file of each module that the workload brought in."""
        return {
            name: file_of(module)
            for name, module in list(sys.modules.items())
            if name not in self._preloaded and not name.startswith(("rlbench.worker", "__"))
            if self._holds_the_workload
        }

    def entries(self) -> list[JournalEntry]:
        """Of the journal, but for those about the program's own outputs."""
        if not (self._journal and self._watcher):
            return []
        for pid in [os.getpid(), *tree.own_descendants()] if self._holds_the_workload else []:
            self._watcher.note_mapped(pid)
        entries = self._journal.entries()
        outputs = {entry.subject for entry in entries if _is_output(entry)}
        return [entry for entry in entries if entry.subject not in outputs]

    def files_used(self) -> set[str]:
        """Every file whose content mattered: code and data."""
        read = (entry.subject for entry in self.entries() if entry.use in _USES_CONTENT)
        return {*read, *self._sources, *filter(None, self.modules().values())}

    def facts(self) -> Facts:
        """What has been used so far, each with its present value."""
        observe, entries, loaded = self._observer.observe, self.entries(), self.modules()
        names = {name.partition(".")[0] for name in loaded} | self._not_found
        names |= {entry.subject for entry in entries if entry.use is Use.NOT_FOUND}
        keys = {f"{Fact.IMPORT}:{name}" for name in names if "." not in name}
        keys |= {key for entry in entries for key in self._keys_of(entry)}
        keys.discard(f"{Fact.IMPORT}:rlbench")
        facts = {key: observe(key) for key in [f"{Fact.PYTHON}:", *sorted(keys)]}
        facts |= self._module_facts(loaded, facts)
        for entry in entries:
            if entry.use is Use.READ and entry.stamp != stamp_of(entry.subject):
                facts[self._observer.key(Fact.FILE, entry.subject)] = CHANGED_IN_USE
        # Also holds modules whose import failed half way, or that were loaded by path.
        sources = (item for item in sorted(self._sources.items()) if self._is_tracked(item[0]))
        return facts | {self._observer.key(Fact.FILE, path): digest for path, digest in sources}

    def _keys_of(self, entry: JournalEntry) -> Iterator[str]:
        use, subject, key = entry.use, entry.subject, self._observer.key
        if use is Use.VARIABLE:
            yield f"{Fact.VARIABLE}:{subject}"
        elif use is Use.LIBRARY:
            folder, name = os.path.split(subject)
            if folder not in self._observer.modules.path:
                yield key(Fact.LIBRARY, subject)
            elif name.isidentifier():
                yield f"{Fact.IMPORT}:{name}"
        elif use is Use.MAPPED:
            if os.path.realpath(subject) != os.path.realpath(sys.executable):
                yield from (key(Fact.MAPPED, path) for path in [subject, *_links_to(subject)])
        elif use in _USES_CONTENT and not os.path.isdir(subject):
            # A command often reads a little of a dataset, and must not wait for all to be hashed.
            is_large = not self._holds_the_workload and is_too_large_to_hash(subject)
            yield key(Fact.LARGE_FILE if is_large else Fact.FILE, subject)
        elif use in _FACT_OF:
            yield key(_FACT_OF[use], subject)

    def _is_tracked(self, path: str) -> bool:
        return not (
            is_stdlib(path) or any(is_within(path, ours) for ours in self._tree_settings.ours)
        )

    def _module_facts(self, loaded: dict[str, str | None], tops: Facts) -> Facts:
        keys = []
        for name, path in loaded.items():
            top = name.partition(".")[0]
            if path is None or not self._is_tracked(path) or not os.path.isfile(path):
                continue
            described = tops.get(f"{Fact.IMPORT}:{top}") or LIBRARY_PREFIX
            if is_library(path) and described.startswith(LIBRARY_PREFIX):
                continue
            keys += [] if path in self._sources else [self._observer.key(Fact.FILE, path)]
            keys += [] if top in (name, "rlbench") else [f"{Fact.IMPORT}:{name}"]
        return {key: self._observer.observe(key) for key in sorted(keys)}


def _is_output(entry: JournalEntry) -> bool:
    has_changed = entry.use is Use.OPENED and entry.stamp != stamp_of(entry.subject)
    return has_changed or entry.use is Use.WROTE


def _links_to(library: str) -> Iterable[str]:
    """The loader asks for libsim.so.1, and the kernel names only the file that this points to."""
    folder, name = os.path.split(library)
    if ".so" not in name or not os.path.isdir(folder):
        return []
    alike = (each for each in os.scandir(folder) if each.name[:5] == name[:5] and each.is_symlink())
    return [each.path for each in alike if os.path.realpath(each) == library]
