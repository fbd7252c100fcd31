"""Whether watched runs show that the files in which two revisions differ cannot matter."""

import fnmatch
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from rlbench.measure.revisions import ChangedFiles, apart_from_its_files
from rlbench.model.codes import Fact
from rlbench.model.observations import Facts
from rlbench.model.records import Warmup
from rlbench.model.specs import CaseSpec, Experiment
from rlbench.worker.places import is_code, is_library, is_prose, is_within
from rlbench.worker.tracking.facts import parts_of
from rlbench.workspace.paths import is_within_any, moved
from rlbench.workspace.project import ignored_names

_OF_ONE_PATH = (Fact.FILE, Fact.LARGE_FILE, Fact.EXISTS)
_OF_A_FOLDER = (Fact.LISTING, Fact.GLOB, Fact.INPUTS, Fact.PROJECT)
_IMAGE = re.compile(r"\.(png|jpe?g|gif|svg|webp)$", re.IGNORECASE)
_DECIDES_VERSIONS = re.compile(
    r"requirements|constraints|[._-]lock\b|^(pyproject\.toml|setup\.(py|cfg)|pipfile)$"
    r"|^environment.*\.ya?ml$|^\.python-version$",
    re.IGNORECASE,
)
_IMPORTS_BY_NAME = re.compile(rb"\b(import_module|__import__|runpy|pkgutil|spec_from_file_\w+)\b")
_LARGEST_TEXT_BYTES = 2**22  # a larger file is data, and names no module


def is_for_people(path: str) -> bool:
    """Whether a file is prose or a picture."""
    is_text_or_image = is_prose(f"/{path}") or _IMAGE.search(path)
    return bool(is_text_or_image) and not _DECIDES_VERSIONS.search(os.path.basename(path))


def differ_only_in_files(experiment: Experiment) -> bool:
    """Whether it compares two revisions with equal settings, and needs no figure for each."""
    if len(experiment.arms) != 2 or not experiment.candidates:
        return False
    old, new = experiment.arms
    is_a_search = experiment.criteria.times_mismatches
    goes_out_in_waves = experiment.site and experiment.is_judged_by_seeds
    if old.revision == new.revision or old.build or is_a_search or goes_out_in_waves:
        return False
    return apart_from_its_files(old) == apart_from_its_files(new)


def arm_to_watch(experiment: Experiment) -> int:
    """The work tree, if that is one: it alone may run ignored code."""
    return 0 if experiment.arms[0].revision is None else 1


def _paths_in(facts: Facts, spec: CaseSpec) -> Iterator[tuple[Fact, str, str | None]]:
    """Yield the facts about paths, each with the path that it has in the work tree."""
    for key, value in facts.items():
        kind, name = parts_of(key)
        if kind in (*_OF_ONE_PATH, *_OF_A_FOLDER):
            path = os.path.abspath(name)
            if spec.copy and is_within(path, copy := os.path.abspath(spec.copy.folder)):
                path = moved(path, copy, os.path.abspath(spec.copy.origin))
            yield kind, path, value


def prose_cannot_matter(experiment: Experiment, facts: Facts) -> bool:
    """Whether the `facts` of one watched warm-up show that it used none of the changed prose."""
    root = os.path.abspath(next(arm.copy.origin for arm in experiment.arms if arm.copy))
    prose = list(map(os.path.abspath, experiment.prose or []))
    return _uses_none(experiment.arms[arm_to_watch(experiment)], facts, root, prose, prose)


def _uses_none(
    spec: CaseSpec, facts: Facts, root: str, changed: list[str], one_sided: list[str]
) -> bool:
    ignored = [] if spec.copy else [os.path.join(root, name) for name in ignored_names(root)]
    for kind, path, value in _paths_in(facts, spec):
        if kind in _OF_ONE_PATH:
            # Ignored code is the work tree's alone, so the revision would run without it.
            is_its_own = is_code(path) and is_within_any(path, ignored) and not is_library(path)
            # A folder may be there in one arm, and not in the other.
            is_above = path != root and is_within(path, root)
            is_above = is_above and any(is_within(each, path) for each in one_sided)
            if (is_its_own and value) or is_above or path in changed:
                return False
        elif any(is_within(each, path) or _may_match(each, path) for each in changed):
            return False
    return True


