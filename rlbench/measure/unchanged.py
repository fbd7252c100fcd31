"""Whether one watched run shows that the prose in which two revisions differ cannot matter."""

import fnmatch
import os

from rlbench.model.codes import Fact
from rlbench.model.observations import Facts
from rlbench.model.specs import CaseSpec, Experiment
from rlbench.worker.places import is_code, is_library, is_within
from rlbench.worker.tracking.facts import parts_of
from rlbench.workspace.paths import is_within_any, moved
from rlbench.workspace.project import ignored_names

_OF_ONE_PATH = (Fact.FILE, Fact.LARGE_FILE, Fact.EXISTS)
_OF_A_FOLDER = (Fact.LISTING, Fact.GLOB, Fact.INPUTS, Fact.PROJECT)


def arm_to_watch(experiment: Experiment) -> int:
    """The work tree, if that is one: it alone may run ignored code."""
    return 0 if experiment.arms[0].revision is None else 1


def _path_in_the_project(name: str, spec: CaseSpec) -> str:
    path = os.path.abspath(name)
    if spec.copy and is_within(path, copy := os.path.abspath(spec.copy.folder)):
        return moved(path, copy, os.path.abspath(spec.copy.origin))
    return path


def cannot_matter(experiment: Experiment, facts: Facts) -> bool:
    """Whether the `facts` of the watched warm-up show that it used none of the changed prose."""
    spec = experiment.arms[arm_to_watch(experiment)]
    root = os.path.abspath(next(arm.copy.origin for arm in experiment.arms if arm.copy))
    prose = list(map(os.path.abspath, experiment.prose or []))
    ignored = [] if spec.copy else [os.path.join(root, name) for name in ignored_names(root)]
    for kind, name in map(parts_of, facts):
        if kind not in (*_OF_ONE_PATH, *_OF_A_FOLDER):
            continue
        path = _path_in_the_project(name, spec)
        if kind in _OF_ONE_PATH:
            # Ignored code is the work tree's alone, so the revision would run without it.
            is_its_own = is_code(path) and is_within_any(path, ignored) and not is_library(path)
            # A folder that holds only prose may be there in one arm, and not in the other.
            is_above = path != root and is_within(path, root)
            if (is_its_own and facts[f"{kind}:{name}"]) or (
                is_above and any(is_within(each, path) for each in prose)
            ):
                return False
        elif any(is_within(each, path) or _may_match(each, path) for each in prose):
            return False
    return True


def _may_match(path: str, pattern: str) -> bool:
    """Match a path or a folder above it. A `*` crosses folders here, which is the safe side."""
    pattern = pattern.replace("**/", "*")
    return fnmatch.fnmatchcase(path, pattern) or fnmatch.fnmatchcase(path, f"{pattern}/*")
