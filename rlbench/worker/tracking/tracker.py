"""States what a worker and its descendants have used as facts."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Iterator
from typing import Any

from rlbench.model.codes import Fact
from rlbench.model.observations import Facts
from rlbench.worker.places import HARNESS_PACKAGES, is_library, is_stdlib, is_within
from rlbench.worker.tracking.facts import (
    CHANGED_IN_USE,
    LIBRARY_PREFIX,
    Observer,
)
from rlbench.worker.tracking.journal import Journal, JournalEntry, Use, stamp_of
from rlbench.worker.tracking.modules import file_of
from rlbench.worker.tracking.sources import compile_from_source
from rlbench.worker.tracking.tree_settings import TreeSettings
from rlbench.workspace.arm_files import ArmFiles
from rlbench.workspace.layout import Layout
from rlbench.workspace.paths import is_within_any

_FACT_OF = {Use.LOOKED_FOR: Fact.EXISTS, Use.LISTED: Fact.LISTING, Use.MATCHED: Fact.GLOB}
_USES_CONTENT = (Use.READ, Use.OPENED)
_WRITES = (Use.WROTE, Use.CHANGED)
_ABOUT_A_PATH = (*_USES_CONTENT, *_WRITES, Use.LOOKED_FOR, Use.LISTED, Use.LIBRARY, Use.NATIVE)
_CLOCK_TICK_SECONDS = 0.01  # by which a file's times may lag


class Tracker:
    """Every worker knows its own modules. One with a journal knows all the rest too."""

    def __init__(
        self,
        tree_settings: TreeSettings,
        layout: Layout,
        observer: Observer,
        journal: Journal | None,
    ) -> None:
        self._tree_settings, self._observer, self._journal = tree_settings, observer, journal
        self._layout, self._paths, self._files = layout, layout.paths, ArmFiles(layout)
        self._started = time.time() - _CLOCK_TICK_SECONDS
        self._preloaded = set(sys.modules)
        self._sources: dict[str, str] = {}
        self._not_found: set[str] = set()
        self._holds_the_workload = False  # a command is in other processes

    def install(self) -> None:
        """Begin to note which code is loaded."""
        compile_from_source(self._sources, self._tree_settings.bytecode)
        sys.meta_path.append(self)

    def watch(self) -> None:
        """Take all modules that this process imports from now on for the workload's."""
        self._holds_the_workload = True

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        """See the imports that fail, as the last finder: installing one may change the result."""
        if self._holds_the_workload:
            self._not_found.add(name)

    def modules(self) -> dict[str, str | None]:
        """The file of each module that the workload brought in."""
        return {
            name: (file := file_of(module)) and self._paths.of_the_arm(file)
            for name, module in list(sys.modules.items())
            if name not in self._preloaded and not name.startswith((*HARNESS_PACKAGES, "__"))
            if self._holds_the_workload
        }

    def entries(self) -> list[JournalEntry]:
        """List the journal's entries by the arm's paths, but for the program's own outputs."""
        if not self._journal:
            return []
        entries, written = [], set()
        for use, subject, stamp in _without_imports_listings(self._journal.entries()):
            if use is Use.MATCHED:
                entries.append(JournalEntry(use, self._paths.pattern_of_the_arm(subject), None))
            elif use not in _ABOUT_A_PATH:
                entries.append(JournalEntry(use, subject, stamp))
            elif not self._is_thrown_away(subject):
                entries.append(JournalEntry(use, self._paths.of_the_arm(subject), stamp))
            elif use is Use.WROTE:
                written.add(self._paths.of_the_arm(subject))
            elif use is not Use.CHANGED and written.isdisjoint(
                [path := self._paths.of_the_arm(subject), os.path.dirname(path)]
            ):
                # Every worker starts from the same files, so what it read before it wrote counts.
                is_edited = self.was_edited(path)
                stamp = stamp if is_edited else stamp_of(self._files.source(path))
                entries.append(JournalEntry(Use.READ if use is Use.OPENED else use, path, stamp))
        outputs = {entry.subject for entry in entries if self._is_output(entry)}
        return [entry for entry in entries if entry.subject not in outputs]

    def _is_thrown_away(self, path: str) -> bool:
        real = self._paths.stands_for(path)
        shown = [*self._paths.roots, *self._paths.covered]
        return bool(
            real and is_within_any(real, shown) and not is_within_any(real, self._layout.writable)
        )

    def _is_output(self, entry: JournalEntry) -> bool:
        use, path, stamp = entry
        if use is Use.OPENED and stamp != stamp_of(self._files.source(path)):
            return True
        return use in _WRITES or (use in _ABOUT_A_PATH and self._is_the_workspaces_own(path))

    def _is_the_workspaces_own(self, path: str) -> bool:
        return bool(self._layout.folder) and is_within(path, self._layout.folder)

    def was_edited(self, path: str) -> bool:
        """Whether one of the arm's real files has been touched since this worker started."""
        with contextlib.suppress(OSError):
            return os.stat(self._files.source(path)).st_ctime >= self._started
        return False

    def _loaded_sources(self) -> dict[str, str]:
        """The digests of the modules that ran, but for those that the program itself wrote."""
        found = {self._paths.of_the_arm(path): digest for path, digest in self._sources.items()}
        return {
            path: digest
            for path, digest in found.items()
            if os.path.exists(self._files.source(path))
        }

    def files_used(self) -> set[str]:
        """Every file whose content mattered: code and data."""
        read = (entry.subject for entry in self.entries() if entry.use in _USES_CONTENT)
        return {*read, *self._loaded_sources(), *filter(None, self.modules().values())}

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
            if entry.use is Use.READ and entry.stamp != stamp_of(self._files.source(entry.subject)):
                facts[self._observer.key(Fact.FILE, entry.subject)] = CHANGED_IN_USE
        # Also holds modules whose import failed half way, or that were loaded by path.
        sources = (
            item for item in sorted(self._loaded_sources().items()) if self._is_tracked(item[0])
        )
        return facts | {self._observer.key(Fact.FILE, path): digest for path, digest in sources}

    def _keys_of(self, entry: JournalEntry) -> Iterator[str]:
        use, subject, key = entry.use, entry.subject, self._observer.key
        if use is Use.VARIABLE:
            yield f"{Fact.VARIABLE}:{subject}"
        elif use is Use.LIBRARY:
            folder, name = os.path.split(subject)
            if folder not in self._observer.import_path:
                yield key(Fact.LIBRARY, subject)
            elif name.isidentifier():
                yield f"{Fact.IMPORT}:{name}"
        elif use is Use.NATIVE:
            yield key(Fact.NATIVE, subject)
        elif use in _USES_CONTENT and not os.path.isdir(source := self._files.source(subject)):
            yield key(Fact.LARGE_FILE if self._observer.is_large(source) else Fact.FILE, subject)
            if self._files.in_work_tree(subject):  # which says whether it is lent
                yield key(Fact.EXISTS, subject)
        elif use in _FACT_OF:
            yield key(_FACT_OF[use], subject)

    def _is_tracked(self, path: str) -> bool:
        return not (
            is_stdlib(path) or is_within_any(self._paths.real(path), self._tree_settings.ours)
        )

    def _module_facts(self, loaded: dict[str, str | None], tops: Facts) -> Facts:
        keys, sources = [], self._loaded_sources()
        for name, path in loaded.items():
            top = name.partition(".")[0]
            if (
                path is None
                or not self._is_tracked(path)
                or not os.path.isfile(self._files.source(path))
            ):
                continue
            described = tops.get(f"{Fact.IMPORT}:{top}") or LIBRARY_PREFIX
            if is_library(path) and described.startswith(LIBRARY_PREFIX):
                continue
            keys += [] if path in sources else [self._observer.key(Fact.FILE, path)]
            keys += [] if top in (name, "rlbench") else [f"{Fact.IMPORT}:{name}"]
        return {key: self._observer.observe(key) for key in sorted(keys)}


def _without_imports_listings(entries: list[JournalEntry]) -> Iterator[JournalEntry]:
    """Python lists its import path before any hook can say that only an import wants to know."""
    import_path = {entry.subject for entry in entries if entry.use is Use.IMPORT_PATH}
    for entry in entries:
        if entry.use is not Use.LISTED_IN_PYTHON:
            yield entry
        elif entry.subject not in import_path:
            yield entry._replace(use=Use.LISTED)
