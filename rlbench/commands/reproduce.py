"""`rlbench reproduce`: a folder's config through the pipeline again, and the two side by side."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rlbench.analysis.differences import Change, ClaimOutcome, Differences, Digests
from rlbench.config.loader import as_yaml
from rlbench.errors import UsageError
from rlbench.locations import REPRODUCTIONS
from rlbench.model.codes import Status
from rlbench.model.manifest import Manifest, TakenOut
from rlbench.pipeline.launching import snakemake_call, split_configs
from rlbench.publishing.derived import config_of, read_results
from rlbench.publishing.folder import beside_results
from rlbench.publishing.restoring import Restorer
from rlbench.report.terminal import Terminal
from rlbench.store.cache_entries import require_our_cache
from rlbench.store.files import write_atomically
from rlbench.store.migrations import migrated_config
from rlbench.store.ownership import MOVE_THE_RESULTS, require_room
from rlbench.worker.files import file_digest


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


def reproduce(folder: Path, words: Sequence[str]) -> int:
    """Measure a folder's config again. The status is 1 if the new results contradict it."""
    old, destination = read_results(folder), beside_results(folder, "reproduced")
    own_configs, options = split_configs(words)
    config = {"name": destination.name}
    if not own_configs:
        config = _config_for_this_user(old.manifest) | config
    require_room(destination, MOVE_THE_RESULTS)
    require_our_cache()
    path = REPRODUCTIONS / f"{destination.name}.yaml"
    write_atomically(path, as_yaml(config).encode())

    before = file_digest(destination / "manifest.json")
    command, environment = snakemake_call([*own_configs, str(path)], options, fresh=[])
    status = subprocess.run(command, env=environment, stdout=sys.stderr).returncode
    if file_digest(destination / "manifest.json") == before:  # a dry run, or one that stopped
        if status == 2:
            raise UsageError(
                "nothing was measured. Run this in the project that the report measured, or pass "
                "an edited copy of its config.yaml"
            )
        return status

    new = read_results(destination)
    same_config = not own_configs and len(old.cases) == len(new.cases)
    differences = Differences(old, new, same_config)
    objections = _objections(differences)
    print(Terminal().side_by_side(differences, folder, destination), end="\n\n")
    print(f"Not reproduced: {'; '.join(objections)}." if objections else "Nothing is contradicted.")
    return int(bool(objections))
