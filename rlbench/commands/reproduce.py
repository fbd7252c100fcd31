"""`rlbench reproduce`: a folder's config through the pipeline again, and the two side by side."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rlbench.analysis.differences import Change, ClaimOutcome, Differences, Digests
from rlbench.config.loader import as_yaml
from rlbench.errors import UsageError
from rlbench.locations import REPRODUCTIONS, RESULTS, RESULTS_VARIABLE
from rlbench.measure.environment import THREAD_LIMITS
from rlbench.model.codes import Status
from rlbench.model.manifest import Manifest, MeasuredFile, TakenOut
from rlbench.pipeline.launching import snakemake_call, split_configs
from rlbench.pipeline.lock import lock_results
from rlbench.publishing.derived import read_results
from rlbench.publishing.folder import beside_results
from rlbench.publishing.recovery import import_roots, recorded_revision, recover, unlike
from rlbench.publishing.restoring import Restorer
from rlbench.report.config_text import config_of
from rlbench.report.escaping import as_line
from rlbench.report.terminal import Terminal
from rlbench.store.cache_entries import require_our_cache
from rlbench.store.files import write_atomically
from rlbench.store.migrations import migrated_config
from rlbench.store.ownership import (
    MOVE_THE_RESULTS,
    install_report,
    report_in,
    require_room,
    require_writable,
)
from rlbench.worker.files import file_digest

_MOST_NAMED = 20


def _objections(differences: Differences) -> list[str]:
    cases, now = differences.cases, differences.new.cases
    outcomes = [claim.outcome for claim in differences.verdicts]
    outcomes += [claim.outcome for claim in differences.rankings]
    found = {
        "a case now fails": any(pair.change == Change.NOW_FAILS for pair in cases),
        "no case could be measured here": all(case.status != Status.OK for case in now),
        "outputs differ on like hardware with the same versions": any(
            pair.digests == Digests.DIFFER and differences.is_like_setup(pair) for pair in cases
        ),
        "a verdict or ranking is contradicted": ClaimOutcome.CONTRADICTED in outcomes,
    }
    return [objection for objection, applies in found.items() if applies]


def _config_for_this_user(manifest: Manifest) -> dict[str, Any]:
    config = migrated_config(config_of(manifest), manifest)
    published = manifest.published
    taken_out = manifest.taken_out or (published and TakenOut(published.redacted, {}))
    if not (taken_out and taken_out.kinds):
        return config
    restorer = Restorer(taken_out)
    config = restorer.restored(config)
    for marker, name in restorer.guesses.items():
        print(f"Taking {name!r} for the config's {marker}.", file=sys.stderr)
    return config


def _pinned(value: Any, commits: dict[str, str], is_a_revision: bool = False) -> Any:
    """Replace each `revision` by the commit that it named when the report was measured."""
    if isinstance(value, dict):
        return {key: _pinned(item, commits, key == "revision") for key, item in value.items()}
    if isinstance(value, list):
        return [_pinned(item, commits, is_a_revision) for item in value]
    return commits.get(str(value), value) if is_a_revision else value


def _as_it_was(config: dict[str, Any], manifest: Manifest, folder: Path) -> dict[str, Any]:
    """The config for a clone of the recorded commit."""
    commits = {str(n.params.get("revision")): n.commit for n in manifest.cases if n.commit}
    config, roots = _pinned(config, commits), import_roots(manifest.files or [], folder)
    with_a_source = {notes.benchmark for notes in manifest.cases if "source" in notes.params}
    for benchmark in config.get("benchmarks", []) if roots else []:
        if benchmark["name"] not in with_a_source:
            benchmark["params"] = {**benchmark.get("params", {}), "source": [".", *roots]}
    return config


def _thread_limits(manifest: Manifest) -> dict[str, str]:
    """Return the limits on threads that the report's commands had from the shell."""
    exported = {each for notes in manifest.cases for each in notes.exported_settings}
    pairs = (each.partition("=")[::2] for each in sorted(exported))
    return {name: value for name, value in pairs if name in THREAD_LIMITS and value.isdecimal()}


