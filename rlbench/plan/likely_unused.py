"""Guesses whether two revisions differ only in files that a run will not use.

One watched run then shows whether that is so, and a wrong guess costs only that run.
"""

import os
from collections.abc import Sequence
from pathlib import Path

from rlbench.measure.reach import Reach
from rlbench.measure.unchanged import decides_versions, differ_only_in_files, is_for_people
from rlbench.model.specs import Experiment
from rlbench.workspace.project import git, names_from

_PLAIN_MODES = {"000000", "100644", "100755"}  # absent, or a file that is no link


def _changed(root: str, trees: Sequence[str], results: str) -> list[str] | None:
    """List the files that differ between two trees. None if git cannot tell, or a link changed."""
    # Not `git diff`, which may write to the index.
    kind = ["diff-tree", "-r"] if trees[1:] else ["diff-index"]
    listing = git(root, *kind, "-z", "--no-renames", "--ignore-submodules=none", *trees)
    if listing is None:
        return None
    found, fields = [], names_from(listing)
    for details, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old, new, _ = details.lstrip(":").split()
        if not {old_mode, new_mode} <= _PLAIN_MODES:
            return None
        is_only_touched = old_mode == new_mode and not new.strip("0")
        if not (is_only_touched and git(root, "hash-object", "--", path) == old):
            found.append(path)
    if not trees[1:]:
        others = names_from(git(root, "ls-files", "-z", "--others", "--exclude-standard"))
        ours = f"{os.path.relpath(results, root)}/", ".snakemake/"
        found += [
            path for path in others if not path.startswith(ours) and "__pycache__/" not in path
        ]
    return found


def is_likely_unused(experiment: Experiment, results: str) -> bool:
    """Whether each changed file is for people to read, or is Python that nothing names."""
    if not differ_only_in_files(experiment) or experiment.criteria.only_checks:
        return False
    old, new = experiment.arms
    root = next(arm.copy.origin for arm in (old, new) if arm.copy)
    changed = _changed(root, [arm.revision for arm in (old, new) if arm.revision], results)
    code = [name for name in changed or () if not is_for_people(name)]
    if not code:
        return bool(changed)
    if any(decides_versions(name) or not name.endswith(".py") for name in code):
        return False
    listing = git(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    return not any(map(Reach(new, Path(root).absolute(), names_from(listing)).names, code))