def _may_match(path: str, pattern: str) -> bool:
    """Match a path or a folder above it. A `*` crosses folders here, which is the safe side."""
    pattern = pattern.replace("**/", "*")
    return fnmatch.fnmatchcase(path, pattern) or fnmatch.fnmatchcase(path, f"{pattern}/*")


def is_unchanged(experiment: Experiment, warmups: Sequence[Warmup]) -> bool:
    """Whether neither arm's warm-up used a file in which the two differ, or could use one later."""
    if not differ_only_in_files(experiment) or experiment.criteria.only_checks:
        return False
    if not all(each.found and each.facts for each in warmups):
        return False
    files = ChangedFiles(*experiment.arms)
    names, root = files.names, str(files.origin)
    if not names or any(_always_counts(name, files) for name in names):
        return False
    changed = [os.path.join(root, name) for name in names]
    one_sided = [
        os.path.join(root, e) for e in names if not all(map(os.path.exists, files.versions(e)))
    ]
    for side, (spec, warmup) in enumerate(zip(experiment.arms, warmups, strict=True)):
        facts, script = warmup.facts or {}, warmup.found and warmup.found.script
        if not _uses_none(spec, facts, root, changed, one_sided):
            return False
        has_other_seeds = experiment.criteria.learning or experiment.timing.fresh_inputs
        if has_other_seeds or (script and script.is_cut):
            loaded = LoadedText(spec, facts, files, side)
            later = (e for e in names if not is_for_people(e))
            if any(not name.endswith(".py") or loaded.can_import(name) for name in later):
                return False
    return True


def _always_counts(name: str, files: ChangedFiles) -> bool:
    """No fact names a library's files, or those that are used through a link."""
    is_a_link = any(map(os.path.islink, files.versions(name)))
    decides_versions = _DECIDES_VERSIONS.search(os.path.basename(name))
    return bool(is_a_link or decides_versions or is_library(f"/{name}"))


class LoadedText:
    """The project's files that a run has read, its command, and all Python that those name."""

    def __init__(self, spec: CaseSpec, facts: Facts, files: ChangedFiles, side: int) -> None:
        root, origin = files.roots[side], str(files.origin)
        paths = (path for kind, path, _ in _paths_in(facts, spec) if kind is Fact.FILE)
        unread = [root / os.path.relpath(e, origin) for e in paths if is_within(e, origin)]
        self._read = {str(each.relative_to(root)) for each in unread}
        self._is_blind = any(parts_of(key)[0] is Fact.PROJECT for key in facts)
        self._words = set(re.findall(rb"\w+", os.fsencode(repr(spec.args))))
        others = [root / name for name in files.all_in(side) if name.endswith(".py")]
        while unread:
            for text in map(_text_of, unread):
                self._is_blind |= bool(_IMPORTS_BY_NAME.search(text))
                self._words.update(re.findall(rb"\w+", text))
            unread = [each for each in others if self._names(each)]
            others = [each for each in others if not self._names(each)]

    def _names(self, path: Path) -> bool:
        module = path.parent.name if path.stem in ("__init__", "__main__") else path.stem
        return self._words.issuperset(re.findall(rb"\w+", os.fsencode(module)))

    def has_read(self, name: str) -> bool:
        """Whether the run opened this file of the project."""
        return name in self._read

    def can_import(self, name: str) -> bool:
        """Whether the rest of the run might load this Python file."""
        return self._is_blind or self._names(Path(name))


def _text_of(path: Path) -> bytes:
    is_text = path.is_file() and path.stat().st_size <= _LARGEST_TEXT_BYTES
    return path.read_bytes() if is_text else b""