def _say(text: str) -> None:
    print(as_line(text), file=sys.stderr, flush=True)


def _named(files: Sequence[MeasuredFile]) -> str:
    more = f" and {len(files) - _MOST_NAMED:,} more" * (len(files) > _MOST_NAMED)
    return as_line(", ".join(file.path for file in files[:_MOST_NAMED]) + more)


def reproduce(folder: Path, words: Sequence[str], in_work_tree: bool) -> int:
    """Measure a folder's config again. The status is 1 if the new results contradict it."""
    old, destination = read_results(folder), beside_results(folder, "reproduced")
    manifest, (own_configs, options) = old.manifest, split_configs(words)
    in_work_tree |= bool(manifest.campaign)  # its arms are snapshots, which no commit holds
    config = {"name": destination.name}
    if not own_configs:
        config = _config_for_this_user(manifest) | config
    require_room(destination, MOVE_THE_RESULTS)
    require_writable(destination)
    require_our_cache()
    path = REPRODUCTIONS / f"{destination.name}.yaml"
    here, results, variables = Path.cwd(), RESULTS, _thread_limits(manifest)
    if revision := None if in_work_tree else recorded_revision(manifest):
        _say(f"Measuring commit {str(revision.commit)[:12]}. --work-tree measures today's code.")
        lock_results()
        # Not the temporary folder, which a cluster's nodes would not see.
        scratch = (REPRODUCTIONS / destination.name).resolve()
        here = recover(revision, manifest.files or [], scratch / "project")
        config, results = _as_it_was(config, manifest, here), scratch / "results"
        variables[RESULTS_VARIABLE] = str(results)
        own_configs, options = list(map(os.path.abspath, own_configs)), _from_anywhere(options)
    elif not in_work_tree:
        _say("No repository here has the commit of this report, so the work tree is measured.")
    write_atomically(path, as_yaml(config).encode())
    missing = unlike(manifest.files or [], here)

    made = results / destination.name
    before = file_digest(made / "manifest.json")
    command, environment = snakemake_call([*own_configs, str(path.resolve())], options, fresh=[])
    done = subprocess.run(command, cwd=here, env=environment | variables, stdout=sys.stderr)
    if file_digest(made / "manifest.json") == before:  # a dry run, or one that stopped
        if done.returncode == 2:
            raise UsageError(
                "nothing was measured. Run this in the project that the report measured, or pass "
                f"an edited copy of its config.yaml{', or --work-tree' * bool(revision)}"
            )
        return done.returncode

    new = read_results(made)
    same_config = not own_configs and len(old.cases) == len(new.cases)
    differences = Differences(old, new, same_config)
    objections = _objections(differences)
    print(Terminal().side_by_side(differences, folder, destination), end="\n\n")
    if missing:
        how = "differ in the work tree" if in_work_tree else "could not be got back"
        print(f"These measured files {how}: {_named(missing)}.")
    elif revision and manifest.files is None and manifest.git and manifest.git.dirty:
        print("The report was measured with uncommitted changes, which could not be got back.")
    advice = "Try again with its requirements.txt installed, on a quiet machine."
    refusal = f"Not reproduced: {'; '.join(objections)}. {advice}"
    print(refusal if objections else "Nothing is contradicted.", flush=True)
    if revision:  # only now, so that a failed write cannot lose the answer
        install_report(report_in(made), destination, MOVE_THE_RESULTS)
    return int(bool(objections))


def _from_anywhere(options: Sequence[str]) -> list[str]:
    """A profile is the user's own, and the clone may lack it."""
    return [
        os.path.abspath(word) if before == "--profile" and os.path.exists(word) else word
        for before, word in zip(["", *options], options, strict=False)
    ]
