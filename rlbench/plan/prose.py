"""Finds the comparisons whose arms are revisions that differ only in files for people to read."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace

from rlbench.model.specs import CaseSpec, Experiment
from rlbench.worker.places import is_prose
from rlbench.workspace.project import git, names_from

_IMAGE = re.compile(r"\.(png|jpe?g|gif|svg|webp)$", re.IGNORECASE)
_DECIDES_VERSIONS = re.compile(r"requirements|constraints|[._-]lock\b", re.IGNORECASE)
_PLAIN_MODES = {"000000", "100644", "100755"}  # absent, or a file that is no link


def _is_for_people(path: str) -> bool:
    is_text_or_image = is_prose(f"/{path}") or _IMAGE.search(path)
    return bool(is_text_or_image) and not _DECIDES_VERSIONS.search(os.path.basename(path))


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
            if not _is_for_people(path):
                return None
    if not trees[1:]:
        others = names_from(git(root, "ls-files", "-z", "--others", "--exclude-standard"))
        ours = f"{os.path.relpath(results, root)}/", ".snakemake/"
        found += [
            path for path in others if not path.startswith(ours) and "__pycache__/" not in path
        ]
    return found


def _apart_from_its_files(spec: CaseSpec) -> CaseSpec:
    needs = spec.needs[:-1] if spec.copy else spec.needs
    return replace(spec, revision=None, copy=None, needs=needs)


def prose_between(experiment: Experiment, results: str) -> list[str] | None:
    """List the prose in which the arms differ, or return None if more may differ."""
    if len(experiment.arms) != 2 or not experiment.candidates:
        return None
    old, new = experiment.arms
    is_a_search = experiment.criteria.times_mismatches  # which needs a figure for every commit
    goes_out_in_waves = experiment.site and experiment.is_judged_by_seeds
    if old.revision == new.revision or old.build or is_a_search or goes_out_in_waves:
        return None
    if _apart_from_its_files(old) != _apart_from_its_files(new):
        return None
    root = next(arm.copy.origin for arm in (old, new) if arm.copy)
    changed = _changed(root, [arm.revision for arm in (old, new) if arm.revision], results)
    if changed and all(map(_is_for_people, changed)):
        return sorted(os.path.normpath(os.path.join(root, path)) for path in changed)
    return None
