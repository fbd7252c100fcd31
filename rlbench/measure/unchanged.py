"""Whether watched runs show that the files in which two revisions differ cannot matter."""

import fnmatch
import os
import re
from collections.abc import Iterator, Sequence

from rlbench.measure.reach import Reach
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


def decides_versions(path: str) -> bool:
    """Whether a file says which libraries are installed, as requirements and locks do."""
    return bool(_DECIDES_VERSIONS.search(os.path.basename(path)))


def is_for_people(path: str) -> bool:
    """Whether a file is prose or a picture."""
    is_text_or_image = is_prose(f"/{path}") or _IMAGE.search(path)
    return bool(is_text_or_image) and not decides_versions(path)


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
    """Whether no warm-up used a file in which the two arms differ, or could use one later.

    That of `arm_to_watch` is enough: until it uses such a file, the other arm would do the same.
    """
    if not differ_only_in_files(experiment) or experiment.criteria.only_checks:
        return False
    if not (all(each.found for each in warmups) and warmups[arm_to_watch(experiment)].facts):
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
            reach = reach_of(spec, facts, files, side)
            later = (e for e in names if not is_for_people(e))
            if any(not name.endswith(".py") or reach.names(name) for name in later):
                return False
    return True


def _always_counts(name: str, files: ChangedFiles) -> bool:
    """No fact names a library's files, or those that are used through a link."""
    is_a_link = any(map(os.path.islink, files.versions(name)))
    return is_a_link or decides_versions(name) or is_library(f"/{name}")


def reach_of(spec: CaseSpec, facts: Facts, files: ChangedFiles, side: int) -> Reach:
    """Return what the rest of a watched run could load."""
    origin = str(files.origin)
    paths = (path for kind, path, _ in _paths_in(facts, spec) if kind is Fact.FILE)
    read = [os.path.relpath(path, origin) for path in paths if is_within(path, origin)]
    is_blind = any(parts_of(key)[0] is Fact.PROJECT for key in facts)
    return Reach(spec, files.roots[side], files.all_in(side), read, is_blind)
